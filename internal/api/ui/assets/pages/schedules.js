// Schedules: all of them, or the next times and last runs of the one that the address names.

/** @import { Spec } from '../shapes.js' */
/** @import { Feed, Page } from '../visit.js' */
import { address, amended, go, link } from '../address.js';
import { call, newID, now } from '../api.js';
import { h } from '../dom.js';
import { command, duration } from '../format.js';
import { actionButton } from '../views/dialog.js';
import { empty, loaded } from '../views/states.js';
import { pager, table } from '../views/table.js';
import { badge, card, facts, why } from '../views/widgets.js';

/**
 * @typedef {{scheduled_at: string, job?: string, state?: string, reason?: string, message?: string,
 *   skipped?: boolean, manual?: boolean}} Run
 * @typedef {{name: string, cron: string, timezone: string, overlap: string, catch_up: string, paused: boolean,
 *   owner?: string, message?: string, next?: string, upcoming?: string[], runs: Run[], task?: Spec,
 *   job?: {stages: {name: string}[]}}} Schedule
 */

const pageSize = 25;

/** @param {string} time */
const moment = time => h('time', { datetime: time }, new Date(time).toLocaleString(undefined, { timeZoneName: 'short' }));

/** @param {string} time */
const until = time => `in ${duration(Math.max(Date.parse(time) - now(), 0))}`;

/** @param {Run | undefined} run */
const outcome = run => run && [badge(run.skipped ? 'skipped' : run.state ?? 'unknown'), ' ', why(run)];

/** @param {Schedule} schedule */
const next = schedule => (schedule.next ? [moment(schedule.next), h('div', 'quiet', until(schedule.next))] : schedule.message ?? badge('paused'));

/** @type {Page} */
export function schedulesPage(visit) {
  const cursor = visit.param('from');
  /** @type {Feed<{schedules: Schedule[], next?: string}>} */
  const feed = visit.watch(signal => call(`schedules?limit=${pageSize}&cursor=${encodeURIComponent(cursor)}`, { signal }), 3000);
  return () => h('section', 'card', loaded(feed, page => (page.schedules.length > 0 || cursor
    ? [
      table(page.schedules, [
        ['Schedule', schedule => link('schedules', schedule.name)],
        ['When', schedule => [h('code', {}, schedule.cron), h('div', 'quiet', schedule.timezone)], 'minor'],
        ['Next', next],
        ['Last', schedule => outcome(schedule.runs.at(-1))],
        ['Owner', schedule => schedule.owner, 'minor'],
      ], schedule => schedule.name),
      (page.next || cursor) && pager('By name', { First: cursor && address('schedules'), Next: page.next && amended({ from: page.next }) }),
    ]
    : empty('No schedules', 'A schedule runs a job at set times. Make one with ', h('code', {}, 'tierctl submit FILE')))));
}

/** @type {Page} */
export function schedulePage(visit) {
  const path = `schedules/${encodeURIComponent(visit.subject)}`;
  const key = newID('k');
  /** @type {Feed<Schedule>} */
  const feed = visit.watch(signal => call(path, { signal }), 2000);
  const post = (/** @type {string} */ action) => () => call(`${path}/${action}`, { method: 'POST' }).then(feed.refresh);
  const run = async () => {
    /** @type {{id: string}} */
    const job = await call(`${path}/run`, { method: 'POST', body: { key } });
    go(address('jobs', job.id));
  };
  return () => loaded(feed, schedule => [
    h('div', { class: 'summary', key: 'summary' }, badge(schedule.paused ? 'paused' : 'active'), why(schedule),
      visit.mayChange(schedule.owner) && [schedule.paused
        ? actionButton('Resume', 'It will fire from its next time. Those that it passed are not made up for.', post('resume'))
        : actionButton('Pause', 'It will not fire until it is resumed. Runs that have begun go on.', post('pause')),
      actionButton('Run now', `A run will start, with the rights of ${schedule.owner}.`, run)]),
    card('Last runs', null, schedule.runs.length === 0 ? empty('No runs yet') : table([...schedule.runs].reverse(), [
      ['Time', row => [moment(row.scheduled_at), row.manual && h('div', 'quiet', 'run by hand')]],
      ['Job', row => link('jobs', row.job), 'minor'],
      ['State', outcome],
    ])),
    schedule.upcoming && card('Next times', null, table(schedule.upcoming, [['Time', moment], ['From now', until]], time => time)),
    card('Spec', null, facts({
      Cron: h('code', {}, schedule.cron), Timezone: schedule.timezone, Overlap: schedule.overlap, 'Catch up': schedule.catch_up,
      Command: schedule.task && h('code', 'command', command(schedule.task.command)),
      Stages: schedule.job?.stages.map(stage => stage.name).join(', '), Owner: schedule.owner,
    })),
  ]);
}
