// What waits at a coordinator, and why.

/** @import { Waiting } from '../shapes.js' */
/** @import { Rows } from '../sql.js' */
/** @import { Feed, Visit } from '../visit.js' */
import { address } from '../address.js';
import { call } from '../api.js';
import { h } from '../dom.js';
import { elapsed, number, resources } from '../format.js';
import { select } from '../sql.js';
import { table } from './table.js';
import { why } from './widgets.js';

/** @typedef {Omit<Waiting, 'resources'> & {resources: string}} HeldRow */

// The queue has only the tasks that wait for room. These are not ready to ask for it.
const heldQuery = `SELECT route, priority, resources, reason, count(*) AS count, min(submitted_at) AS since
  FROM system.runtime.tasks WHERE state = 'PENDING' AND reason IN ('lock', 'dependency', 'backoff') GROUP BY 1, 2, 3, 4`;

/**
 * Returns a feed of all that waits, with what waits for room first.
 * @param {Visit} visit
 * @returns {Feed<Waiting[]>}
 */
export function watchQueue(visit) {
  /** @type {Feed<{queue: Waiting[] | null}>} */
  const ready = visit.watch(signal => call('queue', { signal }), 2000);
  /** @type {Feed<Rows<HeldRow>>} */
  const held = visit.watch(signal => select(heldQuery, signal), 5000);
  return {
    get value() {
      const queue = ready.value && (ready.value.queue ?? []);
      const rest = (held.value?.rows ?? []).filter(row => !queue?.some(group => group.route === row.route && group.reason === row.reason));
      return queue && [...queue, ...rest.map(row => ({ ...row, resources: JSON.parse(row.resources) }))];
    },
    get problem() {
      return ready.problem;
    },
    refresh: ready.refresh,
  };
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
