// What a page shows in place of content: that it is loading, that there is none, or what went wrong.

/** @import { View } from '../dom.js' */
/** @import { Feed } from '../visit.js' */
import { h } from '../dom.js';

/**
 * @param {string} title
 * @param {...View} advice
 */
export function empty(title, ...advice) {
  return h('div', { class: 'empty', key: 'empty' }, h('div', 'emblem', h('i'), h('i'), h('i')), h('strong', {}, title), h('p', {}, advice));
}

/**
 * @param {'bad' | 'warn'} tone
 * @param {...View} content
 */
export function notice(tone, ...content) {
  return h('div', { class: `notice ${tone}`, key: 'notice', role: tone === 'bad' ? 'alert' : undefined }, content);
}

/** @param {string[] | null | undefined} warnings Those of a query. */
export function partial(warnings) {
  return warnings?.map(warning => notice('warn', h('strong', {}, 'Incomplete. '), warning));
}

/**
 * Draws a feed's value, once it has one.
 * @template T
 * @param {Feed<T>} feed
 * @param {(value: T) => View} draw
 * @returns {View}
 */
export function loaded({ value, problem, refresh }, draw) {
  if (value !== undefined) return draw(value);
  if (!problem) return h('div', { class: 'loading', key: 'loading', role: 'progressbar', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));
  if (problem.status === 404) return empty('Not found', problem.message);
  return h('div', { class: 'empty bad', key: 'failed', role: 'alert' },
    h('div', 'emblem', h('i'), h('i'), h('i')),
    h('strong', {}, 'This could not be loaded'),
    h('p', {}, problem.message),
    h('button', { class: 'button', onclick: refresh }, 'Try again'));
}
