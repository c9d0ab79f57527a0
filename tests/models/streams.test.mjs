// The odd and broken streams that model servers send.
import assert from 'node:assert/strict';
import {
  afterTest,
  APIS,
  assertHas,
  bash,
  byPrompt,
  byteByByte,
  call,
  chunk,
  cutOff,
  endedEarly,
  inOrder,
  namedSse,
  never,
  paced,
  rewritten,
  say,
  script,
  sse,
  stalled,
  test,
  until,
  world,
} from '../support/index.mjs';

const append = (word) => JSON.stringify({ command: `echo ${word} >> log` });
const [A, B] = [append('a'), append('b')];
const opening = (fields, text) => ({ ...fields, type: 'function', function: { name: 'bash', arguments: text } });
const more = (fields, text) => ({ ...fields, function: { arguments: text } });
const chatCalls = (...fragments) => ({
  raw: sse(...fragments.map((fragment) => chunk({ tool_calls: [fragment] })), chunk({}, 'stop'), '[DONE]'),
});

const TWO_CALLS = {
  'both have index 0': [opening({ id: 'a', index: 0 }, A), opening({ id: 'b', index: 0 }, B)],
  'they have no index': [opening({ id: 'a' }, A), opening({ id: 'b' }, B)],
  'they have no id': [opening({ index: 0 }, A), opening({ index: 1 }, B)],
  'their later fragments have neither id nor index': [
    ...[opening({ id: 'a' }, A.slice(0, 9)), more({}, A.slice(9))],
    ...[opening({ id: 'b' }, B.slice(0, 9)), more({}, B.slice(9))],
  ],
  'every fragment has index 0 and repeats the id': [
    ...[opening({ id: 'a', index: 0 }, A.slice(0, 9)), more({ id: 'a', index: 0 }, A.slice(9))],
    ...[opening({ id: 'b', index: 0 }, B.slice(0, 9)), more({ id: 'b', index: 0 }, B.slice(9))],
  ],
  'their fragments interleave': [
    ...[opening({ id: 'a', index: 0 }, A.slice(0, 9)), opening({ id: 'b', index: 1 }, B.slice(0, 9))],
    ...[more({ index: 0 }, A.slice(9)), more({ index: 1 }, B.slice(9))],
  ],
};

for (const [shape, fragments] of Object.entries(TWO_CALLS)) {
  test(`two calls run in order when ${shape}`, async () => {
    const { run, read } = await world(script(chatCalls(...fragments), say('done')));
    assertHas(await run(), { result: 'done', tool_uses: 2 });
    assert.equal(read('log'), 'a\nb\n');
  });
}

const responsesCalls = (...calls) => ({
  raw: namedSse(
    ...calls.map((fields) => ({
      type: 'response.output_item.done',
      item: { type: 'function_call', name: 'bash', ...fields },
    })),
    { type: 'response.completed', response: { status: 'completed' } },
  ),
});

test('two calls run in order when Responses items have no id and no index', async () => {
  const calls = responsesCalls({ call_id: 'a', arguments: A }, { call_id: 'b', arguments: B });
  const { run, read } = await world(script(calls, say('done')), { api: 'openai-responses' });
  await run();
  assert.equal(read('log'), 'a\nb\n');
});

const OBJECT_ARGUMENTS = {
  'openai-chat': chatCalls(opening({ id: 'a', index: 0 }, JSON.parse(A))),
  'openai-responses': responsesCalls({ call_id: 'a', arguments: JSON.parse(A) }),
  anthropic: rewritten(call('bash', ''), (stream) => stream.replace('"input":{}', `"input":${A}`)),
};

const KEEP_ALIVE = {
  'openai-chat': sse(chunk({})),
  'openai-responses': namedSse({ type: 'keepalive' }),
  anthropic: namedSse({ type: 'ping' }),
};

/** Sends `filler` over and over, and never an answer. */
const idling = (filler) => ({
  deliver(_, wire) {
    const timer = setInterval(() => wire.write(filler), 50);
    afterTest(() => clearInterval(timer));
  },
});

