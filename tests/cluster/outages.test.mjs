// What a node does when Postgres is away, or a connection to it breaks.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import {
  assertHas,
  bash,
  byPrompt,
  commitAll,
  gate,
  inOrder,
  never,
  refused,
  say,
  script,
  SHORT_LEASE,
  sleeper,
  test,
  until,
  world,
} from '../support/index.mjs';

const OUTAGES = {
  'a crash of Postgres': {
    options: { postgres: 'own' },
    begin: ({ postgres }) => postgres.crash(),
    end: ({ postgres }) => postgres.start(),
  },
  'a network that refuses connections': {
    options: { proxied: true },
    begin: ({ proxy }) => proxy.cut(),
    end: ({ proxy }) => proxy.restore(),
  },
  'a network that falls silent': {
    options: { proxied: true },
    begin: ({ proxy }) => proxy.silence(),
    end: ({ proxy }) => proxy.restore(),
  },
};

for (const [outage, { options, begin, end }] of Object.entries(OUTAGES)) {
  test(`${outage} is a 503 for requests, and a pause for runs and streams`, async () => {
    const reply = gate();
    const scene = await world(byPrompt({ Work: script(reply.hold(bash('echo x >> log')), say('through')) }), options);
    const { spawn, server, model, read, exists } = scene;
    const [stream, run] = [await server.events(), await spawn({ prompt: 'Work.' })];
    await model.asked();

    await begin(scene);
    reply.open();
    await Promise.all([
      refused(spawn(), 'unavailable'),
      refused(server.get('/runs'), 'unavailable'),
      until('/readyz to fail', async () => !(await server.ready())),
    ]);
    assert.equal((await server.call('GET', '/healthz')).status, 200);
    assert.ok(!exists('log'), 'a command ran before its start was stored');

    await end(scene);
    assertHas(await stream.first('run.finished', ({ run_id }) => run_id === run.id), { run: { result: 'through' } });
    assert.equal(read('log'), 'x\n');
    assert.deepEqual(
      stream.stored.filter(({ run_id }) => run_id === run.id),
      await until('the history', () => server.history(run)),
    );
  });
}

test('a write that waits long behind others is not refused while they are being committed', async () => {
  const { spawn, proxy } = await world(script(never), { proxied: true });
  // Each of these fills a batch, and the network takes a second over each.
  const commits = Array.from({ length: 6 }, () => proxy.delay('create_runs'));
  const slowly = async () => {
    for (const commit of commits) await commit.then((deliver) => delay(1000).then(deliver));
  };
  const [runs] = await Promise.all([Promise.all(commits.map(() => spawn({ prompt: 'x'.repeat(270_000) }))), slowly()]);
  assert.equal(new Set(runs.map(({ id }) => id)).size, commits.length);
});

test('an outage that outlasts the lease kills the commands, and the run goes on after it', async () => {
  const nap = sleeper();
  const { spawn, server, proxy, model, read } = await world(
    script(bash(`echo x >> log; ${nap.command}`), say('through')),
    { proxied: true, config: SHORT_LEASE },
  );
  const run = await spawn();
  await until('the command', nap.running);
  proxy.cut();
  await until('the command to die', () => !nap.running());
  proxy.restore();
  assertHas(await until('the result', () => server.result(run)), { result: 'through' });
  assert.match(model.last.results[0], /interrupted/i);
  assertHas((await server.get(`/runs/${run.id}/incidents`)).items[0], {
    kind: 'tool_interrupted',
    action_required: true,
  });
  assert.equal(read('log'), 'x\n');
});

test('a setup command or a gate that dies with the lease has not failed', async () => {
  const naps = [sleeper(), sleeper()];
  const { spawn, server, proxy, model, cwd } = await world(() => say('through'), {
    files: { 'a.txt': '' },
    proxied: true,
    config: SHORT_LEASE,
  });
  commitAll(cwd);
  const [setup, gate] = naps.map(({ command }) => `[ -e ~/began ] || { touch ~/began; ${command}; }`);
  const runs = [await spawn({ isolation: 'worktree', setup }), await spawn({ gate })];
  await until('both commands', () => naps.every((nap) => nap.running()));
  proxy.cut();
  await until('both commands to die', () => !naps.some((nap) => nap.running()));
  proxy.restore();
  for (const run of runs) assertHas(await until('the result', () => server.result(run)), { outcome: 'completed' });
  assert.ok(model.requests.some(({ userText }) => userText.includes('check of your work was interrupted')));
});

for (const lost of ['statement', 'reply']) {
  test(`a commit whose ${lost} is lost counts once, whatever it holds`, async () => {
    const first = gate();
    const command = bash('echo x >> log; echo the-result | tr a-z A-Z', { text: 'the-reply' });
    const { spawn, server, proxy, model, read } = await world(script(first.hold(command), say('the-answer')), {
      proxied: true,
    });
    const stream = await server.events();
    const cuts = ['the-prompt', 'the-steer', 'the-reply', 'THE-RESULT', 'the-answer'].map((marker) =>
      proxy.lose(lost, marker),
    );

    const run = await until('the spawn', () => spawn({ prompt: 'the-prompt', idempotency_key: 'spawn' }));
    await model.asked();
    await until('the steer', () => server.steer(run, 'the-steer', { idempotency_key: 'steer' }));
    first.open();
    await Promise.all([...cuts, stream.first('run.finished')]);

    assertHas(await server.all('/runs'), {
      length: 1,
      0: { outcome: 'completed', turns: 2, tool_uses: 1, usage: { total: 240 } },
    });
    assertHas(await server.get('/usage?group_by=scope'), { items: { 0: { usage: { total: 240 } } } });
    assert.deepEqual([read('log'), model.requests.length, model.last.prompts], ['x\n', 2, ['the-prompt', 'the-steer']]);
    await stream.first('notification');
    assert.deepEqual(stream.stored.slice(0, -1), await server.history(run));
  });
}

test('a commit that arrives after its run was taken over does nothing', async () => {
  const [stale, last] = [gate(), gate()];
  const replies = inOrder(stale.hold(say('stale answer')), last.hold(say('by the second')), say('ok'));
  const { spawn, run, server, addNode, proxy, database, model } = await world(replies, {
    proxied: true,
    config: SHORT_LEASE,
  });
  const contested = await spawn();
  await model.asked();
  const other = await addNode({ env: { DATABASE_URL: database.url } });
  const delayed = proxy.delay('stale answer');
  stale.open();
  const deliver = await delayed;
  server.freeze();
  await model.asked(2);
  await deliver();
  server.thaw();
  await until('the woken node to work again', () => run());
  last.open();
  // The stale call counts as cut off, so only its input is charged.
  const usage = { output: 20, estimated: true };
  assertHas(await other.result(contested), { result: 'by the second', turns: 1, usage });
  assert.deepEqual(
    (await other.transcript(contested)).map(({ text }) => text),
    ['Go.', 'by the second'],
  );
});
