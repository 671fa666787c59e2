// One stay at one address, and the polling that lasts as long as it does.

/** @import { Identity, Role } from './shapes.js' */
/** @import { View } from './dom.js' */
import { Problem } from './api.js';

/**
 * A page is called once a visit. It returns what draws it, which is called after every change.
 * @typedef {(visit: Visit) => () => View} Page
 */

/**
 * The latest answer to a repeated request. After a failure it keeps the value from before, unless
 * the daemon says that there is no such thing any more. It is overdue while its answer is late, and
 * final once it has stopped asking.
 * @template T
 * @typedef {{value?: T, problem?: Problem, overdue?: boolean, final?: boolean, refresh: () => void}} Feed
 */

// A feed rests for this many times as long as its last answer took, so a slow daemon is asked less.
const restFactor = 5;
const longestRest = 30_000;
// Longer than a daemon waits for a silent tier before it answers without it.
const overdueAfter = 6000;

/** @type {Role[]} */
const roles = ['read', 'submit', 'admin'];

export class Visit {
  #ended = new AbortController();
  signal = this.#ended.signal;
  query = new URLSearchParams(location.search);
  /** @type {Feed<unknown>[]} */
  feeds = [];
  #earlier;

  /**
   * @param {Identity} daemon
   * @param {string} subject What follows the section in the path: an id, a name or a tier's path.
   * @param {() => void} redraw
   * @param {Visit} [earlier] One to the same page with another query. What it had loaded is shown
   *   until this one has its own, so that the control that was used stays there and keeps the focus.
   */
  constructor(daemon, subject, redraw, earlier) {
    this.#earlier = earlier?.feeds.map(feed => feed.value) ?? [];
    this.daemon = daemon;
    this.coordinator = daemon.kind === 'coordinator';
    this.subject = subject;
    this.redraw = redraw;
  }

  end() {
    this.#ended.abort();
  }

  /**
   * Returns whether the user has this role, or a higher one.
   * @param {Role} role
   */
  may(role) {
    return roles.indexOf(this.daemon.role) >= roles.indexOf(role);
  }

  /**
   * Returns whether the user may cancel or retry the work of an owner.
   * @param {string | undefined} owner
   */
  mayChange(owner) {
    return this.may(owner === this.daemon.user ? 'submit' : 'admin');
  }

  /** @param {string} name */
  param(name) {
    return this.query.get(name) ?? '';
  }

  /**
   * Loads now, and again and again while the tab can be seen.
   * @template T
   * @param {(signal: AbortSignal) => Promise<T>} load
   * @param {number | ((value: T) => number)} every Milliseconds between loads; Infinity stops them.
   * @returns {Feed<T>}
   */
  watch(load, every) {
    let timer = 0;
    let latest = 0;
    const poll = async () => {
      clearTimeout(timer);
      if (this.signal.aborted) return;
      const turn = ++latest;
      const began = performance.now();
      const late = setTimeout(() => {
        if (turn !== latest || this.signal.aborted) return;
        feed.overdue = true;
        this.redraw();
      }, overdueAfter);
      const outcome = await load(this.signal).then(value => ({ value, problem: undefined }), error => ({ problem: Problem.of(error) }));
      clearTimeout(late);
      if (turn !== latest || this.signal.aborted) return;
      const wanted = typeof every === 'number' ? every : 'value' in outcome ? every(outcome.value) : 3000;
      const rest = Math.max(wanted, Math.min((performance.now() - began) * restFactor, longestRest));
      Object.assign(feed, outcome, { overdue: false, final: rest === Infinity }, outcome.problem?.status === 404 && { value: undefined });
      this.redraw();
      if (rest < Infinity) timer = setTimeout(() => this.seen().then(() => (turn === latest ? poll() : undefined)), rest);
    };
    /** @type {Feed<T>} */
    const feed = { value: /** @type {T | undefined} */ (this.#earlier[this.feeds.length]), refresh: poll };
    this.feeds.push(feed);
    poll();
    return feed;
  }

  /**
   * Resolves once the tab can be seen; never, if the visit ends first.
   * @returns {Promise<unknown>}
   */
  seen() {
    if (!document.hidden) return Promise.resolve();
    return new Promise(resolve => document.addEventListener('visibilitychange', resolve, { once: true, signal: this.signal }));
  }
}
