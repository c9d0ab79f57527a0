// What is sent to each kind of provider, and how providers and models are found.
import assert from 'node:assert/strict';
import {
  APIS,
  assertHas,
  bash,
  call,
  chunk,
  commitAll,
  count,
  httpError,
  LEAD,
  namedSse,
  never,
  PATIENCE_S,
  pendingCall,
  PNG,
  PROVIDER_KEY,
  refused,
  say,
  script,
  signatureOf,
  sse,
  test,
  together,
  world,
} from '../support/index.mjs';

const THOUGHT = 'The note will know.';

/** How each protocol carries a turn's thinking back. */
const REPLAYED = {
  'openai-chat': ({ messages }) => assertHas(messages[2], { reasoning_content: THOUGHT }),
  'openai-responses': ({ input }) =>
    assertHas(input, {
      1: {
        type: 'reasoning',
        encrypted_content: signatureOf(THOUGHT),
        summary: [{ type: 'summary_text', text: THOUGHT }],
      },
      2: { type: 'message', phase: 'commentary' },
    }),
  anthropic: ({ messages }) =>
    assert.deepEqual(messages[1].content[0], { type: 'thinking', thinking: THOUGHT, signature: signatureOf(THOUGHT) }),
};

const withoutCacheMarks = (value) =>
  JSON.parse(JSON.stringify(value, (key, field) => (key === 'cache_control' ? undefined : field)));

for (const api of APIS) {
  test(`thinking goes back with its turn, also after a restart, and is no part of the answer (${api})`, async () => {
    const { run, server, model } = await world(
      script(call('ls', {}, { thinking: THOUGHT, text: 'Looking.' }), say('done', { thinking: 'So.' })),
      { api },
    );
    const done = await run();
    await server.restart();
    assertHas(await server.resume(done), { result: 'done' });
    assert.equal(model.requests.length, 3);
    for (const { body } of model.requests.slice(1)) REPLAYED[api](body);
  });

  test(`each request extends the one before it and changes nothing, so caches and signatures hold (${api})`, async () => {
    const { run, server, model, cwd } = await world(
      script(bash('git checkout -qb other', { thinking: THOUGHT }), call('ls'), say('done')),
      { api },
    );
    commitAll(cwd);
    const done = await run({ max_turns: 3 });
    await server.restart();
    await server.resume(done);
    const sent = model.requests.map(({ body }) => withoutCacheMarks(body));
    for (const [at, { system, instructions, tools, messages, input, prompt_cache_key }] of sent
      .slice(0, -1)
      .entries()) {
      const [next, history] = [sent[at + 1], messages ?? input];
      assertHas(next, { system, instructions, tools, prompt_cache_key });
      assert.deepEqual((next.messages ?? next.input).slice(0, history.length), history);
    }
  });

  test(`a request carries the key, the configured headers, and nothing that was not asked for (${api})`, async () => {
    const { run, model } = await world(script(say('ok')), {
      api,
      config: { providers: { local: { headers: { 'x-team': 'blue' } } } },
    });
    await run();
    const { headers, body } = model.last;
    assert.equal(headers.authorization, api === 'anthropic' ? undefined : `Bearer ${PROVIDER_KEY}`);
    assert.equal(headers['x-api-key'], api === 'anthropic' ? PROVIDER_KEY : undefined);
    assert.equal(headers['x-team'], 'blue');
    assert.equal('anthropic-version' in headers, api === 'anthropic');
    const unasked = ['temperature', 'top_p', 'top_k', 'n', 'stop', 'service_tier', 'reasoning_effort', 'thinking'];
    assert.deepEqual(
      unasked.filter((field) => field in body),
      [],
    );
    const always = {
      'openai-chat': { stream_options: { include_usage: true } },
      'openai-responses': { store: false, include: ['reasoning.encrypted_content'], tools: { 0: { strict: false } } },
      anthropic: { tools: { 0: { input_schema: { type: 'object' } } } },
    };
    assertHas(body, { model: 'scripted', ...always[api] });
  });

  test(`images reach the model, with the prompt and from the read tool (${api})`, async () => {
    const { run, model } = await world(script(together(call('read', { path: 'dot.png' }), call('ls')), say('a dot')), {
      api,
      files: { 'dot.png': Buffer.from(PNG, 'base64') },
    });
    assertHas(await run({ images: [{ media_type: 'image/png', data: PNG }] }), { result: 'a dot' });
    const image = api === 'anthropic' ? `"data":"${PNG}"` : `"data:image/png;base64,${PNG}"`;
    assert.deepEqual(
      model.requests.map(({ body }) => count(JSON.stringify(body), image)),
      [1, 2],
    );
    assert.ok(!model.last.results.join().includes(PNG));
  });

  test(`a tool's image that the provider refuses is left out, but the prompt's fails the run (${api})`, async () => {
    const reading = script(call('read', { path: 'dot.png' }), say('blind'));
    const refusing = (request) =>
      JSON.stringify(request.body).includes(PNG)
        ? httpError(400, { message: 'The image is too wide' })
        : reading(request);
    const { run, model } = await world(refusing, { api, files: { 'dot.png': Buffer.from(PNG, 'base64') } });
    assertHas(await run(), { outcome: 'completed', result: 'blind', turns: 2 });
    assert.match(model.last.results[0], /left out/);
    assertHas(await run({ images: [{ media_type: 'image/png', data: PNG }] }), { error: { code: 'provider_error' } });
  });
}

