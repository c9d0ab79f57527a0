// The earlier merges of one run, so that the next takes only what is new.
//
// The file has a line for each: the run's tip, and then the commit that the merge made, if it made one.
import fs from 'node:fs/promises';
import path from 'node:path';
import { without } from './git.js';

/** @import { Git, Snapshot } from './git.js' */
/** @typedef {{ tip: string, commit?: string | null }} Earlier */

/** @type {(git: Git, file: string) => Promise<Earlier[]>} */
export async function readMemo(git, file) {
  const merges = [];
  for (const line of (await fs.readFile(file, 'utf8').catch(() => '')).split('\n')) {
    const [tip, commit] = line.split(' ');
    if (!tip || !(await git.resolve(tip))) break;
    merges.push({ tip, commit });
  }
  return merges;
}

/**
 * The merges before the first that the user has undone. A merge stands while the head contains its commit, or else while
 * making it again would change no file but those edited since and those that it `spares`.
 * @type {(merges: Earlier[], now: Snapshot, start: string, spares: string[]) => Promise<Earlier[]>}
 */
export async function stillStanding(merges, { git, tree }, start, spares) {
  for (const [index, { tip, commit }] of merges.entries()) {
    if (commit && (await git.contains('HEAD', commit))) continue;
    const again = await git.apply(merges[index - 1]?.tip ?? start, tip, tree);
    const missing = without(await git.changed(tree, again.tree), [...spares, ...again.conflicts]);
    if (missing.length) return merges.slice(0, index);
  }
  return merges;
}

/** @type {(file: string, earlier: Earlier[], latest: Earlier) => Promise<void>} */
export async function writeMemo(file, earlier, latest) {
  const merges = earlier.at(-1)?.tip === latest.tip ? earlier : [...earlier, latest];
  await fs.mkdir(path.dirname(file), { recursive: true });
  await fs.writeFile(file, merges.map(({ tip, commit }) => (commit ? `${tip} ${commit}\n` : `${tip}\n`)).join(''));
}
