// Decides when the page is drawn: in the next frame for the user, and a few times a second for the stream.
import { patch } from './dom.js';

/** @import { Child, Page, Render } from '../types.js' */

const STREAM_PACE_MS = 150;

let draw = () => {};
let frame = 0;
let timer = 0;

/** @type {(root: Element, render: Render) => void} */
export function mount(root, render) {
  draw = () => {
    const focused = document.activeElement;
    patch(root, render());
    // An element loses the focus when it moves among its siblings.
    const hasLostFocus = document.activeElement === document.body && focused?.isConnected;
    if (hasLostFocus && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  };
  for (const type of ['click', 'input', 'keydown', 'focusin', 'focusout', 'hashchange', 'resize']) {
    addEventListener(type, redraw);
  }
  // Ages and durations move on by themselves.
  setInterval(redraw, 1000);
  draw();
}

export function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    draw();
  });
}

/** For what must be in the document before the next step, such as a field that is about to get the focus. */
export const redrawNow = () => draw();

export function redrawSoon() {
  timer ||= setTimeout(() => {
    timer = 0;
    redraw();
  }, STREAM_PACE_MS);
}

/**
 * A place for one page at a time. A page is set up when its key first shows, and ended when another does.
 * @param {AbortSignal} [outer]
 * @returns {(key?: string, page?: Page) => Child} Without a key, the place is empty.
 */
export function slot(outer) {
  /** @type {{ key: string, end: AbortController, render: Render } | undefined} */
  let shown;
  outer?.addEventListener('abort', () => shown?.end.abort());
  return (key, page) => {
    if (key !== shown?.key) {
      shown?.end.abort();
      const end = new AbortController();
      shown = key && page ? { key, end, render: page(end.signal) } : undefined;
    }
    return shown?.render();
  };
}
