// A task's way down the tree: the tiers that took it, and those that refused.

/** @import { View } from '../dom.js' */
/** @import { Refusal, Status } from '../shapes.js' */
import { link } from '../address.js';
import { h } from '../dom.js';
import { standing, tone, why } from './widgets.js';

/** @typedef {{path: string, taken: boolean, refusals: Refusal[], below: Map<string, Stop>}} Stop */

/**
 * @param {Status} task
 * @param {string} coordinator Its name; empty at a tier master, whose own name begins each path.
 */
export function way(task, coordinator) {
  /** @type {Stop} */
  const top = { path: '', taken: true, refusals: [], below: new Map() };
  for (const refusal of task.refusals ?? []) reach(top, refusal.path, false).refusals.push(refusal);
  const end = task.path ? reach(top, task.path, true) : undefined;

  /** @type {(stop: Stop, name: View) => View} */
  const draw = (stop, name) => h('li', { key: stop.path, class: stop === end ? tone(standing(task)) : stop.taken ? 'passed' : 'refused' },
    h('div', 'stop', name,
      stop === end && h('span', 'quiet', { PENDING: 'was offered it', RUNNING: 'runs it', SUCCESS: 'ran it', FAIL: 'ran it' }[task.state]),
      stop.refusals.map(refusal => h('div', 'quiet', stop.taken && stop.path ? 'refused earlier: ' : 'refused: ', why(refusal)))),
    stop.below.size > 0 && list(stop));
  const list = (/** @type {Stop} */ stop) => h('ul', {}, [...stop.below].map(([name, next]) => draw(next, link('tree', next.path, name))));

  const origin = [h('strong', {}, coordinator), task.route && h('span', 'quiet', `route ${task.route}`)];
  return h('div', 'way',
    coordinator ? h('ul', {}, draw(top, origin)) : list(top),
    top.below.size === 0 && h('p', 'quiet', 'No tier has taken or refused it.'));
}

/**
 * Returns the stop at a path, making those on the way to it.
 * @param {Stop} top
 * @param {string} path
 * @param {boolean} taken
 * @returns {Stop}
 */
function reach(top, path, taken) {
  return path.split('/').filter(Boolean).reduce((stop, name) => {
    const next = stop.below.get(name) ?? { path: stop.path ? `${stop.path}/${name}` : name, taken, refusals: [], below: new Map() };
    next.taken ||= taken;
    stop.below.set(name, next);
    return next;
  }, top);
}
