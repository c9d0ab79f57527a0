// What an operator relies on: health, metrics, logs, CORS, size limits and the API's own pages.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { PROVIDER_KEY, assertHas, never, refused, root, say, script, test, until, world } from '../support/index.mjs';

const JSON_LOGS = { config: { log_format: 'json' } };
const lines = (server) =>
  server.log
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
const linesOf = (server, id) => lines(server).filter(({ spans }) => spans?.some((span) => span.request_id === id));

test('health and the description of the API need no token', async () => {
  const { server } = await world(never);
  for (const path of ['/healthz', '/readyz']) assert.equal((await fetch(server.url + path)).status, 200);
  const committed = JSON.parse(fs.readFileSync(`${root}/openapi/openapi.json`, 'utf8'));
  assert.deepEqual(await (await fetch(`${server.url}/openapi.json`)).json(), committed);
});

test('the server has all the files of the API page itself', async () => {
  const { server } = await world(never);
  assert.equal((await fetch(`${server.url}/docs/`)).url, `${server.url}/docs`);
  const page = await (await fetch(`${server.url}/docs`)).text();
  const files = [...page.matchAll(/(?:src|href)="(.+?)"/g)].map(([, file]) => file);
  assert.ok(files.some((file) => file.endsWith('.js')));
  for (const file of files) {
    const response = await fetch(`${server.url}/${file}`);
    assert.ok(response.ok && (await response.arrayBuffer()).byteLength, file);
  }
});

test('without Postgres a node is alive but not ready, and says when to try again', async () => {
  const { server, postgres } = await world(never, { postgres: 'own' });
  await postgres.crash();
  await until('the node to notice', async () => !(await server.ready()));
  assertHas(await server.call('GET', '/readyz'), { status: 503, body: { code: 'unavailable' } });
  assert.match((await refused(server.get('/runs'), 'unavailable')).retryAfter, /^\d+$/);
  assert.equal((await server.call('GET', '/healthz')).status, 200);
});

