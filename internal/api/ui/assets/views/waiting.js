// What waits at a coordinator, and why.

/** @import { Waiting } from '../shapes.js' */
/** @import { Feed, Visit } from '../visit.js' */
import { address } from '../address.js';
import { call } from '../api.js';
import { h } from '../dom.js';
import { elapsed, number, resources } from '../format.js';
import { table } from './table.js';
import { why } from './widgets.js';

/**
 * Returns a feed of all that waits.
 * @param {Visit} visit
 * @returns {Feed<Waiting[]>}
 */
export function watchQueue(visit) {
  return visit.watch(async signal => {
    /** @type {{queue: Waiting[] | null}} */
    const { queue } = await call('queue', { signal });
    return queue ?? [];
  }, 2000);
}

/** @param {Waiting[]} queue */
export const waitingTasks = queue => queue.reduce((sum, group) => sum + group.count, 0);

/** @param {Waiting[]} queue */
export function waitingTable(queue) {
  return h('div', 'waiting', table(queue, [
    ['Route', group => h('a', { href: address('tasks', '', { state: 'PENDING', route: group.route }) }, group.route)],
    ['Tasks', group => number(group.count), 'number'],
    ['Why', why],
    ['Each needs', group => resources(group.resources), 'minor'],
    ['Priority', group => group.priority, 'number minor'],
    ['Waited', group => elapsed(group.since), 'number minor'],
  ]));
}
