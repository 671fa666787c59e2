// The dashboard's addresses: /ui/SECTION/SUBJECT?QUERY.

/** @import { View } from './dom.js' */
import { h } from './dom.js';

/** @typedef {Record<string, string | null | undefined>} Query Empty values are left out. */

const prefix = '/ui/';

/**
 * @param {string} section
 * @param {string} subject
 * @param {Query} query
 */
export function address(section, subject = '', query = {}) {
  const path = [section, ...subject.split('/')].filter(Boolean).map(encodeURIComponent).join('/');
  const search = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []))).toString();
  return prefix + path + (search && `?${search}`);
}

/**
 * Returns the present address with some of its query changed.
 * @param {Query} changes
 */
export function amended(changes) {
  const { section, subject } = whereabouts();
  return address(section, subject, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
}

export function whereabouts() {
  const [section = '', ...rest] = location.pathname.slice(prefix.length).split('/').filter(Boolean).map(decode);
  return { section, subject: rest.join('/') };
}

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/**
 * Returns the token of a login link, and takes it out of the address bar and the tab's history.
 * @returns {string}
 */
export function takeToken() {
  const token = /^#token=(.*)/.exec(location.hash)?.[1];
  if (token === undefined) return '';
  history.replaceState(null, '', location.pathname + location.search);
  return decode(token);
}

/** @param {string} to */
export function go(to) {
  if (to !== location.pathname + location.search) history.pushState(null, '', to);
  dispatchEvent(new PopStateEvent('popstate'));
}

/**
 * Follows a plain click on a link of the dashboard without loading the document again.
 * @param {MouseEvent} event
 */
export function followLink(event) {
  const to = event.target instanceof Element && event.target.closest('a')?.getAttribute('href');
  if (to && to.startsWith(prefix) && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    go(to);
  }
}

/**
 * Links to a task, job, service or tier; to nothing, if there is no subject.
 * @param {'tasks' | 'jobs' | 'schedules' | 'services' | 'tree'} section
 * @param {string | null | undefined} subject
 * @param {View} text
 */
export function link(section, subject, text = subject) {
  return subject ? h('a', { href: address(section, subject) }, text) : '';
}
