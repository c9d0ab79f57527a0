// Bringing a run's changes back to the checkout that was sent.
//
// They are committed if they touch no file with uncommitted work. Otherwise they go only into the files, since a commit
// would take that work along or leave it at odds with the index.
import fs from 'node:fs/promises';
import path from 'node:path';
import { entryAt, Git, refusal } from './git.js';

/** @import { Sent } from '../index.js' */
/** @import { Snapshot } from './git.js' */

/** What git keeps while it is in the middle of something. */
const OPERATIONS = ['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD', 'BISECT_START', 'rebase-merge', 'rebase-apply'];
const FAST_FORWARD = ['--quiet', '--ff-only', '--no-squash', '--no-autostash', '--no-overwrite-ignore'];

/** @param {string} why */
const conflict = (why) => refusal('merge_conflict', `nothing was merged: ${why}`);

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

  // A run that was resumed after a merge brings only what is new since.
  const memo = await git.pathOf(`subagentd-merged/${id}`);
  const mergedBefore = await fs.readFile(memo, 'utf8').catch(() => tip);
  const earlier = mergedBefore === tip ? undefined : await git.resolve(mergedBefore);
  const start = sent.uncommitted ?? sent.head;
  const base = earlier ?? start;

  return git.withSnapshot(async (snapshot) => {
    const now = await withIgnoredInTheWay(snapshot, start, [base, tip]);
    const { tree, conflicts } = await now.git.apply(base, tip, now.tree);
    if (!tree) throw conflict(`the run's changes overlap with yours in ${conflicts.join(', ')}`);

    const files = await changed(now.git, now.tree, tree);
    const terms = { base, tip, history: earlier || squash ? null : history, sent, description, message };
    const commit = files.length ? await commitFor(git, await uncommittedIn(git, now), terms) : null;
    if (commit) await git.text('merge', commit, ...FAST_FORWARD);
    // This refuses a file that has changed since the snapshot.
    else await now.git.text('read-tree', '-m', '-u', '--no-sparse-checkout', '--no-recurse-submodules', now.tree, tree);
    await fs.mkdir(path.dirname(memo), { recursive: true });
    await fs.writeFile(memo, tip);
    return { commit, target, files, not_copied: ignored ? await copyOut(git, ignored, now.scratch) : [] };
  });
}

/** @type {(git: Git, from: string, to: string, ...flags: string[]) => Promise<string[]>} */
const changed = (git, from, to, ...flags) => git.paths('diff-tree', '-r', '-z', '--name-only', ...flags, from, to);

/** @type {(git: Git, sent: Sent, into?: string) => Promise<string | null>} Gives the branch that is checked out. */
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
  return branch ?? null;
}

/**
 * Adds to the snapshot the ignored files that are where the `commits` have added one since `start`. They are then merged
 * like any other, where git would overwrite them.
 * @type {(now: Snapshot, start: string, commits: string[]) => Promise<Snapshot>}
 */
async function withIgnoredInTheWay(now, start, commits) {
  const [{ git }, taken] = [now, new Set()];
  for (const added of (await Promise.all(commits.map((it) => changed(git, start, it, '--diff-filter=A')))).flat()) {
    for (let place = added; place !== '.'; place = path.dirname(place)) {
      const found = await entryAt(path.join(git.root, place));
      if (found && (place === added || !found.isDirectory())) taken.add(place);
    }
  }
  if (!taken.size) return now;
  const ignored = await git.run(['ls-files', '-z', '--others', '--', ...taken]);
  await git.run(['update-index', '--add', '-z', '--stdin'], { input: ignored.stdout });
  return { ...now, tree: await git.text('write-tree') };
}

/** @type {(git: Git, now: Snapshot) => Promise<string[]>} What differs from the head, in the files or in the index. */
const uncommittedIn = async (git, now) => [
  ...(await changed(now.git, await git.head(), now.tree)),
  ...(await git.paths('diff-index', '--cached', '-z', '--name-only', 'HEAD', '--')),
];

/**
 * A commit after the head with the changes from `base` to `tip`, unless they touch `uncommitted` work. It keeps the run's
 * own commits where they follow on.
 * @param {Git} git
 * @param {string[]} uncommitted
 * @param {{ base: string, tip: string, history: string | null, sent: Sent, description: string, message?: string }} terms
 */
async function commitFor(git, uncommitted, { base, tip, history, sent, description, message }) {
  const head = await git.head();
  const { tree } = await git.apply(base, tip, head);
  if (!tree) return null;
  const touched = [...(await changed(git, base, tip)), ...(await changed(git, head, tree))];
  /** @type {(inner: string, outer: string) => boolean} */
  const isIn = (inner, outer) => `${inner}/`.startsWith(`${outer}/`);
  if (touched.some((file) => uncommitted.some((it) => isIn(it, file) || isIn(file, it)))) return null;
  if (history && head === sent.head && !message) return history;

  const followsOn = (await git.answer('merge-base', '--is-ancestor', sent.head, head)) !== undefined;
  const parents = history && followsOn ? [head, history] : [head];
  const text = message ?? (parents.length > 1 ? `Merge: ${description}` : description);
  // Git may not know who the user is.
  return git.commit(tree, parents, text).catch(() => git.anonymous().commit(tree, parents, text));
}

/**
 * Writes the files of `tree`, except where something is in the way. Gives those that differ.
 * @type {(checkout: Git, tree: string, scratch: string) => Promise<string[]>}
 */
async function copyOut(checkout, tree, scratch) {
  const git = checkout.with({ GIT_INDEX_FILE: `${scratch}/ignored` });
  await git.text('read-tree', '--no-sparse-checkout', tree);
  await git.run(['checkout-index', '--all', '--quiet'], { accepts: [1, 128] });
  await git.answer('update-index', '-q', '--refresh');
  return git.paths('diff-files', '-z', '--name-only');
}
