// Runs are exported as OpenTelemetry traces.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import {
  LEAD,
  PATIENCE_S,
  PRICED,
  SHORT_LEASE,
  afterTest,
  assertHas,
  bash,
  byPrompt,
  call,
  delegate,
  each,
  httpError,
  inOrder,
  say,
  script,
  sleeper,
  stdoutOf,
  test,
  until,
  world,
} from '../support/index.mjs';
import { scriptedRunner } from '../support/runners.mjs';

const [TRACE, CALLER] = ['0af7651916cd43dd8448eb211c80319c', 'b7ad6b7169203331'];
const traceparent = `00-${TRACE}-${CALLER}-01`;
const plain = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** It answers with `status`, and keeps what it has accepted. */
async function collector() {
  const it = { status: 200, posts: [] };
  const server = http.createServer(async (request, response) => {
    const body = await buffer(request);
    const status = body.includes('too large') ? 413 : it.status;
    if (status === 200) it.posts.push({ url: request.url, headers: request.headers, body });
    response.writeHead(status).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void server.close().closeAllConnections());
  const spans = () =>
    it.posts
      .flatMap(({ body }) => JSON.parse(body).resourceSpans.flatMap(({ scopeSpans }) => scopeSpans))
      .flatMap(({ spans }) => spans.map((span) => ({ ...span, ...plain(span.attributes) })));
  const invocations = (run) =>
    spans().filter((span) => span['gen_ai.conversation.id'] === run.id && span.name.startsWith('invoke_'));
  return Object.assign(it, {
    spans,
    invocation: (run, number = 1) => until('the span of an invocation', () => invocations(run)[number - 1]),
    under: ({ spanId }) => spans().filter((span) => span.parentSpanId === spanId),
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
      OTEL_BSP_SCHEDULE_DELAY: '50',
    },
  });
}

test("a run and its child are one trace under the caller's span, across a crash, and hold no content", async () => {
  const [traces, slow] = [await collector(), sleeper()];
  const replies = byPrompt({
    Lead: script(delegate('Help, secret.'), say('Led, secret.', { usage: { input: 70, cacheRead: 30, output: 5 } })),
    Help: inOrder(httpError(500, { message: 'secret' }), bash(`echo secret; ${slow.command}`), say('secret')),
  });
  const options = { files: LEAD, env: traces.env, config: { ...PRICED, ...SHORT_LEASE } };
  const { server, addNode, cwd } = await world(replies, options);
  const run = await server.post('/runs', { prompt: 'Lead, secret.', agent: 'lead', cwd }, { traceparent });
  await until('the command', slow.running);
  const heir = await addNode();
  await server.kill();
  const done = await heir.result(run);

  const root = await traces.invocation(run);
  assertHas(root, {
    name: 'invoke_agent lead',
    parentSpanId: CALLER,
    'subagentd.outcome': 'completed',
    'subagentd.cost_usd': done.usage.cost_usd,
  });
  const chat = { name: 'chat scripted', 'gen_ai.provider.name': 'local', kind: 3 };
  const usage = { 'gen_ai.usage.input_tokens': '100', 'gen_ai.usage.cache_read.input_tokens': '30' };
  assertHas(traces.under(root), each(chat, { name: 'execute_tool Agent' }, { ...chat, ...usage }));
  const [child] = traces.under(traces.under(root)[1]);
  assertHas(child, { name: 'invoke_agent general-purpose', events: each({ name: 'started' }, { name: 'recovered' }) });
  const [retried, killed] = [{ 'error.type': 'model_error' }, { name: 'execute_tool bash', 'error.type': 'abandoned' }];
  assertHas(traces.under(child), each({ ...chat, ...retried }, chat, killed, chat));
  for (const span of traces.under(child)) {
    const times = [child.startTimeUnixNano, span.startTimeUnixNano, span.endTimeUnixNano, child.endTimeUnixNano];
    assert.deepEqual(times, times.toSorted());
  }
  assert.deepEqual(
    traces.spans().map(({ traceId }) => traceId),
    Array(9).fill(TRACE),
  );
  assert.doesNotMatch(traces.posts.map(({ body }) => body).join(), /secret/);

  await heir.post(`/runs/${run.id}/resume`, { prompt: 'Again.' });
  assertHas(await traces.invocation(run, 2), { traceId: TRACE, parentSpanId: CALLER });
  await stdoutOf(heir, ['resume', run.id], { env: { TRACEPARENT: `00-${'1'.repeat(32)}-${'2'.repeat(16)}-01` } });
  assertHas(await traces.invocation(run, 3), { traceId: '1'.repeat(32), parentSpanId: '2'.repeat(16) });
});

