// An isolated run has a repository of its own: everyday git works in it, and nothing that the user does breaks it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {
  afterTest,
  agentFile,
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  commitAll,
  git,
  refused,
  say,
  scratchOutsideTmp,
  script,
  SHORT_LEASE,
  test,
  until,
  writeFiles,
} from '../support/index.mjs';
import { project, shell } from '../support/isolated.mjs';

/** Drops the latest commit's files from history, and every trace of them from the repository. */
function rewriteHistory(cwd, file) {
  git(cwd, 'rm', '-q', file);
  git(cwd, 'commit', '-q', '--amend', '--allow-empty', '-m', 'Rewritten');
  git(cwd, 'reflog', 'expire', '--expire=now', '--all');
  git(cwd, 'gc', '-q', '--prune=now');
}

for (const mode of ['workspace', 'off']) {
  test(`stashes, branches, tags, fetches and bisects work from a subfolder and stay the run's, in ${mode} mode`, async () => {
    const origin = scratchOutsideTmp({ 'far.txt': 'far\n' });
    const { run, cwd, commit, show } = await project(shell, { config: { sandbox: { mode } } });
    commitAll(origin);
    git(cwd, 'remote', 'add', 'origin', path.relative(cwd, origin));
    for (const n of [1, 2, 3]) commit({ n: `${n}\n` }, `Step ${n}`);
    writeFiles(cwd, { 'a.txt': 'an experiment\n' });
    git(cwd, 'stash', '-q');
    const refs = () => git(cwd, 'for-each-ref', '--format=%(refname)').split('\n');
    const before = refs();
    const prompt = `set -e; exec 2>&1; echo mine > c.txt; git stash -q; git stash pop -q; git fetch -q; git show origin/main:far.txt
      git commit -qam Mine; git tag mine; git branch spare; git branch -qD spare; git remote set-url origin https://example.com/a; git gc -q
      cd ..; git bisect start HEAD HEAD~4 >/dev/null; git bisect run sh -c '! grep -q [23] n' | grep -o 'Step .' | tail -1`;
    const done = await run({ cwd: path.join(cwd, 'sub'), prompt });
    assert.equal(done.result, 'far\nStep 2');
    assert.deepEqual([show(done, 'a.txt'), show(done, 'n'), show(done, 'sub/c.txt')], ['zero', '3', 'mine']);
    assert.deepEqual(refs(), [...before, `refs/heads/${done.worktree.branch}`].sort());
  });
}

test("each invocation sees the user's branches, settings, hooks and commits as they are, and keeps its own", async () => {
  const { run, again, cwd, commit, show } = await project(shell);
  git(cwd, 'branch', 'old');
  const first = await run({ prompt: 'git branch fix; git config pull.ff only; echo one > a.txt' });

  git(cwd, 'branch', '-m', 'old', 'old/new');
  git(cwd, 'branch', 'fix/later');
  commit({ 'b.txt': 'b\n' }, 'On main');
  git(cwd, 'switch', '-q', first.worktree.branch);
  commit({ 'review.txt': 'good\n' }, 'Review');
  git(cwd, 'switch', '-q', 'main');
  git(cwd, 'config', 'user.name', 'A "quoted" \\ name');
  git(cwd, 'config', 'filter.upper.clean', 'tr a-z A-Z');
  writeFiles(cwd, { '.git/info/attributes': '*.up filter=upper\n', '.git/info/exclude': 'private\n' });
  fs.writeFileSync(path.join(cwd, '.git/hooks/pre-commit'), '#!/bin/sh\necho hooked\n', { mode: 0o755 });

  const prompt = `git branch --format='%(refname:short)' | grep -v subagentd | xargs; git log -1 --format=%s main; cat review.txt
    git config pull.ff; git config user.name; git commit -q --allow-empty -m Mine 2>&1; echo loud > x.up; touch private`;
  const second = await again(first, prompt);
  assert.equal(second.result, 'fix main old/new\nOn main\ngood\nonly\nA "quoted" \\ name\nhooked');
  assert.equal(show(second, 'x.up'), 'LOUD');
  assert.throws(() => show(second, 'private'));
});

test('the identity that an includeIf gives the checkout is that of the run', async () => {
  const home = scratchOutsideTmp({ work: '[user]\nname = At Work\nemail = work@example.com\n' });
  const { run, cwd } = await project(shell, { env: { HOME: home } });
  git(cwd, 'config', '--remove-section', 'user');
  writeFiles(home, { '.gitconfig': `[user]\nname = Home\nemail = a@b\n[includeIf "gitdir:${cwd}/"]\npath = work\n` });
  const { worktree } = await run({ prompt: 'git commit -q --allow-empty -m Mine; touch b.txt' });
  assert.equal(git(cwd, 'log', '-2', '--format=%an', worktree.branch), 'At Work\nAt Work');
});

