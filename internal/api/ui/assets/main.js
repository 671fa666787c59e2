// Starts the dashboard: signs in, follows the address, and draws.

/** @import { View } from './dom.js' */
/** @import { Identity } from './shapes.js' */
import { followLink, takeToken, whereabouts } from './address.js';
import { Problem, call, session } from './api.js';
import { render } from './dom.js';
import { listenForKeys } from './keys.js';
import { keepTabToken, recall, save, tabToken } from './saved.js';
import { pageAt } from './sections.js';
import { applyTheme, frame } from './views/frame.js';
import { signInForm } from './views/signin.js';
import { Visit } from './visit.js';

const root = /** @type {HTMLElement} */ (document.getElementById('app'));

/** @type {Visit | undefined} */
let visit;
/** @type {() => View} */
let draw = () => null;
let shownPath = '';
let retry = 0;

const redraw = () => render(root, draw());

/** @param {string} token */
async function signIn(token) {
  clearTimeout(retry);
  try {
    /** @type {Identity} */
    const daemon = await call('status', { token });
    if (token !== tabToken()) save('token', token);
    keepTabToken(token);
    show(daemon);
  } catch (error) {
    const problem = Problem.of(error);
    if (problem.status !== 401) retry = setTimeout(signIn, 3000, token);
    askForToken(problem.message);
  }
}

/** @param {string} message */
function askForToken(message) {
  visit?.end();
  visit = undefined;
  shownPath = '';
  document.title = 'Sign in · Tasktier';
  draw = () => signInForm(message, signIn);
  redraw();
  root.querySelector('input')?.focus();
}

function signOut() {
  save('token', '');
  keepTabToken('');
  askForToken('');
}

/** Leaves alone the tabs of a user who signed in later. */
function refused() {
  if (recall('token') === tabToken()) save('token', '');
  keepTabToken('');
  askForToken('The daemon no longer takes your token. Sign in again.');
}

/** @param {Identity} daemon */
function show(daemon) {
  visit?.end();
  const { section, subject } = whereabouts();
  const current = (visit = new Visit(daemon, subject, redraw, daemon === visit?.daemon && shownPath === location.pathname ? visit : undefined));
  const { title, page } = pageAt(section, subject, current);
  const content = page(current);
  document.title = `${title} · ${daemon.name} · Tasktier`;
  draw = () => frame(current, { title, content: content(), signOut });
  redraw();
  // A change of the query alone, such as a filter, leaves the reader where they were.
  if (shownPath && shownPath !== location.pathname) {
    scrollTo(0, 0);
    root.querySelector('main')?.focus({ preventScroll: true });
  }
  shownPath = location.pathname;
}

function arrive() {
  const token = takeToken();
  if (token) signIn(token);
  else if (visit) show(visit.daemon);
  else if (tabToken()) signIn(tabToken());
  else askForToken('');
}

applyTheme();
listenForKeys(() => visit);
addEventListener('click', followLink);
addEventListener('popstate', arrive);
// Signing out in one tab signs out of all.
addEventListener('storage', () => visit && !recall('token') && signOut());
session.addEventListener('refused', refused);
// Times such as "just now" go on ageing on a page that has nothing more to load.
setInterval(() => visit && !document.hidden && redraw(), 5000);
arrive();
