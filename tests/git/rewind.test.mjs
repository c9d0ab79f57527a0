// Any run's changes can be reviewed turn by turn, and taken back around everyone else's.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import {
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  commitAll,
  delegate,
  failureOf,
  gate,
  git,
  inBackground,
  LEAD,
  PATIENCE_S,
  refused,
  say,
  scratch,
  script,
  SHORT_LEASE,
  stdoutOf,
  test,
  together,
  until,
  world,
} from '../support/index.mjs';
import { project } from '../support/isolated.mjs';

const write = (path, content) => call('write', { path, content });
const diff = (server, run, query = '') => server.get(`/runs/${run.id}/diff${query}`);
const changed = async (...args) => (await diff(...args)).files.map(({ status, path }) => `${status} ${path}`);
const rewind = (server, run, to_turn) => server.post(`/runs/${run.id}/rewind`, { to_turn });
const resume = (server, run, prompt) => server.post(`/runs/${run.id}/resume`, { prompt, wait_s: PATIENCE_S });
const listing = (folder) => execFileSync('ls', ['-lR', '--full-time', folder], { encoding: 'utf8' });
/** A model that runs each prompt as a command. */
const shell = ({ messages }) => (messages.at(-1).role === 'user' ? bash(messages.at(-1).text) : say('ok'));

test('a run outside git has a diff for each turn, and its rewind can be undone', async () => {
  const { run, server, read, exists, cwd } = await world(
    script(write('a.txt', 'new\n'), call('ls'), bash('rm precious; mkdir d; mv b.txt d/'), say('ok')),
    { files: { 'a.txt': 'old\n', 'b.txt': 'b\n', precious: 'only copy\n' } },
  );
  fs.chmodSync(`${cwd}/precious`, 0o600);
  const ended = await run();
  assert.deepEqual(await changed(server, ended), ['modified a.txt', 'renamed d/b.txt', 'deleted precious']);
  assert.match((await diff(server, ended, '?to_turn=1')).patch, /^diff --git a\/a.txt b\/a.txt\n.*-old\n\+new\n$/s);
  assert.deepEqual(await changed(server, ended, '?from_turn=1&to_turn=2'), []);
  const events = (await server.history(ended)).filter(({ type }) => type === 'run.files_changed');
  assert.deepEqual(
    events.map(({ turn }) => turn),
    [1, 3],
  );

  const back = await rewind(server, ended, 1);
  assertHas(back, { from_turn: 4, files: ['b.txt', 'd/b.txt', 'precious'] });
  assert.deepEqual(back.run.rewound_turns, [{ first: 2, last: 4 }]);
  assert.deepEqual([read('a.txt'), read('precious'), exists('d')], ['new\n', 'only copy\n', false]);
  assert.equal(fs.statSync(`${cwd}/precious`).mode & 0o777, 0o600);
  assert.deepEqual(await changed(server, ended), ['modified a.txt']);

  assert.equal((await rewind(server, ended, back.from_turn)).run.rewound_turns, undefined);
  assert.deepEqual([exists('precious'), read('d/b.txt')], [false, 'b\n']);
});

test("what others change between a run's calls is not in its diff and outlasts its rewind, in the same file too", async () => {
  const between = gate();
  const {
    spawn,
    server,
    model,
    cwd,
    read,
    write: save,
  } = await world(script(bash('sed -i s/1/one/ list'), between.hold(bash('sed -i s/9/nine/ list')), say('ok')), {
    files: { list: '1\n2\n3\n4\n5\n6\n7\n8\n9\n' },
  });
  commitAll(cwd);
  const [repository, run] = [listing(`${cwd}/.git`), await spawn()];
  await model.asked(2);
  save({ list: read('list').replace('5', 'five'), mine: 'mine\n' });
  between.open();
  await server.result(run);
  const { patch, files } = await diff(server, run);
  assert.deepEqual([files.length, patch.match(/^[-+]\w+$/gm)], [1, ['-1', '+one', '-9', '+nine']]);

  save({ list: read('list').replace('nine', 'NINE') });
  await refused(rewind(server, run, 0), 'merge_conflict', /list/);
  assert.match(read('list'), /^one/);
  save({ list: read('list').replace('NINE', 'nine') });
  await rewind(server, run, 0);
  assert.deepEqual([read('list'), read('mine')], ['1\n2\n3\n4\nfive\n6\n7\n8\n9\n', 'mine\n']);
  assert.equal(listing(`${cwd}/.git`), repository);
});

