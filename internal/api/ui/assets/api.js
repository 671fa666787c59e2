// Calls the REST API. The token goes in a header and never in a cookie, so a request that another
// site causes has no authority.

import { tabToken } from './saved.js';

/** @typedef {{method?: string, body?: object, signal?: AbortSignal, token?: string}} Options */

const patience = 45_000;

/** Tells of a token that the daemon no longer takes, with the event "refused". */
export const session = new EventTarget();

let skew = 0;

/** Returns the time by the daemon's clock, in milliseconds. */
export const now = () => Date.now() + skew;

/** A request that failed. Its status is 0 if there was no answer. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message, field = '') {
    super(message);
    this.status = status;
    this.field = field;
  }

  /** @param {unknown} error */
  static of(error) {
    return error instanceof Problem ? error : new Problem(0, 'The daemon does not answer. Check that it runs, and that you can reach it.');
  }
}

/**
 * Returns a reply that is a success, with its body unread.
 * @param {string} path Below /v1/, with its parts already encoded.
 * @param {Options} options
 */
export async function request(path, { method = 'GET', body, signal, token } = {}) {
  // A header is bytes, and a token may be any text.
  const bearer = String.fromCharCode(...new TextEncoder().encode(token ?? tabToken()));
  const reply = await fetch(`/v1/${path}`, {
    method, signal, body: body && JSON.stringify(body), cache: 'no-store', credentials: 'same-origin', redirect: 'error',
    headers: { Authorization: `Bearer ${bearer}`, ...(body && { 'Content-Type': 'application/json' }) },
  });
  // The header has whole seconds, so only a clock that is plainly wrong is corrected.
  const ahead = Date.parse(reply.headers.get('Date') ?? '') - Date.now();
  skew = Math.abs(ahead) > 5000 ? ahead : 0;
  if (reply.ok) return reply;
  if (reply.status === 401 && token === undefined) session.dispatchEvent(new Event('refused'));
  /** @type {{detail?: string, field?: string}} */
  const problem = await reply.json().catch(() => ({}));
  throw new Problem(reply.status, problem.detail ?? `The answer was ${reply.status} ${reply.statusText}.`, problem.field);
}

/**
 * Returns a reply's JSON.
 * @template T
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<T>}
 */
export async function call(path, options = {}) {
  return JSON.parse((await (await boundedRequest(path, options)).text()) || 'null');
}

/**
 * Is request, but gives up on a daemon that does not answer.
 * @param {string} path
 * @param {Options} options
 */
export function boundedRequest(path, options) {
  const signal = AbortSignal.any([AbortSignal.timeout(patience), ...(options.signal ? [options.signal] : [])]);
  return request(path, { ...options, signal });
}

/**
 * Returns a new id. Choosing it here makes a submission safe to repeat.
 * @param {string} prefix
 */
export function newID(prefix) {
  return `${prefix}-${[...crypto.getRandomValues(new Uint8Array(6))].map(n => n.toString(16).padStart(2, '0')).join('')}`;
}

/**
 * Has the browser save a reply as a file. The token goes in a header, so a plain link would not do.
 * @param {string} path
 * @param {string} name
 */
export async function save(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
