// What the browser remembers between visits. Where it forbids storage, that lasts for this page only.

/** @typedef {'token' | 'theme'} Name */

/** @type {Map<Name, string>} */
const unsaved = new Map();

/** @param {Name} name */
export function recall(name) {
  try {
    return unsaved.get(name) ?? localStorage.getItem(`tasktier.${name}`) ?? '';
  } catch {
    return '';
  }
}

/**
 * @param {Name} name
 * @param {string} value Empty to forget.
 */
export function save(name, value) {
  try {
    if (value) localStorage.setItem(`tasktier.${name}`, value);
    else localStorage.removeItem(`tasktier.${name}`);
  } catch {
    unsaved.set(name, value);
  }
}

/**
 * Returns this tab's token. A tab keeps the one that it signed in with, whatever another tab does,
 * and a new tab starts with the latest. Once that has been forgotten, so has every tab's.
 */
export function tabToken() {
  try {
    return recall('token') && (sessionStorage.getItem('tasktier.token') ?? recall('token'));
  } catch {
    return recall('token');
  }
}

/** @param {string} token Empty to forget. */
export function keepTabToken(token) {
  try {
    sessionStorage.setItem('tasktier.token', token);
  } catch {
    // Where storage is forbidden, no other tab can change what recall gives.
  }
}
