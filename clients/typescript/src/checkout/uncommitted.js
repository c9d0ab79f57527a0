// Merging into files that have uncommitted work, of which git has no other copy.
//
// The run found that work in a commit, so a reset or an untracked file there looks like a change that removes it.
import path from 'node:path';
import { among, conflict, entryAt, pathList, without } from './git.js';

/** @import { Sent } from '../index.js' */
/** @import { Git, Snapshot } from './git.js' */

/** The files as they were before the last merge that committed nothing. Its reflog has the earlier ones. */
const BEFORE_MERGE = 'refs/subagentd/before-merge';

/** @type {(git: Git, now: Snapshot) => Promise<string[]>} What differs from the head, in the files or in the index. */
export const uncommittedIn = async (git, now) => [
  ...(await now.git.changed('HEAD', now.tree)),
  ...(await git.paths('diff-index', '--cached', '-z', '--name-only', 'HEAD', '--')),
];

/**
 * Refuses if the run's `tip` has one of the files `atRisk` as it was before the work that was sent.
 * @type {(git: Git, sent: Sent, tip: string, atRisk: string[]) => Promise<void>}
 */
export async function refuseUndoing(git, { head, uncommitted }, tip, atRisk) {
  const putBack = without(await git.changed(head, uncommitted ?? head), await git.changed(head, tip));
  const undone = among(putBack, atRisk);
  if (!undone.length) return;
  const advice = 'resume it to put that back, or commit the work and merge again';
  throw conflict(`the run has undone your uncommitted work in ${undone.join(', ')}; ${advice}`);
}

/**
 * Makes the files those of the tree `merged`, except for the `kept` ones, which it lacks.
 * @type {(git: Git, now: Snapshot, merged: string, kept: string[]) => Promise<void>}
 */
export async function writeFiles(git, now, merged, kept) {
  const unseen = [];
  for (const file of await now.git.added(merged, now.tree)) {
    if (!(await entryAt(path.join(git.root, file)))) unseen.push(file);
  }
  if (unseen.length) {
    const advice = 'widen that, or commit your work, and merge again';
    throw conflict(`the run has removed ${unseen.join(', ')}, which your sparse checkout leaves out; ${advice}`);
  }
  await backUp(git, now);
  await now.git.run(['update-index', '--force-remove', '-z', '--stdin'], { input: pathList(kept) });
  const from = await now.git.text('write-tree');
  // This refuses a file that has changed since the snapshot.
  await now.git.text('read-tree', '-m', '-u', '--no-sparse-checkout', '--no-recurse-submodules', from, merged);
}

/** @type {(git: Git, now: Snapshot) => Promise<void>} */
async function backUp(git, now) {
  const head = await git.head();
  const commit = await now.git.anonymous().commit(now.tree, [head], 'The files before a merge');
  const pack = await now.git.run(['pack-objects', '--quiet', '--revs', '--stdout'], { input: `${commit}\n^${head}\n` });
  await git.run(['index-pack', '--stdin'], { input: pack.stdout });
  await git.anonymous().text('update-ref', '--create-reflog', BEFORE_MERGE, commit);
}
