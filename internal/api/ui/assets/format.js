// Writes numbers, times and reasons for people.

/** @import { Resources } from './shapes.js' */
import { now } from './api.js';

const decimal = new Intl.NumberFormat('en', { maximumFractionDigits: 3 });

/** @param {number} n */
export const number = n => decimal.format(n);

/**
 * @param {number} n
 * @param {string} noun
 */
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} share */
export const percent = share => `${Math.round(share * 100)}%`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 5);
  return `${number(Math.round((n / 1024 ** power) * 10) / 10)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`;
}

/**
 * @param {string} resource
 * @param {number} n
 */
export const amount = (resource, n) => (resource === 'memory' ? bytes(n) : number(n));

/** @param {Resources} all */
export function resources(all = {}) {
  const given = Object.entries(all).filter(([, n]) => n > 0);
  return given.map(([name, n]) => (name === 'memory' ? bytes(n) : `${number(n)} ${name === 'cpu' ? 'CPU' : name}`)).join(' · ');
}

/** @param {number} ms */
export function duration(ms) {
  const s = Math.floor(ms / 1000);
  if (s < 1) return `${Math.max(Math.round(ms), 0)}ms`;
  if (s < 10) return `${Math.floor(ms / 100) / 10}s`;
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

/**
 * Returns the time from start to end, or with no end until now.
 * @param {string | null | undefined} start
 * @param {string | null} [end]
 */
export function elapsed(start, end) {
  return start ? duration((end ? Date.parse(end) : now()) - Date.parse(start)) : '';
}

/** @param {string} time */
export function ago(time) {
  const ms = now() - Date.parse(time);
  return ms < 10_000 ? 'just now' : `${duration(ms).split(' ')[0]} ago`;
}

/**
 * @param {number} ms
 * @param {boolean} seconds
 */
export function clock(ms, seconds) {
  return new Date(ms).toTimeString().slice(0, seconds ? 8 : 5);
}

/**
 * Writes a command as a shell would read it.
 * @param {string[]} words
 */
export function command(words) {
  return words.map(word => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}
