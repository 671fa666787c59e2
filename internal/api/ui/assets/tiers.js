// Loads the tree, and answers questions about it.

/** @import { Tree } from './shapes.js' */
/** @import { Feed, Visit } from './visit.js' */
import { call } from './api.js';

/**
 * A tier with its path from the daemon that was asked. A coordinator's own path is empty.
 * @typedef {Omit<Tree, 'children'> & {path: string, children: Tier[]}} Tier
 */

const byName = new Intl.Collator('en', { numeric: true });

/**
 * @param {Visit} visit
 * @returns {Feed<Tier>}
 */
export function watchTree(visit) {
  const load = async (/** @type {AbortSignal} */ signal) => {
    /** @type {Tree} */
    const tree = await call('tree', { signal });
    return withPaths(tree, visit.coordinator ? '' : tree.name);
  };
  // Every node answers for itself, so a larger tree is asked less often.
  return visit.watch(load, tree => 3000 + tree.nodes * 5);
}

/**
 * @param {Tree} tree
 * @param {string} path
 * @returns {Tier}
 */
function withPaths(tree, path) {
  const children = (tree.children ?? []).toSorted((a, b) => byName.compare(a.name, b.name));
  // Two tiers of a coordinator may have one name. Its settings tell them apart.
  const first = (/** @type {Tree} */ child) => (children.some(o => o !== child && o.name === child.name) && child.tier) || child.name;
  return { ...tree, path, children: children.map(child => withPaths(child, path ? `${path}/${child.name}` : first(child))) };
}

/** @param {Tier} tier */
export const isLeaf = tier => tier.kind !== 'branch' && tier.kind !== 'coordinator' && tier.kind !== '';

/**
 * Returns a tier and all below it, parents first.
 * @param {Tier} tier
 * @returns {Tier[]}
 */
export function subtree(tier) {
  return [tier, ...tier.children.flatMap(subtree)];
}

/**
 * Returns how much of a resource attempts hold, and its share of the whole.
 * @param {Tier} tier
 * @param {string} resource
 * @returns {{used: number, total: number, share: number}}
 */
export function use(tier, resource) {
  const total = tier.capacity.total[resource] ?? 0;
  const used = Math.max(total - (tier.capacity.free[resource] ?? 0), 0);
  return { used, total, share: total && used / total };
}

/**
 * Returns the share in use of the resource that is most used.
 * @param {Tier} tier
 */
export function fullness(tier) {
  return Math.max(0, ...Object.keys(tier.capacity.total).map(resource => use(tier, resource).share));
}
