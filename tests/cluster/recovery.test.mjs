// What becomes of a run when its node dies, freezes or is shut down.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  gate,
  inOrder,
  never,
  say,
  script,
  SHORT_LEASE,
  sleeper,
  stalled,
  test,
  together,
  until,
  world,
} from '../support/index.mjs';

const config = SHORT_LEASE;
const countOf = (events, type) => events.filter((event) => event.type === type).length;

test('a command dies with its server, is not run again, and the model is told that its outcome is unknown', async () => {
  const nap = sleeper();
  const turn = together(
    bash('echo a >> log'),
    bash(`echo b >> log; perl -MPOSIX -e 'setsid; exec @ARGV' ${nap.command} & wait`),
  );
  const { spawn, server, model, read } = await world(script(turn, say('recovered')), { config });
  const run = await spawn();
  await until('the command', nap.running);
  await server.steer(run, 'remember me');
  await server.kill();
  await until('the command to die', () => !nap.running());
  await server.start();

  assertHas(await server.result(run), { result: 'recovered', invocation: 1, turns: 2, usage: { total: 240 } });
  assert.deepEqual([read('log'), model.requests.length, model.last.prompts], ['a\nb\n', 2, ['Go.', 'remember me']]);
  assert.deepEqual(
    model.last.results.map((text) => /interrupted[^]*unknown/i.test(text)),
    [false, true],
  );
  assert.equal(countOf(await server.history(run), 'run.recovered'), 1);
});

test('another node takes over, and repeats only the model call that was in flight', async () => {
  const { spawn, server, addNode, model, read } = await world(
    inOrder(bash('echo x >> log'), call('ls'), stalled(say('half')), say('whole')),
    { config },
  );
  const run = await spawn();
  await model.asked(3);
  const other = await addNode();
  await server.kill();
  assertHas(await other.result(run), { result: 'whole', turns: 3, tool_uses: 2 });
  assert.deepEqual([read('log'), model.requests.map(({ step }) => step)], ['x\n', [0, 1, 2, 2]]);
  assert.deepEqual(model.requests[3].body, model.requests[2].body);
});

test('what was acknowledged just before a kill is there after it, in its order', async () => {
  let reply = never;
  const { run, spawn, server, model } = await world(byPrompt({ job: () => reply() }), {
    config: { ...config, limits: { max_background: 1 } },
  });
  const done = await run();
  const jobs = [];
  for (const prompt of ['job 1', 'job 2', 'job 3']) jobs.push(await spawn({ prompt }));
  await model.asked(2);
  await server.kill();
  reply = () => say('ok');
  await server.start();
  assert.deepEqual(await server.result(done), done);
  for (const job of jobs) assertHas(await server.result(job), { outcome: 'completed' });
  assert.deepEqual(
    model.requests.slice(2).map(({ userText }) => userText),
    ['job 1', 'job 2', 'job 3'],
  );
});

test('a command that outlasts the lease runs once, though another node stands by', async () => {
  const { run, server, addNode, model, read } = await world(
    script(bash('echo x >> log; sleep 7; echo whole'), say('ok')),
    { config },
  );
  await addNode();
  const done = await run();
  assert.deepEqual([read('log'), model.last.results[0].trim()], ['x\n', 'whole']);
  assert.equal(countOf(await server.history(done), 'run.recovered'), 0);
});

test('a frozen node that wakes with a reply in hand cannot act on it', async () => {
  const [stale, last] = [gate(), gate()];
  const replies = inOrder(
    stale.hold(bash('echo stale >> log')),
    bash('echo new >> log'),
    last.hold(say('by the second')),
    say('ok'),
  );
  const { spawn, run, server, addNode, model, read } = await world(replies, { config });
  const contested = await spawn();
  await model.asked();
  const other = await addNode();
  server.freeze();
  stale.open();
  await model.asked(3);
  server.thaw();
  assertHas(await until('the woken node to work again', () => run()), { result: 'ok' });
  last.open();
  assertHas(await other.result(contested), {
    result: 'by the second',
    turns: 2,
    usage: { output: 40, estimated: true },
  });
  assert.equal(read('log'), 'new\n');
});

test("a frozen node's command is dead before another node goes on", async () => {
  const nap = sleeper();
  const { spawn, server, addNode } = await world(
    script(bash(nap.command), () => say(nap.running() ? 'alive' : 'dead')),
    { config },
  );
  const run = await spawn();
  await until('the command', nap.running);
  const other = await addNode();
  server.freeze();
  assertHas(await other.result(run), { result: 'dead' });
});

