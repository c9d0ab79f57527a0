// Repeating a call safely.
import assert from 'node:assert/strict';
import { agentFile, assertHas, gate, never, refused, say, script, test, times, world } from '../support/index.mjs';

const key = { idempotency_key: 'once' };

test('one key makes one run, on any node and at any time', async () => {
  const { server, addNode, run, cwd, model } = await world(script(say('ok')));
  const nodes = [server, await addNode()];
  const runs = await times(20, (n) => nodes[n % 2].post('/runs', { prompt: 'Go.', cwd, ...key }));
  const done = await server.result(runs[0]);
  await server.restart();
  assert.deepEqual(await run(key), done);
  assert.deepEqual([new Set(runs.map(({ id }) => id)).size, model.requests.length], [1, 1]);
});

test('the key means the same in the header, in the body, over JSON-RPC and on a streaming spawn', async () => {
  const { server, cwd } = await world(script(say('ok')));
  const { id } = await server.post(
    '/runs',
    { prompt: 'Go.', cwd, metadata: { a: 1, b: 2 } },
    { 'idempotency-key': 'once' },
  );
  const reordered = { metadata: { b: 2, a: 1 }, cwd, model: null, prompt: 'Go.', ...key };
  assertHas(await server.post('/runs', reordered), { id });
  assertHas(await server.rpc('runs.spawn', reordered), { result: { id } });
  assertHas(await (await server.events('/runs', {}, reordered)).first('run.finished'), { run_id: id });
});

test('a key with other parameters is a conflict', async () => {
  const { spawn, server } = await world(never);
  const [run, other] = [await spawn(key), await spawn()];
  for (const change of [{ prompt: 'Other.' }, { max_turns: 3 }, { env: { A: 'b' } }])
    await refused(spawn({ ...key, ...change }), 'idempotency_conflict');
  await server.steer(run, 'left', key);
  await refused(server.steer(run, 'right', key), 'idempotency_conflict');
  await refused(server.steer(other, 'left', key), 'idempotency_conflict');
});

test('a key belongs to one scope and one owner', async () => {
  const { spawn } = await world(script(say('ok')));
  const runs = [await spawn(key), await spawn({ ...key, scope: 'editor' }), await spawn({ ...key, owner: 'ci' })];
  assert.equal(new Set(runs.map(({ id }) => id)).size, 3);
});

test('a repeated steer is one message, and is still acknowledged after the end', async () => {
  const answer = gate();
  const { spawn, server, model } = await world(script(answer.hold(say('first')), say('second')));
  const run = await spawn(key);
  await model.asked();
  await times(5, () => server.steer(run, 'left', key));
  answer.open();
  await server.result(run);
  assertHas(await server.steer(run, 'left', key), { delivery: 'delivered' });
  assert.deepEqual(model.last.prompts, ['Go.', 'left']);
});

test("a repeated resume is one invocation, and each repeat gets its own call's answer", async () => {
  const { run, server, model } = await world(script(say('first'), say('second'), say('third')));
  const done = await run(key);
  for (const resumed of await times(5, () => server.resume(done, key)))
    assertHas(resumed, { invocation: 2, result: 'second' });
  await server.resume(done);
  assertHas(await server.resume(done, key), { invocation: 2, result: 'second' });
  assertHas(await run(key), { invocation: 1, result: 'first' });
  assert.equal(model.requests.length, 3);
});

test('a refused call does not use up its key, and a repeat needs nothing that the first call needed', async () => {
  const { run, write } = await world(script(say('ok')));
  const params = { agent: 'helper', ...key };
  await refused(run(params), 'unknown_agent');
  write({ '.pi/agents/helper.md': agentFile() });
  const { id } = await run(params);
  write({ '.pi/agents/helper.md': agentFile('max_turns: many') });
  assertHas(await run(params), { id });
});