test('metrics need a token, and count requests by operation and never by what a client typed', async () => {
  const { server, run } = await world(script(say('ok')));
  await run();
  await server.rpc('runs.get', { run: 'typed' });
  await server.rpc('typed');
  await server.call('GET', '/typed');
  await server.call('GET', '/v1/runs/typed');
  assert.equal((await fetch(`${server.url}/metrics`)).status, 401);
  const { body } = await server.call('GET', '/metrics');
  for (const line of [
    'subagentd_requests_total{transport="http",operation="runs.spawn",status="201"} 1',
    'subagentd_requests_total{transport="http",operation="runs.get",status="404"} 1',
    'subagentd_requests_total{transport="rpc",operation="runs.get",status="404"} 1',
    'subagentd_requests_total{transport="rpc",operation="unknown",status="404"} 1',
    'subagentd_request_duration_seconds_bucket{transport="http",operation="runs.spawn",le="3600"} 1',
  ]) {
    assert.ok(body.split('\n').includes(line), line);
  }
  assert.doesNotMatch(body, /typed/);
  for (const [, name] of body.matchAll(/^# TYPE (\w+)/gm)) assert.ok(body.includes(`# HELP ${name} `), name);
});

test("a request's id is returned and logged, and is the client's own when that is plain", async () => {
  const { server } = await world(never, JSON_LOGS);
  const idFor = async (id) =>
    (await server.call('GET', '/v1/runs/x', undefined, { 'x-request-id': id })).headers.get('x-request-id');
  assert.equal(await idFor('trace-7'), 'trace-7');
  const made = await idFor('" level=ERROR');
  assert.match(made, /^[0-9a-f]{32}$/);
  for (const id of ['trace-7', made]) {
    const line = await until('its line', () => linesOf(server, id).find(({ message }) => message === 'request'));
    assertHas(line, { method: 'GET', route: '/v1/runs/{run}', status: 404 });
    assert.equal(typeof line.ms, 'number');
  }
});

test('a request that its client gave up on is logged too', async () => {
  const { server, cwd, model } = await world(never, JSON_LOGS);
  const abort = new AbortController();
  const waiting = fetch(`${server.url}/v1/runs`, {
    method: 'POST',
    headers: { authorization: `Bearer ${server.token}`, 'x-request-id': 'gone' },
    body: JSON.stringify({ prompt: 'Go.', cwd, wait_s: 3600 }),
    signal: abort.signal,
  });
  await model.asked();
  abort.abort();
  await assert.rejects(waiting);
  await until('its line', () => linesOf(server, 'gone').some(({ status }) => status === 499));
});

test('a node whose log nobody reads goes on, and counts the lines that it drops', async () => {
  const { server, run } = await world(script(say('ok')), JSON_LOGS);
  const metrics = async () => (await server.call('GET', '/metrics')).body;
  server.program.child.stderr.pause();
  await until('a dropped line', async () => {
    await Promise.all(Array.from({ length: 50 }, () => server.call('GET', '/v1/nowhere')));
    return /^subagentd_log_lines_dropped_total [1-9]/m.test(await metrics());
  });
  assertHas(await run(), { result: 'ok' });

  server.program.child.stderr.resume();
  await until('the log to go on', async () => {
    await server.call('GET', '/v1/nowhere', undefined, { 'x-request-id': 'read-again' });
    return server.log.includes('read-again');
  });
});

test('the most talkative log names runs, and holds no token, key or query', async () => {
  const { server, run } = await world(script(say('ok')), { ...JSON_LOGS, env: { RUST_LOG: 'trace' } });
  const done = await run({ env: { PASSWORD: 'from-the-environment' } });
  const { token } = (await server.rpc('tokens.create', { owner: 'ci', role: 'viewer' })).result;
  await server.as(token).get('/runs?q=from-the-query');
  await refused(server.as('a-wrong-token').get('/runs'), 'unauthenticated');
  await server.kill('SIGTERM');
  await server.program.finished;
  assert.ok(lines(server).some((line) => JSON.stringify(line).includes(`"run_id":"${done.id}"`)));
  for (const secret of [server.token, token, 'a-wrong-token', PROVIDER_KEY, 'from-the']) {
    assert.ok(!server.log.includes(secret), secret);
  }
});

test('only listed origins may call from a browser', async () => {
  const origin = 'https://app.example';
  const { server, addNode } = await world(never);
  const open = await addNode({ config: { cors_origins: [origin] } });
  const preflight = async (node, from) => {
    const asks = { 'access-control-request-method': 'POST', 'access-control-request-headers': 'authorization' };
    return (await fetch(`${node.url}/v1/runs`, { method: 'OPTIONS', headers: { origin: from, ...asks } })).headers;
  };
  assert.equal((await preflight(server, origin)).get('access-control-allow-origin'), null);
  assert.equal((await preflight(open, 'https://other.example')).get('access-control-allow-origin'), null);
  assertHas(Object.fromEntries(await preflight(open, origin)), {
    'access-control-allow-origin': origin,
    'access-control-allow-methods': 'POST',
    'access-control-allow-headers': 'authorization',
    'access-control-allow-credentials': undefined,
  });
  const refusal = await fetch(`${open.url}/v1/runs`, { headers: { origin } });
  assert.deepEqual([refusal.status, refusal.headers.get('access-control-allow-origin')], [401, origin]);
});

test('a body may have 8 MiB and no more, whether or not it says its length', async () => {
  const { server, cwd } = await world(never);
  const padded = (bytes) => JSON.stringify({ prompt: 'Go.', cwd }).padEnd(bytes);
  assert.equal((await server.call('POST', '/v1/runs', padded(8 << 20))).status, 201);
  const tooLarge = padded((8 << 20) + 1);
  for (const path of ['/v1/runs', '/rpc']) {
    for (const body of [tooLarge, new Blob([tooLarge, tooLarge]).stream()]) {
      const headers = { authorization: `Bearer ${server.token}` };
      const response = await fetch(server.url + path, { method: 'POST', headers, body, duplex: 'half' });
      assert.deepEqual([response.status, (await response.json()).code], [413, 'too_large']);
    }
  }
  assert.equal((await server.get('/runs')).items.length, 1);
});

test('JSON is refused at its 128th level, and the deepest that is accepted can be read back', async () => {
  const { server, run } = await world(script(say('ok')));
  const nested = (levels) => JSON.parse(`${'{"a":'.repeat(levels)}1${'}'.repeat(levels)}`);
  await refused(run({ metadata: nested(127) }), 'invalid_request', /128/);
  const metadata = nested(126);
  const done = await run({ metadata });
  await server.restart();
  assert.deepEqual((await server.get('/runs')).items[0].metadata, metadata);
  assert.deepEqual((await server.history(done)).at(-1).run.metadata, metadata);
  assert.equal((await server.resume(done)).outcome, 'completed');
});