test('a rewind takes the conversation back too, and any turn of any line can be returned to', async () => {
  const { run, server, model, read } = await world(shell);
  const ended = await run({ prompt: 'echo first > log' });
  await resume(server, ended, 'echo second >> log');
  await rewind(server, ended, 2);
  await server.restart();
  await resume(server, ended, 'echo third >> log');
  assert.deepEqual([model.last.prompts, read('log')], [['echo first > log', 'echo third >> log'], 'first\nthird\n']);
  assert.doesNotMatch(JSON.stringify(await server.transcript(ended)), /second/);

  await rewind(server, ended, 4);
  await resume(server, ended, 'true');
  assert.deepEqual([model.last.prompts.slice(1), read('log')], [['echo second >> log', 'true'], 'first\nsecond\n']);
  await server.post(`/runs/${ended.id}/fork`, { prompt: 'true', at_turn: 6, wait_s: PATIENCE_S });
  assert.deepEqual(model.last.prompts.slice(1), ['echo third >> log', 'true']);
});

test('small ignored files are restored but not shown, unless they are tracked or a tool wrote them', async () => {
  const many = Object.fromEntries(Array.from({ length: 600 }, (_, n) => [`build/${n}.o`, '']));
  const { run, server, cwd, read, exists } = await world(
    script(
      write('build/report.md', 'a\n'),
      bash('rm -r .env notes; echo b | tee -a build/report.md build/tracked'),
      say('ok'),
    ),
    {
      files: { ...many, '.gitignore': '.env\nnotes\nbuild\n', '.env': 'KEY\n', 'notes/a': 'a\n', 'build/tracked': '' },
    },
  );
  commitAll(cwd);
  git(cwd, 'add', '--force', 'build/tracked');
  const ended = await run();
  assert.deepEqual(await changed(server, ended), ['added build/report.md', 'modified build/tracked']);
  await rewind(server, ended, 0);
  assert.deepEqual(
    [read('.env'), read('notes/a'), read('build/tracked'), exists('build/report.md')],
    ['KEY\n', 'a\n', '', false],
  );
});

test('a rewind deletes nothing that it cannot put back, and names all that it leaves', async () => {
  const many = (folder) => Array.from({ length: 600 }, (_, n) => [`${folder}/sub/${n}`, `${n}\n`]);
  const { run, server, cwd, read, exists } = await world(shell, {
    files: {
      ...Object.fromEntries([...many('data'), ...many('cache')]),
      '.gitignore': 'data\ncache\n.env\n',
      a: 'a\n',
    },
    // The sandbox would refuse the name `.GIT`.
    config: { sandbox: { mode: 'off' } },
  });
  fs.writeFileSync(`${cwd}/.env`, 'A\n');
  commitAll(cwd);
  const ended = await run({ prompt: 'mv data/sub/7 .; mv a b; echo b >> b; rm -r cache; echo B > .env; touch .GIT' });
  assert.match(ended.warnings.join(), /7 came from a place that is not checkpointed/);
  assert.ok((await changed(server, ended)).includes('added .GIT'));
  fs.writeFileSync(`${cwd}/.env`, 'C\n');
  assertHas(await rewind(server, ended, 0), { files: ['.GIT', 'a', 'b'], left: ['.env', '7', 'cache'] });
  assert.deepEqual([read('7'), read('a'), read('.env'), exists('b')], ['7\n', 'a\n', 'C\n', false]);
});

