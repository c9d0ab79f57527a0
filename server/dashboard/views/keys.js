// Keyboard shortcuts. They never fire while the user is typing.
import { h } from '../lib/dom.js';
import { ask } from './feedback.js';

const HELP = [
  ['j k', 'Next or previous run'],
  ['Enter', 'Open the run'],
  ['Esc', 'Leave a field, or close the run'],
  ['/', 'Search'],
  ['c', 'Write to the open run, or to a new one'],
  ['1–7', 'Go to a page'],
  ['?', 'This list'],
];

/** @type {(shortcuts: Record<string, () => unknown>, signal?: AbortSignal) => void} */
export function onKey(shortcuts, signal) {
  /** @param {KeyboardEvent} event */
  const listener = (event) => {
    const { key, target, ctrlKey, metaKey, altKey, defaultPrevented } = event;
    if (ctrlKey || metaKey || altKey || defaultPrevented || document.querySelector('dialog')) return;
    if (target instanceof HTMLElement && target.matches('input:not([type=checkbox]), textarea, select')) {
      if (key === 'Escape') target.blur();
    } else if (Object.hasOwn(shortcuts, key)) {
      event.preventDefault();
      shortcuts[key]();
    }
  };
  addEventListener('keydown', listener, { signal });
}

export function showShortcuts() {
  const lines = HELP.map(([keys, effect]) => [
    h(
      'dt',
      keys.split(' ').map((key) => h('kbd', key)),
    ),
    h('dd', effect),
  ]);
  ask({ title: 'Keyboard shortcuts', body: h('dl.shortcuts', lines) });
}