test('a run that no node can take over is orphaned, and that time is not counted', async () => {
  const { spawn, server, addNode, model, cwd } = await world(inOrder(never, never, say('back')), { config });
  const elsewhere = await addNode({ config: { cluster: { site: 'elsewhere' } } });
  const [stream, run] = [await elsewhere.events(), await spawn({ max_duration_s: 6 })];
  await model.asked();
  await server.kill();
  const outlasting = await elsewhere.post('/runs', { prompt: 'Go.', cwd, max_duration_s: 6 });
  await stream.first('run.updated', ({ run }) => run.health === 'orphaned');
  await elsewhere.result(outlasting);
  assertHas(await elsewhere.refresh(run), { health: 'orphaned', outcome: null });
  await server.start();
  assertHas(await server.result(run), { outcome: 'completed', health: 'ok' });
});

test('an orphaned run can be stopped', async () => {
  const { spawn, server, addNode, model } = await world(never, { config });
  const [run, elsewhere] = [await spawn(), await addNode({ config: { cluster: { site: 'elsewhere' } } })];
  await model.asked();
  await server.kill();
  assertHas(await elsewhere.stop(run), { outcome: 'cancelled' });
});

test('a run that is recovered three times with no progress is lost, and one that progresses is not', async () => {
  const nap = sleeper();
  const scripts = {
    Stuck: ({ userText }) => (userText.includes('Carry on') ? say('back') : never()),
    Busy: bash(nap.command),
  };
  const { spawn, server, model } = await world(byPrompt(scripts), { config: { cluster: { lease_s: 2 } } });
  const [stuck, busy] = [await spawn({ prompt: 'Stuck.' }), await spawn({ prompt: 'Busy.' })];
  const calls = (prompt) => model.requests.filter(({ userText }) => userText === prompt).length;
  const lost = async () => (await server.refresh(stuck)).outcome === 'lost';
  for (let life = 1; life <= 4; life += 1) {
    await until(
      'both runs to work',
      async () => (calls('Stuck.') >= life || (await lost())) && calls('Busy.') >= life && nap.running(),
    );
    await server.kill();
    await until('the command to die', () => !nap.running());
    await server.start();
  }
  await until('the busy run to go on', nap.running);
  assertHas(await server.result(stuck), { outcome: 'lost' });
  assert.ok(calls('Stuck.') >= 3, 'it was given up too soon');
  assertHas(await server.resume(stuck), { result: 'back' });
  assertHas(await server.refresh(busy), { phase: 'running' });
});

test('a run whose workspace is gone is lost', async () => {
  const { spawn, server, model, cwd } = await world(never, { config });
  const run = await spawn();
  await model.asked();
  await server.kill();
  fs.rmSync(cwd, { recursive: true });
  await server.start();
  assertHas(await server.result(run), { outcome: 'lost' });
});

test('on SIGTERM a node refuses new work, finishes the step in flight, and hands its run over', async () => {
  // The lease outlasts the test, so only a handover can move the run.
  const { spawn, server, addNode, model, read, write, exists } = await world(
    script(bash(`echo x >> log; ${AWAIT_GO}; echo whole`), say('handed over')),
    { config: { cluster: { lease_s: 300 } } },
  );
  const run = await spawn();
  await until('the command', () => exists('log'));
  const exit = server.kill('SIGTERM');
  await until('the node to drain', async () => !(await server.ready().catch(() => false)));
  await assert.rejects(spawn(), (error) => error.code === 'unavailable' || error instanceof TypeError);
  write({ go: '' });
  assert.deepEqual([await exit, model.requests.length], [0, 1]);
  const other = await addNode();
  assertHas(await other.result(run), { result: 'handed over' });
  assert.deepEqual([read('log'), model.last.results[0].trim()], ['x\n', 'whole']);
});

test('a step that outlasts the drain is cut, and is not repeated', async () => {
  const nap = sleeper();
  const { spawn, server, addNode, model, read } = await world(
    script(bash(`echo x >> log; ${nap.command}`), say('handed over')),
    { config: { cluster: { lease_s: 300, drain_s: 0.5 } } },
  );
  const [stream, run] = [await server.events(), await spawn()];
  await until('the command', nap.running);
  const other = await addNode();
  assert.equal(await server.kill('SIGTERM'), 0);
  await stream.ended;
  assertHas(await other.result(run), { result: 'handed over' });
  assert.match(model.last.results[0], /interrupted/i);
  assert.deepEqual([read('log'), nap.running()], ['x\n', false]);
});

test('any number of orderly restarts does not make a run lost', async () => {
  const { spawn, server, model } = await world(inOrder(...Array(5).fill(never), say('done')), {
    config: { cluster: { drain_s: 0.1 } },
  });
  const run = await spawn();
  for (let life = 1; life <= 5; life += 1) {
    await model.asked(life);
    await server.kill('SIGTERM');
    await server.start();
  }
  assertHas(await server.result(run), { outcome: 'completed' });
});
