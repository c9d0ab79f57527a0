// The search box and the menus that filter the fleet.
import { EXACT, namesInUse } from '../../data/search.js';
import { h } from '../../lib/dom.js';
import { spelled } from '../../lib/format.js';
import { setQuery } from '../../lib/route.js';
import { icon } from '../icons.js';
import { select, typed } from '../parts.js';

/** @import { Child } from '../../types.js' */

const PHASES = ['running', 'waiting', 'queued'];
const OUTCOMES = ['completed', 'error', 'cancelled', 'turn_limit', 'budget_limit', 'timeout', 'queue_timeout', 'lost'];
/** @type {[string, string][]} */
const MODES = [
  ['false', 'Foreground'],
  ['true', 'Background'],
];

export const clearFilters = () => setQuery(Object.fromEntries(['q', ...EXACT].map((name) => [name, ''])));

/** @type {(label: string, choices: [string, string][], now: string, choose: (value: string) => void) => Child} */
const menu = (label, choices, now, choose) =>
  select([['', label], ...choices], now, choose, { 'aria-label': label, class: now ? 'set' : '' });

const chooseStatus = (/** @type {string} */ word) =>
  setQuery(PHASES.includes(word) ? { phase: word, outcome: '' } : { phase: '', outcome: word });

/** @type {(signal: AbortSignal) => (query: URLSearchParams) => Child} */
export function filterBar(signal) {
  const inUse = { agent: namesInUse('agent', signal), scope: namesInUse('scope', signal) };
  return (query) => {
    const value = (/** @type {string} */ name) => query.get(name) ?? '';
    /** @param {keyof typeof inUse} name */
    const byName = (name) => {
      const names = [...new Set([...inUse[name](), value(name)])].filter(Boolean).sort();
      return menu(
        spelled(name),
        names.map((one) => [one, one]),
        value(name),
        (one) => setQuery({ [name]: one }),
      );
    };
    const search = { type: 'search', placeholder: 'Search', 'aria-label': 'Search runs', id: 'search' };
    return h(
      'div.filters',
      { role: 'search' },
      h(
        'div.search',
        icon('search'),
        h('input', { ...search, value: value('q'), oninput: typed((q) => setQuery({ q })) }),
      ),
      menu(
        'Status',
        [...PHASES, ...OUTCOMES].map((word) => [word, spelled(word)]),
        value('phase') || value('outcome'),
        chooseStatus,
      ),
      menu('Mode', MODES, value('background'), (background) => setQuery({ background })),
      byName('agent'),
      byName('scope'),
    );
  };
}
