// Files at ignored paths: the user's, which git would overwrite without a word, and the run's, which no commit has.
import path from 'node:path';
import { entryAt, pathList } from './git.js';

/** @import { Git, Snapshot } from './git.js' */

/**
 * Adds to the snapshot the ignored files that are in the way of the `added` ones, so they are merged like any other.
 * @type {(now: Snapshot, added: string[]) => Promise<Snapshot>}
 */
export async function withIgnoredInTheWay(now, added) {
  const [{ git }, obstacles] = [now, new Set()];
  for (const file of new Set(added)) {
    const obstacle = await obstacleTo(git.root, file);
    if (obstacle) obstacles.add(obstacle);
  }
  if (!obstacles.size) return now;
  const ignored = await git.run(['ls-files', '-z', '--others', '--', ...obstacles]);
  await git.run(['update-index', '--add', '-z', '--stdin'], { input: ignored.stdout });
  return { ...now, tree: await git.text('write-tree') };
}

/**
 * Writes the files of `tree`, except where something is in the way. Gives those that differ.
 * @type {(checkout: Git, tree: string, scratch: string) => Promise<string[]>}
 */
export async function copyOut(checkout, tree, scratch) {
  const git = checkout.with({ GIT_INDEX_FILE: `${scratch}/ignored` });
  await git.text('read-tree', '--no-sparse-checkout', tree);
  const free = [];
  for (const file of await git.paths('ls-files', '-z')) if (!(await obstacleTo(git.root, file))) free.push(file);
  await git.run(['checkout-index', '--quiet', '-z', '--stdin'], { input: pathList(free), accepts: [1, 128] });
  await git.answer('update-index', '-q', '--refresh');
  return git.paths('diff-files', '-z', '--name-only');
}

/**
 * Whatever is at the path of `file`, or else what is no folder where that path needs one.
 * @type {(root: string, file: string) => Promise<string | undefined>}
 */
async function obstacleTo(root, file) {
  for (let place = file; place !== '.'; place = path.dirname(place)) {
    const found = await entryAt(path.join(root, place));
    if (found && (place === file || !found.isDirectory())) return place;
  }
  return undefined;
}
