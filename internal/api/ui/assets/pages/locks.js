// Who holds each lock, and who waits for it.

/** @import { Locks } from '../shapes.js' */
/** @import { Feed, Page } from '../visit.js' */
import { link } from '../address.js';
import { call } from '../api.js';
import { h } from '../dom.js';
import { number } from '../format.js';
import { empty, loaded, notice } from '../views/states.js';
import { paged, table } from '../views/table.js';
import { badge } from '../views/widgets.js';

/** @type {Page} */
export function locksPage(visit) {
  /** @type {Feed<Locks>} */
  const locks = visit.watch(signal => call('locks', { signal }), 2000);
  return () => h('section', 'card', loaded(locks, ({ holders, waiters, more_holders = 0, more_waiters = 0 }) => {
    // The sort is stable: a name's holders come first, then its waiters as they will be served.
    const claims = [...(holders ?? []).map(claim => ({ ...claim, state: 'holds' })), ...(waiters ?? []).map(claim => ({ ...claim, state: 'waits' }))]
      .sort((a, b) => a.name.localeCompare(b.name));
    if (claims.length === 0) return empty('No locks are held', 'A task names those that it needs in ', h('code', {}, 'locks'), ', and waits until it has them all.');
    const unseen = more_holders + more_waiters;
    return [unseen > 0 && notice('warn', `${number(unseen)} later claims are not shown.`), paged(visit, 'page', claims, page => table(page, [
      ['Lock', claim => h('strong', {}, claim.name)],
      ['Interval', claim => claim.interval ?? h('span', 'quiet', 'the whole name')],
      ['Task', claim => link('tasks', claim.task)],
      ['State', claim => badge(claim.state)],
      ['Mode', claim => (claim.shared ? 'shared' : 'exclusive'), 'minor'],
      ['Group', claim => claim.lock_group, 'minor'],
      ['Priority', claim => claim.priority, 'number minor'],
      ['Grant', claim => claim.token, 'number minor'],
    ], claim => `${claim.task} ${claim.name} ${claim.interval}`))];
  }));
}
