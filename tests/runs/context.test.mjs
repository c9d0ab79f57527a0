// Long conversations, structured answers and forks.
import assert from 'node:assert/strict';
import {
  agentFile,
  APIS,
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  gate,
  httpError,
  inOrder,
  never,
  PATIENCE_S,
  pendingCall,
  refused,
  say,
  script,
  SHORT_LEASE,
  test,
  times,
  together,
  world,
} from '../support/index.mjs';

const WINDOW = 16_000;
const windowOf = (context_window) => ({ models: { 'local/scripted': { context_window } } });
const OVERFLOW = httpError(400, {
  code: 'context_length_exceeded',
  message: 'prompt is too long: it exceeds the maximum context length',
});

const tokensOf = ({ body }) => Math.ceil(JSON.stringify(body).length / 4);
const isSummary = ({ toolNames }) => !toolNames.length;
const reasons = async (server, run) =>
  (await server.history(run)).filter(({ type }) => type === 'run.compacted').map(({ reason }) => reason);
const compact = (server, run) => server.post(`/runs/${run.id}/compact`);
const fork = (server, run, params) =>
  server.post(`/runs/${run.id}/fork`, { prompt: 'Otherwise.', wait_s: PATIENCE_S, ...params });

/** Answers summary requests with `summarise`, and the others with `turns`, one after another. */
function summarising(turns, summarise = say('The gist.')) {
  const [turn, summary] = [inOrder(...turns), inOrder(summarise)];
  return (request) => (isSummary(request) ? summary(request) : turn(request));
}

/** A model that counts what it is sent, and refuses more than `window`. Each of its turns reads three times. */
function reader({ turns, window, reports = true }) {
  let [turn, summaries] = [0, 0];
  return (request) => {
    if (tokensOf(request) > window) return OVERFLOW;
    const usage = reports ? { input: tokensOf(request) } : null;
    if (isSummary(request)) return say(`Gist ${(summaries += 1)}.`, { usage });
    const reads = together(...Array(3).fill(call('read', { path: 'page', limit: 100 + turn })));
    return (turn += 1) > turns ? say('done', { usage }) : say(`Turn ${turn}.`, { ...reads, thinking: 'Hm.', usage });
  };
}
const PAGE = { page: 'Many words on a line.\n'.repeat(80) };

for (const [api, reports] of [...APIS.map((api) => [api, true]), ['openai-chat', false]]) {
  test(`a long run is compacted before it overflows, turn by whole turn (${api}${reports ? '' : ', with no usage'})`, async () => {
    const { run, server, model } = await world(reader({ turns: 20, window: WINDOW, reports }), {
      api,
      files: PAGE,
      config: windowOf(WINDOW),
    });
    const ended = await run();
    const summaries = model.requests.filter(isSummary);
    assertHas(ended, { result: 'done', turns: 21, lifetime_turns: 21, tool_uses: 60, compactions: summaries.length });
    assert.ok(summaries.length >= 2 && summaries.length <= 6, `${summaries.length} compactions`);
    assert.deepEqual(
      await reasons(server, ended),
      summaries.map(() => 'threshold'),
    );
    assert.ok(model.requests.every((request) => tokensOf(request) <= WINDOW));
    assert.match(summaries[1].userText, /Gist 1\./);

    const { prompts, messages, step, results } = model.last;
    assert.deepEqual([prompts.length, prompts[0], results.length], [2, 'Go.', 3 * step]);
    assert.ok(prompts[1].includes(`Gist ${summaries.length}.`) && messages.at(-4).text === 'Turn 20.');
    const roles = (await server.transcript(ended)).map(({ role }) => role);
    const counts = ['user', 'assistant', 'tool', 'summary'].map((role) => roles.filter((one) => one === role).length);
    assert.deepEqual(counts, [1, 21, 60, summaries.length]);
    if (reports) assert.equal(ended.usage.output, 20 * model.requests.length);
  });
}

test('the threshold is a quarter of the window below its end, or 16,384 tokens if that is less', async () => {
  for (const [window, threshold] of [
    [40_000, 30_000],
    [200_000, 183_616],
  ]) {
    const at = (input) => call('ls', {}, { usage: { input } });
    const { run, server, model } = await world(
      summarising([at(100), at(threshold - 200), at(threshold), say('done')]),
      { config: windowOf(window) },
    );
    const ended = await run();
    assert.deepEqual(model.requests.map(isSummary), [false, false, false, true, false]);
    const { tokens_before } = (await server.history(ended)).find(({ type }) => type === 'run.compacted');
    assert.ok(tokens_before >= threshold && tokens_before < threshold + 200 && ended.context_percent < 10);
  }
});