test("a child that is resumed after its parent's rewind holds up the next, and is undone by it", async () => {
  const child = ({ messages }) => (messages.at(-1).text?.includes('touch') ? shell({ messages }) : say('ok'));
  const { run, server, cwd, exists } = await world(
    byPrompt({ Go: script(delegate('Help.'), say('done')), Help: child }),
    { files: LEAD },
  );
  const ended = await run({ agent: 'lead' });
  const [helper] = await server.all(`/runs?parent=${ended.id}`);
  await rewind(server, ended, 1);
  await server.post(`/runs/${helper.id}/resume`, { prompt: `touch later; ${AWAIT_GO}` });
  await refused(rewind(server, ended, 0), 'still_running', /under it/);
  fs.writeFileSync(`${cwd}/go`, '');
  await server.get(`/runs/${helper.id}/result?wait_s=${PATIENCE_S}`);
  assert.ok((await changed(server, ended)).includes('added later'));
  await rewind(server, ended, 0);
  assert.equal(exists('later'), false);
});

test('a file past the limit is named on the run, listed in its diff, and left by a rewind', async () => {
  const { run, server, exists } = await world(shell);
  const ended = await run({ prompt: 'truncate -s 33M large; touch small' });
  assert.match(ended.warnings.join(), /large is over 32 MiB/);
  assert.deepEqual(await changed(server, ended), ['added large', 'added small']);
  assertHas(await rewind(server, ended, 0), { files: ['small'], left: ['large'] });
  assert.ok(exists('large'));
});

test('what is ignored and too large is named on the run, but for installed dependencies', async () => {
  const { run } = await world(shell, { files: { '.gitignore': 'data\nnode_modules\n*.db\n' } });
  const fill = 'for it in data node_modules; do mkdir $it; (cd $it; seq 600 | xargs touch); done';
  const { warnings } = await run({ prompt: `${fill}; truncate -s 33M {1..6}.db` });
  assert.deepEqual(
    warnings.map((warning) => warning.split(' is ignored and too large')[0]),
    ['data', '1.db', '2.db', '3.db', '4.db, like 2 more,'],
  );
});

test('a folder that was too large is checkpointed again once it has shrunk', async () => {
  const grow = bash('mkdir big; truncate -s 30M big/{1..40}');
  const { run, server, read } = await world(
    script(bash('truncate -s 17M data/blob'), grow, bash('rm -r big data/blob'), bash('rm own data/own'), say('ok')),
    { files: { '.gitignore': 'data\n', own: 'a\n', 'data/own': 'b\n' } },
  );
  await rewind(server, await run(), 3);
  assert.deepEqual([read('own'), read('data/own')], ['a\n', 'b\n']);
});

test('a file that something unrecorded has replaced is restored, and neither copy is lost', async () => {
  const { run, server, cwd, read } = await world(shell, {
    files: { '.gitignore': 'dist\n', 'dist/page': 'built\n', page: 'mine\n', notes: 'mine\n' },
  });
  execFileSync('truncate', ['-s', '17M', `${cwd}/dist/blob`]);
  await until('the files to be old', () => Date.now() - fs.statSync(`${cwd}/dist/page`).ctimeMs > 100);
  const ended = await run({ prompt: 'mv dist/page page; truncate -s 33M notes' });
  assertHas(await rewind(server, ended, 0), { files: ['notes', 'page'], left: ['notes.rewound'] });
  assert.deepEqual(
    [read('page'), read('notes'), fs.statSync(`${cwd}/notes.rewound`).size],
    ['mine\n', 'mine\n', 33 << 20],
  );
  assertHas(await rewind(server, ended, 2), { files: ['page'], left: ['notes'] });
  assert.equal(read('page'), 'built\n');
});

