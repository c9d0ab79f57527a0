// One run's line in the list.
import { h } from '../../lib/dom.js';
import { cost, counted, dateAndTime, relative } from '../../lib/format.js';
import { memoized } from '../../lib/memo.js';
import { icon } from '../icons.js';
import { stepsDone } from '../plan.js';
import { activityOf, context, elapsed, linkTo, nameOf, runnerTag, sign, statusOf, tokensOf } from '../status.js';

/** @import { RunRow } from '../../data/tree.js' */
/** @import { Child, Run } from '../../types.js' */

export const HEADINGS = h(
  'div.columns',
  { 'aria-hidden': true },
  h('span', 'Run'),
  h('span.activity', h('span', 'Agent'), h('span', 'Status'), h('span', 'Activity')),
  ['Turns', 'Context', 'Tokens', 'Cost', 'Time'].map((name) => h('span.number', name)),
);

/** A run is replaced when it changes, and its line with it. */
const lastLine = memoized(() => ({ inputs: '', content: /** @type {Child} */ ([]) }));

/**
 * A line that would come out the same is reused, and drawing then skips it.
 * @type {(row: RunRow, isSelected: boolean, opened: Map<string, boolean>) => Child}
 */
export function runRow({ branch, depth, isOpen }, isSelected, opened) {
  const { run, children } = branch;
  const [last, href, time] = [lastLine(run), linkTo(run), run.ended_at ? relative(run.ended_at) : elapsed(run)];
  const status = statusOf(run);
  const inputs = [
    href,
    time,
    status.label,
    depth,
    isOpen,
    isSelected,
    branch.tokens,
    branch.cost,
    children.length,
  ].join();
  if (inputs === last.inputs) return last.content;

  const style = { '--depth': String(depth) };
  const label = `${counted(children.length, 'run')} under ${run.description}`;
  const toggle = { style, 'aria-label': label, 'aria-expanded': isOpen, onclick: () => opened.set(run.id, !isOpen) };
  last.inputs = inputs;
  return (last.content = [
    children.length > 0 && h('button.bare.fold', toggle, icon('chevron')),
    h(
      'a',
      { href, style, 'data-run': run.id, 'aria-current': isSelected, class: run.outcome ? 'ended' : '' },
      ownCells(run, status),
      h('span.number.tokens', { title: 'Tokens, with all runs under it' }, branch.tokens > 0 && tokensOf(branch)),
      h('span.number.cost', { title: 'Cost, with all runs under it' }, branch.tokens > 0 && cost(branch.cost)),
      h('span.number.time', { title: run.ended_at && dateAndTime(run.ended_at) }, time),
    ),
  ]);
}

/** @type {(run: Run, status: import('../status.js').Status) => Child} */
function ownCells(run, status) {
  const isNotable = status.tone === 'warn' || status.tone === 'bad' || run.outcome === 'cancelled';
  return [
    h('span.title', sign(status), h('span.description', run.description), runnerTag(run), marks(run)),
    h(
      'span.activity',
      h('span.handle', { title: nameOf(run) }, shrinkable(nameOf(run))),
      h('b', { class: isNotable ? status.tone : 'usual' }, status.label),
      h('span.doing', activityOf(run)),
    ),
    h(
      'span.number.turns',
      { title: 'Turns' },
      run.kind === 'agent' && [run.turns, h('span.faint', `/${run.limits.max_turns}`)],
    ),
    h('span.number.context', { title: 'Context used' }, context(run)),
  ];
}

/** Where there is no room, the scope gives way first, and never the number that tells namesakes apart. @param {string} name */
function shrinkable(name) {
  const [, scope, stem, number] = /^(@.*(?=\/))?(.*?)(-\d+)?$/s.exec(name) ?? [];
  return [scope && h('span.scope', scope), h('span', stem), number];
}

/** @param {Run} run */
function marks({ plan, worktree, incidents, warnings, evicted }) {
  /** @type {(label: string, tone: string, ...content: Child[]) => Child} */
  const mark = (label, tone, ...content) =>
    h('span.mark', { class: tone, role: 'img', 'aria-label': label, title: label }, content);
  return [
    plan && mark(`${stepsDone(plan)} of ${counted(plan.length, 'step')} done`, '', `${stepsDone(plan)}/${plan.length}`),
    worktree?.branch && worktree.has_changes && mark('Has changes to merge', 'busy', icon('branch')),
    evicted && h('span.tag', { title: 'Only a search or a filter lists it' }, 'evicted'),
    warnings.length > 0 && mark(counted(warnings.length, 'warning'), 'warn', icon('warning')),
    incidents > 0 && mark(counted(incidents, 'incident'), 'warn', icon('warning'), incidents),
  ];
}