for (const api of APIS) {
  test(`after an overflow the call is made again, with a summary whose own request fits (${api})`, async () => {
    const { run, server, model } = await world(reader({ turns: 12, window: 9000 }), { api, files: PAGE });
    const ended = await run();
    assertHas(ended, { result: 'done', turns: 13 });
    assert.deepEqual([...new Set(await reasons(server, ended))], ['overflow']);
    assert.ok(model.requests.filter(isSummary).every((request) => tokensOf(request) <= 9000));
  });
}

test('one turn whose results are larger than the window does not end the run', async () => {
  const files = { page: `${'🙂 words '.repeat(20)}\n`.repeat(200) };
  const { run } = await world(reader({ turns: 3, window: WINDOW }), { files, config: windowOf(WINDOW) });
  assertHas(await run(), { result: 'done', turns: 4 });
});

test("an overflow that no summary cures ends the run with the provider's words", async () => {
  for (const turns of [[OVERFLOW], [call('ls'), call('ls'), OVERFLOW]]) {
    const { run, model } = await world(summarising(turns));
    const { outcome, error } = await run();
    assert.deepEqual([outcome, /too long/.test(error.message), model.requests.length < 10], ['error', true, true]);
  }
});

test('a summary that fails, is empty or is only a call loses nothing', async () => {
  for (const summary of [httpError(500), httpError(401), say(' '), call('ls')]) {
    const full = call('ls', {}, { usage: { input: WINDOW } });
    const { run, model } = await world(summarising([call('ls'), full, say('done')], summary), {
      config: windowOf(WINDOW),
    });
    assertHas(await run(), { result: 'done', turns: 3, compactions: 0 });
    assert.deepEqual([model.last.step, model.requests.some(isSummary)], [2, true]);
  }
});

test('a live run is compacted on request before its next turn, and a crash in that repeats only the summary', async () => {
  const { spawn, server, model, write } = await world(
    summarising([call('ls'), call('ls'), bash(AWAIT_GO), say('done')], inOrder(never, say('The gist.'))),
    { config: SHORT_LEASE },
  );
  const run = await spawn();
  await model.asked(3);
  assertHas(await compact(server, run), { id: run.id, phase: 'running' });
  await server.steer(run, 'left');
  write({ go: '' });
  await model.asked(4);
  await server.restart();
  assertHas(await server.result(run), { result: 'done', turns: 4, compactions: 1 });
  assert.deepEqual([await reasons(server, run), model.requests.length], [['manual'], 6]);
  assert.match(model.last.userText, /^Go\.[^]*The gist\.[^]*left$/);
});

test('a request to compact that comes during the final answer is not forgotten', async () => {
  const last = gate();
  const { spawn, server, model } = await world(summarising([call('ls'), call('ls'), last.hold(say('done'))]));
  const run = await spawn();
  await model.asked(3);
  await compact(server, run);
  last.open();
  assertHas(await server.result(run), { result: 'done', turns: 3 });
  assertHas(await server.resume(run), { compactions: 1 });
});

test('an ended run is compacted at once, and keeps its result for a resume or a fork to go on from', async () => {
  const { run, server, model } = await world(summarising([call('ls'), call('ls'), call('ls'), say('done')]));
  const ended = await run();
  const { ended_at, turns } = ended;
  assertHas(await compact(server, ended), {
    outcome: 'completed',
    ended_at,
    turns,
    compactions: 1,
    usage: { total: 600 },
  });
  assertHas(await server.result(ended), { result: 'done', compactions: 1 });
  assertHas((await server.get('/usage?group_by=agent')).items[0], { usage: { total: 600 } });
  for (const goOn of [() => fork(server, ended), () => server.resume(ended)]) {
    await goOn();
    assert.ok(model.last.step < 4 && /^Go\.[^]*The gist/.test(model.last.userText));
  }
});

const SCHEMA = {
  type: 'object',
  properties: { fruit: { $ref: '#/$defs/fruit' }, count: { type: 'integer' } },
  required: ['fruit'],
  $defs: { fruit: { enum: ['plum', 'pear'] } },
};
const SHAPED = { output_schema: SCHEMA };
const output = (args) => call('StructuredOutput', args);

for (const api of APIS) {
  test(`an invalid structured answer gets its faults, and a valid one ends the run (${api})`, async () => {
    const { run, server, model } = await world(
      script(output({ fruit: 'fig', count: 'two' }), output({ fruit: 'plum' }), output({ fruit: 'pear' })),
      { api },
    );
    const ended = await run(SHAPED);
    assertHas(ended, { outcome: 'completed', turns: 2, structured: { fruit: 'plum' } });
    assert.deepEqual(model.last.tools.at(-1), { name: 'StructuredOutput', schema: SCHEMA });
    assert.ok(/fruit/.test(model.last.results[0]) && /count/.test(model.last.results[0]));
    assertHas(await server.resume(ended), { turns: 1, structured: { fruit: 'pear' } });
    assertHas(await server.get(`/runs/${ended.id}/result?invocation=1`), { structured: { fruit: 'plum' } });
  });
}

