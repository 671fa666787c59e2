// Each route, and what waits on it.

/** @import { Route } from '../shapes.js' */
/** @import { Feed, Page } from '../visit.js' */
import { call } from '../api.js';
import { h } from '../dom.js';
import { number } from '../format.js';
import { loaded } from '../views/states.js';
import { paged } from '../views/table.js';
import { waitingTable, waitingTasks, watchQueue } from '../views/waiting.js';
import { card, chips, facts } from '../views/widgets.js';

/** @type {Page} */
export function queuePage(visit) {
  const queue = watchQueue(visit);
  /** @type {Feed<{routes: Route[]}>} */
  const routing = visit.watch(signal => call('routes', { signal }), 15_000);
  return () => loaded(routing, ({ routes }) => loaded(queue, groups => {
    const ordered = routes.toSorted((a, b) => b.priority - a.priority);
    // Tasks may wait on a route that a reload has removed.
    const names = new Set([...ordered.map(route => route.name), ...groups.map(group => group.route)]);
    return [...names].map(name => {
      const own = groups.filter(group => group.route === name);
      const route = routes.find(r => r.name === name);
      return card(name, own.length ? h('span', 'badge warn', `${number(waitingTasks(own))} waiting`) : h('span', 'quiet', 'Nothing is waiting'),
        h('div', 'inline', route ? rules(route) : facts({ Route: 'no longer in the settings' })),
        own.length > 0 && paged(visit, `page.${name}`, own, waitingTable));
    });
  }));
}

/** @param {Route} route */
function rules(route) {
  return facts({
    Tiers: route.tiers?.join(' → '),
    Priority: route.priority,
    Preemptible: route.preemptible ? 'yes' : 'no',
    'When full': route.when_full.join(' → '),
    'Longest wait': route.max_wait,
    Matches: chips(Object.fromEntries(Object.entries(route.match ?? {}).map(([label, values]) => [label, values.join(', ')]))),
  });
}