test('Messages requests mark the system prompt and the newest block for caching', async () => {
  const { run, model } = await world(script(...Array(5).fill(call('ls')), say('done')), { api: 'anthropic' });
  await run();
  for (const { body } of model.requests) {
    assertHas(body.system.at(-1), { cache_control: { type: 'ephemeral' } });
    assertHas(body.cache_control ?? body.messages.at(-1).content.at(-1).cache_control, { type: 'ephemeral' });
  }
});

test('redacted and empty thinking blocks go back in their order', async () => {
  const blocks = [
    { type: 'redacted_thinking', data: 'opaque' },
    { type: 'text', text: 'Looking.' },
    { type: 'thinking', thinking: '', signature: signatureOf('') },
    { type: 'tool_use', id: 'toolu_1', name: 'ls', input: {} },
  ];
  const raw = namedSse(
    { type: 'message_start', message: { usage: { input_tokens: 1 } } },
    ...blocks.flatMap((content_block, index) => [
      { type: 'content_block_start', index, content_block },
      { type: 'content_block_stop', index },
    ]),
    { type: 'message_delta', delta: { stop_reason: 'tool_use' } },
  );
  const { run, model } = await world(script({ raw }, say('done')), { api: 'anthropic' });
  await run();
  assert.deepEqual(model.last.body.messages[1].content, blocks);
});

test("Gemini's thought signatures and OpenRouter's reasoning details go back as they came", async () => {
  const extra_content = { google: { thought_signature: 'c2ln' } };
  const reasoning_details = [{ type: 'reasoning.encrypted', data: 'b3BhcXVl', index: 0 }];
  const tool_calls = [{ id: 'a', type: 'function', function: { name: 'ls', arguments: '{}' }, extra_content }];
  const { run, model } = await world(
    script({ raw: sse(chunk({ reasoning_details }), chunk({ tool_calls }, 'stop'), '[DONE]') }, say('done')),
  );
  await run();
  assertHas(model.last.body.messages[2], { reasoning_details, tool_calls });
});

/** A world whose providers come only from variables. Each vendor's address is always the scripted model's. */
async function fromVariables(vendor, env, replies = script(say('ok'))) {
  const base = await world(replies);
  const address =
    vendor === 'OLLAMA'
      ? { OLLAMA_HOST: base.model.url }
      : { [`${vendor}_API_KEY`]: PROVIDER_KEY, [`${vendor}_BASE_URL`]: base.model.baseUrl };
  await base.server.kill('SIGTERM');
  const server = await base.addNode({
    config: { providers: undefined, default_model: undefined },
    env: { ...address, ...env },
  });
  return {
    model: base.model,
    server,
    run: (params) => server.post('/runs', { prompt: 'Go.', cwd: base.cwd, wait_s: PATIENCE_S, ...params }),
  };
}

const VENDORS = {
  ANTHROPIC: 'anthropic',
  OPENAI: 'openai-responses',
  OPENROUTER: 'openai-chat',
  GEMINI: 'openai-chat',
  OLLAMA: 'openai-chat',
};

for (const [vendor, api] of Object.entries(VENDORS)) {
  test(`the ${vendor} variables define a provider with a default model`, async () => {
    const { run, server, model } = await fromVariables(vendor);
    const done = await run();
    assertHas(done, { result: 'ok' });
    assert.deepEqual([model.last.api, done.model], [api, `${vendor.toLowerCase()}/${model.last.body.model}`]);
    const [first, ...others] = await server.all('/models');
    assert.deepEqual([first.id, first.default, others.some((listed) => listed.default)], [done.model, true, false]);
  });
}

