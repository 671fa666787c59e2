// The figures of a tier: its nodes, and how much of each resource is in use.

/** @import { Tier } from '../tiers.js' */
import { h } from '../dom.js';
import { amount, number, percent } from '../format.js';
import { isLeaf, subtree, use } from '../tiers.js';
import { figure, meter } from './widgets.js';

/** @param {Tier} tier */
export function nodesFigure(tier) {
  const active = subtree(tier).filter(below => isLeaf(below) && below.state === 'active').length;
  const rest = tier.nodes - active;
  return figure('Nodes', number(tier.nodes), rest > 0 ? h('span', 'tinted warn', `${number(rest)} not active`) : active ? 'all active' : 'none has joined');
}

/**
 * @param {Tier} tier
 * @param {string} resource
 */
export function resourceFigure(tier, resource) {
  const { used, total, share } = use(tier, resource);
  const label = resource === 'cpu' ? 'CPU' : resource === 'memory' ? 'Memory' : resource;
  return figure(label, [percent(share), meter(share)], `${amount(resource, used)} of ${amount(resource, total)}${resource === 'cpu' ? ' cores' : ''}`);
}
