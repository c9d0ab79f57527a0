// The live agents: a line each above pi's editor, and their number in its footer.
import { nameOf, oneLine } from './text.js';

/** @import { Run } from '../../typescript/src/index.js' */

const KEY = 'subagents';
const MOST_LINES = 6;

/**
 * @param {import('./session.js').Session} session
 * @param {Run[]} runs
 */
export function showStatus({ ctx }, runs) {
  const live = runs.filter(({ phase }) => phase !== 'terminal');
  const lines = live.slice(0, MOST_LINES).map(lineOf);
  if (live.length > MOST_LINES) lines.push(`  and ${live.length - MOST_LINES} more`);
  ctx.ui.setWidget(KEY, live.length > 0 ? lines : undefined);
  ctx.ui.setStatus(KEY, live.length > 0 ? counted(live.length, 'agent') : undefined);
}

/** @param {Run} run */
function lineOf(run) {
  const { total } = run.usage;
  const facts = [
    oneLine(run.description, 32),
    counted(run.turns, 'turn'),
    `${total < 1000 ? total : `${(total / 1000).toFixed(1)}k`} tokens`,
    oneLine(doing(run), 32),
  ];
  return `${run.phase === 'running' ? '●' : '○'} ${nameOf(run)}  ${facts.join(' · ')}`;
}

/** @param {Run} run */
function doing({ phase, activity, pending_calls }) {
  if (pending_calls.some(({ kind }) => kind === 'approval')) return 'needs approval';
  if (pending_calls.some(({ kind }) => kind === 'question')) return 'has a question: see `subagentd answer`';
  return phase === 'running' ? (activity ?? 'thinking') : phase;
}

/**
 * @param {number} count
 * @param {string} noun
 */
const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;
