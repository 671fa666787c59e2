// Runs queries, and puts users' text into them.

/** @import { Table } from './shapes.js' */
import { call } from './api.js';

/**
 * @template Row
 * @typedef {{rows: Row[], warnings: string[]}} Rows
 */

/**
 * Returns text as a SQL expression. Nothing from a user or a reply may enter a query another way.
 * @param {string} text
 */
export function literal(text) {
  return `'${text.replaceAll("'", "''").replaceAll('\0', "'||char(0)||'")}'`;
}

/**
 * Joins conditions, of which the empty ones are left out, into a WHERE clause.
 * @param {(string | false)[]} conditions
 */
export function where(conditions) {
  const given = conditions.filter(Boolean);
  return given.length ? `WHERE ${given.join(' AND ')}` : '';
}

/**
 * @param {string} query
 * @param {AbortSignal} signal
 * @returns {Promise<Table>}
 */
export function run(query, signal) {
  return call('sql', { method: 'POST', body: { query }, signal });
}

/**
 * Returns each row as an object, by column name.
 * @template Row
 * @param {string} query
 * @param {AbortSignal} signal
 * @returns {Promise<Rows<Row>>}
 */
export async function select(query, signal) {
  const { columns, rows, warnings } = await run(query, signal);
  const named = rows.map(row => /** @type {Row} */ (Object.fromEntries(columns.map((name, i) => [name, row[i]]))));
  return { rows: named, warnings: warnings ?? [] };
}
