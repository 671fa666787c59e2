// The parts of forms.

/** @import { View } from '../dom.js' */
import { h } from '../dom.js';

/**
 * @param {string} label
 * @param {View} control
 * @param {string} hint
 */
export function field(label, control, hint = '') {
  return h('label', { class: 'field', key: label }, h('span', {}, label), control, hint && h('small', {}, hint));
}

/**
 * Returns a form's listener, which passes its values by name to handle.
 * @param {(values: Record<string, string>) => void} handle
 */
export function onSubmit(handle) {
  return (/** @type {Event} */ event) => {
    event.preventDefault();
    handle(valuesOf(event));
  };
}

/**
 * Returns, by name, the values of the form that listens for an event.
 * @param {Event} event
 * @returns {Record<string, string>}
 */
export function valuesOf(event) {
  const data = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
  return Object.fromEntries([...data].map(([name, value]) => [name, String(value)]));
}

/**
 * Splits NAME=VALUE, and trims both. With no equals sign there is no value.
 * @param {string} text
 * @returns {[string, string | undefined]}
 */
export function splitPair(text) {
  const at = text.indexOf('=');
  return at < 0 ? [text.trim(), undefined] : [text.slice(0, at).trim(), text.slice(at + 1).trim()];
}
