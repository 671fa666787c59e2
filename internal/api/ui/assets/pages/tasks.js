// The list of tasks.

/** @import { Page } from '../visit.js' */
/** @import { Filter, Listing } from '../views/listing.js' */
import { address, link } from '../address.js';
import { h } from '../dom.js';
import { elapsed, resources } from '../format.js';
import { literal } from '../sql.js';
import { splitPair } from '../views/form.js';
import { equals, idContains, listing } from '../views/listing.js';
import { idColumn, taskCell } from '../views/taskrows.js';
import { badge, chips, standing, when } from '../views/widgets.js';

/**
 * @typedef {{id: string, task_id: string, state: string, reason: string | null, owner: string | null, node: string | null,
 *   path: string | null, resources: string, command: string, labels: string,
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
    // Padding the index puts a stage's task 10 after its task 9.
    rank: `coalesce(job_id || '.' || stage || printf('.%08d.', task_index), '') || ${idColumn(visit)}`,
    select: `${idColumn(visit)} AS id, task_id, state, reason, owner, node, path, resources, command, labels, started_at, finished_at`,
    filters: [idContains('task_id'), ...ofCoordinator, equals('owner', 'Owner'), below, hasLabel],
    columns: [
      ['Task', taskCell],
      ['State', row => [badge(standing(row)), row.reason && h('code', 'excerpt', row.reason)]],
      ['Node', row => link('tree', row.path, row.node), 'minor whole'],
      ['Owner', row => row.owner, 'minor'],
      ['Needs', row => resources(JSON.parse(row.resources)), 'minor whole'],
      ['Labels', row => chips(JSON.parse(row.labels)), 'minor'],
      ['Submitted', row => when(row.at), 'number minor'],
      ['Ran for', row => row.state !== 'PENDING' && elapsed(row.started_at, row.finished_at), 'number'],
    ],
    advice: visit.may('submit') && [h('a', { href: address('run') }, 'Run a command'), ' here, or with ', h('code', {}, 'tierctl run -- echo hello')],
  };
  return listing(visit, tasks);
}