test('a rewritten history and git gc break no resume, diff or merge, and what the user dropped stays dropped', async () => {
  const { run, again, act, cwd, commit, changed, subjects } = await project(shell);
  commit({ 'secret.txt': 'oops\n' }, 'Leak');
  const first = await run({ prompt: 'true' });
  rewriteHistory(cwd, 'secret.txt');
  const second = await again(first, 'git fsck 2>&1 | grep -v dangling; git show HEAD:secret.txt; touch b.txt');
  assert.deepEqual([second.result, await changed(second)], ['oops', ['b.txt']]);
  await act(second, 'merge');
  assert.deepEqual(subjects(), ['Add b.txt', 'Rewritten', 'Start']);
});

test('a run that waits in the queue outlasts the loss of what it starts from, to git gc or to a purge', async () => {
  const { run, spawn, act, server, cwd, commit } = await project(shell, { config: { limits: { max_background: 1 } } });
  const source = await run({ prompt: 'echo own > own; git add own; git commit -qm Own' });
  commit({ dropped: 'dropped\n' });
  const blocker = await spawn({ prompt: AWAIT_GO });
  const queued = [await spawn({ prompt: 'cat dropped' }), await act(source, 'fork', { prompt: 'cat own' })];
  await act(source, 'discard');
  await server.delete(`/runs/${source.id}?purge=true`);
  rewriteHistory(cwd, 'dropped');
  assertHas(await server.refresh(queued[1]), { phase: 'queued' });
  await server.stop(blocker);
  const results = await Promise.all(queued.map((one) => server.result(one)));
  assert.deepEqual(
    results.map(({ result }) => result),
    ['dropped', 'own'],
  );
});

test('a run is warned of work that it leaves in a stash or on another branch', async () => {
  const { run, cwd } = await project(shell);
  const aside = ({ warnings }) => warnings.find((warning) => warning.includes('left work'));
  assert.equal(
    aside(await run({ prompt: 'git branch spare; git switch -qc fix; git commit --allow-empty -m Kept' })),
    undefined,
  );
  const prompt = 'git switch -qc fix; git commit --allow-empty -m Fix; git switch -q -; echo > a.txt; git stash';
  const [, names, repository] = aside(await run({ prompt })).match(/work in (.*), which .* from (.*)/);
  git(cwd, 'fetch', '-q', repository, 'fix');
  assert.deepEqual([names, git(cwd, 'log', '-1', '--format=%s', 'FETCH_HEAD')], ['fix, stash', 'Fix']);
});

test('an evicted run gives up its folder and its links, and keeps what the user has dropped', async () => {
  const { run, again, server, cwd, commit, folders } = await project(shell);
  commit({ 'secret.txt': 'oops\n' });
  const done = await run({ prompt: 'true' });
  rewriteHistory(cwd, 'secret.txt');
  await server.delete(`/runs/${done.id}`);
  assert.deepEqual([folders(), fs.readdirSync(`${done.worktree.path}.annex/shared/objects`)], [[], []]);
  assert.equal((await again(done, 'cat secret.txt; git log -1 --format=%s main')).result, 'oops\nRewritten');
});

test('a shallow clone, one with alternates and one on another file system all work', async () => {
  const { run, cwd, commit, act } = await project(shell);
  commit({ 'b.txt': 'b\n' });
  const elsewhere = fs.mkdtempSync('/dev/shm/subagentd-test-');
  afterTest(() => fs.rmSync(elsewhere, { recursive: true }));
  for (const [clone, flag, commits] of [
    [scratchOutsideTmp(), '--depth=1', '1'],
    [scratchOutsideTmp(), `--reference=${cwd}`, '2'],
    [elsewhere, '--no-tags', '2'],
  ]) {
    git(cwd, 'clone', '-q', flag, `file://${cwd}`, clone);
    const done = await run({ cwd: clone, prompt: 'git rev-list --count origin/HEAD; echo one > a.txt' });
    await act(done, 'merge');
    assert.deepEqual([done.result, git(clone, 'show', 'main:a.txt')], [commits, 'one']);
  }
});

test('Git LFS files are read in the run, and those that it adds reach the checkout', async () => {
  const { run, act, cwd, commit, read, show } = await project(shell);
  execFileSync('git', ['lfs', 'install', '--local'], {
    cwd,
    env: { PATH: process.env.PATH, HOME: scratchOutsideTmp() },
  });
  commit({ '.gitattributes': '*.bin filter=lfs diff=lfs merge=lfs -text\n', 'old.bin': 'large\n' });
  const done = await run({
    prompt: 'cat old.bin; echo mine > a.bin; git add .; git commit -qm Mine; echo left > b.bin',
  });
  assert.deepEqual([done.result, done.incidents], ['large', 0]);
  assert.match(show(done, 'b.bin'), /^oid sha256:/m);
  await act(done, 'merge');
  assert.deepEqual([read('a.bin'), read('b.bin'), git(cwd, 'status', '--porcelain')], ['mine\n', 'left\n', '']);
});

