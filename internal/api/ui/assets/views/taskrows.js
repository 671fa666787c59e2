// Tasks as rows of system.runtime.tasks: how one is named, and those that run on a leaf, or ran there.

/** @import { Rows } from '../sql.js' */
/** @import { Feed, Visit } from '../visit.js' */
import { link } from '../address.js';
import { h } from '../dom.js';
import { bytes, command, duration, elapsed, resources } from '../format.js';
import { literal, select } from '../sql.js';
import { empty, partial } from './states.js';
import { paged, table } from './table.js';
import { badge, standing, when } from './widgets.js';

/**
 * @typedef {{id: string, task_id: string, command: string}} Named
 * @typedef {Named & {owner: string | null, resources: string, cpu_time_ms: number | null,
 *   rss_bytes: number | null, started_at: string}} Running
 * @typedef {Named & {started_at: string | null, state: string, reason: string | null, path: string | null, moved: number}} Lost
 */

/**
 * Returns the column that has the id of a task's page. A tier master knows a coordinator's task by its attempt.
 * @param {Visit} visit
 */
export const idColumn = visit => (visit.coordinator ? 'task_id' : 'attempt_id');

/** @param {Named} row */
export const taskCell = row => [link('tasks', row.id, row.task_id), h('code', 'excerpt', command(JSON.parse(row.command)).slice(0, 120))];

/**
 * The path in the query means that only this leaf is asked what its tasks use.
 * @param {Visit} visit
 * @param {string} path
 * @returns {Feed<Rows<Running>>}
 */
export function watchRunning(visit, path) {
  const query = `SELECT ${idColumn(visit)} AS id, task_id, command, owner, resources, cpu_time_ms, rss_bytes, started_at
    FROM system.runtime.tasks WHERE path = ${literal(path)} AND state = 'RUNNING' ORDER BY started_at, task_id`;
  return visit.watch(signal => select(query, signal), 5000);
}

/**
 * @param {Visit} visit
 * @param {Rows<Running>} running
 */
export function runningTable(visit, { rows, warnings }) {
  if (rows.length === 0) return [partial(warnings), empty(visit.coordinator ? 'No task of this coordinator runs here' : 'No task runs here')];
  return [partial(warnings), paged(visit, 'page', rows, page => table(page, [
    ['Task', taskCell],
    ['Owner', row => row.owner, 'minor'],
    ['Needs', row => resources(JSON.parse(row.resources)), 'minor'],
    ['CPU time', row => row.cpu_time_ms !== null && duration(row.cpu_time_ms), 'number minor'],
    ['Memory', row => row.rss_bytes !== null && bytes(row.rss_bytes), 'number'],
    ['Ran for', row => elapsed(row.started_at), 'number'],
  ], row => row.id))];
}

/**
 * Finds the tasks that were running at or below a silent tier, or were lost with it, as they now stand.
 * @param {Visit} visit
 * @param {string} path
 * @returns {Feed<Rows<Lost>>}
 */
export function watchLost(visit, path) {
  const there = (/** @type {string} */ column) => `instr(${column} || '/', ${literal(`${path}/`)}) = 1`;
  const query = `WITH here AS MATERIALIZED (
      SELECT task_id, owner, max(started_at) AS started_at FROM system.runtime.attempts
      WHERE ${there('path')} AND (state = 'RUNNING' OR reason = 'lost') GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 1000)
    SELECT t.${idColumn(visit)} AS id, task_id, command, here.started_at, state, reason, path, NOT ${there('path')} AS moved
    FROM system.runtime.tasks t JOIN here USING (task_id, owner) ORDER BY here.started_at DESC, task_id`;
  return visit.watch(signal => select(query, signal), 3000);
}

/**
 * @param {Visit} visit
 * @param {Rows<Lost>} lost
 */
export function lostTable(visit, { rows }) {
  if (rows.length === 0) return empty(visit.coordinator ? 'No task of this coordinator was running here' : 'No task was running here');
  return paged(visit, 'lost', rows, page => table(page, [
    ['Task', taskCell],
    ['Started here', row => when(row.started_at), 'minor'],
    ['Now', row => [badge(row.state === 'RUNNING' && !row.moved ? 'unreachable' : standing(row)), row.reason && h('code', 'excerpt', row.reason)]],
    ['Went to', row => (row.moved ? link('tree', row.path) : h('span', 'quiet', row.state === 'FAIL' ? 'nowhere' : 'nowhere yet'))],
  ], row => row.id));
}
