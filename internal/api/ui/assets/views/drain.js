// Why a tier is draining, and the buttons that change that.

/** @import { View } from '../dom.js' */
/** @import { Tier } from '../tiers.js' */
import { link } from '../address.js';
import { call } from '../api.js';
import { h } from '../dom.js';
import { subtree } from '../tiers.js';
import { actionButton } from './dialog.js';
import { notice } from './states.js';

/**
 * Returns the tiers above one that were themselves told to drain, highest first.
 * @param {Tier} top
 * @param {Tier} tier
 */
const drainedAbove = (top, tier) => subtree(top).filter(above => above.drain && tier.path.startsWith(`${above.path}/`));

/**
 * Returns what keeps a tier draining, whatever is done to the tier itself; or false.
 * @param {Tier} top
 * @param {Tier} tier
 * @returns {View}
 */
function otherCause(top, tier) {
  const [above] = drainedAbove(top, tier);
  if (above) return [link('tree', above.path), ', above it, is being drained'];
  const machines = subtree(top).find(parent => parent.children.includes(tier))?.pool?.machines ?? [];
  return machines.some(machine => machine.name === tier.name && machine.state === 'draining') && 'its pool is giving it back';
}

/**
 * @param {Tier} top
 * @param {Tier} tier
 */
export function drainNotice(top, tier) {
  const cause = tier.state === 'draining' && otherCause(top, tier);
  return cause && notice('warn', 'It takes no tasks, and cannot be resumed by itself, because ', cause, '.');
}

/**
 * Offers only what would change something.
 * @param {Tier} top
 * @param {Tier} tier
 * @param {() => void} changed
 */
export function drainButtons(top, tier, changed) {
  const { path, state } = tier;
  if (state === 'unreachable') return null;
  const send = (/** @type {string} */ method, evict = false) => () =>
    call(`drain?${new URLSearchParams({ path, evict: String(evict) })}`, { method }).then(changed);
  const cause = otherCause(top, tier);
  const evicting = [tier, ...drainedAbove(top, tier)].some(t => t.drain === 'evict');
  // A tier master of the first release does not say whether a drain is its own.
  const unsure = state === 'draining' && !cause && tier.message === 'it is being drained';
  return [
    state !== 'draining' && actionButton('Drain', `No new task will be placed at or below ${path}. Those that run there carry on.`, send('POST')),
    !evicting && actionButton('Evict', [`No new task will be placed at or below ${path}. Those that run there are `, h('strong', {}, 'ended now'),
      ', and start again elsewhere if they may be rerun. Services move one instance at a time.'], send('POST', true)),
    (tier.drain || unsure) && (cause
      ? actionButton('Lift its own drain', [`${path} will still take no tasks, because `, cause, '.'], send('DELETE'))
      : actionButton('Resume', `Tasks will be placed on ${path} again.`, send('DELETE'))),
  ];
}
