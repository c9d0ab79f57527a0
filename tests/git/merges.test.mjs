// Taking an isolated run's work harms nothing.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  assertHas,
  bash,
  byPrompt,
  call,
  git,
  jsonOf,
  refused,
  say,
  scratchOutsideTmp,
  script,
  sleeper,
  test,
  until,
  writeFiles,
} from '../support/index.mjs';
import { project, shell } from '../support/isolated.mjs';

test('a merge goes to the branch that the run started from, wherever the checkout is now', async () => {
  const { run, act, cwd, commit, subjects, read } = await project(shell);
  git(cwd, 'branch', 'release');
  commit({ 'later.txt': '' }, 'Later');
  const [one, two, three] = await Promise.all(['one', 'two', 'three'].map((name) => run({ prompt: `touch ${name}` })));
  assert.equal(one.worktree.target, 'main');
  git(cwd, 'switch', '-q', '--detach', 'release');
  assertHas(await act(one, 'merge'), { target: 'main', commit: one.worktree.head_sha });
  assert.deepEqual([subjects('HEAD'), git(cwd, 'status', '--porcelain')], [['Start'], '']);

  const detached = await run({ prompt: 'touch four' });
  await refused(act(detached, 'merge'), 'merge_conflict', /detached head.*`into`/);
  for (const into of ['nowhere', '--all', 'ma*', 'main~1', '', two.worktree.branch])
    await refused(act(two, 'merge', { into }), 'invalid_request', /`into`/);
  git(cwd, 'switch', '-q', 'release');
  await act(two, 'merge', { into: 'release' });
  assert.deepEqual([subjects('release'), read('two')], [['Add two', 'Start'], '']);

  const linked = scratchOutsideTmp();
  git(cwd, 'worktree', 'add', '-q', linked, 'main');
  await act(three, 'merge');
  assert.deepEqual([fs.existsSync(path.join(linked, 'three')), git(linked, 'status', '--porcelain')], [true, '']);
});

test('a target in a rebase, a bisect or a merge is refused', async () => {
  const { run, act, cwd, commit } = await project(shell);
  git(cwd, 'switch', '-qc', 'topic');
  commit({ 'topic.txt': '' });
  git(cwd, 'switch', '-q', 'main');
  for (const name of ['x', 'y']) commit({ [name]: '' });
  const done = await run({ prompt: 'touch b.txt' });
  for (const [begin, end] of [
    ['-c sequence.editor=true rebase -q --exec false HEAD~1', 'rebase --abort'],
    ['bisect start HEAD HEAD~2', 'bisect reset'],
    ['merge -q --no-commit topic', 'merge --abort'],
  ]) {
    await Promise.allSettled([(async () => git(cwd, ...begin.split(' ')))()]);
    await refused(act(done, 'merge'), 'merge_conflict', /in the middle of/);
    git(cwd, ...end.split(' '));
  }
  await act(done, 'merge');
});

test('a merge takes squash and a message, and a resume goes on from what it made', async () => {
  const { run, again, act, server, commit, subjects, changed } = await project(shell);
  const first = await run({ prompt: 'echo one > a.txt; git commit -qam Mine; touch b.txt' });
  commit({ 'later.txt': '' }, 'Later');
  const { commit: squashed } = await jsonOf(server, ['merge', first.id, '--squash']);
  assert.deepEqual(subjects(), ['Update a.txt and add b.txt', 'Later', 'Start']);
  assert.deepEqual(await changed(first), ['a.txt', 'b.txt']);

  const second = await again(first, 'echo two > a.txt');
  assert.deepEqual([second.worktree.base_sha, await changed(second)], [squashed, ['a.txt']]);
  await jsonOf(server, ['merge', first.id, '--into', 'main', '--message', '-Take it\n\nAll of it.']);
  assert.deepEqual(subjects().slice(0, 3), ['-Take it', 'Update a.txt', 'Update a.txt and add b.txt']);
  await refused(act(second, 'merge', { message: 'a\0b' }), 'invalid_request', /`message`/);
});

test('a subject describes the change in as much detail as fits', async () => {
  const { run, subjects } = await project(shell);
  for (const [prompt, subject] of [
    ['rm sub/c.txt; echo > a.txt; touch é', 'Update a.txt, add é and remove sub/c.txt'],
    ['echo > a.txt; mkdir -p src/x; cd src/x; touch $(seq 100)', 'Update a.txt and add 100 files in src/x'],
    ["touch $'a\\nb'", 'Add a?b'],
  ]) {
    assert.equal(subjects((await run({ prompt })).worktree.branch)[0], subject);
  }
});

