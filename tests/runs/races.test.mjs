// What must hold when two things happen at once, or one happens in the wait for another.
import assert from 'node:assert/strict';
import {
  SHORT_LEASE,
  agentFile,
  assertHas,
  bash,
  gate,
  never,
  refused,
  say,
  script,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

test("calls that wait for the provider's one place do not start once the budget is spent", async () => {
  const calls = Array.from({ length: 10 }, () => ({ name: 'Agent', args: { prompt: 'Help.' } }));
  const reply = ({ toolNames }) => (toolNames.includes('Agent') ? { calls } : { text: 'ok', usage: { input: 1000 } });
  const { run, model } = await world(reply, {
    config: { providers: { local: { max_concurrent: 1 } } },
    files: { '.pi/agents/boss.md': agentFile('allowed_subagents: all') },
  });
  assertHas(await run({ agent: 'boss', max_tokens: 500 }), { outcome: 'budget_limit' });
  // A call gives up its place just before its usage is stored, so one more may be in flight.
  assert.ok(model.requests.length <= 3, `${model.requests.length} calls`);
});

test('the end of a run whose caller waited on a node that died is notified', async () => {
  const { server, run } = await world(script(bash('true'), say('ok')), { config: SHORT_LEASE });
  const waiting = run({ ask_tools: ['bash'] }).catch(() => 'cut off');
  const asking = await until('the approval', async () => (await server.get('/runs?phase=waiting')).items[0]);
  await server.restart();
  assert.equal(await waiting, 'cut off');
  await server.post(`/runs/${asking.id}/approve`, { call_id: asking.pending_calls[0].call_id, allow: true });
  await until('the notification', async () =>
    (await server.all('/notifications')).some(({ kind }) => kind === 'ended'),
  );
});

test('every model call of compactions that race is counted', async () => {
  const summary = gate();
  const { server, run, model } = await world((request) =>
    request.toolNames.length ? say('ok') : summary.hold(say('In short.'))(request),
  );
  const done = await run();
  const compactions = times(4, () => server.post(`/runs/${done.id}/compact`));
  await until('the calls', () => model.requests.length === 5);
  summary.open();
  await compactions;
  const after = await server.refresh(done);
  assert.deepEqual([model.requests.length, after.compactions, after.usage.total], [5, 1, 5 * done.usage.total]);
});

test('a compaction that is asked for during the final answer is made', async () => {
  const answer = gate();
  const { server, spawn, model } = await world((request) =>
    request.toolNames.length ? answer.hold(say('ok'))(request) : say('In short.'),
  );
  const run = await spawn();
  await until('the call', () => model.requests.length);
  await server.post(`/runs/${run.id}/compact`);
  answer.open();
  assertHas(await server.result(run), { outcome: 'completed', result: 'ok', turns: 1, compactions: 1 });
});

test('a node that joins with a larger pool admits the runs that wait', async () => {
  const { server, spawn, addNode } = await world(never, { config: { limits: { max_background: 1 } } });
  const [, queued] = [await spawn(), await spawn()];
  await addNode({ config: { limits: { max_background: 2 } } });
  await until('the start', async () => (await server.refresh(queued)).phase === 'running');
});

test('an inbox that is full refuses steers, but not a stop', async () => {
  const { server, spawn, model } = await world(never);
  const run = await spawn();
  await until('the call', () => model.requests.length);
  for (let sent = 0; sent < 3; sent += 1) await server.steer(run, 'x'.repeat(6 << 20));
  await refused(server.steer(run, 'more'), 'queue_full');
  assertHas(await server.stop(run), { outcome: 'cancelled' });
});
