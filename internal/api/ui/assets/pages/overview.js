// The first page: how much runs and waits, lately and now, and where.

/** @import { Activity } from '../activity.js' */
/** @import { Page } from '../visit.js' */
import { loadActivity } from '../activity.js';
import { address, amended } from '../address.js';
import { h } from '../dom.js';
import { counted, duration, number } from '../format.js';
import { watchTree } from '../tiers.js';
import { nodesFigure, resourceFigure } from '../views/capacity.js';
import { chart } from '../views/chart.js';
import { empty, loaded, partial } from '../views/states.js';
import { treemap } from '../views/treemap.js';
import { waitingTable, waitingTasks, watchQueue } from '../views/waiting.js';
import { card, figure, legend, tabs } from '../views/widgets.js';

const ranges = new Map([['1m', 60], ['5m', 300], ['1h', 3600], ['6h', 21600], ['24h', 86400]]);
const mostGroups = 6;

/** @type {Page} */
export function overviewPage(visit) {
  const range = ranges.has(visit.param('range')) ? visit.param('range') : '5m';
  const seconds = ranges.get(range) ?? 0;
  const tree = watchTree(visit);
  const activity = visit.watch(signal => loadActivity(seconds, signal), seconds <= 300 ? 5000 : 30_000);
  const queue = visit.coordinator ? watchQueue(visit) : undefined;
  const rangeTabs = () => tabs('Range', [...ranges.keys()].map(text => ({ text, href: amended({ range: text }), chosen: text === range })));

  return () => [
    tree.value && h('div', { class: 'figures', key: 'figures' },
      figure('Running', number(tree.value.running), 'attempts in the tree'),
      queue?.value && figure('Waiting', number(waitingTasks(queue.value)),
        queue.value.length ? `on ${counted(new Set(queue.value.map(group => group.route)).size, 'route')}` : 'the queue is empty'),
      nodesFigure(tree.value), resourceFigure(tree.value, 'cpu'), resourceFigure(tree.value, 'memory')),
    card('Activity', rangeTabs(), loaded(activity, charts)),
    card('Tree', h('a', { href: address('tree') }, 'All tiers'), loaded(tree, treemap)),
    queue && card('Queue', h('a', { href: address('queue') }, 'All routes'), loaded(queue, groups => (groups.length
      ? [waitingTable(groups.slice(0, mostGroups)), groups.length > mostGroups && h('p', 'pager quiet', `And ${number(groups.length - mostGroups)} more.`)]
      : empty('Nothing is waiting', 'Tasks that cannot start yet are listed here, with the reason.')))),
  ];
}

/** @param {Activity} activity */
function charts(activity) {
  const { running, waiting, success, fail, cancelled } = activity;
  const ends = [
    { name: 'succeeded', colour: 'good', values: success }, { name: 'failed', colour: 'bad', values: fail },
    ...(cancelled.some(Boolean) ? [{ name: 'cancelled', colour: 'plain', values: cancelled }] : []),
  ];
  const sum = (/** @type {number[]} */ values) => number(values.reduce((a, b) => a + b, 0));
  const peak = (/** @type {number[]} */ values) => h('span', 'quiet', `peak ${number(Math.max(...values))}`);
  return [partial(activity.warnings), h('div', 'charts',
    h('figure', {}, h('figcaption', {}, 'Running', peak(running)), chart('area', activity, [{ name: 'running', colour: 'busy', values: running }])),
    h('figure', {}, h('figcaption', {}, 'Waiting', peak(waiting)), chart('area', activity, [{ name: 'waiting', colour: 'warn', values: waiting }])),
    h('figure', {},
      h('figcaption', {}, `Finished per ${duration(activity.step).replace(/ 0.$/, '')}`, legend(ends.map(end => [end.colour, `${sum(end.values)} ${end.name}`]))),
      chart('bars', activity, ends)))];
}