test('unresolved conflicts are not concluded, however they were left, and a resume can resolve them', async () => {
  const { run, again, act, cwd, commit, kept, read } = await project(shell);
  git(cwd, 'switch', '-qc', 'topic');
  commit({ 'a.txt': 'topic\n' });
  git(cwd, 'switch', '-q', 'main');
  commit({ 'a.txt': 'main\n' });
  const prompts = [
    'git rebase topic',
    'git merge topic',
    'git merge topic; git add -A',
    'git merge topic; git commit -qam Merged; git checkout -q --detach; git checkout -q -',
    'git cherry-pick topic; git commit -qam Picked',
    'git rebase topic; git add -A; git rebase --continue',
    'echo mine > a.txt; git stash; echo other > a.txt; git commit -qam Other; git stash pop',
    'git merge topic; git reset -q',
    'git merge --squash topic; git commit -qam Squashed; git reset -q --hard',
    'git cherry-pick -n topic; git add -A; git stash; git stash pop',
  ];
  const runs = await Promise.all(prompts.map((prompt) => run({ prompt })));
  for (const [at, done] of runs.entries()) {
    assert.match((await kept(done))?.detail ?? '', /conflicts .*in a\.txt/, prompts[at]);
    await refused(act(done, 'merge'), 'merge_conflict', /a\.txt/);
  }
  const fixture = "printf '<<<<<<< HEAD\\na\\n=======\\nb\\n>>>>>>> topic\\n' > fixture";
  await act(await again(runs[1], `echo both > a.txt; ${fixture}`), 'merge');
  assert.deepEqual([read('a.txt'), git(cwd, 'branch', '--merged', 'main', 'topic')], ['both\n', 'topic']);
  assert.match(read('fixture'), /^<<<<<<< HEAD/);
});

test("a conflict that git has forgotten is found in a file that a tool edited, but a tool's own markers are content", async () => {
  const edit = (oldText, newText) => call('edit', { path: 'a.txt', edits: [{ oldText, newText }] });
  const read = call('read', { path: 'a.txt' });
  const forget = bash('git commit -qam Mine; git merge --squash topic; git commit -qam Squashed; git reset -q --hard');
  const { run, kept, cwd, commit } = await project(
    byPrompt({
      Forget: script(
        read,
        edit('zero', 'mine'),
        forget,
        read,
        edit('<<<<<<< HEAD\nmine', '<<<<<<< HEAD\nours'),
        say('ok'),
      ),
      Describe: script(read, edit('zero', '<<<<<<< HEAD\nzero\n=======\n>>>>>>> topic'), say('ok')),
    }),
  );
  git(cwd, 'switch', '-qc', 'topic');
  commit({ 'a.txt': 'topic\n' });
  git(cwd, 'switch', '-q', 'main');
  assert.match((await kept(await run({ prompt: 'Forget.' }))).detail, /conflicts .*in a\.txt/);
  const described = await run({ prompt: 'Describe.' });
  assert.deepEqual([await kept(described), described.worktree.has_changes], [undefined, true]);
});

test('installed dependencies are neither committed nor in the diff, unless the project tracks them', async () => {
  const { run, commit, changed } = await project(shell);
  commit({ 'action/node_modules/old.js': '' });
  const prompt = `for f in node_modules/x/i.js env/pyvenv.cfg env/lib/x.py sub/__pycache__/c.pyc out/CACHEDIR.TAG out/big \\
    action/node_modules/new.js b.txt; do mkdir -p $(dirname $f); touch $f; done; git init -q node_modules/x; git add env`;
  const done = await run({ prompt });
  assert.deepEqual([await changed(done), done.incidents], [['action/node_modules/new.js', 'b.txt'], 0]);
});

test("what only the server's commits held stays out of history, and the agent's own commits stay in", async () => {
  const { run, again, act, cwd, subjects } = await project(shell);
  const done = await run({ prompt: 'echo secret > a.txt; mkdir junk; seq 9 > junk/big; touch b.txt' });
  await again(done, 'echo mine > own.txt; git add own.txt; git commit -qm Mine --author "Agent <a@b>"');
  await again(done, 'rm -r junk own.txt; echo one > a.txt');
  await act(done, 'merge');
  assert.deepEqual(subjects(), ['Update a.txt and remove own.txt', 'Mine', 'Add b.txt', 'Start']);
  assert.doesNotMatch(git(cwd, 'log', '-p', 'main'), /junk|secret/);
  assert.equal(git(cwd, 'log', '-1', '--format=%an', 'main~1'), 'Agent');
});

test('a commit that the user has taken is not replaced by the next save', async () => {
  const { run, again, cwd, subjects, changed } = await project(shell);
  const done = await run({ prompt: 'echo one > a.txt' });
  git(cwd, 'merge', '-q', done.worktree.branch);
  await again(done, 'touch b.txt');
  assert.deepEqual(subjects(done.worktree.branch), ['Add b.txt', 'Update a.txt', 'Start']);
  assert.deepEqual(await changed(done), ['b.txt']);
});

