// The tree, or one tier of it: its picture, its pool and the tiers below it.

/** @import { Pool } from '../shapes.js' */
/** @import { Tier } from '../tiers.js' */
/** @import { Page, Visit } from '../visit.js' */
import { address, amended, go, link } from '../address.js';
import { h } from '../dom.js';
import { counted, number, percent, resources } from '../format.js';
import { isLeaf, subtree, use, watchTree } from '../tiers.js';
import { nodesFigure, resourceFigure } from '../views/capacity.js';
import { drainButtons, drainNotice } from '../views/drain.js';
import { onSubmit } from '../views/form.js';
import { empty, loaded, notice } from '../views/states.js';
import { paged, table } from '../views/table.js';
import { lostTable, runningTable, watchLost, watchRunning } from '../views/taskrows.js';
import { treemap } from '../views/treemap.js';
import { badge, card, chips, facts, figure, meter, when } from '../views/widgets.js';

/** @type {Page} */
export function treePage(visit) {
  const tree = watchTree(visit);
  /** @type {ReturnType<typeof watchRunning> | undefined} */
  let running;
  /** @type {ReturnType<typeof watchLost> | undefined} */
  let lost;
  return () => loaded(tree, top => {
    const tier = visit.subject ? subtree(top).find(t => t.path === visit.subject) : top;
    if (!tier) return empty('No tier has this path', 'It may have left the tree, or be below a tier that does not answer. ', h('a', { href: address('tree') }, 'See the whole tree'));
    const silent = tier.state === 'unreachable';
    return [
      tier.path && h('div', { class: 'summary', key: 'summary' }, badge(tier.state), h('span', 'quiet', tier.level ?? tier.kind), ancestors(tier),
        h('a', { class: 'button action', href: address('tasks', '', { path: tier.path }) }, 'Its tasks'),
        visit.may('admin') && drainButtons(top, tier, tree.refresh)),
      drainNotice(top, tier) || (tier.message && notice('warn', tier.message)),
      !silent && h('div', { class: 'figures', key: 'figures' },
        figure('Running', number(tier.running), `measured load ${number(Math.round((tier.load ?? 0) * 10) / 10)}`),
        !isLeaf(tier) && nodesFigure(tier),
        Object.keys(tier.capacity.total).map(resource => resourceFigure(tier, resource))),
      silent && card('What ran here', null, loaded((lost ??= watchLost(visit, tier.path)), rows => lostTable(visit, rows))),
      isLeaf(tier)
        ? !silent && card('Running here', null, loaded((running ??= watchRunning(visit, tier.path)), rows => runningTable(visit, rows)))
        : [!silent && card('Use by tier', null, treemap(tier)), tiersCard(visit, tier)],
      tier.pool?.provider && poolCard(visit, tier.pool),
      card('Details', null, facts({ Kind: tier.kind, 'Tier name': tier.tier, URL: tier.url, Version: tier.version, Labels: chips(tier.labels) })),
    ];
  });
}

/** @param {Tier} tier */
function ancestors(tier) {
  const names = tier.path.split('/').slice(0, -1);
  return names.length > 0 && h('span', 'quiet', 'in ', names.map((name, i) => [i > 0 && ' / ', link('tree', names.slice(0, i + 1).join('/'), name)]));
}

/**
 * @param {Visit} visit
 * @param {Tier} top
 */
function tiersCard(visit, top) {
  const sought = visit.param('q').trim().toLowerCase();
  const words = (/** @type {Tier} */ tier) => [tier.path, tier.state, ...Object.entries(tier.labels ?? {}).map(pair => pair.join('='))];
  const found = subtree(top).slice(1).filter(tier => words(tier).some(word => word.toLowerCase().includes(sought)));
  // In a large tree, those in trouble would otherwise be pages away.
  found.sort((a, b) => Number(a.state === 'active') - Number(b.state === 'active'));
  const search = h('form', { role: 'search', onsubmit: onSubmit(({ q }) => go(amended({ q: q.trim(), page: '' }))) },
    h('input', { name: 'q', type: 'search', value: visit.param('q'), placeholder: 'Name, state or label', 'aria-label': 'Find tiers' }));
  const gauge = (/** @type {string} */ resource) => (/** @type {Tier} */ tier) =>
    h('span', 'gauge', meter(use(tier, resource).share), percent(use(tier, resource).share));
  if (top.state === 'unreachable' && top.children.length === 0) {
    return card('Tiers', null, empty('What is below it is not known', `It does not answer. When last heard from, it had ${counted(top.nodes, 'node')}.`));
  }
  if (found.length === 0) {
    return card('Tiers', search, sought ? empty('No tier matches') : empty('Nothing is below it', 'Start a tier master whose ', h('code', {}, 'tier.parent'), ' is its URL.'));
  }
  return card('Tiers', search, paged(visit, 'page', found, page => table(page, [
    ['Path', tier => [link('tree', tier.path), tier.message && h('div', 'quiet', tier.message)]],
    ['Level', tier => tier.level ?? tier.kind, 'minor'],
    ['State', tier => badge(tier.state)],
    ['CPU', gauge('cpu'), 'minor'],
    ['Memory', gauge('memory'), 'minor'],
    ['Running', tier => number(tier.running), 'number'],
    ['Labels', tier => chips(tier.labels), 'minor'],
  ], tier => tier.path)));
}

/**
 * @param {Visit} visit
 * @param {Pool} pool
 */
function poolCard(visit, pool) {
  const machines = pool.machines ?? [];
  return card('Pool', null,
    pool.error && notice('bad', pool.error),
    h('div', 'inline', facts({
      Provider: pool.provider, Size: `${counted(machines.length, 'machine')}, of ${number(pool.min)} to ${number(pool.max)}`,
      'A node brings': resources(pool.node), 'Waiting for it': counted(pool.demand, 'task'),
    })),
    machines.length > 0 && paged(visit, 'machines', machines, page => table(page, [
      ['Machine', machine => machine.name], ['State', machine => badge(machine.state)],
      ['Id', machine => machine.id, 'minor'], ['Since', machine => when(machine.since), 'number'],
    ], machine => machine.name)));
}
