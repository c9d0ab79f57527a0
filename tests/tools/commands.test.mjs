// The bash tool.
import assert from 'node:assert/strict';
import {
  alive,
  assertHas,
  AWAIT_GO,
  bash,
  call,
  commitAll,
  count,
  forkServerOf,
  gate,
  git,
  never,
  say,
  script,
  sendSignal,
  sleeper,
  test,
  together,
  until,
  workbench,
  world,
} from '../support/index.mjs';

test('a command runs in the workspace, and reports both its streams and its exit code', async () => {
  const { use, cwd } = await workbench();
  const [fine, failing, silent] = await use(bash('pwd; echo aside >&2'), bash('echo before; exit 37'), bash('true'));
  assertHas(fine, { failed: false });
  assert.ok(fine.text.includes(cwd) && fine.text.includes('aside'), fine.text);
  assertHas(failing, { failed: true });
  assert.match(failing.text, /before[^]*37/);
  assert.ok(silent.text && !silent.failed);
});

const BACKGROUND = {
  'a background child': (nap) => `${nap} &`,
  'a child in a session of its own': (nap) => `perl -MPOSIX -e 'setsid; exec @ARGV' ${nap} &`,
  'a child that ignores signals': (nap) => `(trap '' TERM HUP INT; exec ${nap}) &`,
  'a child that prints without end': (nap) => `(while echo chatter; do sleep 0.01; done) & ${nap} &`,
};

for (const [child, start] of Object.entries(BACKGROUND)) {
  test(`a command returns although ${child} lives on, until the run ends`, async () => {
    const [nap, answer] = [sleeper(), gate()];
    const { spawn, model } = await world(script(bash(`${start(nap.command)} echo ok`), answer.hold(say('done'))));
    await spawn();
    assert.match((await model.asked(2)).results[0], /ok/);
    await until('the child', nap.running);
    answer.open();
    await until('the child to die', () => !nap.running());
  });

  test(`a stop ends a command and ${child}`, async () => {
    const nap = sleeper();
    const { spawn, server } = await world(script(bash(`${start(nap.command)} wait`)));
    const run = await spawn();
    await until('the child', nap.running);
    assertHas(await server.stop(run), { outcome: 'cancelled' });
    await until('the child to die', () => !nap.running());
  });
}

test('a child that floods its output does not hold the command', async () => {
  const { use } = await workbench();
  const [flood, next] = await use(bash('yes & echo ok'), bash('echo next'));
  assert.ok(!flood.failed && flood.text.length < 60_000);
  assert.equal(next.text.trim(), 'next');
});

test('a timeout ends the whole command, keeps its output, and the run goes on', async () => {
  const nap = sleeper();
  const command = `echo so far; ${Object.values(BACKGROUND)
    .slice(0, 3)
    .map((start) => start(nap.command))
    .join(' ')} wait`;
  const { spawn, model } = await world(script(call('bash', { command, timeout: 2 }), never));
  await spawn();
  assert.match((await model.asked(2)).results[0], /so far[^]*time/i);
  await until('the children to die', () => !nap.running());
});

test('a command that wants input, a terminal, an editor or a pager ends at once', async () => {
  const { use, cwd, write } = await workbench({ files: { 'a.txt': 'one\n'.repeat(500) } });
  commitAll(cwd);
  write({ 'a.txt': 'two\n' });
  const [cat, tty, , log, terminals] = await use(
    bash('cat'),
    bash('read x </dev/tty'),
    bash('git commit -a'),
    bash('git --paginate log -p'),
    bash('for fd in 0 1 2; do [ -t $fd ] || echo none; done'),
  );
  assert.deepEqual([cat.failed, tty.failed, log.failed, count(terminals.text, 'none')], [false, true, false, 3]);
  assert.equal(git(cwd, 'rev-list', '--count', 'HEAD'), '1');
});

test('long output keeps its tail, and says that it was cut', async () => {
  const { use } = await workbench();
  const [lines, wide] = await use(bash('seq 300000'), bash("head -c 5000000 /dev/zero | tr '\\0' x; echo END"));
  assert.ok(lines.text.includes('299999\n300000') && count(lines.text, '\n') < 2010);
  assert.ok(wide.text.includes('xEND') && wide.text.length < 52_000);
  for (const { text } of [lines, wide]) assert.match(text, /cut|truncated|omitted|showing/i);
});

test('output that is not UTF-8 reaches the model as text', async () => {
  const { use } = await workbench();
  const [{ text, failed }] = await use(bash("printf 'a\\377\\376b'"));
  assert.match(text, /^a.*b/);
  assert.ok(!failed);
});

test("a command's output streams while it runs", async () => {
  const { spawn, server, write } = await world(script(bash(`echo early; ${AWAIT_GO}`), say('done')));
  const [stream, run] = [await server.events(), await spawn()];
  await until('the output', () => stream.deltas('tool_output') === 'early\n');
  write({ go: '' });
  assertHas(await server.result(run), { outcome: 'completed' });
});

test('calls that may change things run in order, and reads between them see each change', async () => {
  const { use } = await workbench();
  const read = call('read', { path: 'log' });
  const results = await use(together(bash('sleep 0.2; echo one >> log'), read, bash('echo two >> log'), read));
  assert.deepEqual([results[1].text.trim(), results[3].text.trim()], ['one', 'one\ntwo']);
});

test('a command whose sandbox was suspended gets an error and never starts, and the next one runs', async () => {
  const second = gate();
  const { spawn, server, model, write, exists } = await world(
    script(
      bash(`${AWAIT_GO} # first`),
      second.hold(call('bash', { command: 'touch late', timeout: 0.1 })),
      bash('touch next'),
      say('ok'),
    ),
  );
  const run = await spawn();
  const forkServer = await forkServerOf('# first');
  write({ go: '' });
  await model.asked(2);
  sendSignal(forkServer, 'SIGSTOP');
  second.open();
  assertHas(await server.result(run), { result: 'ok' });
  assert.match(model.last.results.at(-2), /did not answer/);
  assert.deepEqual([alive(forkServer), exists('late'), exists('next')], [false, false, true]);
});
