// One task: why it is where it is, its attempts and its output.

/** @import { Attempt, Status } from '../shapes.js' */
/** @import { Feed, Page } from '../visit.js' */
import { address, amended, link } from '../address.js';
import { call } from '../api.js';
import { h } from '../dom.js';
import { bytes, command, duration, elapsed, resources } from '../format.js';
import { actionButton } from '../views/dialog.js';
import { directoryCard } from '../views/directory.js';
import { filesCard } from '../views/files.js';
import { holdButton } from '../views/hold.js';
import { Output } from '../views/output.js';
import { empty, loaded, notice } from '../views/states.js';
import { table } from '../views/table.js';
import { way } from '../views/way.js';
import { badge, card, chips, facts, standing, tabs, when, why } from '../views/widgets.js';

/** @param {Status} task */
const isFinal = task => task.state === 'SUCCESS' || task.state === 'FAIL';

/** @type {Page} */
export function taskPage(visit) {
  const path = `tasks/${encodeURIComponent(visit.subject)}`;
  const asked = ['stdout', 'stderr'].find(name => name === visit.param('stream'));
  /** @type {Feed<Status>} */
  const status = visit.watch(signal => call(path, { signal }), task => (isFinal(task) ? Infinity : 1000));
  const directory = directoryCard(visit, path);
  /** @type {Output | undefined} */
  let output;
  // Unless a stream is asked for, a failed attempt shows stderr, and tries the other once if it has no text.
  let switched = false;
  const files = filesCard(visit.redraw);

  /** @param {Status} task */
  function outputCard(task) {
    const attempts = task.attempts ?? [];
    const chosen = attempts.find(a => String(a.number) === visit.param('attempt')) ?? attempts.find(a => a.state === 'SUCCESS') ?? attempts.at(-1);
    if (chosen && chosen.number !== output?.attempt) {
      output?.close();
      output = new Output(visit, task.id, chosen.number, asked ?? (chosen.state === 'FAIL' ? 'stderr' : 'stdout'));
      switched = false;
    } else if (chosen?.state === 'FAIL' && output?.empty && !asked && !switched) {
      output = new Output(visit, task.id, chosen.number, output.stream === 'stdout' ? 'stderr' : 'stdout');
      switched = true;
    }
    const stream = output?.stream ?? asked ?? 'stdout';
    const streams = tabs('Stream', ['stdout', 'stderr'].map(text => ({ text, href: amended({ stream: text }), chosen: text === stream })));
    return card('Output', streams, output?.view() ?? empty('No output', isFinal(task) ? 'The task never started.' : 'It appears here once the task starts.'));
  }

  return () => loaded(status, task => [
    h('div', { class: 'summary', key: 'summary' }, badge(standing(task)), why(task),
      visit.coordinator && task.state === 'PENDING' && !task.job && !task.service && visit.mayChange(task.owner)
        && holdButton(path, task.reason === 'held', status.refresh),
      !isFinal(task) && visit.mayChange(task.owner) && actionButton('Cancel task', `${task.id} will be ended, and not tried again.`, () => call(path, { method: 'DELETE' }).then(status.refresh))),
    task.unreachable && notice('warn', `${task.path} has gone silent. The task may well be running there still.`),
    h('div', 'columns',
      h('div', 'stack', outputCard(task), task.attempts && card('Attempts', null, attemptsTable(task.attempts)), files(task),
        task.task_dir && visit.mayChange(task.owner) && directory(), specCard(task)),
      h('div', 'stack', card('Way down the tree', null, way(task, visit.coordinator ? visit.daemon.name : '')), card('Details', null, details(task, visit.coordinator)))),
  ]);
}

/** @param {Attempt[]} attempts */
function attemptsTable(attempts) {
  return table(attempts, [
    ['Attempt', attempt => h('a', { href: amended({ attempt: String(attempt.number) }), title: 'Show its output' }, `#${attempt.number}`)],
    ['State', attempt => badge(standing(attempt))],
    ['Node', attempt => link('tree', attempt.path, attempt.node ?? attempt.path)],
    ['Why', why],
    ['Started', attempt => when(attempt.started_at), 'number minor'],
    ['Ran for', attempt => elapsed(attempt.started_at, attempt.finished_at), 'number minor'],
  ], attempt => attempt.number);
}

/** @param {Status} task */
function specCard({ spec, result }) {
  return spec && card('Spec', null,
    facts({
      Command: h('code', 'command', command(spec.command)),
      Needs: resources(spec.resources), Directory: spec.dir, Image: spec.image, Timeout: spec.timeout, Retries: spec.retries,
      Labels: chips(spec.labels), Environment: chips(spec.env),
      Locks: spec.locks?.map(lock => h('div', {}, lock.name, ' ', h('span', 'quiet', lock.interval, lock.shared && ' shared'))),
      Result: result !== undefined && h('code', 'command', JSON.stringify(result, null, 2)),
    }),
    h('details', {}, h('summary', {}, 'As JSON'), h('pre', {}, JSON.stringify(spec, null, 2))));
}

/**
 * @param {Status} task
 * @param {boolean} coordinator Whether its job and service have pages here.
 */
function details(task, coordinator) {
  return facts({
    Owner: task.owner,
    Team: task.team !== task.owner && task.team,
    'Known to it as': task.task,
    Job: coordinator ? link('jobs', task.job) : task.job,
    Stage: coordinator && task.stage ? h('a', { href: address('tasks', '', { job: task.job, stage: task.stage }) }, task.stage) : task.stage,
    Service: coordinator ? link('services', task.service) : task.service,
    Priority: task.priority ?? 0,
    Submitted: when(task.submitted_at),
    Waited: elapsed(task.submitted_at, task.attempts?.[0]?.started_at ?? task.finished_at),
    'Ran for': task.state !== 'PENDING' && elapsed(task.started_at, task.finished_at),
    Finished: when(task.finished_at),
    'Exit code': task.exit_code,
    'Process id': task.pid,
    'Its directory': task.task_dir,
    'Image digest': task.image_digest,
    'CPU time': task.cpu_time_ms && duration(task.cpu_time_ms),
    'Peak memory': task.peak_rss_bytes && bytes(task.peak_rss_bytes),
    Addresses: chips(task.addresses),
  });
}
