// The form that asks for a token.

import { h } from '../dom.js';
import { field, onSubmit } from './form.js';
import { brand } from './frame.js';
import { notice } from './states.js';

/**
 * @param {string} message Why the last try failed.
 * @param {(token: string) => void} signIn
 */
export function signInForm(message, signIn) {
  return h('main', 'gate',
    h('form', { class: 'card', onsubmit: onSubmit(values => signIn(values.token.trim())) },
      h('h1', 'brand', brand()),
      h('p', 'quiet', 'Sign in with a token of this daemon, or open the link that ', h('code', {}, 'tierctl ui'), ' prints.'),
      message && notice('bad', message),
      field('Token', h('input', { name: 'token', type: 'password', required: true, autocomplete: 'current-password' })),
      h('button', 'button primary', 'Sign in')));
}
