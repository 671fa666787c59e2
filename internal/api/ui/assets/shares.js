// Works out, from the history, how much of a resource each team held, and whether it had work.

import { now } from './api.js';
import { literal, select } from './sql.js';

/**
 * Each list has a value for the end of each step from start. Open counts the unfinished tasks.
 * @typedef {{held: number[], open: number[]}} Past
 * @typedef {{start: number, step: number, teams: Map<string, Past>, warnings: string[]}} Shares
 */

const steps = 60;

/**
 * @param {number} seconds How far to look back; a multiple of 60.
 * @param {string} resource
 * @param {AbortSignal} signal
 * @returns {Promise<Shares>}
 */
export async function loadShares(seconds, resource, signal) {
  const step = seconds / steps;
  const start = (Math.floor(now() / 1000 / step) + 1 - steps) * step;
  const slot = (/** @type {string} */ time) => `min(${steps}, max(0, unixepoch(${time}) - ${start - step}) / ${step})`;
  const recent = `(finished_at IS NULL OR unixepoch(finished_at) >= ${start})`;
  const amount = resource === 'cpu' || resource === 'memory' ? resource : `resources ->> ${literal(`$.${JSON.stringify(resource)}`)}`;
  /** @type {import('./sql.js').Rows<{team: string, kind: keyof Past, slot: number, n: number}>} */
  const { rows, warnings } = await select(`
    WITH spans AS MATERIALIZED (
      SELECT team, 'held' AS kind, ${slot('started_at')} AS began, ${slot('finished_at')} AS ended, total(${amount}) AS n
      FROM system.runtime.attempts WHERE started_at IS NOT NULL AND ${recent} GROUP BY 1, 3, 4
      UNION ALL SELECT team, 'open', ${slot('submitted_at')}, ${slot('finished_at')}, count(*)
      FROM system.runtime.tasks WHERE ${recent} GROUP BY 1, 3, 4)
    SELECT team, kind, began AS slot, sum(n) AS n FROM spans GROUP BY 1, 2, 3
    UNION ALL SELECT team, kind, ended, -sum(n) FROM spans WHERE ended IS NOT NULL GROUP BY 1, 2, 3`, signal);

  /** @type {Map<string, Past>} */
  const teams = new Map();
  for (const row of rows) {
    const past = teams.get(row.team) ?? { held: Array(steps).fill(0), open: Array(steps).fill(0) };
    teams.set(row.team, past);
    for (let i = Math.max(row.slot - 1, 0); i < steps; i++) past[row.kind][i] += row.n;
  }
  return { start: start * 1000, step: step * 1000, teams, warnings };
}
