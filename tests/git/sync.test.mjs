// A sync brings a run's branch up to date, and has its agent resolve the conflicts.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import { closeBrowser, dashboard, press, sees, visit } from '../support/browser.mjs';
import { assertHas, bash, git, PATIENCE_S, refused, say, stdoutOf, test } from '../support/index.mjs';
import { project } from '../support/isolated.mjs';
import { upstream } from '../support/remotes.mjs';

after(closeBrowser);

/** Its agent runs its first prompt as a command, and meets each conflict with the next of `resolutions`. */
async function conflicting(...resolutions) {
  const base = await project(({ messages }) => {
    const { role, text } = messages.at(-1);
    if (role !== 'user' || /nothing conflicted/.test(text)) return say('ok');
    return bash(/unresolved in a\.txt/.test(text) ? (resolutions.shift() ?? 'true') : text);
  });
  return { ...base, sync: (run, params) => base.act(run, 'sync', { wait_s: PATIENCE_S, ...params }) };
}

test('after a sync a merge that conflicted goes through, and an undo takes the sync back', async () => {
  const { run, act, commit, changed, server, read, show, cwd } = await conflicting(
    'git merge --abort',
    'echo mine > a.txt',
  );
  const done = await run({ prompt: 'echo mine > a.txt', gate: 'test -s a.txt' });
  commit({ 'a.txt': 'theirs\n', 'b.txt': 'b\n' });
  await refused(act(done, 'merge'), 'merge_conflict', /sync the run/);
  await stdoutOf(server, ['sync', done.id]);
  const synced = await server.get(`/runs/${done.id}`);
  assertHas(synced, { outcome: 'completed', turns: 4, incidents: 0, gate: { commit: synced.worktree.head_sha } });
  assert.deepEqual(await changed(done), ['a.txt']);

  const undone = await act(done, 'rewind', { to_turn: done.lifetime_turns });
  assert.deepEqual([undone.run.worktree.head_sha, show(done, 'a.txt')], [done.worktree.head_sha, 'mine']);
  await act(done, 'rewind', { to_turn: undone.from_turn });
  await act(done, 'merge');
  assert.deepEqual([read('a.txt'), read('b.txt'), git(cwd, 'status', '--porcelain')], ['mine\n', 'b\n', '']);
  await refused(act(done, 'sync'), 'no_worktree');
});

test('a sync that leaves conflicts fails, and the next one goes on from there', async () => {
  const { run, sync, act, commit, read, show, changed, subjects } = await conflicting(
    'true',
    'true',
    'git add -A',
    'echo both > a.txt',
  );
  const done = await run({ prompt: 'echo mine > a.txt' });
  commit({ 'a.txt': 'theirs\n', 'other.txt': '' });
  for (const into of ['none', '--all', done.worktree.branch]) await refused(sync(done, { into }), 'invalid_request');
  assertHas(await sync(done), { error: { code: 'merge_conflict' }, turns: 6 });
  await refused(act(done, 'merge'), 'merge_conflict', /a\.txt/);
  assert.deepEqual(await changed(done), ['a.txt']);
  commit({ 'b.txt': 'later\n' });
  const synced = await sync(done);
  assert.deepEqual([synced.outcome, show(synced, 'b.txt')], ['completed', 'later']);
  await act(done, 'merge');
  assert.deepEqual([read('a.txt'), read('b.txt')], ['both\n', 'later\n']);
  assert.deepEqual(
    subjects().filter((subject) => /a\.txt/.test(subject)),
    ['Update a.txt'],
  );
});

test('a sync from the dashboard brings back no commit that the user has dropped', async () => {
  const { run, commit, cwd, server, subjects, read } = await conflicting('echo mine > a.txt');
  commit({ 'dropped.txt': '' }, 'Dropped');
  const done = await run({ prompt: 'echo mine > a.txt' });
  git(cwd, 'reset', '-q', '--hard', 'HEAD^');
  commit({ 'a.txt': 'theirs\n' });
  const page = await dashboard(server);
  await visit(page, `/runs/${done.id}/diff`);
  await press(page, 'Sync…');
  await press(page, 'Sync');
  await sees(page, /^-?theirs$/);
  await press(page, 'Merge into main');
  await sees(page, 'Merged');
  assert.deepEqual([subjects(), read('a.txt')], [['Update a.txt', 'By the user', 'Start'], 'mine\n']);
  assert.equal(git(cwd, 'ls-files', 'dropped.txt'), '');
});

test("a run from a URL syncs with the remote's branches, and any node shows and publishes only its own work", async () => {
  const { run, sync, addNode } = await conflicting('echo both > a.txt');
  const { url, folder, commit } = upstream();
  const done = await run({ prompt: 'echo mine > a.txt', cwd: undefined, repo: { url }, publish: { branch: 'fix' } });
  const other = await addNode({ config: { cluster: { site: 'elsewhere' } } });
  const changed = async () => (await other.get(`/runs/${done.id}/diff`)).files.map(({ path }) => path);
  assert.deepEqual(await changed(), ['a.txt']);
  const theirs = commit({ 'a.txt': 'theirs\n', 'b.txt': 'b\n' });
  assertHas(await sync(done), { outcome: 'completed', worktree: { base_sha: theirs } });
  assert.deepEqual([git(folder, 'merge-base', 'main', 'fix'), git(folder, 'show', 'fix:a.txt')], [theirs, 'both']);
  assert.deepEqual(await changed(), ['a.txt']);

  git(folder, 'switch', '-q', 'fix');
  const review = commit({ 'c.txt': 'by a reviewer\n' });
  git(folder, 'switch', '-q', 'main');
  assertHas(await sync(done, { into: 'fix' }), { outcome: 'completed' });
  assert.equal(git(folder, 'merge-base', review, 'fix'), review);
  assertHas(await sync(done, { into: 'none' }), { error: { code: 'sync_failed' } });
  assertHas(await other.post(`/runs/${done.id}/publish`), { commit: git(folder, 'rev-parse', 'fix') });
});
