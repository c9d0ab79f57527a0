// The files of a diff, each with its patch.
import { sum } from '../../data/tree.js';
import { h } from '../../lib/dom.js';
import { memoized } from '../../lib/memo.js';
import { spelledOut } from '../../lib/visible.js';
import { icon } from '../icons.js';
import { callout } from '../parts.js';
import { patchLines, splitPatch } from './patch.js';

/** @import { Child, Diff, FileChange } from '../../types.js' */

/** Shared among the files of a diff. */
const FIRST_LINES = 20_000;
/** Added to one file when the user asks for more. */
const MORE_LINES = 5000;

/** @param {FileChange[]} changed */
export const tally = (changed) =>
  h(
    'span.tally',
    h('span.good', `+${sum(changed.map(({ additions }) => additions))}`),
    h('span.bad', `−${sum(changed.map(({ deletions }) => deletions))}`),
  );

/** What the user has unfolded stays so when the diff is read again. @type {() => (diff: Diff) => Child} */
export function filesViewer() {
  /** By the file's name. @type {Map<string, number>} */
  const addedLines = new Map();
  let remembered = memoized(describe);

  /** @param {string} name */
  function showMore(name) {
    addedLines.set(name, (addedLines.get(name) ?? 0) + MORE_LINES);
    remembered = memoized(describe);
  }

  /** @param {Diff} diff */
  function describe({ patch, files, truncated }) {
    const parts = splitPatch(patch.replaceAll('\r\n', '\n'));
    const sections = parts.map((part, index) => {
      // A file that changes its type has two parts, and a patch that is cut short has too few.
      const file = parts.length === files.length ? files[index] : undefined;
      const name = file
        ? [file.old_path, file.path].filter(Boolean).join(' → ')
        : part.slice('diff --git '.length, part.indexOf('\n'));
      const title = h(
        'summary',
        icon('chevron'),
        h('code', spelledOut(name)),
        file && [file.status !== 'modified' && h('span.tag', file.status), tally([file])],
      );
      const maxLines = Math.ceil(FIRST_LINES / parts.length) + (addedLines.get(name) ?? 0);
      return h(
        'details.file',
        { key: file?.path, open: true },
        title,
        patchLines(part, { maxLines, showMore: () => showMore(name) }),
      );
    });
    return h(
      'div.stack',
      truncated && callout('warn', 'The diff is too long to show whole. This is its start.'),
      sections,
    );
  }

  return (diff) => remembered(diff);
}
