// When and where a job's attempts ran: a row for each node, a bar for each attempt.

/** @import { Job } from '../shapes.js' */
/** @import { Rows } from '../sql.js' */
import { address, link } from '../address.js';
import { now } from '../api.js';
import { h } from '../dom.js';
import { duration, elapsed, number } from '../format.js';
import { literal, select } from '../sql.js';
import { empty, notice, partial } from './states.js';
import { legend, standing } from './widgets.js';

/**
 * @typedef {{task_id: string, number: number, stage: string, node: string, path: string, state: string,
 *   reason: string | null, started_at: string, finished_at: string | null}} Run
 * @typedef {Rows<Run> & {incomplete: boolean}} Runs
 * @typedef {{run: Run, start: number, end: number, lane: number}} Bar
 */

const mostBars = 2000;
const colours = 6;
const endColours = new Map([['FAIL', 'bad'], ['cancelled', 'plain']]);

/** The failures that only a task which has run can have. */
const afterRunning = ['exit_code', 'signal', 'timeout', 'out_of_memory'];

/**
 * @param {Job} job As it was before this call, so that all that it counts has started.
 * @param {AbortSignal} signal
 * @returns {Promise<Runs>}
 */
export async function loadRuns(job, signal) {
  /** @type {Rows<Run>} */
  const { rows, warnings } = await select(`SELECT task_id, number, stage, node, path, state, reason, started_at, finished_at
    FROM system.runtime.attempts WHERE job_id = ${literal(job.id)} ORDER BY started_at DESC LIMIT ${mostBars + 1}`, signal);
  const failures = (job.stages ?? []).flatMap(stage => stage.failures ?? []).filter(failure => afterRunning.includes(failure.reason));
  const whole = new Set(rows.filter(run => run.number === 1).map(run => run.task_id));
  const incomplete = rows.length <= mostBars && (rows.some(run => !whole.has(run.task_id)) || failures.some(failure => !whole.has(failure.task))
    || rows.filter(run => run.state === 'SUCCESS').length < job.counts.success);
  return { rows: rows.filter(run => run.started_at), warnings, incomplete };
}

/**
 * Gives each bar the first lane that is free at its start, and returns how many that takes.
 * @param {Bar[]} bars In the order of their starts.
 */
function assignLanes(bars) {
  /** @type {number[]} */
  const ends = [];
  for (const bar of bars) {
    const free = ends.findIndex(end => end <= bar.start);
    bar.lane = free < 0 ? ends.length : free;
    ends[bar.lane] = bar.end;
  }
  return ends.length;
}

/**
 * @param {Runs} runs Newest first.
 * @param {string[]} stages
 */
export function timeline({ rows, warnings, incomplete }, stages) {
  if (rows.length === 0) return empty('No attempts to show', incomplete ? 'They have left the history.' : 'None has started.');
  const bars = rows.slice(0, mostBars).reverse().map(run => {
    const start = Date.parse(run.started_at);
    return { run, start, end: Math.max(start, run.finished_at ? Date.parse(run.finished_at) : now()), lane: 0 };
  });
  const first = bars[0].start;
  const span = Math.max(1, ...bars.map(bar => bar.end - first));
  /** @type {Map<string, Bar[]>} */
  const byNode = new Map();
  for (const bar of bars) byNode.get(bar.run.path)?.push(bar) ?? byNode.set(bar.run.path, [bar]);
  const colourOf = new Map(stages.map((stage, i) => [stage, `series${i % colours}`]));

  const row = (/** @type {string} */ path, /** @type {Bar[]} */ own) => {
    const lanes = assignLanes(own);
    const pitch = Math.max(3, Math.min(14, Math.floor(64 / lanes)));
    return h('div', { class: 'row', key: path }, h('div', 'node', link('tree', path, own[0].run.node)),
      h('div', { class: 'track', style: `height:${lanes * pitch}px` }, own.map(({ run, start, end, lane }) => h('a', {
        class: `${endColours.get(standing(run)) ?? colourOf.get(run.stage)} ${run.finished_at ? '' : 'unfinished'}`,
        href: address('tasks', run.task_id, { attempt: String(run.number) }), tabindex: -1,
        title: `${run.task_id}: ${standing(run).toLowerCase()}, ${elapsed(run.started_at, run.finished_at)}`,
        style: `left:${((start - first) / span) * 100}%;width:${((end - start) / span) * 100}%;top:${lane * pitch}px;height:${pitch - 1}px`,
      }))));
  };
  const seen = [...new Set(bars.map(bar => bar.run.stage))].slice(0, colours * 2);
  const ends = [...endColours].filter(([end]) => rows.some(run => standing(run) === end)).map(([end, colour]) => [colour, end === 'FAIL' ? 'failed' : end]);
  return [partial(warnings), incomplete && notice('warn', 'Some attempts have left the history, and are not drawn.'), h('div', 'timeline',
    h('div', 'rows', [...byNode].sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true })).map(([path, own]) => row(path, own))),
    h('div', 'axis', [0, 1, 2, 3, 4].map(quarter => h('span', {}, quarter ? duration((span * quarter) / 4) : '0'))),
    legend([...seen.map(stage => [colourOf.get(stage) ?? 'plain', stage]), ...ends]),
    rows.length > mostBars && h('p', 'quiet', `Only the latest ${number(mostBars)} attempts are drawn.`))];
}