for (const api of APIS) {
  test(`arguments that come as an object are run and replayed (${api})`, async () => {
    const { run, read, model } = await world(script(OBJECT_ARGUMENTS[api], say('done')), { api });
    await run();
    assert.equal(read('log'), 'a\n');
    assert.deepEqual(model.last.messages[1].calls[0].args, JSON.parse(A));
  });

  test(`calls that share an id all run, and each gets its own result (${api})`, async () => {
    const echo = (word) => ({ calls: [{ id: 'call_0', name: 'bash', args: { command: `echo ${word}` } }] });
    const { run, server, model } = await world(script(echo('one'), echo('two'), echo('three'), say('done')), { api });
    const transcript = await server.transcript(await run());
    assert.deepEqual(
      model.last.results.map((text) => text.trim()),
      ['one', 'two', 'three'],
    );
    assert.equal(new Set(transcript.flatMap(({ calls }) => calls.map(({ call_id }) => call_id))).size, 3);
  });

  test(`an error after status 200 is retried, and then fails the run in the provider's words (${api})`, async () => {
    const failing = say('half an answer', { error: { message: 'the GPU fell over' } });
    const { run, model } = await world(inOrder(failing, say('whole'), failing), {
      api,
      config: { retry: { attempts: 3 } },
    });
    assertHas(await run(), { outcome: 'completed', result: 'whole', turns: 1 });
    const failed = await run();
    assertHas(failed, { outcome: 'error' });
    assert.match(failed.error.message, /the GPU fell over/);
    assert.doesNotMatch(failed.result ?? '', /half/);
    assert.equal(model.requests.length, 2 + 3);
  });

  test(`a stream that ends before its finish reason is discarded, and its calls do not run (${api})`, async () => {
    const partial = bash('touch ran', { text: 'half an answer' });
    const { run, server, exists } = await world(
      inOrder(endedEarly(partial), cutOff(partial), { raw: '' }, say('whole')),
      { api },
    );
    const done = await run();
    assertHas(done, { result: 'whole', turns: 1, tool_uses: 0 });
    assert.deepEqual(
      (await server.transcript(done)).map(({ text }) => text),
      ['Go.', 'whole'],
    );
    assert.ok(!exists('ran'));
  });

  test(`an answer counts when only the stream's last marker is missing (${api})`, async () => {
    const unmarked = rewritten(say('whole'), (stream) =>
      stream.replace(/(data: \[DONE\]|event: message_stop\n.*)\n\n$/, ''),
    );
    const { run, model } = await world(script(unmarked), { api });
    assertHas(await run(), { result: 'whole', usage: { total: 120 } });
    assert.equal(model.requests.length, 1);
  });

  test(`CRLF, comments, and unknown events and fields are taken in stride (${api})`, async () => {
    const noise = `: a comment\n\n${namedSse({ type: 'something.new', novelty: 1 })}`;
    const untidy = (stream) => (noise + stream).replaceAll('data: {', 'data:{"extra":[1],').replaceAll('\n', '\r\n');
    const { run, model } = await world(script(rewritten(say('whole'), untidy)), { api });
    assertHas(await run(), { result: 'whole' });
    assert.equal(model.requests.length, 1);
  });

  test(`a call in a reply that hit the output limit never runs, and the model is told why (${api})`, async () => {
    const cut = call('write', '{"path":"kept.txt","content":"half', { finish: 'length' });
    const seeminglyWhole = call('write', { path: 'kept.txt', content: 'half' }, { finish: 'length' });
    const { run, read, model } = await world(inOrder(cut, seeminglyWhole, say('done')), {
      api,
      files: { 'kept.txt': 'as it was' },
    });
    assertHas(await run(), { outcome: 'completed' });
    assert.equal(read('kept.txt'), 'as it was');
    for (const { messages } of model.requests.slice(1)) assert.match(messages.at(-1).text, /limit|cut/i);
  });

  test(`a model that keeps hitting the output limit is asked to continue only twice (${api})`, async () => {
    const { run, model } = await world(
      byPrompt({ Talk: say('and so', { finish: 'length' }), Write: call('write', '{"path":"a', { finish: 'length' }) }),
      { api },
    );
    for (const prompt of ['Talk.', 'Write.']) {
      assertHas(await run({ prompt }), { outcome: 'error' });
      assert.equal(model.requests.splice(0).length, 3, prompt);
    }
  });

  test(`arguments that are not a JSON object go back to the model as an error (${api})`, async () => {
    const { run, server, exists } = await world(
      script(call('bash', '{"command":"touch ran"'), call('bash', '["touch ran"]'), say('done')),
      { api },
    );
    const results = (await server.transcript(await run())).filter(({ role }) => role === 'tool');
    assert.deepEqual(
      results.map(({ is_error }) => is_error),
      [true, true],
    );
    assert.ok(!exists('ran'));
  });

  test(`characters that arrive one byte at a time are written and stored intact (${api})`, async () => {
    const text = 'né 日本 🙂';
    const { run, read, server } = await world(
      script(byteByByte(call('write', { path: 'out', content: text })), byteByByte(say(text))),
      { api },
    );
    const done = await run();
    assert.deepEqual([read('out'), done.result, (await server.transcript(done)).at(-1).text], [text, text, text]);
  });

  test(`a call that makes no progress is given up and tried again (${api})`, async () => {
    const stalls = [never, stalled(say('half')), idling(': still here\n\n'), idling(KEEP_ALIVE[api])];
    const { run, model } = await world(inOrder(...stalls, say('whole')), {
      api,
      config: { limits: { model_idle_s: 0.5 }, retry: { attempts: 10 } },
    });
    assertHas(await run(), { result: 'whole', turns: 1 });
    await until('the stalled calls to be dropped', () =>
      model.requests.slice(0, stalls.length).every(({ abandoned }) => abandoned),
    );
  });

  test(`a slow stream that makes progress is left alone (${api})`, async () => {
    const slow = paced(say('x'.repeat(15), { thinking: 'y'.repeat(15), chunks: 15 }), 100);
    const { run, model } = await world(script(slow), { api, config: { limits: { model_idle_s: 1.5 } } });
    assertHas(await run(), { outcome: 'completed' });
    assert.equal(model.requests.length, 1);
  });

  test(`a run can be stopped while its stream stalls (${api})`, async () => {
    const { spawn, server, model } = await world(script(stalled(say('half'))), { api });
    const [stream, run] = [await server.events(), await spawn()];
    await stream.first('run.delta');
    assertHas(await server.stop(run), { outcome: 'cancelled' });
    await until('the call to be dropped', () => model.last.abandoned);
  });

  test(`a refusal fails the run, is not retried, and its calls do not run (${api})`, async () => {
    const { run, model, exists } = await world(script(bash('touch ran', { finish: 'refusal' })), { api });
    assertHas(await run(), { outcome: 'error' });
    assert.deepEqual([model.requests.length, exists('ran')], [1, false]);
  });

  test(`an empty answer is an error, and the run can be resumed (${api})`, async () => {
    const { run, server } = await world(
      ({ userText }) =>
        userText.includes('Carry on') ? say('here') : say('', { thinking: userText.includes('Think') ? 'hmm' : '' }),
      { api },
    );
    for (const prompt of ['Go.', 'Think.']) {
      const empty = await run({ prompt });
      assertHas(empty, { outcome: 'error' });
      assertHas(await server.resume(empty), { result: 'here' });
    }
  });
}

const error = { message: 'upstream is down', code: 502 };
const OTHER_ERRORS = [
  ['a chunk that also has choices', 'openai-chat', sse({ ...chunk({ content: 'half' }, 'stop'), error }, '[DONE]')],
  ['a chunk after the finish reason', 'openai-chat', sse(chunk({ content: 'half' }, 'stop'), { error }, '[DONE]')],
  ['an event with flat fields', 'openai-responses', namedSse({ type: 'error', ...error, code: 'server_error' })],
  ['an event with nested fields', 'openai-responses', namedSse({ type: 'error', error })],
];

for (const [shape, api, raw] of OTHER_ERRORS) {
  test(`an error in ${shape} is never a success`, async () => {
    const { run, model } = await world(script({ raw }), { api, config: { retry: { attempts: 2 } } });
    const failed = await run();
    assert.deepEqual([failed.outcome, model.requests.length], ['error', 2]);
    assert.match(failed.error.message, /upstream is down/);
  });
}
