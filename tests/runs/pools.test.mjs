// How many runs work at once, and who goes next.
import assert from 'node:assert/strict';
import { agentFile, assertHas, never, refused, say, script, test, times, until, world } from '../support/index.mjs';

const phases = (server, runs) => Promise.all(runs.map(async (run) => (await server.refresh(run)).phase));

const POOLS = { max_background: { wait_s: null }, max_foreground: { wait_s: 0.01 }, max_running: { wait_s: null } };

for (const [limit, kind] of Object.entries(POOLS)) {
  test(`${limit} is first in, first out, for resumes too`, async () => {
    const { spawn, server, model } = await world(({ userText }) => (userText === 'old' ? say('ok') : never()), {
      config: { limits: { [limit]: 2 } },
    });
    const old = await server.result(await spawn({ prompt: 'old' }));
    const runs = [];
    for (const prompt of ['a', 'b', 'c']) runs.push(await spawn({ prompt, ...kind }));
    runs.push(await server.resume(old, { prompt: 'd', ...kind }), await spawn({ prompt: 'e', ...kind }));
    await model.asked(3);
    assert.deepEqual(await phases(server, runs), ['running', 'running', 'queued', 'queued', 'queued']);
    for (const [at, next] of ['c', 'd', 'e'].entries()) {
      await server.stop(runs[at]);
      assert.equal((await model.asked(4 + at)).prompts.at(-1), next);
      assert.equal((await server.all('/runs?phase=running')).length, 2);
    }
  });
}

test('each kind of run and each scope has a pool of its own', async () => {
  const { spawn, server, model } = await world(never, { config: { limits: { max_background: 1, max_foreground: 1 } } });
  const runs = [];
  for (const params of [{}, { wait_s: 0.01 }, { scope: 'other' }]) runs.push(await spawn(params), await spawn(params));
  await model.asked(3);
  assert.deepEqual(await phases(server, runs), ['running', 'queued', 'running', 'queued', 'running', 'queued']);
});

test('by default ten background runs work at once, and any number in the foreground', async () => {
  const { spawn, server, model } = await world(never);
  await times(24, (n) => spawn({ wait_s: n % 2 ? 0.01 : null }));
  await model.asked(22);
  assert.deepEqual(
    (await server.all('/runs?phase=queued')).map(({ background }) => background),
    [true, true],
  );
});

test('a provider gets no more calls at once than it takes', async () => {
  let [open, most] = [0, 0];
  const counted = {
    text: 'ok',
    async deliver({ content, ending }, wire) {
      most = Math.max(most, ++open);
      await until('every run to start', async () => (await server.all('/runs')).length === 6);
      open -= 1;
      wire.end(content + ending);
    },
  };
  const { run, server } = await world(script(counted), { config: { providers: { local: { max_concurrent: 2 } } } });
  for (const done of await times(6, () => run())) assertHas(done, { outcome: 'completed' });
  assert.ok(most <= 2, `${most} calls at once`);
});

test(
  'a scope queues 10,000 runs, and refuses more until there is room',
  async () => {
    const { spawn, server, cwd } = await world(never, { config: { limits: { max_background: 1 } } });
    await spawn();
    const params = { prompt: 'Go.', cwd, definition: agentFile('tools: none') };
    const batch = Array.from({ length: 100 }, (_, id) => ({ jsonrpc: '2.0', id, method: 'runs.spawn', params }));
    const answers = [];
    while (answers.length <= 10_000) answers.push(...(await server.call('POST', '/rpc', batch)).body);
    assert.deepEqual(
      answers.flatMap(({ error }) => error?.data.code ?? []),
      Array(100).fill('queue_full'),
    );
    assert.ok((await refused(spawn(), 'queue_full')).retryAfter > 0);
    assertHas(await spawn({ scope: 'other' }), { scope: 'other' });
    await server.stop(answers.find(({ result }) => result).result);
    assertHas(await spawn(), { phase: 'queued' });
  },
  { timeout: 300_000 },
);
