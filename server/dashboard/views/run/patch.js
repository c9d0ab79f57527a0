// A unified diff, as numbered and coloured lines.
import { h } from '../../lib/dom.js';
import { counted } from '../../lib/format.js';
import { spelledOut } from '../../lib/visible.js';

/** @import { Child } from '../../types.js' */

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;

/**
 * The part of each file. A line of content always has a prefix, so none can pass for a header.
 * @param {string} patch
 */
export const splitPatch = (patch) => patch.split(/(?<=\n)(?=diff --git )/).filter(Boolean);

/** Without a `fold`, all of it shows. @type {(patch: string, fold?: { maxLines: number, showMore: () => void }) => Child} */
export function patchLines(patch, fold) {
  const all = patch.replace(/\n$/, '').split('\n');
  const lines = all.slice(
    Math.max(
      0,
      all.findIndex((line) => HUNK.test(line)),
    ),
  );
  let [before, after] = [0, 0];
  const rows = lines.slice(0, fold?.maxLines).map((line) => {
    const hunk = HUNK.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const kind = { '+': 'added', '-': 'removed', ' ': 'kept' }[line[0]] ?? 'hunk';
    const numbers = {
      'data-before': kind === 'kept' || kind === 'removed' ? before++ : '',
      'data-after': kind === 'kept' || kind === 'added' ? after++ : '',
    };
    return h('div', { class: kind, ...numbers }, h('span', spelledOut(line)));
  });
  const more = lines.length - rows.length;
  return h(
    'div.patch',
    rows,
    more > 0 && h('button.more', { onclick: fold?.showMore }, `Show more (${counted(more, 'line')} left)`),
  );
}
