// A run's model changes when it falls back, or when a resume names another.
import assert from 'node:assert/strict';
import {
  agentFile,
  assertHas,
  call,
  each,
  httpError,
  PNG,
  refused,
  say,
  script,
  test,
  world,
} from '../support/index.mjs';

const PRICES = {
  'local/busy': { price: { input: 1, output: 1 } },
  'local/spare': { price: { input: 1000, output: 0 }, context_window: 50_000 },
};
const FAILURES = {
  busy: httpError(529),
  later: httpError(429, { message: 'Slow down' }, { 'retry-after': '120' }),
  spent: httpError(429, { type: 'insufficient_quota', message: 'No credit' }),
  prim: httpError(400, { code: 'content_filter', message: 'No' }),
};
const answering = script(call('ls'), say('done'), say('more'));
const byModel = (request) => FAILURES[request.body.model] ?? answering(request);
const modelsAsked = (model) => model.requests.splice(0).map(({ body }) => body.model);

test('a run moves down its fallback models, says so, and is billed for each apart', async () => {
  const { run, server, model } = await world(byModel, { config: { models: PRICES } });
  const stream = await server.events();
  const fallback_models = ['local/later', 'local/busy', 'local/spent', 'spare'];
  const done = await run({ model: 'local/busy', fallback_models });
  assertHas(done, { result: 'done', model: 'local/spare', turns: 2, usage: { cost_usd: 0.2 } });
  assertHas(done.model_change, { reason: 'fallback', from: 'local/spent', to: 'local/spare' });
  assert.deepEqual(modelsAsked(model), ['busy', 'busy', 'busy', 'later', 'spent', 'spare', 'spare']);
  assert.match(done.warnings[0], /local\/busy failed, so the run moved on to local\/later: .*529/);
  assertHas(await server.refresh(done), { model: 'local/spare' });
  const usage = await server.all('/usage?group_by=model');
  assert.equal(usage.find(({ key }) => key === 'local/spare').usage.cost_usd, 0.2);

  const models = (events) => events.filter((event) => event.run).map((event) => event.run.model);
  await stream.first('run.finished');
  const stored = models(await server.history(done));
  assert.deepEqual([stored[0], stored.at(-1)], ['local/busy', 'local/spare']);
  assert.deepEqual(models(stream.stored), stored);

  assertHas(await run({ model: 'local/prim', fallback_models }), { model: 'local/prim', error: { code: 'refused' } });
});

test('a change of model gets past an outage during a summary, a small window and a blind model', async () => {
  const tooLong = httpError(400, { code: 'context_length_exceeded', message: 'Too long' });
  const models = {
    small: () => tooLong,
    spare: () => say('spared'),
    flaky: ({ tools, results }) => (!tools.length ? FAILURES.busy : results.length ? tooLong : call('ls')),
    blind: ({ body }) => (JSON.stringify(body).includes(PNG) ? httpError(400, { message: 'No images' }) : say('dark')),
  };
  const { run, server } = await world((request) => (models[request.body.model] ?? byModel)(request));
  const spared = { result: 'spared', model: 'local/spare' };
  assertHas(await run({ model: 'local/flaky', fallback_models: ['local/spare'] }), { ...spared, compactions: 1 });
  assertHas(await run({ model: 'local/spent', fallback_models: ['local/small', 'local/spare'] }), spared);

  const shown = await run({ model: 'local/spare', images: [{ media_type: 'image/png', data: PNG }] });
  const blind = await server.resume(shown, { model: 'local/blind' });
  assert.equal(blind.result, 'dark');
  assert.match(blind.warnings[0], /images .* left out/);
});

test("the fallback models are the agent file's, else the call's, else the server's", async () => {
  const { run } = await world(byModel, {
    config: { default_model: 'local/spent', fallback_models: ['local/servers'], models: PRICES },
    files: {
      '.pi/agents/keyed.md': agentFile('fallback_models: absent/x, local/files'),
      '.pi/agents/listed.md': agentFile('model: [local/spent, local/second]'),
    },
  });
  assertHas(await run(), { model: 'local/servers' });
  assertHas(await run({ fallback_models: [] }), { model: 'local/spent', error: { code: 'provider_error' } });
  assertHas(await run({ agent: 'listed' }), { model: 'local/second' });
  const keyed = await run({ agent: 'keyed', fallback_models: ['spare'] });
  assert.equal(keyed.model, 'local/files');
  assert.match(keyed.warnings[0], /"absent\/x" is left out/);

  await refused(run({ fallback_models: ['absent/x'] }), 'unknown_model', /fallback_models/);
  await refused(run({ fallback_models: Array(9).fill('spare') }), 'too_large');
  await refused(run({ model: 'spare', max_cost_usd: 1, fallback_models: ['local/x'] }), 'unknown_model', /price/);
  assert.match((await run({ model: 'spare', max_cost_usd: 1 })).warnings[0], /"local\/servers" is left out.*price/);
});

test('a resume changes the model and the thinking level from then on', async () => {
  const { run, server, model } = await world(byModel, { config: { models: PRICES } });
  const first = await run();
  await refused(server.resume(first, { model: 'absent/x' }), 'unknown_model');
  const second = await server.resume(first, { model: 'spare', thinking: 'high' });
  assertHas(second, { result: 'more', model: 'local/spare', thinking: 'high', context_percent: 0.2 });
  assertHas(model.last, { body: { model: 'spare', reasoning_effort: 'high' }, results: { length: 1 } });

  await server.restart();
  await server.resume(first);
  assertHas(model.last.body, { model: 'spare', reasoning_effort: 'high' });
  assertHas(await server.get(`/runs/${first.id}/result?invocation=1`), { model: 'local/scripted', result: 'done' });
  assertHas(await server.all('/runs'), each({ model: 'local/spare' }));
});