test("a tracked folder counts though it looks installed, and a repository's rules end at a nested one", async () => {
  const { run, server, cwd, read } = await world(shell, {
    files: { '.gitignore': 'lib\n', 'vendor/composer/installed.json': '', 'vendor/a': 'a\n', 'app/b': 'b\n' },
  });
  commitAll(cwd);
  fs.mkdirSync(`${cwd}/nested/lib`, { recursive: true });
  fs.writeFileSync(`${cwd}/nested/lib/c`, 'c\n');
  commitAll(`${cwd}/nested`);
  const venvs = 'mkdir venv; touch venv/pyvenv.cfg app/pyvenv.cfg; truncate -s 17M app/blob';
  const ended = await run({ prompt: `${venvs}; rm vendor/a app/b nested/lib/c` });
  const deleted = (await changed(server, ended)).filter((change) => !change.startsWith('added app/'));
  assert.deepEqual(deleted, ['deleted app/b', 'deleted nested/lib/c', 'deleted vendor/a']);
  await rewind(server, ended, 0);
  assert.deepEqual(['vendor/a', 'app/b', 'nested/lib/c'].map(read), ['a\n', 'b\n', 'c\n']);
});

test('a diff may start from a turn that was taken back', async () => {
  const { run, server } = await world(shell);
  const ended = await run({ prompt: 'echo a > a' });
  await resume(server, ended, 'echo b > b');
  await rewind(server, ended, 2);
  assert.deepEqual(await changed(server, ended, '?from_turn=4'), ['deleted b']);
  await resume(server, ended, 'echo c > c');
  assert.deepEqual(await changed(server, ended, '?from_turn=4&to_turn=5'), ['deleted b', 'added c']);
});

test("undoing a rewind ends at what the turn left, also where that had overwritten somebody's edit", async () => {
  const { run, server, read, write: save } = await world(shell, { files: { list: 'a\n2\n3\n4\n5\n' } });
  const ended = await run({ prompt: 'seq 5 > list' });
  save({ list: '1\n2\n3\n4\nmine\n' });
  await resume(server, ended, 'seq 5 > list');
  await rewind(server, ended, 0);
  assert.equal(read('list'), 'a\n2\n3\n4\nmine\n');
  await rewind(server, ended, 4);
  assert.equal(read('list'), '1\n2\n3\n4\n5\n');
});

test('a turn that only reads stores nothing, and a later run reads no unchanged file again', async () => {
  const { run, server } = await world(byPrompt({ Look: script(call('ls'), say('ok')) }, shell), {
    files: { data: Buffer.alloc(4 << 20, 'x') },
  });
  const bytesRead = () => Number(fs.readFileSync(`/proc/${server.program.pid}/io`, 'utf8').match(/rchar: (\d+)/)[1]);
  await run({ prompt: 'Look.' });
  assert.ok(!fs.existsSync(`${server.home}/checkpoints/objects`));
  await run({ prompt: 'touch a' });
  await server.restart();
  const before = bytesRead();
  await run({ prompt: 'touch b' });
  assert.ok(bytesRead() - before < 2 << 20);
});

test("the changes of children in its folder are the parent's too, and a workflow's are its steps'", async () => {
  const { run, server, cwd, exists } = await world(
    byPrompt({ Lead: script(write('own', ''), delegate('touch child'), say('ok')) }, shell),
    { files: LEAD },
  );
  const parent = await run({ agent: 'lead', prompt: 'Lead.' });
  assert.deepEqual(await changed(server, parent, '?from_turn=1'), ['added child']);
  await rewind(server, parent, 1);
  assert.deepEqual([exists('own'), exists('child')], [true, false]);

  const script_ = "export const meta = { name: 'one', description: 'One step' };\nawait agent('touch step');";
  const workflow = await server.post('/workflows', { script: script_, cwd, wait_s: PATIENCE_S });
  assert.deepEqual(await changed(server, workflow), ['added step']);
  await rewind(server, workflow, 0);
  assert.ok(!exists('step'));
});

