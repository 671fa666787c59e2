// A task's files: what it is given, its set-up, and the outputs that it has stored.

/** @import { Status } from '../shapes.js' */
import { Problem, save } from '../api.js';
import { h } from '../dom.js';
import { bytes, command, counted } from '../format.js';
import { notice } from './states.js';
import { card, facts } from './widgets.js';

/**
 * @typedef {{files?: {digest: string, path: string, unpack?: boolean}[], setup?: string[], outputs?: string[]}} FileFields
 * @typedef {Status & {spec?: FileFields, outputs?: {digest: string, bytes: number, files: number}}} FiledStatus
 */

/**
 * Returns what draws the card of a task that has any of them.
 * @param {() => void} redraw
 */
export function filesCard(redraw) {
  let fetching = false;
  let failure = '';

  /** @param {string} id */
  async function download(id) {
    [fetching, failure] = [true, ''];
    redraw();
    try {
      await save(`tasks/${encodeURIComponent(id)}/outputs`, `${id}.tar`);
    } catch (error) {
      failure = Problem.of(error).message;
    }
    fetching = false;
    redraw();
  }

  /** @param {FiledStatus} task */
  return ({ id, spec, outputs }) => (spec?.files || spec?.setup || spec?.outputs) && card('Files',
    outputs && h('button', { class: 'button', disabled: fetching, onclick: () => download(id) }, 'Download outputs'),
    failure && notice('bad', failure),
    facts({
      Given: spec.files?.map(file => h('div', { title: file.digest }, file.path, ' ', h('span', 'quiet', file.digest.slice(0, 19), file.unpack && ', unpacked'))),
      'Set-up': spec.setup && h('code', 'command', command(spec.setup)),
      Outputs: spec.outputs && h('code', 'command', command(spec.outputs)),
      Stored: outputs && `${counted(outputs.files, 'file')}, ${bytes(outputs.bytes)}`,
    }));
}
