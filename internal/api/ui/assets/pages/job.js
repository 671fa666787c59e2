// One job: its stages, where and when it ran, and what failed.

/** @import { Job, Stage } from '../shapes.js' */
/** @import { Feed, Page, Visit } from '../visit.js' */
import { address, go, link } from '../address.js';
import { call, newID } from '../api.js';
import { h } from '../dom.js';
import { elapsed, number, percent } from '../format.js';
import { actionButton } from '../views/dialog.js';
import { holdButton } from '../views/hold.js';
import { gangCards } from '../views/gang.js';
import { stageGraph } from '../views/stagegraph.js';
import { empty, loaded, notice } from '../views/states.js';
import { paged, table } from '../views/table.js';
import { loadRuns, timeline } from '../views/timeline.js';
import { badge, card, chips, facts, failed, progress, standing, tally, when, why } from '../views/widgets.js';

const mostDrawn = 200;

/** @type {Page} */
export function jobPage(visit) {
  const path = `jobs/${encodeURIComponent(visit.subject)}`;
  const retryID = newID('j');
  // A job that has failed may yet be retried.
  /** @type {Feed<Job>} */
  const status = visit.watch(signal => call(path, { signal }), job => (job.state === 'SUCCESS' ? Infinity : job.finished_at ? 5000 : 2000));
  // Only a load that began after the job had ended is sure to have all of it.
  const runs = visit.watch(async signal => {
    /** @type {Job} */
    const job = status.value ?? await call(path, { signal });
    return { whole: Boolean(job.finished_at), ...(await loadRuns(job, signal)) };
  }, ({ whole }) => (whole ? Infinity : 4000));

  const cancel = () => call(path, { method: 'DELETE' }).then(status.refresh);
  const retry = () => call(`${path}/retry`, { method: 'POST', body: { id: retryID } }).then(() => go(address('jobs', retryID)));
  return () => loaded(status, job => {
    const stages = job.stages ?? [];
    const failures = stages.flatMap(stage => stage.failures ?? []).sort((a, b) => Number(a.reason === 'terminated') - Number(b.reason === 'terminated'));
    const retries = job.retried_as?.map((id, i) => [i > 0 && ', ', link('jobs', id)]);
    const mine = visit.mayChange(job.owner);
    return [
      h('div', { class: 'summary', key: 'summary' }, badge(standing(job)), job.open && badge('open'), job.held && badge('held'), why(job),
        h('a', { class: 'button action', href: address('tasks', '', { job: job.id }) }, 'Its tasks'),
        mine && !job.finished_at && holdButton(path, Boolean(job.held), status.refresh),
        mine && !job.finished_at && actionButton('Cancel job', `Every task of ${job.id} will be ended.`, cancel),
        mine && job.state === 'FAIL' && (retries
          ? actionButton('Retry again', ['It has been retried already, as ', retries, '. A new job will run all that did not succeed here, even what has succeeded there.'], retry)
          : actionButton('Retry job', 'A new job will run the tasks that did not succeed.', retry))),
      retries && notice('warn', 'This job has been retried as ', retries, '.'),
      card('Progress', tally(job), h('div', 'inset', progress(job)), h('div', 'inline', facts({
        Owner: job.owner, Team: job.team !== job.owner && job.team,
        Submitted: when(job.submitted_at), [job.finished_at ? 'Took' : 'So far']: elapsed(job.submitted_at, job.finished_at),
        'Core-hours': job.usage && number(job.usage.seconds.cpu / 3600),
        'Used of its CPU': job.usage?.cpu_used !== undefined && percent(job.usage.cpu_used),
        'Used of its memory': job.usage?.memory_used !== undefined && `at most ${percent(job.usage.memory_used)}`,
        'Retry of': link('jobs', job.retry_of), Schedule: link('schedules', job.schedule), After: job.after?.join(', '), Labels: chips(job.labels),
        Skipped: Boolean(job.retry_of && job.counts.skipped) && `what had succeeded in ${job.retry_of}`,
      }))),
      stagesCard(visit, job.id, stages),
      gangCards(visit, job.id, stages),
      card('Timeline by node', null, loaded(runs, rows => timeline(rows, stages.map(stage => stage.name)))),
      failures.length > 0 && card(failed(job) > 0 ? 'Failures' : 'Cancelled tasks', job.counts.fail > failures.length && h('span', 'quiet', `${number(failures.length)} of ${number(job.counts.fail)}`),
        paged(visit, 'failures', failures, page => table(page, [['Task', failure => link('tasks', failure.task)], ['Why', why]], failure => failure.task))),
    ];
  });
}

/**
 * @param {Visit} visit
 * @param {string} job
 * @param {Stage[]} stages
 */
function stagesCard(visit, job, stages) {
  if (stages.length === 0) return card('Stages', null, empty('No stages', 'An open job takes stages until it is closed.'));
  return card('Stages', stages.length > mostDrawn && h('span', 'quiet', `The graph has the first ${mostDrawn}`),
    stageGraph(job, stages.slice(0, mostDrawn)),
    paged(visit, 'stages', stages, page => table(page, [
      ['Stage', stage => h('a', { href: address('tasks', '', { job, stage: stage.name }) }, stage.name)],
      ['After', stage => [[...(stage.after ?? []), ...(stage.after_each ?? []).map(name => `each of ${name}`)].join(', '), stage.when && ` (${stage.when})`], 'minor'],
      ['Tasks', stage => tally(stage)],
      ['Why', why, 'minor'],
    ], stage => stage.name)));
}