test("children whose commands overlap change a file once each, and the parent's rewind takes that back", async () => {
  const after = (line) => `until grep -qx ${line} log; do sleep 0.02; done`;
  const commands = [
    `touch first; until [ -e second ]; do sleep 0.02; done; echo a >> log; ${after('b')}`,
    `until [ -e first ]; do sleep 0.02; done; touch second; ${after('a')}; echo b >> log; ${AWAIT_GO}; echo c >> log`,
  ];
  const lead = script(together(...commands.map((command) => inBackground(command))), say('wait'), say('ok'), say('ok'));
  const {
    spawn,
    server,
    read,
    exists,
    write: save,
  } = await world(byPrompt({ Lead: lead }, shell), {
    files: { ...LEAD, log: 'start\n' },
  });
  const parent = await spawn({ agent: 'lead', prompt: 'Lead.' });
  await until('a child to end', async () => (await server.all(`/runs?parent=${parent.id}`)).some((it) => it.outcome));
  save({ go: '' });
  const { lifetime_turns } = await server.result(parent);
  assert.deepEqual((await diff(server, parent)).patch.match(/^[-+]\w+$/gm), ['+a', '+b', '+c']);
  await rewind(server, parent, 0);
  assert.deepEqual([read('log'), exists('first'), exists('second')], ['start\n', false, false]);
  await rewind(server, parent, lifetime_turns);
  assert.equal(read('log'), 'start\na\nb\nc\n');
});

test("a rewind during another run's command is no change of that run's", async () => {
  const { run, spawn, server, cwd, read, exists } = await world(shell, { files: { 'sub/list': '1\n2\n3\n4\n5\n' } });
  const earlier = await run({ cwd: `${cwd}/sub`, prompt: 'sed -i s/1/one/ list; mkdir d; touch d/made' });
  const later = await spawn({ prompt: `sed -i s/5/five/ sub/list; touch started; ${AWAIT_GO}; rm go started` });
  await until('the command', () => exists('started'));
  await rewind(server, earlier, 0);
  fs.writeFileSync(`${cwd}/go`, '');
  await server.result(later);
  const { patch, files } = await diff(server, later);
  assert.deepEqual([files.length, patch.match(/^[-+]\w+$/gm)], [1, ['-5', '+five']]);
  await rewind(server, later, 0);
  assert.deepEqual([read('sub/list'), exists('sub/d')], ['1\n2\n3\n4\n5\n', false]);
});

test("a merge during another run's command is no change of that run's", async () => {
  const { run, spawn, act, server, cwd, read } = await project(shell);
  const merged = await run({ prompt: 'echo merged > a.txt; rm -r sub; mkdir new; touch new/d.txt' });
  const busy = await spawn({ prompt: `touch began; ${AWAIT_GO}; rm go`, isolation: 'off' });
  await until('the command', () => fs.existsSync(`${cwd}/began`));
  await act(merged, 'merge');
  fs.writeFileSync(`${cwd}/go`, '');
  await server.result(busy);
  assert.deepEqual(await changed(server, busy), ['added began']);
  await rewind(server, busy, 0);
  assert.deepEqual([read('a.txt'), git(cwd, 'status', '--porcelain')], ['merged\n', '']);
});

test("what a step changes in a subfolder is in its workflow's diff, and goes with its rewind", async () => {
  const { server, cwd, read, exists } = await world(shell, { files: { 'a/b/c.txt': 'zero\n' } });
  const source = `
    const below = { cwd: args + '/a/b' };
    await agent('echo one >> c.txt', below);
    await agent('echo two >> a/b/c.txt; touch top');
    await Promise.all([agent('touch left', below), agent('touch right', below), agent('touch a/middle')]);`;
  const flow = await server.post('/workflows', { script: source, args: cwd, cwd, wait_s: PATIENCE_S });
  assert.deepEqual(await changed(server, flow), [
    'modified a/b/c.txt',
    ...['a/b/left', 'a/b/right', 'a/middle', 'top'].map((name) => `added ${name}`),
  ]);
  await rewind(server, flow, 0);
  assert.deepEqual([read('a/b/c.txt'), fs.readdirSync(`${cwd}/a/b`), exists('top')], ['zero\n', ['c.txt'], false]);
});

