// Works out, from the times of the tasks and attempts in the history, how many ran, waited and finished.

import { now } from './api.js';
import { select } from './sql.js';

/**
 * Each list has a value for each step from start: the count at the step's end, or for success,
 * fail and cancelled the count within it.
 * @typedef {{start: number, step: number, running: number[], waiting: number[], success: number[],
 *   fail: number[], cancelled: number[], warnings: string[]}} Activity
 * @typedef {'submitted' | 'started' | 'stopped' | 'SUCCESS' | 'FAIL' | 'cancelled'} Change
 */

const steps = 60;

/**
 * @param {number} seconds How far to look back; a multiple of 60.
 * @param {AbortSignal} signal
 * @returns {Promise<Activity>}
 */
export async function loadActivity(seconds, signal) {
  const step = seconds / steps;
  // Steps lie on multiples of their length, so that the past does not shift with each load.
  const start = (Math.floor(now() / 1000 / step) + 1 - steps) * step;
  // Slot 0 has all that came before the start.
  const slot = (/** @type {string} */ time) => `min(${steps}, max(0, unixepoch(${time}) - ${start - step}) / ${step})`;
  const recent = `(finished_at IS NULL OR unixepoch(finished_at) >= ${start})`;
  // A task runs while any of its attempts does, and otherwise waits until it ends. So a spell is what
  // an attempt adds to those of its task that began before it.
  /** @type {import('./sql.js').Rows<{change: Change, slot: number | null, n: number}>} */
  const { rows, warnings } = await select(`
    WITH t AS MATERIALIZED (
      SELECT iif(state = 'FAIL' AND reason = 'terminated', 'cancelled', state) AS outcome,
        ${slot('coalesce(submitted_at, started_at)')} AS submitted, ${slot('finished_at')} AS finished, count(*) AS n
      FROM system.runtime.tasks WHERE ${recent} GROUP BY 1, 2, 3),
    a AS (
      SELECT owner, task_id, ${slot('started_at')} AS started, coalesce(${slot('finished_at')}, ${steps + 1}) AS stopped
      FROM system.runtime.attempts WHERE started_at IS NOT NULL AND ${recent}),
    spells AS MATERIALIZED (
      SELECT max(started, coalesce(max(stopped) OVER earlier, 0)) AS started, stopped FROM a WHERE a.started < stopped
      WINDOW earlier AS (PARTITION BY owner, task_id ORDER BY a.started ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
    SELECT 'submitted' AS change, submitted AS slot, sum(n) AS n FROM t GROUP BY 2
    UNION ALL SELECT outcome, finished, sum(n) FROM t WHERE finished IS NOT NULL GROUP BY 1, 2
    UNION ALL SELECT 'started', started, count(*) FROM spells WHERE started < stopped GROUP BY 2
    UNION ALL SELECT 'stopped', stopped, count(*) FROM spells WHERE started < stopped GROUP BY 2`, signal);

  const count = (/** @type {Change} */ change, /** @type {number} */ i) => rows.find(row => row.change === change && row.slot === i)?.n ?? 0;
  /** @type {Activity} */
  const activity = { start: start * 1000, step: step * 1000, running: [], waiting: [], success: [], fail: [], cancelled: [], warnings };
  let unfinished = count('submitted', 0);
  let running = count('started', 0);
  for (let i = 1; i <= steps; i++) {
    unfinished += count('submitted', i) - count('SUCCESS', i) - count('FAIL', i) - count('cancelled', i);
    running += count('started', i) - count('stopped', i);
    // A node's clock may be behind the one that timed the submission.
    activity.waiting.push(Math.max(unfinished - running, 0));
    activity.running.push(running);
    activity.success.push(count('SUCCESS', i));
    activity.fail.push(count('FAIL', i));
    activity.cancelled.push(count('cancelled', i));
  }
  return activity;
}
