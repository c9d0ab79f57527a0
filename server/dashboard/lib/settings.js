// What the browser remembers. Where it allows no storage, that lasts as long as the page.

/** @typedef {'session' | 'theme' | 'markdown' | 'cwd'} Name */

/** @type {Map<Name, string>} */
const known = new Map();

/** @param {Name} name */
export function setting(name) {
  try {
    return known.get(name) ?? localStorage.getItem(`subagentd.${name}`) ?? '';
  } catch {
    return '';
  }
}

/** @type {(name: Name, value: string) => void} */
export function remember(name, value) {
  known.set(name, value);
  try {
    localStorage.setItem(`subagentd.${name}`, value);
  } catch {
    // `known` has it.
  }
}
