// Which provider failures are tried again, and when.
import assert from 'node:assert/strict';
import { assertHas, call, httpError, inOrder, PROVIDER_KEY, say, script, test, world } from '../support/index.mjs';

const retriesOf = async (server, run) => (await server.history(run)).filter(({ type }) => type === 'run.retrying');

test('transient failures are retried, and are not turns', async () => {
  const hangUp = { deliver: (_, wire) => wire.cut() };
  const failures = [...[408, 409, 429, 500, 502, 503, 529].map((status) => httpError(status)), hangUp];
  const { run, server } = await world(inOrder(...failures, say('through')), {
    config: { retry: { attempts: 9, base_s: 0.001 } },
  });
  const done = await run({ max_turns: 1 });
  assertHas(done, { outcome: 'completed', result: 'through', turns: 1 });
  assert.deepEqual(
    (await retriesOf(server, done)).map(({ attempt }) => attempt),
    [1, 2, 3, 4, 5, 6, 7, 8],
  );
});

test('the waits grow, and the attempts run out', async () => {
  const { run, server, model } = await world(script(httpError(503, { message: 'too busy' })), {
    config: { retry: { attempts: 6 } },
  });
  const failed = await run();
  const retries = await retriesOf(server, failed);
  assert.deepEqual([failed.outcome, model.requests.length, retries.length], ['error', 6, 5]);
  assert.ok(retries[4].delay_s > 2 * retries[0].delay_s, JSON.stringify(retries));
  for (const text of [failed.error.message, retries[0].error]) assert.match(text, /too busy/);
});

test('each turn has its own attempts', async () => {
  const { run } = await world(
    inOrder(httpError(500), call('ls'), httpError(500), call('ls'), httpError(500), say('done')),
    { config: { retry: { attempts: 2 } } },
  );
  assertHas(await run(), { outcome: 'completed', turns: 3 });
});

test('the wait that a provider asks for is kept, and a stop cuts it short', async () => {
  const asked = {
    seconds: { 'retry-after': '50' },
    fraction: { 'retry-after': '50.5' },
    millis: { 'retry-after-ms': '50000', 'retry-after': '1' },
    date: { 'retry-after': new Date(Date.now() + 100_000).toUTCString() },
  };
  const { spawn, server, model } = await world(({ userText }) => httpError(429, undefined, asked[userText]));
  const stream = await server.events();
  for (const prompt of Object.keys(asked)) {
    const run = await spawn({ prompt });
    const { delay_s } = await stream.first('run.retrying', ({ run_id }) => run_id === run.id);
    assert.ok(delay_s >= 50 && delay_s < 120, `${prompt}: ${delay_s}`);
    assertHas(await server.stop(run), { outcome: 'cancelled' });
  }
  assert.equal(model.requests.length, 4);
});

test('a failure that will not heal is not retried', async () => {
  const message = 'no, and that is final';
  const failures = [
    ...[400, 401, 402, 403, 404, 422].map((status) => httpError(status, { message })),
    httpError(429, { message, type: 'insufficient_quota' }),
    httpError(429, { message, code: 'credit_balance_exhausted' }),
    httpError(429, { message, code: 'project_spend_limit_exceeded' }),
    httpError(429, { message, details: { error_code: 'workspace_spend_limit_reached' } }),
    httpError(503, { message }, { 'x-should-retry': 'false' }),
    { status: 400, body: [{ error: { message } }] },
    { status: 403, body: `<html>${message}</html>` },
  ];
  const { run, model } = await world(({ userText }) => failures[userText]);
  for (const [at, failure] of failures.entries()) {
    const failed = await run({ prompt: `${at}` });
    assert.deepEqual([failed.outcome, model.requests.length], ['error', at + 1], JSON.stringify(failure));
    assert.match(failed.error.message, /that is final/);
  }
});

test('a provider can ask for a retry whatever the status', async () => {
  const { run } = await world(inOrder(httpError(400, undefined, { 'x-should-retry': 'true' }), say('through')));
  assertHas(await run(), { result: 'through' });
});

test("a provider's error is quoted without the key, and within bounds", async () => {
  const message = `Incorrect key ${PROVIDER_KEY} ${'🙂'.repeat(100_000)}`;
  const { run, server, database } = await world(inOrder(httpError(500, { message }), httpError(401, { message })));
  const failed = await run();
  assert.match(failed.error.message, /Incorrect key/);
  assert.ok(failed.error.message.length < 20_000 && !failed.error.message.includes('\ufffd'));
  assert.ok(!(JSON.stringify(await server.history(failed)) + server.log).includes(PROVIDER_KEY));
  assert.ok(!(await database.holds(PROVIDER_KEY)));
});
