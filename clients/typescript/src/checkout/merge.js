// Bringing a run's changes back to the checkout that was sent.
//
// They are committed if they touch no file with uncommitted work. Otherwise they go only into the files, since a commit
// would take that work along or leave it at odds with the index.
import { among, conflict, entryAt, Git, refusal, without } from './git.js';
import { copyOut, withIgnoredInTheWay } from './ignored.js';
import { readMemo, stillStanding, writeMemo } from './memo.js';
import { refuseUndoing, uncommittedIn, writeFiles } from './uncommitted.js';

/** @import { Sent } from '../index.js' */

/** What git keeps while it is in the middle of something. */
const OPERATIONS = ['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD', 'BISECT_START', 'rebase-merge', 'rebase-apply'];
const FAST_FORWARD = ['--quiet', '--ff-only', '--no-squash', '--no-autostash', '--no-overwrite-ignore'];

/** @type {typeof import('./index.js').mergeIntoCheckout} */
export async function mergeIntoCheckout(client, run, folder, { into, squash, message, signal } = {}) {
  const git = await Git.containing(folder);
  const { id, repo, description } = await client.call('runs.get', { run }, { signal });
  const sent = repo?.sent;
  if (!sent) throw refusal('no_worktree', 'the run did not start from a checkout that was sent; use `runs.merge`');
  const { tip, history, ignored, data } = await client.call('runs.pack', { run: id }, { signal });
  if (![id, tip, history, ignored, sent.head, sent.uncommitted].every((it) => !it || /^[\da-f][\da-f-]+$/.test(it))) {
    throw refusal('internal', 'the server has named a malformed commit');
  }
  const target = await requireReady(git, sent, into);
  await git.run(['index-pack', '--stdin', '--strict'], { input: Buffer.from(data, 'base64') });

  const memo = await git.pathOf(`subagentd-merged/${id}`);
  const [noted, start] = [await readMemo(git, memo), sent.uncommitted ?? sent.head];
  const added = await Promise.all([...noted, { tip }].map((it) => git.added(start, it.tip)));
  // The files that were sent, and that the head still lacks.
  const untracked = among(await git.added(sent.head, start), await git.added('HEAD', start));

  return git.withSnapshot(async (snapshot) => {
    const now = await withIgnoredInTheWay(snapshot, added.flat());
    const earlier = await stillStanding(noted, now, start, untracked);
    const base = earlier.at(-1)?.tip ?? start;

    const { tree: merged, isClean, conflicts } = await now.git.apply(base, tip, now.tree);
    if (!isClean) {
      const advice = "set your changes there aside and merge again, or take the run's by hand from `runs.diff`";
      throw conflict(`the run's changes overlap with yours in ${conflicts.join(', ')}; ${advice}`);
    }
    const kept = among(await now.git.added(merged, now.tree), untracked);
    const files = without(await now.git.changed(now.tree, merged), kept);
    let commit = null;
    if (files.length) {
      const uncommitted = await uncommittedIn(git, now);
      await refuseUndoing(git, sent, tip, among(files, uncommitted));
      const tree = await treeApartFrom(git, uncommitted, base, tip);
      if (tree) {
        commit = await commitOf(git, tree, base === start && !squash ? history : null, { sent, description, message });
        await git.text('merge', commit, ...FAST_FORWARD);
      } else await writeFiles(git, now, merged, kept);
    }
    await writeMemo(memo, earlier, { tip, commit });
    return { commit, target, files, kept, not_copied: ignored ? await copyOut(git, ignored, now.scratch) : [] };
  });
}

/** @type {(git: Git, sent: Sent, into?: string) => Promise<string | undefined>} Gives the branch that is checked out. */
async function requireReady(git, sent, into) {
  if (!(await git.resolve(sent.head))) {
    throw conflict(`this checkout lacks the commit ${sent.head}, which the run started from`);
  }
  const [branch, target] = [await git.branch(), into ?? sent.branch];
  if (target && target !== branch) {
    throw conflict(`${target} is not checked out; switch to it, or name the branch that is in \`into\``);
  }
  const operations = await Promise.all(OPERATIONS.map(async (name) => entryAt(await git.pathOf(name))));
  if (operations.some(Boolean) || (await git.text('ls-files', '--unmerged'))) {
    throw conflict('the checkout is in the middle of a merge, rebase or bisect; finish or abort that first');
  }
  return branch;
}

/**
 * The head's tree with the changes from `base` to `tip`, unless they touch `uncommitted` work.
 * @type {(git: Git, uncommitted: string[], base: string, tip: string) => Promise<string | undefined>}
 */
async function treeApartFrom(git, uncommitted, base, tip) {
  const { tree, isClean } = await git.apply(base, tip, 'HEAD');
  const touched = [...(await git.changed(base, tip)), ...(await git.changed('HEAD', tree))];
  /** @type {(inner: string, outer: string) => boolean} */
  const isIn = (inner, outer) => `${inner}/`.startsWith(`${outer}/`);
  const overlaps = touched.some((file) => uncommitted.some((it) => isIn(it, file) || isIn(file, it)));
  return isClean && !overlaps ? tree : undefined;
}

/**
 * A commit of `tree` after the head. It keeps the run's own `history` where that follows on.
 * @param {Git} git
 * @param {string} tree
 * @param {string | null} history
 * @param {{ sent: Sent, description: string, message?: string }} terms
 */
async function commitOf(git, tree, history, { sent, description, message }) {
  const head = await git.head();
  if (history && head === sent.head && !message && (await git.treeOf(history)) === tree) return history;
  const parents = history && (await git.contains(head, sent.head)) ? [head, history] : [head];
  const text = message ?? (parents.length > 1 ? `Merge: ${description}` : description);
  // Git may not know who the user is.
  return git.commit(tree, parents, text).catch(() => git.anonymous().commit(tree, parents, text));
}
