// Dialogs, and buttons that ask before they change something.

/** @import { View } from '../dom.js' */
import { Problem } from '../api.js';
import { h, render } from '../dom.js';
import { notice } from './states.js';

/**
 * Shows a dialog. If its action fails it stays open, and says why.
 * @param {string} title
 * @param {View} body
 * @param {{label: string, act: () => Promise<unknown>}} [action]
 */
export function ask(title, body, action) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  const close = () => dialog.close();
  const draw = (busy = false, failure = '') => render(dialog, [
    h('h2', { id: 'dialog-title' }, title),
    body,
    failure && notice('bad', failure),
    h('footer', {},
      h('button', { class: 'button', onclick: close }, action ? 'Go back' : 'Close'),
      action && h('button', {
        class: 'button primary', 'aria-disabled': String(busy),
        onclick: () => {
          if (busy) return;
          draw(true);
          action.act().then(close, error => draw(false, Problem.of(error).message));
        },
      }, action.label)),
  ]);
  draw();
  dialog.setAttribute('aria-labelledby', 'dialog-title');
  addEventListener('popstate', close);
  dialog.addEventListener('close', () => {
    removeEventListener('popstate', close);
    dialog.remove();
  });
  dialog.showModal();
}

/**
 * @param {string} label
 * @param {View} consequence
 * @param {() => Promise<unknown>} act
 */
export function actionButton(label, consequence, act) {
  return h('button', { class: 'button action', key: label, onclick: () => ask(`${label}?`, h('p', {}, consequence), { label, act }) }, label);
}
