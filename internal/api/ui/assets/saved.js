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