test('submodules can be filled in, and until then do not get in the way', async () => {
  const library = scratchOutsideTmp({ 'lib.txt': 'lib\n' });
  const { run, cwd, changed } = await project(shell, { config: { sandbox: { readable: [library] } } });
  commitAll(library);
  git(cwd, '-c', 'protocol.file.allow=always', 'submodule', 'add', '-q', path.relative(cwd, library), 'lib');
  git(cwd, 'commit', '-qm', 'Library');
  git(cwd, 'config', 'submodule.recurse', 'true');
  const prompt = `exec 2>&1; git reset -q --hard; git -c protocol.file.allow=always submodule -q update --init
    cat lib/lib.txt; touch b.txt`;
  const done = await run({ prompt });
  assert.deepEqual([done.result, done.incidents, await changed(done)], ['lib', 0, ['b.txt']]);
});

test("an agent that ends away from its branch reverts neither its own work nor the user's", async () => {
  const { run, cwd, commit, changed } = await project(shell);
  git(cwd, 'switch', '-qc', 'other');
  commit({ 'other.txt': 'other\n' });
  git(cwd, 'switch', '-q', 'main');
  commit({ 'later.txt': 'later\n' });
  for (const away of [
    'git checkout -q other; touch new.txt',
    'git checkout -q HEAD~2; touch new.txt',
    'git bisect start HEAD HEAD~2; touch new.txt',
    'git checkout -qb fix HEAD~2; touch new.txt; git add .; git commit -qm Fix',
    'git checkout -q main; touch new.txt; git add .; git commit -qm Fix',
  ]) {
    const done = await run({ prompt: `echo one > a.txt; git commit -qam Mine; ${away}` });
    assert.deepEqual([await changed(done), done.incidents], [['a.txt', 'new.txt'], 0], away);
  }
});

test("a parent can merge its child's branch", async () => {
  const child = call('Agent', { subagent_type: 'general-purpose', prompt: 'Child.', isolation: 'worktree' });
  const merge = bash("git merge -q $(git branch --format='%(refname:short)' --no-merged)");
  const { run, show } = await project(
    byPrompt({ Child: script(bash('echo child > b.txt'), say('ok')) }, script(child, merge, say('ok'))),
  );
  assert.equal(show(await run({ definition: agentFile('allowed_subagents: all') }), 'b.txt'), 'child');
});

test('a branch that the user has checked out is not moved under them', async () => {
  const { run, again, act, cwd, commit, kept, read } = await project(shell);
  const first = await run({ prompt: 'echo one > a.txt' });
  git(cwd, 'switch', '-q', first.worktree.branch);
  const second = await again(first, 'echo new > b.txt');
  assert.match((await kept(second)).detail, /checked out/);
  await refused(act(second, 'merge'), 'merge_conflict', /checked out/);
  commit({ 'review.txt': 'good\n' });
  git(cwd, 'switch', '-q', 'main');
  await act(second, 'merge');
  assert.deepEqual(['a.txt', 'b.txt', 'review.txt'].map(read), ['one\n', 'new\n', 'good\n']);
});

test('the folder stays for a resume, and past the limit the oldest go, but none that a person has changed', async () => {
  const { run, again, folders } = await project(shell, { config: { retention: { max_worktree_folders: 1 } } });
  const setup = 'echo once >> ignored';
  const edited = await run({ setup, prompt: 'true' });
  assert.equal((await again(edited, 'cat ignored; echo twice >> ignored')).result, 'once');
  assert.equal((await again(edited, 'cat ignored')).result, 'once\ntwice');
  writeFiles(edited.worktree.path, { 'a.txt': 'tried\n' });
  const [old, recent] = [await run({ prompt: 'touch b.txt' }), await run({ prompt: 'true' })];
  await until('the older folder to go', () => !folders().includes(old.id));
  assert.deepEqual(folders().sort(), [edited.id, recent.id]);
  assert.equal((await again(old, 'ls b.txt')).result, 'b.txt');
});

test("another site's node writes no transcript here, and its purge leaves only the branch", async () => {
  const { spawn, server, addNode, cwd, branches } = await project(script(bash('touch b.txt'), say('ok')), {
    config: SHORT_LEASE,
  });
  const far = await addNode({ config: { cluster: { ...SHORT_LEASE.cluster, site: 'far' } } });
  const done = await server.result(await spawn());
  await far.delete(`/runs/${done.id}?purge=true&all=true`);
  await server.restart();
  await until('the sweep', () => fs.readdirSync(path.join(server.home, 'worktrees')).length === 0);
  assert.deepEqual([git(cwd, 'for-each-ref').split('\n').length, branches()], [2, ['main', done.worktree.branch]]);

  const params = { isolation: 'off', definition: agentFile('session_dir: logs'), ask_tools: ['bash'] };
  const waiting = await spawn(params);
  await until('the request', async () => (await server.refresh(waiting)).phase === 'waiting');
  await server.kill();
  assertHas(await far.post(`/runs/${waiting.id}/stop`, { all: true }), { outcome: 'cancelled' });
  assert.ok(!fs.existsSync(path.join(cwd, 'logs')));
});