test('a tracked file counts even after the run has told git to ignore it', async () => {
  const many = Object.fromEntries(Array.from({ length: 600 }, (_, n) => [`dist/${n}`, '']));
  const { run, server, cwd, read } = await world(
    script(
      bash('echo dist > .gitignore; echo a > dist/1'),
      bash('echo conf >> .gitignore'),
      bash('rm conf'),
      say('ok'),
    ),
    { files: { ...many, conf: 'port=1\n' } },
  );
  commitAll(cwd);
  const ended = await run();
  assert.deepEqual(await changed(server, ended), ['added .gitignore', 'deleted conf', 'modified dist/1']);
  await rewind(server, ended, 0);
  assert.deepEqual([read('dist/1'), read('conf')], ['', 'port=1\n']);
});

test('what a command did before a stop or a crash cut it off can be undone', async () => {
  const { spawn, server, exists } = await world(shell, { config: SHORT_LEASE });
  const cutOff = async (name, cut) => {
    const run = await spawn({ prompt: `touch ${name}; ${AWAIT_GO}` });
    await until('the command', () => exists(name));
    await refused(rewind(server, run, 0), 'still_running');
    await cut(run);
    await server.result(run);
    assertHas(await rewind(server, run, 0), { files: [name] });
  };
  await cutOff('stopped', (run) => server.stop(run));
  await cutOff('crashed', () => server.restart());
});

test("an isolated run's rewind reaches its branch, whatever has become of the user's history", async () => {
  const { run, server, cwd, exists } = await world(
    script(write('kept', 'a\n'), bash('touch dropped; git add dropped; git commit -qm Drop'), say('ok')),
    { files: { 'a.txt': 'a\n' } },
  );
  commitAll(cwd);
  const ended = await run({ isolation: 'worktree' });
  assert.deepEqual(await changed(server, ended, '?from_turn=1'), ['added dropped']);
  const { worktree } = (await rewind(server, ended, 1)).run;
  assert.equal(git(cwd, 'ls-tree', '--name-only', worktree.branch), 'a.txt\nkept');
  await server.post(`/runs/${ended.id}/merge`);
  assert.deepEqual([exists('kept'), exists('dropped')], [true, false]);
  assert.equal(git(cwd, 'log', '--format=%s'), 'Add kept\nStart');
});

test("an isolated run's branch goes back past its merge of the user's commits, and forward again", async () => {
  const { run, again, act, cwd, commit, changed, subjects } = await project(shell);
  const ended = await run({ prompt: 'touch first; git add first; git commit -qm First' });
  commit({ mine: 'mine\n' }, 'Mine');
  const merged = await again(ended, 'git merge --no-edit main');
  assertHas((await act(ended, 'rewind', { to_turn: 2 })).run.worktree, { head_sha: ended.worktree.head_sha });
  assertHas((await act(ended, 'rewind', { to_turn: 4 })).run.worktree, { head_sha: merged.worktree.head_sha });

  // Neither does a turn that ended on the user's branch, or in a conflict, leave anything behind.
  commit({ first: 'theirs\n' }, 'Theirs');
  await again(ended, 'git switch -q --detach main~; touch away');
  assert.deepEqual(await changed(ended), ['away', 'first']);
  await act(ended, 'rewind', { to_turn: 0 });
  assert.deepEqual(await changed(ended), []);
  await act(ended, 'rewind', { to_turn: 6 });
  await again(ended, 'git merge main');
  await act(ended, 'rewind', { to_turn: 2 });
  git(cwd, 'reset', '-q', '--hard', 'HEAD~');
  await act(ended, 'merge', { squash: true });
  assert.deepEqual([subjects(), git(cwd, 'ls-files', 'mine', 'away')], [['Add first', 'Mine', 'Start'], 'mine']);
});