test('an agent that answers in prose is reminded once, and then fails', async () => {
  const { run, model } = await world(
    byPrompt({ Heeds: script(say('Plum.'), output({ fruit: 'plum' })) }, say('Plum.')),
  );
  assertHas(await run({ ...SHAPED, prompt: 'Heeds.' }), { turns: 2, structured: { fruit: 'plum' } });
  assertHas(await run(SHAPED), {
    outcome: 'error',
    error: { code: 'structured_output_missing' },
    turns: 2,
    result: 'Plum.',
    structured: null,
  });
  assert.match(model.last.prompts[1], /StructuredOutput/);
});

test('a structured answer counts in the last turn, with no other tool, and gives way to a steer', async () => {
  const first = gate();
  const { run, spawn, server, model } = await world(
    script(first.hold(output({ fruit: 'plum' })), output({ fruit: 'pear' })),
  );
  const steered = await spawn(SHAPED);
  await model.asked();
  await server.steer(steered, 'A pear.');
  first.open();
  assertHas(await server.result(steered), { structured: { fruit: 'pear' } });
  assertHas(await run({ ...SHAPED, max_turns: 1, definition: agentFile('tools: none') }), {
    outcome: 'completed',
    structured: { fruit: 'plum' },
  });
});

test('a schema that is broken or points elsewhere is refused, and nothing is fetched', async () => {
  const { spawn, model, cwd } = await world(never, { files: { 'schema.json': '{}' } });
  const schemas = [
    { type: 'fruit' },
    { $ref: '#/nowhere' },
    { $ref: `${model.baseUrl}/messages` },
    { $ref: `file://${cwd}/schema.json` },
    'object',
  ];
  for (const output_schema of schemas) await refused(spawn({ output_schema }), 'invalid_request', /output_schema/);
});

const STORY = script(
  ...['One.', 'Two.'].map((text) => call('ls', {}, { text, thinking: 'Hm.' })),
  say('Three.'),
  say('More.'),
);
const spoken = ({ messages }) =>
  messages
    .filter(({ role }) => role !== 'tool')
    .map(({ text }) => text)
    .join(' ');

for (const api of APIS) {
  test(`a fork is a new run with the history up to a turn, and its source is untouched (${api})`, async () => {
    const { run, server, model } = await world(STORY, { api });
    const source = await server.resume(await run({ name: 'source' }));
    const [before, transcript] = [await server.refresh(source), await server.transcript(source)];
    const histories = [
      [0, 'Go.'],
      [1, 'Go. One.'],
      [3, 'Go. One. Two. Three.'],
      [undefined, 'Go. One. Two. Three. Carry on. More.'],
    ];
    for (const [at_turn, history] of histories) {
      const next = model.requests.length;
      const forked = await fork(server, source, { at_turn, model: 'local/other' });
      assert.equal(spoken(model.requests[next]), `${history} Otherwise.`);
      assertHas(forked, {
        outcome: 'completed',
        invocation: 1,
        model: 'local/other',
        alias: null,
        parent_id: null,
        root_id: forked.id,
      });
      assert.equal(forked.usage.total, 120 * forked.turns);
      const ids = (await server.transcript(forked)).flatMap(({ calls }) => calls.map(({ call_id }) => call_id));
      assert.equal(new Set(ids).size, 2);
    }
    await refused(fork(server, source, { at_turn: 5 }), 'invalid_request', /at_turn/);
    await refused(fork(server, source, { model: 'nowhere/none' }), 'unknown_model');
    assert.deepEqual([await server.refresh(source), await server.transcript(source)], [before, transcript]);
  });
}

test("a fork of a live run does not repeat its call, and keeps its agent's restrictions", async () => {
  const { spawn, server, model, exists } = await world(script(bash('touch ran')));
  const source = await spawn({ ask_tools: ['bash'], definition: agentFile('tools: bash', 'Be brief.') });
  await pendingCall(server, source);
  const [forked, repeated] = await times(2, () => fork(server, source, { wait_s: null, idempotency_key: 'k' }));
  await pendingCall(server, forked);
  assertHas(model.last, { toolNames: ['bash'], system: model.requests[0].system, step: 1 });
  assert.deepEqual([repeated.id, exists('ran')], [forked.id, false]);
});

test('a fork at a turn before a compaction has the history as it was then', async () => {
  const { run, server, model } = await world((request) => (isSummary(request) ? say('The gist.') : STORY(request)));
  const source = await run();
  await compact(server, source);
  const next = model.requests.length;
  await fork(server, source, { at_turn: 2 });
  assert.equal(spoken(model.requests[next]), 'Go. One. Two. Otherwise.');
});
