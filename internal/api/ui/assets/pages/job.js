// One job: its stages, where and when it ran, and what failed.

/** @import { Job, Stage } from '../shapes.js' */
/** @import { Feed, Page, Visit } from '../visit.js' */
import { address, go, link } from '../address.js';
import { call, newID } from '../api.js';
import { h } from '../dom.js';
import { elapsed, number } from '../format.js';
import { actionButton } from '../views/dialog.js';
import { stageGraph } from '../views/stagegraph.js';
import { empty, loaded } from '../views/states.js';
import { paged, table } from '../views/table.js';
import { loadRuns, timeline } from '../views/timeline.js';
import { badge, card, facts, progress, tally, when, why } from '../views/widgets.js';

const mostDrawn = 200;

/** @type {Page} */
export function jobPage(visit) {
  const path = `jobs/${encodeURIComponent(visit.subject)}`;
  const retryID = newID('j');
  /** @type {Feed<Job>} */
  const status = visit.watch(signal => call(path, { signal }), job => (job.finished_at ? Infinity : 2000));
  // Only a load that began after the job had ended is sure to have all of it.
  const runs = visit.watch(async signal => ({ whole: Boolean(status.value?.finished_at), ...(await loadRuns(visit.subject, signal)) }),
    ({ whole }) => (whole ? Infinity : 4000));

  const cancel = () => call(path, { method: 'DELETE' }).then(status.refresh);
  const retry = () => call(`${path}/retry`, { method: 'POST', body: { id: retryID } }).then(() => go(address('jobs', retryID)));
  return () => loaded(status, job => {
    const stages = job.stages ?? [];
    const failures = stages.flatMap(stage => stage.failures ?? []);
    return [
      h('div', { class: 'summary', key: 'summary' }, badge(job.state), job.open && badge('open'), why(job),
        h('a', { class: 'button action', href: address('tasks', '', { job: job.id }) }, 'Its tasks'),
        !job.finished_at && actionButton('Cancel job', `Every task of ${job.id} will be ended.`, cancel),
        job.state === 'FAIL' && actionButton('Retry job', 'A new job will run the tasks that did not succeed.', retry)),
      card('Progress', tally(job.counts), h('div', 'inset', progress(job.counts)), h('div', 'inline', facts({
        Owner: job.owner, Submitted: when(job.submitted_at), [job.finished_at ? 'Took' : 'So far']: elapsed(job.submitted_at, job.finished_at),
        'Retry of': link('jobs', job.retry_of),
      }))),
      stagesCard(visit, job.id, stages),
      card('Timeline by node', null, loaded(runs, rows => timeline(rows, stages.map(stage => stage.name)))),
      failures.length > 0 && card('Failures', job.counts.fail > failures.length && h('span', 'quiet', `${number(failures.length)} of ${number(job.counts.fail)}`),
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
      ['After', stage => stage.after?.join(', '), 'minor'],
      ['Tasks', stage => tally(stage.counts)],
      ['Why', why, 'minor'],
    ], stage => stage.name)));
}
