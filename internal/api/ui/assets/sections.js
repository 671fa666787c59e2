// Which page each address shows, and how the menu lists it.

/** @import { Role } from './shapes.js' */
/** @import { Page, Visit } from './visit.js' */
import { jobPage } from './pages/job.js';
import { jobsPage } from './pages/jobs.js';
import { locksPage } from './pages/locks.js';
import { overviewPage } from './pages/overview.js';
import { queuePage } from './pages/queue.js';
import { runPage } from './pages/run.js';
import { schedulePage, schedulesPage } from './pages/schedules.js';
import { servicePage, servicesPage } from './pages/services.js';
import { consolePage } from './pages/console.js';
import { taskPage } from './pages/task.js';
import { tasksPage } from './pages/tasks.js';
import { teamsPage } from './pages/teams.js';
import { treePage } from './pages/tree.js';
import { address } from './address.js';
import { h } from './dom.js';
import { empty } from './views/states.js';

/**
 * @typedef {object} Section
 * @property {string} name The first part of its addresses.
 * @property {string} title
 * @property {string} key Pressed after g, it goes there.
 * @property {string} icon A path, in a square of 20.
 * @property {Page} page
 * @property {Page} [detail] The page for an address with a subject.
 * @property {boolean} [coordinator] Whether only a coordinator has it.
 * @property {Role} [role] The least role that has a use for it.
 */

/** @type {Section[]} */
const sections = [
  { name: '', title: 'Overview', key: 'o', page: overviewPage, icon: 'M2 11h4l2-7 4 12 2-5h4' },
  { name: 'tree', title: 'Tree', key: 'e', page: treePage, detail: treePage, icon: 'M7.5 3h5v4h-5zM3 13h5v4H3zM12 13h5v4h-5zM10 7v3M5.5 13v-3h9v3' },
  { name: 'queue', title: 'Queue', key: 'q', page: queuePage, coordinator: true, icon: 'M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM10 6v4l3 2' },
  { name: 'teams', title: 'Teams', key: 'm', page: teamsPage, coordinator: true, icon: 'M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM10 3v7h7' },
  { name: 'tasks', title: 'Tasks', key: 't', page: tasksPage, detail: taskPage, icon: 'M3 5h1M7 5h10M3 10h1M7 10h10M3 15h1M7 15h10' },
  { name: 'jobs', title: 'Jobs', key: 'j', page: jobsPage, detail: jobPage, coordinator: true, icon: 'M10 3l7 4-7 4-7-4zM3 10.5l7 4 7-4M3 14l7 4 7-4' },
  { name: 'schedules', title: 'Schedules', key: 'd', page: schedulesPage, detail: schedulePage, coordinator: true, icon: 'M3 5h14v12H3zM3 9h14M7 3v3M13 3v3' },
  { name: 'services', title: 'Services', key: 's', page: servicesPage, detail: servicePage, coordinator: true, icon: 'M3 4h14v5H3zM3 11h14v5H3zM6 6.5h1M6 13.5h1' },
  { name: 'locks', title: 'Locks', key: 'l', page: locksPage, coordinator: true, icon: 'M4 9h12v8H4zM7 9V6a3 3 0 0 1 6 0v3' },
  { name: 'run', title: 'Run', key: 'r', page: runPage, role: 'submit', icon: 'M6 4l10 6-10 6z' },
  { name: 'sql', title: 'SQL', key: 'c', page: consolePage, icon: 'M4 5l5 5-5 5M11 15h5' },
];

/** @param {Visit} visit */
export const sectionsOf = visit => sections.filter(section => (visit.coordinator || !section.coordinator) && visit.may(section.role ?? 'read'));

/**
 * @param {string} name
 * @param {string} subject
 * @param {Visit} visit
 * @returns {{title: string, page: Page}}
 */
export function pageAt(name, subject, visit) {
  const section = sections.find(s => s.name === name);
  const page = subject ? section?.detail : section?.page;
  const home = h('a', { href: address('') }, 'Go to the overview');
  if (!section || !page) return { title: 'Not found', page: () => () => empty('There is no such page', home) };
  if (section.coordinator && !visit.coordinator) {
    return { title: section.title, page: () => () => empty(`A tier master has no ${name}`, 'Open the dashboard of a coordinator for that. ', home) };
  }
  if (section.role && !visit.may(section.role)) {
    const { user, role } = visit.daemon;
    return { title: section.title, page: () => () => empty(`This needs the role ${section.role}`, `You are signed in as ${user}, with the role ${role}. `, home) };
  }
  return { title: subject || section.title, page };
}
