// Which runs the search and the filters ask for. They live in the address, under the names that the API gives them.
import { memoized } from '../lib/memo.js';
import { route } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { getAll } from './api.js';
import { fleet, loadOlder } from './fleet.js';
import { resource } from './resource.js';
import { session } from './session.js';

/** @import { Run } from '../types.js' */
/** @typedef {Record<string, unknown>} Question The parameters of one list of runs. */
/** @typedef {{ ids: string[], rest: Question[] }} Answer `rest` asks for the next pages. */

export const EXACT = /** @type {const} */ (['background', 'phase', 'outcome', 'agent', 'scope']);

/** In the search box, a word such as `ticket=A-12` asks for metadata. @param {URLSearchParams} query */
function filtersOf(query) {
  const all = (query.get('q') ?? '').split(/\s+/).filter(Boolean);
  const isPair = (/** @type {string} */ word) => /^[^=,]+=[^,]+$/.test(word);
  const exact = EXACT.filter((name) => query.get(name));
  return {
    words: all.filter((word) => !isPair(word)).map((word) => word.toLowerCase()),
    pairs: all.filter(isPair),
    exact: Object.fromEntries(exact.map((name) => [name, query.get(name)])),
    isSet: all.length + exact.length > 0,
  };
}

/** @param {Run} run */
const metadataOf = ({ metadata }) =>
  Object.entries(metadata ?? {}).flatMap(([key, value]) => (typeof value === 'object' ? [] : `${key}=${value}`));

/**
 * The test that a run must pass, if any filter is set. The page lacks a run's task, so it also takes the server's word.
 * @type {(query: URLSearchParams, found: Set<string>) => ((run: Run) => boolean) | undefined}
 */
function wanted(query, found) {
  const { words, pairs, exact, isSet } = filtersOf(query);
  if (!isSet) return undefined;
  return (run) => {
    if (EXACT.some((name) => name in exact && String(run[name]) !== exact[name])) return false;
    if (!pairs.every((pair) => metadataOf(run).includes(pair))) return false;
    const text = `${run.description} @${run.handle ?? ''} @${run.alias ?? ''} ${run.agent} ${run.id}`.toLowerCase();
    return found.has(run.id) || words.every((word) => text.includes(word));
  };
}

/** @typedef {'agent' | 'scope' | 'owner'} Facet */

/** The sums of usage name all that was ever used. The stream brings what is newer, so they are read once. @type {Map<Facet, Promise<string[]>>} */
const asked = new Map();

/** @param {Facet} facet */
function everUsed(facet) {
  const read = () => getAll('/usage', { group_by: facet }).then((rows) => rows.map(({ key }) => key));
  const names = asked.get(facet) ?? read();
  asked.set(facet, names);
  names.catch(() => asked.delete(facet));
  return names;
}

const loadedNames = memoized(() => {
  const of = (/** @type {Facet} */ facet) => new Set([...fleet.runs.values()].map((run) => run[facet]));
  return { agent: of('agent'), scope: of('scope'), owner: of('owner') };
});

/** The agents, scopes or owners of all runs, however old. @type {(facet: Facet, signal: AbortSignal) => () => string[]} */
export function namesInUse(facet, signal) {
  const stored = resource(signal, () => everUsed(facet));
  return () => [...(stored.value ?? []), ...loadedNames(fleet.version)[facet]];
}

/** @type {(query: URLSearchParams) => Promise<Question[]>} */
async function questionsFor(query) {
  const { words, pairs, exact, isSet } = filtersOf(query);
  if (!isSet) return fleet.hasOlder ? [{}] : [];
  const filters = { ...exact, metadata: pairs.join(), include_evicted: true };
  const byWords = { ...filters, q: words.join(' ') };
  // Each owner has scopes of its own, and the filter means all of one name.
  const owners = exact.scope ? new Set([session()?.owner, ...(await everUsed('owner'))]) : undefined;
  const lists = owners ? [...owners].map((owner) => ({ ...byWords, owner, all: false })) : [byWords];
  if (words.length !== 1) return lists;
  const [word] = words;
  const byId = /^[\da-f-]{4,}$/.test(word) ? [{ ...filters, id_part: word }] : [];
  const handle = /(?:^|[@/])([\w-]+)$/.exec(word)?.[1];
  return [...lists, ...byId, ...(handle ? [{ ...filters, handle }] : [])];
}

/** Adds a page of each list to the fleet. @type {(questions: Question[]) => Promise<Answer>} */
async function ask(questions) {
  const pages = await Promise.all(questions.map(loadOlder));
  return {
    ids: pages.flatMap(({ items }) => items.map(({ id }) => id)),
    rest: pages.flatMap(({ next_cursor: cursor }, index) => (cursor ? { ...questions[index], cursor } : [])),
  };
}

/**
 * Follows the address, and asks the server for the matches that the page cannot find among the runs that it has.
 * @param {AbortSignal} signal
 */
export function runSearch(signal) {
  /** @type {{ key?: string, found: Set<string>, rest: Question[] }} */
  let known = { found: new Set(), rest: [] };
  let latest = String(route().query);

  async function readFirstPages() {
    const { query } = route();
    const { ids, rest } = await ask(await questionsFor(query));
    if (known.key !== String(query)) known = { key: String(query), found: new Set(), rest };
    for (const id of ids) known.found.add(id);
  }

  async function readOn() {
    const mine = known;
    const { ids, rest } = await ask(mine.rest);
    for (const id of ids) mine.found.add(id);
    mine.rest = rest;
    redraw();
  }

  const first = resource(signal, readFirstPages, ({ type }) => type === 'run.created' && route().query.has('q'), 300);
  return (/** @type {URLSearchParams} */ query) => {
    if (latest !== String(query)) first.reload();
    latest = String(query);
    const isAnswered = known.key === latest;
    return {
      isWanted: wanted(query, isAnswered ? known.found : new Set()),
      isAnswered,
      error: first.error,
      readOn: isAnswered && known.rest.length > 0 ? readOn : undefined,
    };
  };
}
