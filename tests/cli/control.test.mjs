// The commands that look at runs and control them.
import assert from 'node:assert/strict';
import {
  LEAD,
  assertHas,
  byPrompt,
  call,
  commitAll,
  count,
  delegate,
  failureOf,
  gate,
  git,
  httpError,
  jsonOf,
  never,
  onTerminal,
  say,
  script,
  stdoutOf,
  test,
  until,
  world,
} from '../support/index.mjs';

const READS = script(call('read', { path: 'note.txt' }, { text: 'Looking.' }), say('Plum.'));
const NOTE = { files: { 'note.txt': 'The word is plum' } };
const HOSTILE = 'a\x1b[2Jb\x1b]0;title\x07c\x9b\r\bd';
const lines = (text) => text.trimEnd().split('\n');

test('ps lists live and ended runs, and its filters narrow the list', async () => {
  const { server, run, spawn, model } = await world(byPrompt({ Hang: never, Fail: httpError(400) }));
  const live = await spawn({ prompt: 'Hang on.', name: 'slow' });
  await model.asked(1);
  const [done, failed] = [await run({ prompt: 'Count\nsheep.', agent: 'Explore' }), await run({ prompt: 'Fail.' })];
  const other = await run({ scope: 'editor' });

  const table = lines(await stdoutOf(server, ['ps']));
  assert.match(table[0], /^ID +NAME +SCOPE +STATUS/);
  assert.match(table[1], new RegExp(`^${live.id} +slow +default +running .*Hang on\\.`));
  assert.match(table[3], /explore +default +completed .*Count sheep\./);
  for (const [args, runs] of [
    [['ls'], [failed, done, live]],
    [['ps', '--live'], [live]],
    [['ps', '--outcome', 'error'], [failed]],
    [['ps', '--agent', 'explore'], [done]],
    [['ps', 'sheep'], [done]],
    [['ps', '--scope', 'editor'], [other]],
    [['ps', '--here'], []],
    [
      ['ps', '-A', '-n', '2'],
      [other, failed],
    ],
  ]) {
    const { items } = await jsonOf(server, args);
    assert.deepEqual(
      items.map(({ id }) => id),
      runs.map(({ id }) => id),
      args.join(' '),
    );
  }
  assert.equal(await stdoutOf(server, ['ps', '--live', '-q']), `${live.id}\n`);
});

test('on a terminal, ps draws a tree that fits, in colour unless NO_COLOR is set', async () => {
  const { server, spawn, model } = await world(byPrompt({ Lead: delegate('Hang.'), Hang: never }), { files: LEAD });
  const run = await spawn({ agent: 'lead', prompt: `Lead ${'長い仕事 '.repeat(12)}` });
  await model.asked(2);
  const env = { NO_COLOR: '1', CLICOLOR_FORCE: '1' };
  const [narrow, plain] = [{ columns: 64 }, { env }].map((it) => onTerminal(server, ['ps'], it));
  assert.deepEqual([await narrow.status, await plain.status], [0, 0]);
  const rows = lines(narrow.text());
  assert.match(rows[1], new RegExp(`^${run.id.slice(-8)}  lead .*…`));
  assert.match(rows[2], /└ general-purpose/);
  for (const row of rows) assert.ok(row.replace(/[長い仕事]/g, '..').length <= 64, row);
  assert.deepEqual([narrow.screen().includes('\x1b['), plain.screen().includes('\x1b')], [true, false]);
});

test('a run is named by its handle, its alias, its id or a piece that only it has, in any scope', async () => {
  const { server, run } = await world(script(say('ok')));
  const [first, other] = [await run({ agent: 'Explore', name: 'scout' }), await run({ scope: 'editor' })];
  for (const name of ['explore', '@Scout', first.id, first.id.slice(-8).toUpperCase(), first.id.slice(0, 30)])
    assertHas(await jsonOf(server, ['show', name]), { id: first.id });
  assert.match(await stdoutOf(server, ['show', other.id.slice(-8)]), /completed\n[^]*Scope +editor[^]*Answer +ok/);
  assert.match(await failureOf(server, ['show', other.id, '--scope', 'default']), /Without --scope/);
  assert.match(await failureOf(server, ['show', 'nobody']), /no run "nobody".*subagentd ps/);
  assert.match(await failureOf(server, ['stop', '..']), /a name cannot be/);

  // Ids start with the time, so of three runs in a row two share their first characters.
  const ids = [first, other, await run()].map(({ id }) => id.slice(0, 4));
  assert.match(await failureOf(server, ['show', ids[1]]), /fits more than one run/);
});

