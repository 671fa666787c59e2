// The list of tasks.

/** @import { Page } from '../visit.js' */
/** @import { Filter, Listing } from '../views/listing.js' */
import { address, link } from '../address.js';
import { h } from '../dom.js';
import { command, elapsed, resources } from '../format.js';
import { literal } from '../sql.js';
import { splitPair } from '../views/form.js';
import { equals, idContains, listing } from '../views/listing.js';
import { badge, chips, when } from '../views/widgets.js';

/**
 * @typedef {{task_id: string, state: string, reason: string | null, owner: string | null, node: string | null,
 *   path: string | null, cpu: number, memory: number | null, command: string, labels: string,
 *   started_at: string | null, finished_at: string | null}} Row
 */

/** @type {Filter} */
const hasLabel = {
  name: 'label', label: 'Label', hint: 'name=value',
  condition(text) {
    const [name, value] = splitPair(text);
    return `EXISTS (SELECT 1 FROM json_each(labels) WHERE key = ${literal(name)}${value === undefined ? '' : ` AND value = ${literal(value)}`})`;
  },
};

/** @type {Filter} */
const below = {
  name: 'path', label: 'Node or path',
  condition: text => `instr('/' || path || '/', ${literal(`/${text}/`)})`,
};

/** @type {Page} */
export function tasksPage(visit) {
  const ofCoordinator = visit.coordinator ? [equals('job', 'Job', 'job_id'), equals('stage', 'Stage'), equals('route', 'Route')] : [];
  /** @type {Listing<Row>} */
  const tasks = {
    noun: 'task',
    // A tier master knows a coordinator's task by the id of its attempt.
    id: visit.coordinator ? 'task_id' : 'attempt_id',
    select: 'task_id, state, reason, owner, node, path, cpu, memory, command, labels, started_at, finished_at',
    filters: [idContains('task_id'), ...ofCoordinator, equals('owner', 'Owner'), below, hasLabel],
    columns: [
      ['Task', row => [link('tasks', row.id, row.task_id), h('code', 'excerpt', command(JSON.parse(row.command)).slice(0, 120))]],
      ['State', row => [badge(row.state), row.reason && [' ', h('code', 'quiet', row.reason)]]],
      ['Node', row => link('tree', row.path, row.node), 'minor'],
      ['Owner', row => row.owner, 'minor'],
      ['Needs', row => resources({ cpu: row.cpu, memory: row.memory ?? 0 }), 'minor whole'],
      ['Labels', row => chips(JSON.parse(row.labels)), 'minor'],
      ['Submitted', row => when(row.at), 'number minor'],
      ['Ran for', row => row.state !== 'PENDING' && elapsed(row.started_at, row.finished_at), 'number'],
    ],
    advice: [h('a', { href: address('run') }, 'Run a command'), ' here, or with ', h('code', {}, 'tierctl run -- echo hello')],
  };
  return listing(visit, tasks);
}
