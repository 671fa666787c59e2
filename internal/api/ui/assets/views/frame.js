// What surrounds every page: the menu, the title, and whether the page is up to date.

/** @import { View } from '../dom.js' */
/** @import { Feed, Visit } from '../visit.js' */
import { address, whereabouts } from '../address.js';
import { h } from '../dom.js';
import { recall, save } from '../saved.js';
import { sectionsOf } from '../sections.js';
import { notice } from './states.js';

export function applyTheme() {
  document.documentElement.dataset.theme = recall('theme');
}

/** Going back to what the system prefers forgets the choice, so the page follows the system again. */
function switchTheme() {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  save('theme', recall('theme') === other ? '' : other);
  applyTheme();
}

/** @param {string} path */
const icon = path => h('svg', { class: 'icon', viewBox: '0 0 20 20', 'aria-hidden': 'true' }, h('path', { d: path }));

export const brand = () => [h('img', { src: '/ui/assets/logo.svg', alt: '', width: 28, height: 28 }), 'Tasktier'];

/** @param {Feed<unknown>[]} feeds */
function liveness(feeds) {
  const says = (/** @type {string} */ style, /** @type {string} */ text) => h('span', { class: `live ${style}`, role: 'status' }, text);
  if (feeds.some(feed => feed.problem && feed.problem.status !== 404)) return says('failing', 'Retrying');
  if (feeds.some(feed => feed.overdue)) return says('failing', 'No answer');
  return feeds.every(feed => feed.final) ? says('final', 'Final') : says('', 'Live');
}

/**
 * @param {Visit} visit
 * @param {{title: string, content: View, signOut: () => void}} page
 */
export function frame(visit, { title, content, signOut }) {
  const sections = sectionsOf(visit);
  const here = sections.find(section => section.name === whereabouts().section);
  const stale = visit.feeds.find(feed => feed.problem && feed.value !== undefined)?.problem;
  const overdue = visit.feeds.some(feed => feed.overdue);
  return h('div', { class: 'frame', key: 'frame' },
    h('button', { class: 'skip', onclick: () => document.querySelector('main')?.focus() }, 'Skip to the content'),
    h('header', 'sidebar',
      h('a', { class: 'brand', href: address('') }, brand()),
      h('div', 'daemon', h('strong', {}, visit.daemon.name), `${visit.daemon.kind} · ${visit.daemon.version}`),
      h('nav', { 'aria-label': 'Sections' }, sections.map(section =>
        h('a', { href: address(section.name), 'aria-current': section === here && 'page' }, icon(section.icon), section.title))),
      h('div', 'tools',
        h('div', { id: 'user', class: 'user' }, h('span', 'minor', 'Signed in as '), h('strong', {}, visit.daemon.user), ` (${visit.daemon.role})`),
        h('button', { id: 'theme', onclick: switchTheme }, icon('M16 12A7 7 0 0 1 8 4a6.5 6.5 0 1 0 8 8z'), h('span', {}, 'Light or dark')),
        h('button', { id: 'sign-out', onclick: () => signOut() }, icon('M8 4H4v12h4M9 10h8M14 7l3 3-3 3'), h('span', {}, 'Sign out')))),
    h('main', { tabindex: -1, key: location.pathname },
      h('div', 'title',
        h('h1', {}, here && visit.subject && [h('a', { href: address(here.name) }, here.title), h('span', 'slash', ' / ')], title),
        visit.feeds.length > 0 && liveness(visit.feeds)),
      stale ? notice('bad', 'This page is out of date. ', stale.message)
        : overdue && notice('warn', 'This page may be out of date. The daemon is slow to answer.'),
      content));
}