test('result waits for the answer, and succeeds only for a run that completed', async () => {
  const answer = gate();
  const { server, spawn, run } = await world(
    byPrompt({ Go: answer.hold(say('Late.')), Fail: httpError(400, { message: 'too odd' }) }),
  );
  const { id } = await spawn();
  const waiting = server.cli(['result', id]);
  assert.match(await failureOf(server, ['result', id, '--no-wait']), /has not ended yet/);
  assert.match(await failureOf(server, ['result', id, '--timeout', '10ms']), /has not ended yet/);
  answer.open();
  assert.deepEqual([await waiting.finished, waiting.log], [0, 'Late.\n']);
  assertHas(await jsonOf(server, ['result', '--wait', id]), { id, result: 'Late.' });
  assert.match(await failureOf(server, ['result', (await run({ prompt: 'Fail.' })).id]), /ended as error.*too odd/);
});

test('steer reaches a live run, and points to resume for an ended one', async () => {
  const first = gate();
  const { server, spawn, model } = await world(script(first.hold(say('first')), say('second')));
  const run = await spawn({ name: 'pilot' });
  await model.asked(1);
  assert.match(await stdoutOf(server, ['steer', 'pilot', 'turn', 'left']), /^Sent/);
  assertHas(await jsonOf(server, ['steer', run.id, '-'], { input: 'then right' }), { delivery: 'delivered' });
  await stdoutOf(server, ['steer', 'pilot', 'Read this', '-'], { input: 'a log' });
  first.open();
  await server.result(run);
  assert.match(model.last.userText, /turn left[^]*then right[^]*Read this\n\na log/);
  assert.match(await failureOf(server, ['steer', 'pilot', 'more']), /subagentd resume/);
});

test('stop and rm act on every run that they can, and fail for the others', async () => {
  const { server, spawn } = await world(never);
  const [one, two] = [await spawn({ name: 'one' }), await spawn({ name: 'two' })];
  assert.match(await failureOf(server, ['rm', 'one']), /subagentd watch RUN/);
  assert.match(await failureOf(server, ['stop', 'one', 'nobody', 'two']), /^Stopped one\nStopped two\nerror: .*nobody/);
  assertHas(await jsonOf(server, ['stop', 'one']), { id: one.id, outcome: 'cancelled' });
  assert.equal(await stdoutOf(server, ['rm', 'one']), 'Removed one\n');
  assert.equal(await stdoutOf(server, ['rm', '--purge', two.id]), 'Purged two\n');
  assert.deepEqual(
    (await server.all('/tombstones')).map(({ id }) => id),
    [one.id],
  );
});

test('resume shows only the new invocation, and leaves no notification unless it detaches', async () => {
  const { server, run } = await world(script(call('ls'), say('one'), call('find', { pattern: '*' }), say('two')));
  const ended = await run();
  const resume = server.cli(['resume', 'general-purpose', 'And', 'then?']);
  assert.deepEqual([await resume.finished, resume.stdout], [0, 'two\n']);
  assert.deepEqual([count(resume.stderr, '> ls'), count(resume.stderr, '> find')], [0, 1]);
  assert.deepEqual(await server.all('/notifications'), []);
  assert.equal(await stdoutOf(server, ['watch', ended.id]), 'two\n');
  assert.equal(await stdoutOf(server, ['result', ended.id, '--invocation', '1']), 'one\n');
  assert.equal(await stdoutOf(server, ['resume', '--detach', ended.id]), `${ended.id}\n`);
  assertHas(await server.result(ended), { invocation: 3, background: true });
});

test('logs prints the conversation, or its end', async () => {
  const { server, run } = await world(READS, NOTE);
  const { id } = await run();
  const whole = /^user .*\nGo\.\nassistant .*\nLooking\.\n> read note\.txt\n .*The word is plum\n[^]*Plum\.\n$/;
  assert.match(await stdoutOf(server, ['logs', id]), whole);
  assert.match(await stdoutOf(server, ['logs', '-f', id]), whole);
  assert.match(await stdoutOf(server, ['logs', '--tail', '1', id]), /^assistant .*\nPlum\.\n$/);
  assert.deepEqual((await jsonOf(server, ['logs', id])).items, await server.transcript({ id }));
});

test('logs --follow prints each message once, through a restart, and ends with the run', async () => {
  const answer = gate();
  const { server, spawn, model } = await world(script(call('ls'), answer.hold(call('ls')), say('Done.')), {
    config: { cluster: { lease_s: 2 } },
  });
  const run = await spawn();
  await model.asked(2);
  const logs = server.cli(['logs', '--follow', '--json', run.id]);
  await until('the first turn', () => logs.stdout.includes('"tool"'));
  await server.restart();
  answer.open();
  assert.equal(await logs.finished, 0);
  assert.deepEqual(
    lines(logs.stdout).map((line) => JSON.parse(line)),
    await server.transcript(run),
  );
});

