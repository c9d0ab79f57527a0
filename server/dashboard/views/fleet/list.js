// The list of runs. Its lines are all as high as each other, so only those in view need to exist.
import { h } from '../../lib/dom.js';
import { cost, counted, dateAndTime, relative, tokens } from '../../lib/format.js';
import { memoized } from '../../lib/pace.js';
import { redraw, redrawNow } from '../../lib/screen.js';
import { icon } from '../icons.js';
import { onKey } from '../keys.js';
import { meter } from '../parts.js';
import { activityOf, elapsed, linkTo, nameOf, sign, statusOf } from '../status.js';

/** @import { Row, RunRow } from '../../data/tree.js' */
/** @import { Child, Run } from '../../types.js' */

/** A list up to this long is drawn whole, so that the browser's own search finds all of it. */
const WHOLE = 80;
const SPARE = 8;
const LEAST_ROW_PX = 32;
const FULL_PERCENT = 80;
const COLUMNS = ['Turns', 'Context', 'Tokens', 'Cost', 'Time'];

/**
 * @param {Map<string, boolean>} opened
 * @param {AbortSignal} signal
 * @returns {(rows: Row[], selected: string | undefined, footer: Child) => Child}
 */
export function runList(opened, signal) {
  /** @type {Row[]} */
  let shown = [];
  /** @type {string | undefined} */
  let selectedId;
  /** @type {HTMLElement | undefined} */
  let scroller;
  const rowPx = () => (scroller?.firstElementChild?.clientHeight ?? 0) / shown.length || LEAST_ROW_PX;

  const indexOf = (/** @type {unknown} */ id) => shown.findIndex((row) => 'branch' in row && row.branch.run.id === id);

  /** Scrolls as little as it takes to show a line and its neighbours. @param {number} at */
  function reveal(at) {
    if (!scroller || at < 0) return;
    const [least, most] = [(at + 2) * rowPx() - scroller.clientHeight, (at - 1) * rowPx()];
    scroller.scrollTop = Math.min(most, Math.max(least, scroller.scrollTop));
  }

  /** Moves the focus to the next run, and with it the open run if there is one. @param {1 | -1} step */
  function move(step) {
    const current = document.activeElement?.getAttribute('data-run') ?? selectedId;
    let at = indexOf(current) + step;
    while (shown[at] && !('branch' in shown[at])) at += step;
    const run = /** @type {RunRow | undefined} */ (shown[at])?.branch.run;
    if (!run || !scroller) return;
    reveal(at);
    if (selectedId && run.kind === 'agent') location.replace(linkTo(run));
    redrawNow();
    /** @type {HTMLElement | null} */ (scroller.querySelector(`[data-run="${run.id}"]`))?.focus();
  }
  onKey({ j: () => move(1), k: () => move(-1) }, signal);

  return (rows, selected, footer) => {
    const first = rows.length > WHOLE ? Math.max(0, Math.floor((scroller?.scrollTop ?? 0) / rowPx()) - SPARE) : 0;
    const count = rows.length > WHOLE ? Math.ceil(innerHeight / LEAST_ROW_PX) + 2 * SPARE : WHOLE;
    // The lines change their height when a run opens or closes beside them.
    const followed = selected ?? selectedId;
    if (selected !== selectedId) requestAnimationFrame(() => reveal(indexOf(followed)));
    [shown, selectedId] = [rows, selected];
    const items = rows.slice(first, first + count).map((row, index) => {
      const place = {
        style: { '--index': String(first + index) },
        'aria-posinset': first + index + 1,
        'aria-setsize': rows.length,
      };
      if ('heading' in row) return h('li.group', { key: row.heading, ...place }, h('h2', row.heading));
      return h('li.row', { key: row.branch.run.id, ...place }, line(row, selected, opened));
    });
    return [
      h(
        'div.columns',
        { 'aria-hidden': true },
        h('span', 'Run'),
        h('span.activity', h('span', 'Agent'), h('span', 'Status'), h('span', 'Activity')),
        COLUMNS.map((name) => h('span.number', name)),
      ),
      h(
        'div.runs',
        { onscroll: redraw, mounted: (/** @type {HTMLElement} */ element) => (scroller = element) },
        h('ul', { 'aria-label': 'Runs', style: { '--count': String(rows.length) } }, items),
        footer,
      ),
    ];
  };
}

/** @type {(row: RunRow, selected: string | undefined, opened: Map<string, boolean>) => Child} */
function line({ branch, depth, isOpen }, selected, opened) {
  const { run, children } = branch;
  const style = { '--depth': String(depth) };
  const toggle = { style, 'aria-expanded': isOpen, onclick: () => opened.set(run.id, !isOpen) };
  return [
    children.length > 0 &&
      h(
        'button.bare.fold',
        { ...toggle, 'aria-label': `${counted(children.length, 'run')} under ${run.description}` },
        icon('chevron'),
      ),
    h(
      'a',
      {
        href: linkTo(run),
        style,
        'data-run': run.id,
        'aria-current': run.id === selected,
        class: run.outcome ? 'ended' : '',
      },
      ownCells(run),
      h('span.number.tokens', { title: 'Tokens, with all runs under it' }, branch.tokens > 0 && tokens(branch.tokens)),
      h('span.number.cost', { title: 'Cost, with all runs under it' }, branch.tokens > 0 && cost(branch.cost)),
      h(
        'span.number.time',
        { title: run.ended_at && dateAndTime(run.ended_at) },
        run.ended_at ? relative(run.ended_at) : elapsed(run),
      ),
    ),
  ];
}

/** A run is replaced when it changes, so the cells of one that has not are skipped when the page is drawn. */
const ownCells = memoized((/** @type {Run} */ run) => {
  const status = statusOf(run);
  const isNotable = status.tone === 'warn' || status.tone === 'bad' || run.outcome === 'cancelled';
  return [
    h('span.title', sign(status), h('span.description', run.description), marks(run)),
    h(
      'span.activity',
      h('span.handle', nameOf(run)),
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
});

/** @param {Run} run */
export const context = ({ context_percent: percent }) =>
  typeof percent === 'number' && [meter(percent / 100, percent >= FULL_PERCENT), `${Math.round(percent)}%`];

/** @param {Run} run */
function marks({ worktree, incidents }) {
  /** @type {(label: string, tone: string, ...content: Child[]) => Child} */
  const mark = (label, tone, ...content) =>
    h('span.mark', { class: tone, role: 'img', 'aria-label': label, title: label }, content);
  return [
    worktree?.branch && worktree.has_changes && mark('Has changes to merge', 'busy', icon('branch')),
    incidents > 0 && mark(counted(incidents, 'incident'), 'warn', icon('warning'), incidents),
  ];
}
