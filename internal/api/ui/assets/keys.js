// Keyboard shortcuts.

/** @import { Visit } from './visit.js' */
import { address, go } from './address.js';
import { h } from './dom.js';
import { sectionsOf } from './sections.js';
import { ask } from './views/dialog.js';
import { facts } from './views/widgets.js';

/** @param {() => Visit | undefined} present */
export function listenForKeys(present) {
  let previous = '';
  addEventListener('keydown', event => {
    const visit = present();
    const busy = event.target instanceof Element && event.target.closest('input, textarea, select, dialog');
    if (!visit || busy || event.ctrlKey || event.metaKey || event.altKey) return;
    const section = previous === 'g' && sectionsOf(visit).find(s => s.key === event.key);
    previous = event.key;
    const field = document.querySelector('main :is(input, textarea)');
    if (section) go(address(section.name));
    else if (event.key === '?') showKeys(visit);
    else if (event.key === '/' && field instanceof HTMLElement) field.focus();
    else return;
    event.preventDefault();
  });
}

/** @param {Visit} visit */
function showKeys(visit) {
  const keys = (/** @type {string[]} */ ...names) => names.map(name => h('kbd', {}, name));
  const rows = Object.fromEntries(sectionsOf(visit).map(section => [section.title, keys('g', section.key)]));
  ask('Keyboard shortcuts', facts({ ...rows, 'First field': keys('/'), 'Run a query': keys('Ctrl', 'Enter') }));
}
