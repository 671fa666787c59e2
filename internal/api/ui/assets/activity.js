// Works out, from the times of the tasks in the history, how many ran, waited and finished.

import { now } from './api.js';
import { select } from './sql.js';

/**
 * Each list has a value for each step from start: the count at the step's end, or for success and
 * fail the count within it.
 * @typedef {{start: number, step: number, running: number[], waiting: number[], success: number[],
 *   fail: number[], warnings: string[]}} Activity
 * @typedef {'submitted' | 'started' | 'SUCCESS' | 'FAIL'} Change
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
  /** @type {import('./sql.js').Rows<{change: Change, slot: number | null, n: number}>} */
  const { rows, warnings } = await select(`
    WITH t AS MATERIALIZED (
      SELECT state, ${slot('coalesce(submitted_at, started_at)')} AS submitted,
        CASE WHEN state <> 'PENDING' THEN ${slot('coalesce(started_at, finished_at)')} END AS started,
        ${slot('finished_at')} AS finished, count(*) AS n
      FROM system.runtime.tasks WHERE finished_at IS NULL OR unixepoch(finished_at) >= ${start} GROUP BY 1, 2, 3, 4)
    SELECT 'submitted' AS change, submitted AS slot, sum(n) AS n FROM t GROUP BY 2
    UNION ALL SELECT 'started', started, sum(n) FROM t GROUP BY 2
    UNION ALL SELECT state, finished, sum(n) FROM t WHERE state IN ('SUCCESS', 'FAIL') GROUP BY 1, 2`, signal);

  const count = (/** @type {Change} */ change, /** @type {number} */ i) => rows.find(row => row.change === change && row.slot === i)?.n ?? 0;
  /** @type {Activity} */
  const activity = { start: start * 1000, step: step * 1000, running: [], waiting: [], success: [], fail: [], warnings };
  let waiting = count('submitted', 0) - count('started', 0);
  let running = count('started', 0);
  for (let i = 1; i <= steps; i++) {
    waiting += count('submitted', i) - count('started', i);
    running += count('started', i) - count('SUCCESS', i) - count('FAIL', i);
    // A node's clock may be behind the one that timed the submission.
    activity.waiting.push(Math.max(waiting, 0));
    activity.running.push(Math.max(running, 0));
    activity.success.push(count('SUCCESS', i));
    activity.fail.push(count('FAIL', i));
  }
  return activity;
}