test('SUBAGENTD_DEFAULT_MODEL picks the model, and the names of Claude models resolve', async () => {
  const { run } = await fromVariables('ANTHROPIC', { SUBAGENTD_DEFAULT_MODEL: 'anthropic/claude-haiku-4-5' });
  const done = await run();
  assertHas(done, { model: 'anthropic/claude-haiku-4-5' });
  assert.ok(done.usage.cost_usd > 0);
  for (const model of ['sonnet', 'opus', 'haiku'])
    assert.match((await run({ model })).model, new RegExp(`^anthropic/claude-${model}`));
});

test('with no provider the server starts, and a spawn says what to set', async () => {
  const { spawn } = await world(never, { config: { providers: undefined, default_model: undefined } });
  await refused(spawn(), 'no_model', /ANTHROPIC_API_KEY[^]*scripts\/local-model/);
});

test('each Claude model is asked to think in the form that it takes, and is sent no tier', async () => {
  const { run, model } = await fromVariables('ANTHROPIC');
  const ask = async (id, thinking) => {
    await run({ model: `anthropic/claude-${id}`, thinking });
    return model.last.body;
  };
  assertHas(await ask('sonnet-4-5', 'medium'), { thinking: { type: 'enabled', budget_tokens: 8192 } });
  assertHas(await ask('sonnet-4-5', 'off'), { thinking: undefined });
  assertHas(await ask('opus-4-7', 'high'), { thinking: { type: 'adaptive' }, output_config: { effort: 'high' } });
  assertHas(await ask('opus-5', 'off'), { thinking: { type: 'disabled' } });
  assertHas(await run({ model: 'anthropic/claude-opus-5-5', thinking: 'off' }), {
    thinking: 'low',
    requested: { thinking: 'off' },
  });
  assertHas(await run({ service_tier: 'flex' }), { service_tier: null, requested: { service_tier: 'flex' } });
  assertHas(model.last.body, { service_tier: undefined });
});

test('OpenAI gets the effort, the tier, and one cache key for each conversation', async () => {
  const { run, server, model } = await fromVariables('OPENAI');
  const done = await run({ thinking: 'high', service_tier: 'flex' });
  assertHas(done, { thinking: 'high', service_tier: 'flex' });
  assertHas(model.last.body, { reasoning: { effort: 'high', summary: 'auto' }, service_tier: 'flex' });
  await server.resume(done);
  assertHas(await run({ model: 'openai/gpt-5.6', thinking: 'minimal' }), { requested: { thinking: 'minimal' } });
  const [first, resumed, other] = model.requests.map(({ body }) => body.prompt_cache_key);
  assert.ok(first === resumed && first !== other && first.length <= 64);
});

for (const vendor of ['OPENAI', 'GEMINI']) {
  test(`${vendor} is offered a schema with the properties and items that it insists on`, async () => {
    const { run, model } = await fromVariables(vendor, {}, script(call('StructuredOutput', { tests: [1] })));
    for (const output_schema of [{ type: 'object' }, { type: 'object', properties: { tests: { type: 'array' } } }])
      assertHas(await run({ output_schema }), { structured: { tests: [1] } });
    assert.deepEqual(model.last.tools.at(-1).schema.properties, { tests: { type: 'array', items: {} } });
  });
}

for (const [vendor, field, message] of [
  ['OPENAI', '"summary"', 'Your organization must be verified to generate reasoning summaries.'],
  ['OPENAI', '"include"', 'Encrypted content is not supported with this model.'],
  ['OLLAMA', '"reasoning_effort"', '"qwen3-coder" does not support thinking'],
]) {
  test(`a run goes on without ${field} when ${vendor} refuses it, and asks for it only once`, async () => {
    const [refusal, turns] = [httpError(400, { message }), script(call('ls'), say('done'))];
    const replies = (request) =>
      JSON.stringify(request.body).includes(`${field}:`) || request.userText === 'Refuse.' ? refusal : turns(request);
    const { run, model } = await fromVariables(vendor, {}, replies);
    assertHas(await run({ thinking: 'high' }), { result: 'done', turns: 2, incidents: 0 });
    assert.deepEqual([model.requests.length, model.last.system], [3, model.requests[0].system]);
    assertHas(await run({ thinking: 'high', prompt: 'Refuse.' }), { error: { code: 'provider_error' } });
    assert.equal(model.requests.length, 5);
  });
}

