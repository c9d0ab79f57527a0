// Search and filters. They live in the address, under the names that the API gives them.
import { fleet, loadOlder } from '../../data/fleet.js';
import { h } from '../../lib/dom.js';
import { spelled } from '../../lib/format.js';
import { memoized } from '../../lib/memo.js';
import { coalesced } from '../../lib/pace.js';
import { route, setQuery } from '../../lib/route.js';
import { redraw } from '../../lib/screen.js';
import { action } from '../feedback.js';
import { icon } from '../icons.js';
import { select, typed } from '../parts.js';

/** @import { Run } from '../../types.js' */

const EXACT = /** @type {const} */ (['background', 'phase', 'outcome', 'agent', 'scope']);
const PHASES = ['running', 'waiting', 'queued'];
const OUTCOMES = ['completed', 'error', 'cancelled', 'turn_limit', 'budget_limit', 'timeout', 'queue_timeout', 'lost'];

/** In the search box, a word such as `ticket=A-12` asks for metadata. @param {URLSearchParams} query */
function searched(query) {
  const all = (query.get('q') ?? '').split(/\s+/).filter(Boolean);
  const isPair = (/** @type {string} */ word) => /^[^=,]+=[^,]+$/.test(word);
  return { words: all.filter((word) => !isPair(word)).map((word) => word.toLowerCase()), pairs: all.filter(isPair) };
}

/** @param {Run} run */
const metadataOf = ({ metadata }) =>
  Object.entries(metadata ?? {}).flatMap(([key, value]) => (typeof value === 'object' ? [] : `${key}=${value}`));

/**
 * The test that a run must pass, if any filter is set.
 * @param {URLSearchParams} query
 * @returns {((run: Run) => boolean) | undefined}
 */
export function wanted(query) {
  const { words, pairs } = searched(query);
  const exact = EXACT.filter((name) => query.get(name));
  if (!words.length && !pairs.length && !exact.length) return undefined;
  return (run) => {
    if (exact.some((name) => String(run[name]) !== query.get(name))) return false;
    if (!pairs.every((pair) => metadataOf(run).includes(pair))) return false;
    const text = `${run.description} @${run.handle ?? ''} @${run.alias ?? ''} ${run.agent} ${run.id}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

export const clearFilters = () => setQuery(Object.fromEntries(['q', ...EXACT].map((name) => [name, ''])));

const valuesInUse = memoized(() => {
  const runs = [...fleet.runs.values()];
  return { agent: new Set(runs.map(({ agent }) => agent)), scope: new Set(runs.map(({ scope }) => scope)) };
});

/** @param {URLSearchParams} query */
export function filterBar(query) {
  const value = (/** @type {string} */ name) => query.get(name) ?? '';
  /** @type {(label: string, choices: [string, string][], now: string, choose: (value: string) => void) => any} */
  const menu = (label, choices, now, choose) =>
    select([['', label], ...choices], now, choose, { 'aria-label': label, class: now ? 'set' : '' });
  /** @param {'agent' | 'scope'} name */
  const byName = (name) => {
    const names = [...new Set([...valuesInUse(fleet.version)[name], value(name)])].filter(Boolean).sort();
    return menu(
      spelled(name),
      names.map((one) => [one, one]),
      value(name),
      (one) => setQuery({ [name]: one }),
    );
  };
  const chooseStatus = (/** @type {string} */ word) =>
    setQuery(PHASES.includes(word) ? { phase: word, outcome: '' } : { phase: '', outcome: word });
  const search = { type: 'search', placeholder: 'Search', 'aria-label': 'Search runs', id: 'search' };
  /** @type {[string, string][]} */
  const modes = [
    ['false', 'Foreground'],
    ['true', 'Background'],
  ];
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
    menu('Mode', modes, value('background'), (background) => setQuery({ background })),
    byName('agent'),
    byName('scope'),
  );
}

/**
 * Asks the server for the matches that are too old to be loaded, and offers a button for more.
 * @param {AbortSignal} signal
 */
export function olderRuns(signal) {
  let filters = '';
  /** @type {string | null | undefined} Where to read on. `null` is the end. */
  let cursor;
  async function readOn() {
    const { query } = route();
    const params = Object.fromEntries(EXACT.map((name) => [name, query.get(name)]));
    const { words, pairs } = searched(query);
    const next = await loadOlder({ ...params, q: words.join(' '), metadata: pairs.join(), all: !params.scope, cursor });
    if (filters === String(query)) cursor = next;
    redraw();
  }
  const search = coalesced(() => readOn().catch(() => {}), 300, signal);
  return (/** @type {URLSearchParams} */ query) => {
    if (!fleet.hasOlder) return undefined;
    if (filters !== String(query) || (!filters && cursor === undefined)) {
      [filters, cursor] = [String(query), ''];
      search();
    }
    return cursor !== null && h('button.older', { onclick: action(readOn) }, 'Show older runs');
  };
}