test('watch follows a run to its answer, and Ctrl-C leaves the run going', async () => {
  const answer = gate();
  const { server, spawn } = await world(script(call('ls'), answer.hold(say('Done.'))));
  const run = await spawn();
  const [left, stayed, json] = [[], [], ['--json']].map((more) => server.cli(['watch', run.id, ...more]));
  await until('the call to be shown', () => left.stderr.includes('> ls'));
  left.signal('SIGINT');
  assert.equal(await left.finished, 130);
  answer.open();
  assert.deepEqual([await stayed.finished, stayed.stdout, await json.finished], [0, 'Done.\n', 0]);
  const types = lines(json.stdout).map((line) => JSON.parse(line).type);
  assert.deepEqual([types[0], types.at(-1)], ['run.created', 'run.finished']);
});

test('with no run, watch logs events in a pipe until its reader leaves, and keeps a table on a terminal', async () => {
  const { server, run } = await world(READS, NOTE);
  const [pipe, terminal] = [server.cli(['watch']), onTerminal(server, ['watch'])];
  await Promise.all([until('the stream', () => pipe.stderr.includes('Watching')), terminal.shows('No live runs')]);
  const { id } = await run({ name: 'reader' });
  await until('the end', () => pipe.stdout.includes('Ended: completed'));
  assert.match(pipe.stdout, new RegExp(`${id.slice(-8)} > read note.txt\n`));
  await terminal.shows(/reader +completed/);
  terminal.type('\x03');
  assert.equal(await terminal.status, 0);
  assert.ok(terminal.screen().includes('\x1b[?25h\x1b[?1049l'), 'the cursor and the screen are given back');

  pipe.child.stdout.destroy();
  await run();
  assert.equal(await pipe.ended, 0);
});

test("no command prints the control sequences of an agent's text, and a closed pipe is no error", async () => {
  const { server, run, cwd } = await world(
    script(call('write', { path: 'new.txt', content: HOSTILE }, { text: HOSTILE }), say(HOSTILE)),
  );
  commitAll(cwd);
  const { id } = await run({ description: HOSTILE, isolation: 'worktree' });
  for (const args of [['ps'], ...['logs', 'show', 'result', 'watch', 'diff'].map((name) => [name, id])]) {
    const [plain, json, cut] = [args, [...args, '--json'], args].map((words) => server.cli(words));
    const terminal = onTerminal(server, args);
    cut.child.stdout.destroy();
    assert.deepEqual(await Promise.all([plain.finished, json.finished, cut.ended, terminal.status]), [0, 0, 0, 0]);
    assert.doesNotMatch(plain.log + json.log, /[^\P{Cc}\n]/u, args[0]);
    for (const sequence of ['\x1b[2J', '\x1b]', '\x07', '\x9b']) assert.ok(!terminal.screen().includes(sequence));
  }
  assert.ok((await stdoutOf(server, ['diff', '--raw', id])).includes(HOSTILE));
});

test('diff prints a patch that git applies, merge takes the changes and discard drops them', async () => {
  const { server, cwd, read, run } = await world(
    script(call('write', { path: 'a.txt', content: 'new\r\n' }), say('ok')),
  );
  commitAll(cwd);
  const started = server.cli(['run', '--worktree', '--name', 'fix', 'Go.'], { cwd });
  assert.equal(await started.finished, 0);
  assert.match(started.stderr, /subagentd diff fix\n.*subagentd merge fix/);
  assert.equal(await stdoutOf(server, ['diff', 'fix']), (await server.get('/runs/fix/diff')).patch);
  assert.match(await stdoutOf(server, ['diff', 'fix', '--stat']), /added +\+1 +-0 +a\.txt/);
  assertHas((await jsonOf(server, ['diff', 'fix'])).files[0], { path: 'a.txt' });

  const spare = await run({ isolation: 'worktree' });
  assert.match(await stdoutOf(server, ['discard', spare.id]), /^Discarded/);
  assert.equal(git(cwd, 'branch', '--list', spare.worktree.branch), '');
  const { commit } = await jsonOf(server, ['merge', 'fix']);
  assert.deepEqual([commit, read('a.txt')], [git(cwd, 'rev-parse', 'HEAD'), 'new\r\n']);
  assert.match(await failureOf(server, ['merge', (await run()).id]), /subagentd run --worktree/);
});