test('files written to ignored paths are in the diff, outlast the folder, and are copied out over nothing', async () => {
  const write = (name) => call('write', { path: name, content: 'agent\n' });
  const { run, act, cwd, read, changed, tidied } = await project(
    script(write('ignored/new.md'), write('sub/ignored'), bash('touch ignored/built'), say('ok')),
    { config: { retention: { max_worktree_folders: 0 } } },
  );
  const done = await run();
  await tidied();
  assert.deepEqual([done.worktree.has_changes, await changed(done)], [true, ['ignored/new.md', 'sub/ignored']]);
  writeFiles(cwd, { 'sub/ignored': 'mine\n' });
  assertHas(await act(done, 'merge'), { not_copied: ['sub/ignored'] });
  assert.deepEqual(
    [read('ignored/new.md'), read('sub/ignored'), git(cwd, 'ls-files', 'ignored')],
    ['agent\n', 'mine\n', ''],
  );
  assert.deepEqual(fs.readdirSync(path.join(cwd, 'ignored')), ['new.md']);
});

test('a merge leaves a folder that a person has changed, until a discard', async () => {
  const { run, act, read, folders } = await project(shell);
  const done = await run({ prompt: 'echo one > a.txt' });
  writeFiles(done.worktree.path, { 'a.txt': 'tried\n' });
  await act(done, 'merge');
  assert.deepEqual([read('a.txt'), git(done.worktree.path, 'status', '--porcelain')], ['one\n', 'M a.txt']);
  await act(done, 'discard');
  assert.deepEqual(folders(), []);
});

/** A run that changes files on both sides of `m`, whose checkout goes through the filter `smudge`. */
async function mergeThrough(smudge) {
  const made = await project(shell);
  made.commit({ b: 'old\n', c: 'old\n', gone: 'old\n', m: 'old\n', z: 'old\n' });
  const done = await made.run({ prompt: 'rm gone; mkdir d; for f in b c d/new m z; do echo new > $f; done' });
  const settings = `[filter "x"]\nrequired = true\nclean = cat\nsmudge = ${smudge}\n`;
  fs.appendFileSync(path.join(made.cwd, '.git/config'), settings);
  writeFiles(made.cwd, { '.git/info/attributes': 'm filter=x\n' });
  return { ...made, done, status: () => git(made.cwd, 'status', '--porcelain') };
}

test('a merge that a filter fails half way is rolled back', async () => {
  const { done, act, cwd, status, read } = await mergeThrough('false');
  await refused(act(done, 'merge'), 'merge_conflict', /filter/);
  assert.deepEqual([status(), fs.existsSync(path.join(cwd, 'd'))], ['', false]);
  git(cwd, 'config', 'filter.x.smudge', 'cat');
  await act(done, 'merge');
  assert.deepEqual([status(), read('z')], ['', 'new\n']);
});

test('a merge that kill -9 cuts short is rolled back at the next start, around what the user has changed', async () => {
  const filter = sleeper();
  const { done, act, server, cwd, status, read } = await mergeThrough(filter.command);
  const cut = act(done, 'merge').catch(() => {});
  await until('the filter', filter.running);
  await server.kill();
  await cut;
  await until('the filter to end', () => !filter.running());
  writeFiles(cwd, { c: 'mine\n' });
  git(cwd, 'config', 'filter.x.smudge', 'cat');
  await server.start();
  await until('the roll back', () => status() === 'M c');
  await refused(act(done, 'merge'), 'merge_conflict', /local changes in c;/);
  assert.deepEqual(['b', 'c', 'gone'].map(read), ['old\n', 'mine\n', 'old\n']);
});

test('another node of the site takes over a merge that kill -9 has cut short', async () => {
  const filter = sleeper();
  const { done, act, server, addNode, cwd, status, read } = await mergeThrough(filter.command);
  const other = await addNode();
  await other.kill();
  fs.rmSync(`${other.home}/checkpoints`, { recursive: true, force: true });
  fs.symlinkSync(`${server.home}/checkpoints`, `${other.home}/checkpoints`);
  await other.start();
  const cut = act(done, 'merge').catch(() => {});
  await until('the filter', filter.running);
  await server.kill();
  await cut;
  await until('the filter to end', () => !filter.running());
  git(cwd, 'config', 'filter.x.smudge', 'cat');
  await other.post(`/runs/${done.id}/merge`, {});
  assert.deepEqual([status(), read('b'), read('z')], ['', 'new\n', 'new\n']);
});
