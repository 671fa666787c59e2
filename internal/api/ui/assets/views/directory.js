// The files in a task's directory. Each look is an audited entry, so there is none until it is asked for.

/** @import { Feed, Visit } from '../visit.js' */
import { amended } from '../address.js';
import { call, Problem, request } from '../api.js';
import { h } from '../dom.js';
import { bytes } from '../format.js';
import { empty, loaded, notice } from './states.js';
import { table } from './table.js';
import { card, when } from './widgets.js';

/** @typedef {{entries: {name: string, kind: string, bytes: number, modified_at: string}[], more?: boolean}} Listing */

/**
 * Returns what draws the card.
 * @param {Visit} visit
 * @param {string} task The task's path in the API.
 */
export function directoryCard(visit, task) {
  const folder = visit.param('folder');
  if (!folder) return () => card('Directory', null, empty('Its files', h('a', { href: amended({ folder: '.' }) }, 'List them')));
  /** @param {string} name */
  const below = name => (folder === '.' ? name : `${folder}/${name}`);
  /** @type {Feed<Listing>} */
  const listing = visit.watch(signal => call(`${task}/listing?path=${encodeURIComponent(folder)}`, { signal }), Infinity);
  let failure = '';

  /** @param {string} name */
  async function download(name) {
    try {
      const href = URL.createObjectURL(await (await request(`${task}/files?path=${encodeURIComponent(below(name))}`)).blob());
      Object.assign(document.createElement('a'), { href, download: `${name}.tar` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      failure = Problem.of(error).message;
      visit.redraw();
    }
  }

  const up = folder !== '.' && h('a', { href: amended({ folder: folder.split('/').slice(0, -1).join('/') || '.' }) }, `Up from ${folder}`);
  return () => card('Directory', up, failure && notice('bad', failure), loaded(listing, ({ entries, more }) => [
    entries.length === 0 ? empty('No files', 'The folder is empty.') : table(entries, [
      ['Name', ({ name, kind }) => (kind === 'directory' ? h('a', { href: amended({ folder: below(name) }) }, `${name}/`) : name)],
      ['Size', entry => entry.kind === 'file' && bytes(entry.bytes), 'number'],
      ['Changed', entry => when(entry.modified_at), 'number minor'],
      ['Download', ({ name, kind }) => (kind === 'file' || kind === 'directory') && h('button', { class: 'button', onclick: () => download(name) }, 'As tar'), 'number'],
    ], entry => entry.name),
    more && notice('warn', 'The folder holds more than these. tierctl cp copies all of it.'),
  ]));
}