test("an isolated run's rewind keeps the commits that the user added to its branch, or changes nothing", async () => {
  const { run, again, act, cwd, commit, changed, subjects } = await project(shell);
  const ended = await run({ prompt: 'touch first' });
  const { branch, path } = ended.worktree;
  git(cwd, 'switch', '-q', branch);
  commit({ review: 'good\n' }, 'Review');
  await refused(act(ended, 'rewind', { to_turn: 0 }), 'merge_conflict', /checked out/);
  git(cwd, 'switch', '-q', 'main');

  const lock = `${cwd}/.git/refs/heads/${branch}.lock`;
  fs.writeFileSync(lock, '');
  await refused(act(ended, 'rewind', { to_turn: 0 }), 'merge_conflict', /lock/);
  fs.rmSync(lock);
  assert.deepEqual([git(path, 'status', '--porcelain'), subjects(branch)[0]], ['', 'Review']);
  assert.equal(git(path, 'rev-parse', 'HEAD'), git(cwd, 'rev-parse', branch));

  await act(ended, 'rewind', { to_turn: 0 });
  assert.deepEqual([await changed(ended), subjects(branch).slice(0, 2)], [['review'], ['Remove first', 'Review']]);
  commit({ mine: 'mine\n' }, 'Mine');
  await again(ended, 'git merge --no-edit main');
  await refused(act(ended, 'rewind', { to_turn: 0 }), 'merge_conflict', /would then revert/);
});

test('a rewind to a turn in the middle of a conflict leaves that unresolved, and unfit to merge', async () => {
  const { run, again, act, commit, kept } = await project(shell);
  const ended = await run({ prompt: 'echo own > new; git add new; git commit -qm Own' });
  commit({ new: 'theirs\n' });
  await again(ended, 'git merge main');
  await act(ended, 'rewind', { to_turn: 2 });
  assert.equal(await kept(ended), undefined);
  await act(ended, 'rewind', { to_turn: 4 });
  assert.match(fs.readFileSync(`${ended.worktree.path}/new`, 'utf8'), /^<{7}/);
  await refused(act(ended, 'merge'), 'merge_conflict', /unresolved in new/);
});

test("the permissions and line ends that git does not keep are nobody's edit", async () => {
  const { run, act, commit, changed } = await project(shell);
  commit({ '.gitattributes': '*.bat eol=crlf\n', 'old.bat': 'old\r\n' });
  const ended = await run({ prompt: 'echo key > key; chmod 600 key; echo new | tee old.bat new.bat' });
  fs.rmSync(ended.worktree.path, { recursive: true });
  assertHas(await act(ended, 'rewind', { to_turn: 0 }), { files: ['key', 'new.bat', 'old.bat'] });
  assert.deepEqual(await changed(ended), []);
});

test('a file that was written to an ignored path stays with the work when it is renamed, and in a fork', async () => {
  const work = script(write('ignored/draft', 'audit\n'), bash('mv ignored/draft ignored/audit'), say('ok'));
  const { run, act, changed, read } = await project((request) => (request.prompts[1] ? say('ok') : work(request)));
  const ended = await run();
  const fork = (at_turn) => act(ended, 'fork', { prompt: 'Rest.', at_turn, wait_s: PATIENCE_S });
  const [early, last] = [await fork(1), await fork()];
  assert.deepEqual(await Promise.all([ended, early, last].map(changed)), [
    ['ignored/audit'],
    ['ignored/draft'],
    ['ignored/audit'],
  ]);
  await act(ended, 'discard');
  await act(last, 'merge');
  assert.equal(read('ignored/audit'), 'audit\n');
});

test("a fork at the last turn has that turn's files, though a rewind has taken them back", async () => {
  const { run, act, changed } = await project((request) => (request.prompts[1] ? say('ok') : shell(request)));
  const ended = await run({ prompt: 'touch made' });
  await act(ended, 'rewind', { to_turn: 0 });
  const fork = await act(ended, 'fork', { prompt: 'Rest.', at_turn: 2, wait_s: PATIENCE_S });
  assert.deepEqual(await changed(fork), ['made']);
});

test("a rewind to an invocation's end leads to the commit that was saved then", async () => {
  const { run, again, act, show } = await project(shell);
  const ended = await run({ prompt: 'echo forced > ignored; git add --force ignored' });
  await again(ended, 'touch later');
  const { worktree } = (await act(ended, 'rewind', { to_turn: 2 })).run;
  assert.deepEqual([worktree.head_sha, show(ended, 'ignored')], [ended.worktree.head_sha, 'forced']);
});

