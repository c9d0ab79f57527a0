// The address after `#`, which holds everything that a link should bring back.
import { redraw } from './screen.js';

export function route() {
  const [, path, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [section = '', id, tab] = path.split('/').filter(Boolean).map(decode);
  return { path, section, id, tab, query: new URLSearchParams(query) };
}

/** @param {string} segment */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/**
 * A link to a path that keeps the current query, and so the filters.
 * @param {string} path
 */
export const keepingQuery = (path, query = route().query) => `#${path}${query.size ? `?${query}` : ''}`;

/**
 * Changes the query without a step in the history. An empty value removes its name.
 * @param {Record<string, string>} changes
 */
export function setQuery(changes) {
  const { path, query } = route();
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  history.replaceState(null, '', keepingQuery(path || '/', query));
  redraw();
}