test("spans wait for a collector through a restart, follow the caller's sampling, and hold content if asked", async () => {
  const traces = await collector();
  const env = { ...traces.env, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true' };
  const turns = script(bash('echo pear'), say('Plum.'));
  const replies = (request) => (request.toolNames.length ? turns(request) : say('The gist.', { usage: null }));
  const { server, cwd, run } = await world(replies, { env, config: SHORT_LEASE });
  const spawn = (traceparent) => server.post('/runs', { prompt: 'Quince.', cwd, wait_s: PATIENCE_S }, { traceparent });
  await run({ prompt: 'It is too large.' });
  await until('the refusal', () => server.log.includes('which is dropped'));
  assertHas(traces.spans(), each({ name: 'chat scripted' }, { name: 'execute_tool bash' }, { name: 'chat scripted' }));
  traces.posts.length = 0;
  traces.status = 401;
  await spawn(`00-${TRACE}-${CALLER}-00`);
  const untraced = await spawn('x'.repeat(55));
  await until('the failure', () => server.log.includes('will wait'));
  await server.kill();
  traces.status = 200;
  await server.start();

  const root = await traces.invocation(untraced);
  assert.deepEqual([root.parentSpanId, traces.spans().length], ['', 4]);
  assert.match(root['gen_ai.input.messages'] + root['gen_ai.output.messages'], /Quince\..*Plum\./);
  assertHas(traces.under(root)[1], { 'gen_ai.tool.call.arguments': '{"command":"echo pear"}' });

  await server.resume(untraced);
  await server.post(`/runs/${untraced.id}/compact`);
  await server.resume(untraced);
  assertHas(traces.under(await traces.invocation(untraced, 3))[0], {
    'subagentd.compaction': true,
    'subagentd.usage.estimated': true,
  });

  const workflow = await server.post('/workflows', { script: 'return await agent("Step.")', cwd }, { traceparent });
  const top = await traces.invocation(workflow);
  assertHas(top, { 'gen_ai.operation.name': 'invoke_workflow', parentSpanId: CALLER });
  assertHas(traces.under(top), each({ name: 'invoke_agent general-purpose', traceId: TRACE }));
});

test("a runner's run has a span for each call that the gateway has counted, and keeps its titles out", async () => {
  const traces = await collector();
  const titled = call('bash', { command: 'true', shown: { title: 'Ask about a secret', kind: 'other' } });
  const runners = { scripted: scriptedRunner({ env: { WARM_UP: '1' } }) };
  const { run } = await world(script(bash('true'), titled, say('ok')), { env: traces.env, config: { runners } });
  const done = await run({ runner: 'scripted' });
  const root = await traces.invocation(done);
  const chat = { name: 'chat scripted', 'gen_ai.usage.output_tokens': `${done.usage.output / 4}` };
  assertHas(
    traces.under(root),
    each(
      { ...chat, 'subagentd.aside': true },
      chat,
      { name: 'execute_tool bash' },
      chat,
      { name: 'execute_tool other' },
      chat,
    ),
  );
  assert.doesNotMatch(traces.posts.map(({ body }) => body).join(), /secret/);
  assertHas(root, { 'gen_ai.usage.input_tokens': `${done.usage.input}` });
});

test('the standard variables turn traces off, and choose the encoding, the headers and the name', async () => {
  const traces = await collector();
  const { server, run, database } = await world(script(say('ok')), { env: traces.env, config: SHORT_LEASE });
  await server.kill();
  server.env.OTEL_SDK_DISABLED = 'true';
  await server.start();
  const before = await run();
  await until('the end of the export', async () => (await database.sql('SELECT count(*) FROM trace_export')) === '0');
  await server.kill('SIGTERM');
  Object.assign(server.env, { OTEL_SDK_DISABLED: undefined, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' });
  await server.start();
  assert.match(server.log, /traces are off.*must be http\/protobuf or http\/json/);
  await server.kill('SIGTERM');
  assert.deepEqual(traces.posts, []);

  Object.assign(server.env, {
    OTEL_EXPORTER_OTLP_PROTOCOL: undefined,
    OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip',
    OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Basic%20key',
    OTEL_SERVICE_NAME: 'orchard',
    OTEL_BSP_SCHEDULE_DELAY: '600000',
  });
  await server.start();
  const after = await run();
  await server.kill('SIGTERM');
  const headers = { 'content-type': 'application/x-protobuf', authorization: 'Basic key' };
  assertHas(traces.posts, each({ url: '/v1/traces', headers }));
  const body = gunzipSync(traces.posts[0].body);
  assert.deepEqual(
    ['orchard', after.id, before.id].map((text) => body.includes(text)),
    [true, true, false],
  );
});