test('of a rewind and a merge that come together, the later acts on what the earlier left', async () => {
  const { run, again, act, cwd, branches } = await project(shell);
  const ended = await run({ prompt: 'touch first' });
  await again(ended, 'touch second');
  const [rewound] = await Promise.allSettled([act(ended, 'rewind', { to_turn: 2 }), act(ended, 'merge')]);
  const expected = rewound.status === 'fulfilled' ? 'first' : 'first\nsecond';
  assert.deepEqual([git(cwd, 'ls-files', 'first', 'second'), branches()], [expected, ['main']]);
});

test('no rewind brings back what was discarded', async () => {
  const { run, again, act, server, show, branches } = await project(shell);
  const ended = await run({ prompt: 'echo old >> a.txt; git commit -qam Old' });
  await act(ended, 'discard');
  await act(ended, 'rewind', { to_turn: 0 });
  await act(ended, 'rewind', { to_turn: 2 });
  assert.deepEqual(branches(), ['main']);
  const resumed = await again(ended, 'echo new >> a.txt');
  await act(ended, 'rewind', { to_turn: 0 });
  await act(ended, 'rewind', { to_turn: 4 });
  assert.equal(show(resumed, 'a.txt'), 'zero\nnew');
  assert.match((await diff(server, ended, '?to_turn=1')).patch, /^\+old$/m);
});

test("a diff's paths start at the repository's top, and bad turns are refused by name", async () => {
  const { run, server, cwd } = await world(shell, { files: { 'sub/a.txt': 'a\n' } });
  commitAll(cwd);
  const ended = await run({ cwd: `${cwd}/sub`, prompt: 'echo b >> a.txt' });
  execFileSync('git', ['apply', '--reverse', '--check'], { cwd, input: (await diff(server, ended)).patch });
  await refused(diff(server, ended, '?to_turn=3'), 'invalid_request', /has had 2 turns/);
  await refused(diff(server, ended, '?from_turn=2&to_turn=1'), 'invalid_request', /from_turn/);
  await refused(rewind(server, ended, 3), 'invalid_request', /has had 2 turns/);
});

test("the oldest runs' checkpoints make way, but not for a run that cannot fit, and a purge frees a run's", async () => {
  const { run, server } = await world(shell, { config: { checkpoints: { max_mib: 1 } } });
  const make = (bytes = 700_000) => run({ cwd: scratch(), prompt: `head -c ${bytes} /dev/urandom > data` });
  const collected = (it) =>
    until('the collection', () => refused(diff(server, it), 'no_checkpoint', /max_mib/).then(() => true));
  const [old, latest] = [await make(), await make()];
  await collected(old);
  await collected(await make(2_000_000));
  assert.deepEqual(await changed(server, latest), ['added data']);
  await server.delete(`/runs/${latest.id}?purge=true`);
  await server.restart();
  const objects = () =>
    execFileSync('find', [`${server.home}/checkpoints/objects`, '-type', 'f'], { encoding: 'utf8' });
  await until('the objects to go', () => objects() === '');
});

test('`subagentd undo` takes back the latest invocation, and says how to undo that', async () => {
  const { run, server, read } = await world(shell);
  const ended = await run({ prompt: 'echo first > log' });
  await resume(server, ended, 'echo second >> log');
  assert.match(await stdoutOf(server, ['diff', ended.id, '--from-turn', '2']), /^ first\n\+second$/m);
  const undo = server.cli(['undo', ended.id]);
  assert.equal(await undo.finished, 0);
  assert.match(undo.stdout, /from turn 4 to turn 2\n.*log/);
  assert.equal(read('log'), 'first\n');
  assert.match(await stdoutOf(server, ['undo', ended.id]), /from turn 2 to turn 0/);
  await stdoutOf(server, ['undo', ended.id, '--to-turn', '4']);
  assert.equal(read('log'), 'first\nsecond\n');
  assert.match(await failureOf(server, ['undo', ended.id, '--to-turn', '9']), /has had 4 turns/);
});
