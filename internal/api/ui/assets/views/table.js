// Tables.

/** @import { View } from '../dom.js' */
/** @import { Visit } from '../visit.js' */
import { amended } from '../address.js';
import { h } from '../dom.js';
import { number } from '../format.js';

/**
 * A title, what fills a cell, and a class: "number" aligns right, "minor" goes in a narrow window.
 * @template Row
 * @typedef {[string, (row: Row) => View, string?]} Column
 */

const pageSize = 25;

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {(row: Row) => string | number} [key] What keeps a row's element with it as rows come and go.
 */
export function table(rows, columns, key) {
  return h('div', { class: 'scroll', key: 'table' }, h('table', {},
    h('thead', {}, h('tr', {}, columns.map(([title, , style]) => h('th', { scope: 'col', class: style }, title)))),
    h('tbody', {}, rows.map(row => h('tr', { key: key?.(row) }, columns.map(([, cell, style]) => h('td', { class: style }, cell(row))))))));
}

/**
 * @param {View} summary
 * @param {Record<string, string | false | undefined>} links By their text; those with no address are greyed.
 */
export function pager(summary, links) {
  return h('nav', { class: 'pager', key: 'pager', 'aria-label': 'Pages' }, h('span', 'quiet', summary),
    Object.entries(links).map(([text, href]) => h('a', { class: 'button', href, 'aria-disabled': !href && 'true' }, text)));
}

/**
 * Draws one page of rows that are all at hand.
 * @template Row
 * @param {Visit} visit
 * @param {string} param The name, in the query, of the page's number.
 * @param {Row[]} rows
 * @param {(page: Row[]) => View} draw
 */
export function paged(visit, param, rows, draw) {
  const pages = Math.ceil(rows.length / pageSize);
  const page = Math.max(1, Math.min(parseInt(visit.param(param), 10) || 1, pages));
  const first = (page - 1) * pageSize;
  const shown = rows.slice(first, first + pageSize);
  return [draw(shown), pages > 1 && pager(`${number(first + 1)}–${number(first + shown.length)} of ${number(rows.length)}`, {
    Previous: page > 1 && amended({ [param]: String(page - 1) }),
    Next: page < pages && amended({ [param]: String(page + 1) }),
  })];
}
