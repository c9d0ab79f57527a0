// Arranges runs as trees, with those that need somebody first.
import { memoized } from '../lib/memo.js';
import { fleet } from './fleet.js';

/** @import { Run } from '../types.js' */

/**
 * @typedef {object} Branch
 * @property {Run} run
 * @property {Branch[]} children
 * @property {number} group The index in `GROUPS` of the most urgent run in it.
 * @property {number} tokens Of the run and all under it.
 * @property {boolean} isEstimated Some of those were not counted by a provider.
 * @property {number | null} cost Of the run and all under it, or `null` when a price is unknown.
 */

/** @typedef {{ branch: Branch, depth: number, isOpen: boolean }} RunRow */
/** @typedef {RunRow | { heading: string }} Row */

export const GROUPS = ['Needs attention', 'Working', 'Queued', 'Ended'];
const ENDED = GROUPS.length - 1;

/** @param {Run} run */
export const callForUser = (run) => run.pending_calls.find(({ kind }) => kind !== 'client');

/** @param {Run} run */
function groupOf(run) {
  if (run.phase === 'terminal') return ENDED;
  if (callForUser(run) || !['ok', 'quiet'].includes(run.health)) return 0;
  return run.phase === 'queued' ? 2 : 1;
}

/** @type {(a: string, b: string) => number} */
const compare = (a, b) => (a < b ? -1 : Number(a > b));

const grow = memoized(() => {
  /** @type {Map<string, Branch>} */
  const branches = new Map();
  const counts = GROUPS.map(() => 0);
  for (const run of fleet.runs.values()) {
    branches.set(run.id, { run, children: [], group: groupOf(run), tokens: 0, isEstimated: false, cost: 0 });
    if (run.kind === 'agent') counts[groupOf(run)]++;
  }
  /** @type {Branch[]} */
  const roots = [];
  for (const branch of branches.values()) (branches.get(branch.run.parent_id ?? '')?.children ?? roots).push(branch);
  roots.forEach(total);
  const latest = (/** @type {Branch} */ { run }) => run.ended_at ?? run.created_at;
  roots.sort((a, b) => a.group - b.group || compare(latest(b), latest(a)) || compare(b.run.id, a.run.id));
  return { branches, counts, roots };
});

/** The fleet as it is now. `counts` are those of the agents in each group. */
export const forest = () => grow(fleet.version);

/**
 * A run's `tree_usage` lags behind its children's events, and its children may not all be loaded: the larger is right.
 * @param {Branch} branch
 */
function total(branch) {
  const { run, children } = branch;
  children.sort((a, b) => compare(a.run.id, b.run.id)).forEach(total);
  const costs = [run.usage.cost_usd, ...children.map(({ cost }) => cost)];
  const isPriced = [...costs, run.tree_usage.cost_usd].every((cost) => typeof cost === 'number');
  branch.cost = isPriced ? Math.max(sum(costs), run.tree_usage.cost_usd ?? 0) : null;
  branch.tokens = Math.max(run.usage.total + sum(children.map(({ tokens }) => tokens)), run.tree_usage.total);
  branch.isEstimated = run.usage.estimated || run.tree_usage.estimated || children.some((child) => child.isEstimated);
  branch.group = children.reduce((group, child) => Math.min(group, child.group), branch.group);
}

/** @param {(number | null | undefined)[]} numbers */
export const sum = (numbers) => numbers.reduce((/** @type {number} */ all, number) => all + (number ?? 0), 0);

/**
 * The lines of the list. A run shows when it, or any run under it, is wanted. An evicted one shows only then.
 * @param {((run: Run) => boolean) | undefined} isWanted
 * @param {Map<string, boolean>} opened What the user has opened or closed.
 * @returns {Row[]}
 */
export function rows(isWanted, opened) {
  /** @type {(branch: Branch, depth: number) => RunRow[]} */
  const rowsOf = (branch, depth) => {
    const below = branch.children.flatMap((child) => rowsOf(child, depth + 1));
    if (isWanted ? !below.length && !isWanted(branch.run) : !depth && branch.run.evicted) return [];
    const isOpen = opened.get(branch.run.id) ?? (branch.group !== ENDED || Boolean(isWanted));
    return [{ branch, depth, isOpen }, ...(isOpen ? below : [])];
  };
  return GROUPS.flatMap((heading, group) => {
    const members = forest().roots.flatMap((root) => (root.group === group ? rowsOf(root, 0) : []));
    return members.length ? [{ heading }, ...members] : [];
  });
}