for (const [api, message] of [
  ['anthropic', 'Invalid `signature` in `thinking` block. The block is bound to a different conversation.'],
  ['openai-responses', 'Encrypted content could not be decrypted or parsed.'],
]) {
  test(`thinking that the provider no longer accepts is left out, and later thinking is kept (${api})`, async () => {
    const turns = script(call('ls', {}, { thinking: 'Old.' }), call('ls', {}, { thinking: 'New.' }), say('done'));
    const holds = ({ body }, thought) => JSON.stringify(body).includes(signatureOf(thought));
    const { run, model } = await world(
      (request) => (holds(request, 'Old.') ? httpError(400, { message }) : turns(request)),
      { api },
    );
    assertHas(await run(), { result: 'done', turns: 3 });
    assert.deepEqual([model.requests.length, holds(model.last, 'New.')], [4, true]);
  });

  test(`such a refusal of a request that holds no thinking is final (${api})`, async () => {
    const { run, model } = await world(script(httpError(400, { message })), { api });
    assertHas(await run(), { error: { code: 'provider_error' } });
    assert.equal(model.requests.length, 1);
  });
}

test('a call through OpenRouter costs what it was billed, also for a model that is not listed', async () => {
  const tokens = { prompt_tokens: 1000, completion_tokens: 10 };
  const replies = ({ userText }) => ({
    raw: sse(chunk({ content: 'ok' }, 'stop'), { usage: { ...tokens, ...JSON.parse(userText) } }, '[DONE]'),
  });
  const { run } = await fromVariables('OPENROUTER', {}, replies);
  const cost = async (bill) => (await run({ prompt: JSON.stringify(bill) })).usage.cost_usd;
  assert.equal(await cost({ cost: 0.5, is_byok: false }), 0.5);
  assert.equal(await cost({ cost: 0.5, is_byok: true, cost_details: { upstream_inference_cost: 2 } }), 2.5);
  const unlisted = { model: 'openrouter/new/model', max_cost_usd: 1, prompt: '{"cost":0.25}' };
  assertHas(await run(unlisted), { outcome: 'completed', usage: { cost_usd: 0.25 } });
  const listed = await cost({});
  assert.ok(listed > 0);
  for (const bill of [{ cost: 0.5, is_byok: true }, { cost: { total: 1 } }, { cost: -1 }])
    assert.equal(await cost(bill), listed);
});

test('a model that must reason gets the least thinking in place of none', async () => {
  const message = 'Reasoning is mandatory for this endpoint and cannot be disabled.';
  const { run, model } = await world(({ body }) =>
    body.reasoning_effort === 'none' ? httpError(400, { message }) : say('ok'),
  );
  assertHas(await run({ thinking: 'off' }), { result: 'ok' });
  assert.equal(model.last.body.reasoning_effort, 'low');
});

test("a run that may wait for children asks for Claude's long cache, and does without if that is refused", async () => {
  const longMarks = ({ body }) => count(JSON.stringify(body), '"ttl":"1h"');
  const refusal = httpError(400, { message: 'system.0.cache_control.ttl: Extra inputs are not permitted' });
  const { run, model } = await world((request) => (longMarks(request) ? refusal : say('ok')), {
    api: 'anthropic',
    files: LEAD,
  });
  await run();
  assertHas(await run({ agent: 'lead' }), { result: 'ok' });
  assert.deepEqual(model.requests.map(longMarks), [0, 2, 0]);
  assert.equal(count(JSON.stringify(model.last.body), 'cache_control'), 2);
});

test('a parameter whose name Claude refuses reaches its tool under the real name', async () => {
  const { spawn, server, model } = await world(script(call('query', { _filter: 'new' })), { api: 'anthropic' });
  const parameters = { type: 'object', properties: { $filter: { type: 'string' } } };
  const run = await spawn({ client_tools: [{ name: 'query', parameters }] });
  assertHas(await pendingCall(server, run), { args: { $filter: 'new' } });
  assert.deepEqual(Object.keys(model.last.body.tools.at(-1).input_schema.properties), ['_filter']);
});

test('a model is named in full, by an alias, or by a part that only it has', async () => {
  const config = {
    models: { 'local/coder-big': { context_window: 9000 }, 'local/coder-small': {} },
    aliases: { fast: 'local/coder-small' },
  };
  const { run, server } = await world(script(say('ok')), { config });
  const names = {
    'local/vendor/anything:7b': 'local/vendor/anything:7b',
    fast: 'local/coder-small',
    big: 'local/coder-big',
  };
  for (const [name, model] of Object.entries(names)) assertHas(await run({ model: name }), { model });
  await refused(run({ model: 'coder' }), 'unknown_model', /coder-big/);
  assertHas(Object.fromEntries((await server.get('/models')).items.map((listed) => [listed.id, listed])), {
    'local/coder-big': { context_window: 9000 },
    'local/coder-small': { context_window: 128_000, price: null, aliases: ['fast'] },
  });
});
