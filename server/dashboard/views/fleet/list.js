// The list of runs. Its lines are all as high as each other, so only those in view need to exist.
import { h } from '../../lib/dom.js';
import { redraw, redrawNow } from '../../lib/screen.js';
import { onKey } from '../keys.js';
import { linkTo } from '../status.js';
import { HEADINGS, runRow } from './row.js';

/** @import { Row, RunRow } from '../../data/tree.js' */
/** @import { Child } from '../../types.js' */

/** A list up to this long is drawn whole, so that the browser's own search finds all of it. */
const WHOLE = 80;
const SPARE = 4;
const LEAST_ROW_PX = 32;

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
      return h('li.row', { key: row.branch.run.id, ...place }, runRow(row, row.branch.run.id === selected, opened));
    });
    return [
      HEADINGS,
      h(
        'div.runs',
        { onscroll: redraw, mounted: (/** @type {HTMLElement} */ element) => (scroller = element) },
        h('ul', { 'aria-label': 'Runs', style: { '--count': String(rows.length) } }, items),
        footer,
      ),
    ];
  };
}
