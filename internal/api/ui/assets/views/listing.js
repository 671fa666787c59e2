// A live list from a SQL table, newest first, whose filters and place are in the address.

/** @import { View } from '../dom.js' */
/** @import { Rows } from '../sql.js' */
/** @import { Feed, Visit } from '../visit.js' */
/** @import { Column } from './table.js' */
import { address, amended, go, whereabouts } from '../address.js';
import { h } from '../dom.js';
import { counted, number } from '../format.js';
import { literal, select, where } from '../sql.js';
import { field, onSubmit, valuesOf } from './form.js';
import { empty, loaded, partial } from './states.js';
import { pager, table } from './table.js';
import { tabs } from './widgets.js';

/**
 * @typedef {{at: string, rank: string}} Place Where a row is in the order: by its time, and then by its rank.
 * @typedef {{name: string, label: string, hint?: string, condition: (value: string) => string}} Filter
 */

/**
 * @template Row
 * @typedef {object} Listing
 * @property {'task' | 'job'} noun
 * @property {string} rank An expression whose text differs in every row.
 * @property {string} select The columns of a Row.
 * @property {Filter[]} filters
 * @property {Column<Row & Place>[]} columns
 * @property {View} advice What to do if there are no rows at all.
 */

const pageSize = 50;
const states = ['PENDING', 'RUNNING', 'SUCCESS', 'FAIL'];

/**
 * @param {string} name
 * @param {string} label
 * @returns {Filter}
 */
export const equals = (name, label, column = name) => ({ name, label, condition: value => `${column} = ${literal(value)}` });

/**
 * @param {string} column
 * @returns {Filter}
 */
export const idContains = column => ({ name: 'q', label: 'Id contains', condition: value => `instr(lower(${column}), lower(${literal(value)}))` });

/**
 * @template Row
 * @param {Visit} visit
 * @param {Listing<Row>} list
 * @returns {() => View}
 */
export function listing(visit, list) {
  const from = `FROM system.runtime.${list.noun}s`;
  const conditions = list.filters.map(({ name, condition }) => visit.param(name).trim() && condition(visit.param(name).trim()));
  // What is in the boxes, which a tab applies just as the button does.
  const typed = Object.fromEntries(list.filters.map(({ name }) => [name, visit.param(name)]));
  const state = visit.param('state');
  // A page begins after a row, not at a count, so new rows do not push old ones onto it.
  const [at, rank = ''] = visit.param('before').split('~');
  const time = "coalesce(submitted_at, '')";
  const query = `SELECT ${time} AS at, ${list.rank} AS rank, ${list.select} ${from} ${where([
    ...conditions, state && `state = ${literal(state)}`, rank && `(${time}, ${list.rank}) < (${literal(at)}, ${literal(rank)})`,
  ])} ORDER BY 1 DESC, 2 DESC LIMIT ${pageSize + 1}`;
  /** @type {Feed<Rows<Row & Place>>} */
  const page = visit.watch(signal => select(query, signal), 3000);
  /** @type {Feed<Rows<{state: string, n: number}>>} */
  const counts = visit.watch(signal => select(`SELECT state, count(*) AS n ${from} ${where(conditions)} GROUP BY 1`, signal), 6000);
  const count = (/** @type {string} */ of) => counts.value?.rows.reduce((sum, row) => sum + (!of || row.state === of ? row.n : 0), 0);

  const nothing = () => (state || rank || conditions.some(Boolean)
    ? empty(`No ${list.noun}s match`, h('a', { href: address(whereabouts().section) }, 'Clear the filters'))
    : empty(`No ${list.noun}s yet`, list.advice));
  return () => h('section', 'card',
    h('header', {}, stateTabs(state, count, typed)),
    filterForm(visit, list.filters, typed),
    loaded(page, ({ rows, warnings }) => {
      const shown = rows.slice(0, pageSize);
      const last = rows.length > pageSize && shown[pageSize - 1];
      const all = count(state);
      return [partial(warnings), shown.length === 0 ? nothing() : [
        table(shown, list.columns, row => row.rank),
        pager(all !== undefined && `${counted(all, list.noun)}, newest first`, {
          Newest: rank && amended({ before: '' }),
          Older: last && amended({ before: `${last.at}~${last.rank}` }),
        }),
      ]];
    }));
}

/** @param {Record<string, string>} values */
const trimmed = values => Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value.trim()]));

/**
 * @param {string} chosen
 * @param {(state: string) => number | undefined} count
 * @param {Record<string, string>} typed
 */
function stateTabs(chosen, count, typed) {
  return tabs('State', ['', ...states].map(state => {
    const n = count(state);
    const text = [state.toLowerCase() || 'all', n !== undefined && h('span', 'count', number(n))];
    return { text, href: amended({ ...trimmed(typed), state, before: '' }), chosen: state === chosen };
  }));
}

/**
 * @param {Visit} visit
 * @param {Filter[]} filters
 * @param {Record<string, string>} typed Is kept up to date.
 */
function filterForm(visit, filters, typed) {
  const oninput = (/** @type {Event} */ event) => {
    Object.assign(typed, valuesOf(event));
    visit.redraw();
  };
  return h('form', { class: 'filters', role: 'search', oninput, onsubmit: onSubmit(values => go(amended({ ...trimmed(values), before: '' }))) },
    filters.map(({ name, label, hint }) =>
      field(label, h('input', { name, value: typed[name], placeholder: hint, autocomplete: 'off', spellcheck: 'false' }))),
    h('button', 'button', 'Filter'));
}
