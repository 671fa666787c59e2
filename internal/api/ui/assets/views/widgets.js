// The small parts of pages: cards, badges, bars and lists of facts.

/** @import { View } from '../dom.js' */
/** @import { Counts, Pairs } from '../shapes.js' */
import { h } from '../dom.js';
import { ago, number } from '../format.js';

const tones = new Map(Object.entries({
  PENDING: 'warn', RUNNING: 'busy', SUCCESS: 'good', FAIL: 'bad',
  active: 'good', draining: 'warn', benched: 'odd', unreachable: 'bad', booting: 'busy',
  ready: 'good', degraded: 'warn', rolling: 'busy', halted: 'bad',
  healthy: 'good', unhealthy: 'bad', holds: 'busy', waits: 'warn',
}));

/**
 * Returns the class that colours a state.
 * @param {string} state
 */
export const tone = state => tones.get(state) ?? 'plain';

/** @param {string} state */
export const badge = state => h('span', `badge ${tone(state)}`, state.toLowerCase());

/**
 * Returns the word for how something stands. What was ended on purpose has the state FAIL, but has not failed.
 * @param {{state: string, reason?: string | null}} work
 */
export const standing = ({ state, reason }) => (state === 'FAIL' && reason === 'terminated' ? 'cancelled' : state);

/**
 * @param {string} title
 * @param {View} aside What stands at the right of the title.
 * @param {...View} body
 */
export function card(title, aside, ...body) {
  return h('section', { class: 'card', key: title }, h('header', {}, h('h2', {}, title), h('div', 'aside', aside)), body);
}

/**
 * @param {string} label
 * @param {View} value
 * @param {...View} detail
 */
export function figure(label, value, ...detail) {
  return h('div', 'card figure', h('span', 'quiet', label), h('strong', {}, value), h('div', 'quiet', detail));
}

/** @param {Record<string, View>} all Those with no value are left out. */
export function facts(all) {
  const known = Object.entries(all).filter(([, value]) => value || value === 0);
  return h('dl', 'facts', known.map(([name, value]) => h('div', { key: name }, h('dt', {}, name), h('dd', {}, value))));
}

/** @param {Pairs | null | undefined} pairs */
export function chips(pairs) {
  const all = Object.entries(pairs ?? {});
  return all.length > 0 && h('span', 'chips', all.map(([name, value]) => h('span', 'chip', h('bdi', 'quiet', name), '=', h('bdi', {}, value))));
}

/** @param {string | null | undefined} time */
export function when(time) {
  return time && h('time', { datetime: time, title: new Date(time).toString() }, ago(time));
}

/** @param {{reason?: string, message?: string}} cause */
export function why(cause) {
  return (cause.reason || cause.message) && h('span', 'why', cause.reason && h('code', {}, cause.reason), ' ', cause.message);
}

/** @param {number} share */
export const meter = share => h('span', 'meter', h('i', { class: 'busy', style: `width:${share * 100}%` }));

/** @typedef {{counts: Counts, cancelled?: number}} Counted A job or stage. Its cancelled tasks are among counts.fail. */

/** @param {Counted} work */
export const failed = ({ counts, cancelled = 0 }) => counts.fail - cancelled;

/**
 * Reads like "2 of 4", out of the tasks that were to run.
 * @param {Counted} work
 */
export function succeeded({ counts: { pending, running, success, fail, skipped } }) {
  const wanted = pending + running + success + fail;
  return [(wanted > 0 || !skipped) && `${number(success)} of ${number(wanted)}`, skipped && `${number(skipped)} skipped`].filter(Boolean).join(' · ');
}

/** @param {Counted} work */
function parts(work) {
  const { counts } = work;
  return [
    { name: 'succeeded', colour: 'good', n: counts.success }, { name: 'skipped', colour: 'plain', n: counts.skipped ?? 0 },
    { name: 'failed', colour: 'bad', n: failed(work) }, { name: 'cancelled', colour: 'plain', n: work.cancelled ?? 0 },
    { name: 'running', colour: 'busy', n: counts.running }, { name: 'pending', colour: 'idle', n: counts.pending },
  ].filter(part => part.n > 0);
}

/** @param {Counted} work */
export function progress(work) {
  const words = parts(work).map(part => `${number(part.n)} ${part.name}`).join(', ') || 'no tasks';
  return h('span', { class: 'meter progress', role: 'img', 'aria-label': words, title: words },
    parts(work).map(part => h('i', { class: part.colour, key: part.name, style: `flex:${part.n}` })));
}

/** @param {Counted} work */
export const tally = work => legend(parts(work).map(part => [part.colour, `${number(part.n)} ${part.name}`]));

/** @param {string[][]} entries Each is the class of a colour, and what it stands for. */
export function legend(entries) {
  return h('span', 'legend', entries.map(([colour, text]) => h('span', {}, h('i', colour), text)));
}

/**
 * Links of which one is chosen.
 * @param {string} label
 * @param {{text: View, href: string, chosen: boolean}[]} choices
 */
export function tabs(label, choices) {
  return h('nav', { class: 'tabs', 'aria-label': label },
    choices.map(({ text, href, chosen }) => h('a', { href, 'aria-current': chosen && 'true' }, text)));
}
