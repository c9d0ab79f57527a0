// Waiting out a provider that is busy or away.
import assert from 'node:assert/strict';
import net from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import {
  assertHas,
  byPrompt,
  call,
  delegate,
  freePort,
  httpError,
  inOrder,
  LEAD,
  listen,
  never,
  say,
  script,
  stalled,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

const QUICK = { retry: { base_s: 0.001 } };
const refusing = (count, refusal, ...then) => inOrder(...Array(count).fill(refusal), ...then);
const retriesOf = async (server, run) => (await server.history(run)).filter(({ type }) => type === 'run.retrying');

test('a rate limit or an overload is outlasted in whichever form it comes', async () => {
  const refusals = [
    httpError(429),
    httpError(529),
    httpError(402, { message: 'Not now.', metadata: { reason: 'in_flight_budget_exhausted' } }),
    httpError(400, { message: 'ThrottlingException: Too many tokens, please wait before trying again.' }),
    say('half', { error: { type: 'overloaded_error', message: 'Overloaded' } }),
  ];
  const scripts = refusals.map((refusal) => refusing(7, refusal, say('through')));
  const { run } = await world((request) => scripts[request.userText](request), { config: QUICK });
  for (const at of refusals.keys()) assertHas(await run({ prompt: `${at}` }), { result: 'through', compactions: 0 });
});

test('the runs of a provider try one at a time during an outage, and all finish after it', async () => {
  let isDown = true;
  const { spawn, server, model } = await world(() => (isDown ? httpError(529) : say('ok')), {
    config: { limits: { max_background: 0 } },
  });
  const runs = await times(20, () => spawn());
  await model.asked(8);
  const before = model.requests.length;
  await model.asked(before + 2);
  await until('all to wait', async () =>
    (await server.all('/runs')).every(({ activity }) => /retrying|waiting for the provider/.test(activity)),
  );
  // Each run has made one call at most, besides those that followed a pause.
  assert.ok(model.requests.length <= 20 + 12, `${model.requests.length} calls`);
  assertHas(await server.stop(runs.pop()), { outcome: 'cancelled' });
  isDown = false;
  for (const run of runs) assertHas(await server.result(run), { result: 'ok' });
});

test('the patience runs out, and a longer wait than that is not begun', async () => {
  const { run, server } = await world(
    byPrompt({ Down: httpError(503), Tomorrow: httpError(429, undefined, { 'retry-after': '50000' }) }),
    { config: { retry: { patience_s: 0.5 } } },
  );
  const [down, tomorrow] = [await run({ prompt: 'Down' }), await run({ prompt: 'Tomorrow' })];
  for (const { error } of [down, tomorrow])
    assert.match(`${error.code} ${error.message}`, /provider_error.*patience_s/);
  assert.ok((await retriesOf(server, down)).length > 0);
  assert.deepEqual(await retriesOf(server, tomorrow), []);
});

test('an address that has never answered gets five attempts, and one that has is waited for', async () => {
  const port = await freePort();
  const { run, spawn, server, model } = await world(script(say('ok')), {
    config: { ...QUICK, providers: { local: { base_url: `http://127.0.0.1:${port}/v1` } } },
  });
  assert.match((await run()).error.message, /no answer from.*after 5 attempts/);

  const sockets = [];
  const door = net.createServer((socket) => {
    const inner = net.connect(Number(new URL(model.url).port), '127.0.0.1');
    sockets.push(...[socket, inner].map((end) => end.on('error', () => {})));
    socket.pipe(inner).pipe(socket);
  });
  const shut = () => [door.close(), sockets.forEach((socket) => socket.destroy())];
  await listen(door.unref(), port);
  assertHas(await run(), { result: 'ok' });
  shut();
  const [stream, waiting] = [await server.events(), await spawn()];
  await stream.first('run.retrying', ({ run_id, attempt }) => run_id === waiting.id && attempt === 7);
  await listen(door, port);
  assertHas(await server.result(waiting), { result: 'ok' });
  shut();
});

test('a summary is waited for like any other call', async () => {
  const full = call('ls', {}, { usage: { input: 16_000 } });
  const [turns, summaries] = [inOrder(call('ls'), full, say('done')), refusing(7, httpError(529), say('The gist.'))];
  const { run } = await world((request) => (request.toolNames.length ? turns : summaries)(request), {
    config: { ...QUICK, models: { 'local/scripted': { context_window: 16_000 } } },
  });
  assertHas(await run(), { result: 'done', compactions: 1 });
});

test('a wait for the provider is no working time, for the run or for one above it', async () => {
  const busy = httpError(429, undefined, { 'retry-after': '4' });
  const { run } = await world(
    byPrompt({ Go: script(delegate('Help.'), say('done')), Help: inOrder(busy, say('helped')) }),
    { files: LEAD },
  );
  assertHas(await run({ agent: 'lead', max_duration_s: 3 }), { outcome: 'completed', result: 'done' });
});

test("a wait for the provider's one place is no working time", async () => {
  const slow = () => delay(4000, say('slow'));
  const { run, spawn, model } = await world(byPrompt({ Slow: slow }), {
    config: { providers: { local: { max_concurrent: 1 } } },
  });
  await spawn({ prompt: 'Slow' });
  await model.asked();
  assertHas(await run({ max_duration_s: 2 }), { outcome: 'completed' });
});

test('time counts again once the provider serves the call', async () => {
  const { run } = await world(inOrder(httpError(529), stalled(say('half'))));
  assertHas(await run({ max_duration_s: 1 }), { outcome: 'timeout' });
});

test('time counts again above a run that is stopped while it waits for the provider', async () => {
  const busy = httpError(429, undefined, { 'retry-after': '600' });
  const { spawn, server } = await world(
    byPrompt({ Go: script(delegate('Help.'), delegate('Hang.')), Help: busy, Hang: never }),
    { files: LEAD },
  );
  const parent = await spawn({ agent: 'lead', max_duration_s: 3 });
  const child = await until('the child to wait', async () =>
    (await server.all(`/runs?parent=${parent.id}`)).find(({ activity }) => /retrying/.test(activity)),
  );
  await server.stop(child);
  assertHas(await server.result(parent), { outcome: 'timeout' });
});
