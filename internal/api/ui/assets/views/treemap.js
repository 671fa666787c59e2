// The tree as a picture. Its top two levels are boxes joined by lines. Nodes are tiles while they
// are few, and then squares shaded by use, in a block for each branch.

/** @import { View } from '../dom.js' */
/** @import { Pool } from '../shapes.js' */
/** @import { Tier } from '../tiers.js' */
import { address, link } from '../address.js';
import { h } from '../dom.js';
import { amount, counted, number, percent } from '../format.js';
import { fullness, isLeaf, subtree, use } from '../tiers.js';
import { badge, legend, meter, tone } from './widgets.js';

/** @typedef {'tiles' | 'squares' | 'dots'} Scale */

const mostTiles = 48;
const mostSquares = 1000;
// A branch with more branches than this shows them as blocks.
const mostBoxes = 12;

/** @param {Tier} top */
export function treemap(top) {
  const leaves = subtree(top).filter(isLeaf).length;
  const scale = leaves <= mostTiles ? 'tiles' : leaves <= mostSquares ? 'squares' : 'dots';
  const roots = top.kind === 'coordinator' ? top.children : [top];
  return h('div', { class: `treemap ${scale}`, key: 'treemap' },
    scale !== 'tiles' && legend([
      ['heat0', 'idle'], ['heat1', 'to 25%'], ['heat2', 'to 50%'], ['heat3', 'to 75%'], ['heat4', 'to 100%'],
      ...['draining', 'benched', 'unreachable'].map(state => [`${tone(state)} ${state}`, state]),
    ]),
    roots.map(root => limb(root, scale, true)));
}

/**
 * @param {Tier} tier
 * @param {Scale} scale
 * @param {boolean} root
 * @returns {View}
 */
function limb(tier, scale, root) {
  const branches = tier.children.filter(child => !isLeaf(child));
  const boxed = root && branches.length <= mostBoxes ? branches : [];
  const blocks = boxed.length ? [] : branches.flatMap(subtree).filter(below => !isLeaf(below));
  const own = tier.children.filter(isLeaf);
  const bare = !isLeaf(tier) && tier.children.length === 0;
  return h('div', { class: 'limb', key: tier.path }, box(tier),
    !isLeaf(tier) && h('div', 'twigs',
      boxed.map(branch => limb(branch, scale, false)),
      own.length + blocks.length > 0 && h('div', 'limb', h('div', 'blocks', own.length > 0 && nodes(own, scale), blocks.map(b => block(b, tier, scale)))),
      bare && h('div', 'limb', h('p', 'quiet', tier.state === 'unreachable' ? 'What is below it is not known.' : 'No node has joined it.'))));
}

/** @param {Tier} tier */
function box(tier) {
  return h('div', `box ${tier.state === 'active' ? '' : `troubled ${tone(tier.state)}`}`,
    h('div', 'name', link('tree', tier.path, tier.name), h('span', 'quiet', tier.level ?? tier.kind), badge(tier.state)),
    gauges(tier),
    h('div', 'quiet', !isLeaf(tier) && `${counted(tier.nodes, 'node')} · `, `${number(tier.running)} running`),
    tier.pool?.provider && poolLine(tier.pool));
}

/** @param {Tier} tier */
function gauges(tier) {
  const others = Object.keys(tier.capacity.total).filter(name => name !== 'cpu' && name !== 'memory');
  return h('div', 'gauges', ['cpu', 'memory', ...others.slice(0, 2)].map(resource => {
    const { used, total, share } = use(tier, resource);
    return total > 0 && h('div', { title: `${resource}: ${amount(resource, used)} of ${amount(resource, total)}` },
      h('span', {}, resource === 'memory' ? 'mem' : resource), meter(share), h('span', {}, percent(share)));
  }));
}

/** @param {Pool} pool */
function poolLine(pool) {
  const machines = pool.machines ?? [];
  const booting = machines.filter(machine => machine.state === 'booting').length;
  return h('div', { class: pool.error ? 'pool bad' : 'pool', title: pool.error },
    `${pool.provider} pool · ${number(machines.length)} of ${number(pool.max)}`,
    booting > 0 && ` · ${number(booting)} booting`, pool.error && ' · failing');
}

/**
 * @param {Tier} branch
 * @param {Tier} above The tier whose box it hangs from.
 * @param {Scale} scale
 */
function block(branch, above, scale) {
  const own = branch.children.filter(isLeaf);
  return h('div', { class: `block ${own.length > 120 || scale === 'tiles' ? 'wide' : ''}`, key: branch.path },
    h('div', 'name', link('tree', branch.path, branch.path.slice(above.path.length + 1)),
      branch.state === 'active' ? h('span', 'quiet', percent(fullness(branch))) : badge(branch.state)),
    branch.pool?.provider && poolLine(branch.pool),
    own.length > 0 && nodes(own, scale));
}

/**
 * Squares are for the pointer: a keyboard reaches the same nodes through their branch's table.
 * @param {Tier[]} leaves
 * @param {Scale} scale
 */
function nodes(leaves, scale) {
  if (scale === 'tiles') return h('div', { class: 'nodes', key: 'nodes' }, leaves.map(tile));
  return h('div', { class: 'nodes', key: 'nodes', 'aria-hidden': 'true' }, leaves.map(leaf => h('a', {
    class: leaf.state === 'active' ? `heat${Math.ceil(fullness(leaf) * 4)}` : `${tone(leaf.state)} ${leaf.state}`,
    href: address('tree', leaf.path), tabindex: -1,
    title: `${leaf.name}: ${leaf.state}, ${percent(fullness(leaf))} used, ${number(leaf.running)} running`,
  })));
}

/** @param {Tier} leaf */
function tile(leaf) {
  const active = leaf.state === 'active';
  return h('a', { class: `tile ${active ? '' : `troubled ${tone(leaf.state)}`}`, key: leaf.name, href: address('tree', leaf.path), title: leaf.message ?? leaf.name },
    h('div', 'name', h('strong', {}, leaf.name), active ? h('span', 'quiet', `${number(leaf.running)} running`) : badge(leaf.state)),
    gauges(leaf));
}
