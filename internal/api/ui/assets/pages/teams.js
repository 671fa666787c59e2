// Each team's share of the fleet against its use, now and lately, and its usage this month.

/** @import { Resources } from '../shapes.js' */
/** @import { Shares } from '../shares.js' */
/** @import { Feed, Page } from '../visit.js' */
import { amended } from '../address.js';
import { call, now } from '../api.js';
import { h } from '../dom.js';
import { amount, number, percent, resources } from '../format.js';
import { loadShares } from '../shares.js';
import { watchTree } from '../tiers.js';
import { chart } from '../views/chart.js';
import { empty, loaded, partial } from '../views/states.js';
import { paged, table } from '../views/table.js';
import { card, legend, meter, tabs } from '../views/widgets.js';

/**
 * @typedef {{name: string, share: number, max: Resources, running: Resources, waiting: number, used: number, entitled: number}} Team
 * @typedef {{team: string, attempts: number, seconds: Record<string, number>}} Usage
 */

const ranges = new Map([['1m', 60], ['5m', 300], ['1h', 3600], ['6h', 21600], ['24h', 86400]]);
const mostCharts = 12;

/** @type {Page} */
export function teamsPage(visit) {
  const range = ranges.has(visit.param('range')) ? visit.param('range') : '1h';
  const seconds = ranges.get(range) ?? 0;
  const resource = visit.param('resource') || 'cpu';
  const tree = watchTree(visit);
  /** @type {Feed<{teams: Team[]}>} */
  const teams = visit.watch(signal => call('teams', { signal }), 2000);
  const shares = visit.watch(signal => loadShares(seconds, resource, signal), seconds <= 300 ? 5000 : 30_000);
  /** @type {Feed<{usage: Usage[]}>} */
  const month = visit.watch(signal => call(`usage?from=${new Date(now()).toISOString().slice(0, 7)}-01`, { signal }), 30_000);

  /**
   * @param {string} label
   * @param {string[]} choices
   * @param {string} chosen
   */
  const choice = (label, choices, chosen) => tabs(label, choices.map(text => ({ text, href: amended({ [label.toLowerCase()]: text }), chosen: text === chosen })));

  return () => loaded(teams, ({ teams: all }) => {
    if (all.length === 0) return h('section', 'card', empty('No teams yet', 'Each user is a team of its own, until ', h('code', {}, 'auth.users.U.team'), ' says otherwise.'));
    const fleet = tree.value?.capacity.total ?? {};
    const busiestFirst = all.toSorted((a, b) => b.used - a.used || b.waiting - a.waiting);
    return [
      card('Now', null, paged(visit, 'page', busiestFirst, teamsTable)),
      card('Share against use', [choice('Resource', Object.keys(fleet), resource), choice('Range', [...ranges.keys()], range)],
        loaded(shares, past => charts(past, all, fleet[resource] ?? 0))),
      card('Usage this month', h('span', 'quiet', 'in UTC'), loaded(month, ({ usage }) => (usage.length
        ? paged(visit, 'usage', usage, usageTable) : empty('Nothing has run this month', 'What attempts hold is added up here.')))),
    ];
  });
}

/** @param {Team[]} teams */
function teamsTable(teams) {
  const quota = (/** @type {Team} */ team) => Object.entries(team.max).map(([name, n]) => `${amount(name, n)} ${name === 'cpu' ? 'CPU' : name}`).join(' · ');
  return table(teams, [
    ['Team', team => h('strong', {}, team.name)],
    ['Share', team => number(team.share), 'number'],
    ['Entitled', team => percent(team.entitled), 'number'],
    ['Used', team => percent(team.used), 'number'],
    ['Of the fleet', team => meter(team.used), 'minor'],
    ['Holds', team => resources(team.running), 'minor'],
    ['Quota', team => quota(team) || h('span', 'quiet', 'none'), 'minor'],
    ['Waiting', team => number(team.waiting), 'number'],
  ], team => team.name);
}

/**
 * Draws the past against the shares and the fleet as they are now.
 * @param {Shares} past
 * @param {Team[]} teams
 * @param {number} fleet
 */
function charts(past, teams, fleet) {
  const weights = new Map(teams.map(team => [team.name, team.share]));
  const sum = (/** @type {number[]} */ values) => values.reduce((a, b) => a + b, 0);
  const claims = [...past.teams].map(([name, { held, open }]) => ({ name, held, weights: open.map(n => (n > 0 ? weights.get(name) ?? 1 : 0)) }));
  if (claims.length === 0) return empty('No work in this time', 'The charts reach as far back as the history of tasks.');
  const whole = claims[0].weights.map((_, i) => sum(claims.map(claim => claim.weights[i])));
  const inPercent = (/** @type {number} */ n, /** @type {number} */ of) => (of > 0 ? Math.max(Math.round((1000 * n) / of) / 10, 0) : 0);
  const drawn = claims.toSorted((a, b) => sum(b.held) - sum(a.held)).slice(0, mostCharts).sort((a, b) => a.name.localeCompare(b.name));
  return [partial(past.warnings), h('div', 'charts', drawn.map(claim => h('figure', { key: claim.name },
    h('figcaption', {}, claim.name, legend([['busy', '% used'], ['warn', '% entitled']])),
    chart('area', past, [
      { name: '% used', colour: 'busy', values: claim.held.map(n => inPercent(n, fleet)) },
      { name: '% entitled', colour: 'warn', values: claim.weights.map((n, i) => inPercent(n, whole[i])) },
    ])))),
  claims.length > mostCharts && h('p', 'pager quiet', `And ${number(claims.length - mostCharts)} more that used less.`)];
}

/** @param {Usage[]} lines */
function usageTable(lines) {
  const hours = (/** @type {number} */ seconds) => number(seconds / 3600);
  const named = Object.keys(lines[0].seconds).filter(name => name !== 'cpu' && name !== 'memory');
  /** @type {import('../views/table.js').Column<Usage>[]} */
  const namedColumns = named.map(name => [`${name}-hours`, line => hours(line.seconds[name]), 'number minor']);
  return table(lines, [
    ['Team', line => h('strong', {}, line.team)],
    ['Attempts', line => number(line.attempts), 'number'],
    ['Core-hours', line => hours(line.seconds.cpu), 'number'],
    ['GiB-hours', line => hours(line.seconds.memory / 2 ** 30), 'number minor'],
    ...namedColumns,
  ], line => line.team);
}
