// How REST requests are read, answered and refused, and how events are framed.
import assert from 'node:assert/strict';
import { assertHas, gate, never, refused, say, script, test, until, world } from '../support/index.mjs';

/** Asserts that an answer is a whole problem document. */
function assertProblem({ status, headers, body }, expected, code, detail = /./) {
  assert.deepEqual([status, body.status, body.code], [expected, expected, code]);
  assert.equal(headers.get('content-type'), 'application/problem+json');
  assert.match(body.title, /./);
  assert.match(body.detail, detail);
}

test('a body is JSON whatever its content type and encoding', async () => {
  const { server, cwd, model } = await world(script(say('ok')));
  const json = JSON.stringify({ prompt: 'né 日本 🙂', cwd, wait_s: 30 });
  for (const [type, body] of [
    ['application/x-www-form-urlencoded', json],
    ['text/plain', `\ufeff${json}\r\n`],
    ['application/json', Buffer.from(`\ufeff${json}`, 'utf16le')],
  ]) {
    const headers = { authorization: `bearer ${server.token}`, 'content-type': type };
    const response = await fetch(`${server.url}/v1/runs`, { method: 'POST', headers, body });
    assert.deepEqual([response.status, (await response.json()).result], [201, 'ok']);
    assert.match(model.requests.at(-1).prompts[0], /né 日本 🙂/);
  }
});

test('the path, the query and the body make one set of parameters', async () => {
  const { server, cwd } = await world(never);
  const run = await server.post('/runs?scope=a+b&max_turns=7', { prompt: 'Go.', cwd, model: null });
  assertHas(run, { scope: 'a b', limits: { max_turns: 7 } });
  await refused(server.post(`/runs/${run.id}/stop?scope=a+b`, { scope: 'c' }), 'invalid_request', /`scope`.*twice/);
  await refused(server.post(`/runs/${run.id}/stop`, { run: 'other' }), 'invalid_request', /`run`.*twice/);
  await refused(server.post(`/runs/${run.id}/stop`), 'foreign_scope');
  assert.equal((await server.post(`/runs/${run.id}/stop?all=true`, '')).outcome, 'cancelled');
  const { items } = await server.get('/runs?scope=a%20b&background=true&limit=1&cursor=');
  assert.equal(items[0].id, run.id);
});

test('a bad parameter is refused by name, and nothing is stored', async () => {
  const { server, spawn } = await world(never);
  await refused(spawn({ max_trns: 3 }), 'invalid_request', /max_trns/);
  await refused(spawn({ max_turns: 'three' }), 'invalid_request', /max_turns/);
  await refused(spawn({ prompt: null }), 'invalid_request', /prompt/);
  await refused(spawn({ env: { DEBUG: 1 } }), 'invalid_request', /env\.DEBUG/);
  await refused(server.get('/runs?phase=done'), 'invalid_request', /phase.*terminal/);
  await refused(server.get('/runs?lmit=1'), 'invalid_request', /lmit/);
  await refused(server.get('/events?type=run'), 'invalid_request', /`type`/);
  assert.deepEqual((await server.get('/runs')).items, []);
});

test('every refusal is a problem document', async () => {
  const { server } = await world(never);
  assertProblem(await server.call('GET', '/v1/nothing'), 404, 'not_found', /\/v1\/nothing/);
  assertProblem(await server.call('GET', '/v1/runs/%ff'), 400, 'invalid_request', /percent/);
  assertProblem(await server.call('GET', '/v1/runs?q=100%'), 400, 'invalid_request', /%25/);
  assertProblem(await server.call('POST', '/v1/runs', '{"prompt": '), 400, 'invalid_request', /line 1/);
  assertProblem(await server.call('POST', '/v1/runs', '["Go."]'), 400, 'invalid_request', /object/);
  const wrongMethod = await server.call('PUT', '/v1/runs');
  assertProblem(wrongMethod, 405, 'method_not_allowed');
  assert.match(wrongMethod.headers.get('allow'), /POST/);
});

test('a request that is nearly right is told what is wrong with it', async () => {
  const { server } = await world(never);
  for (const [path, detail] of [
    ['/v1/runs/', /`\/` at its end/],
    ['/rpc/', /`\/` at its end/],
    ['//v1/runs', /two slashes/],
    ['/V1/Runs', /lower case/],
    ['/runs', /under `\/v1`/],
  ]) {
    assertProblem(await server.call('POST', path, {}), 404, 'not_found', detail);
  }
  await refused(server.post('/runs', {}, { 'content-encoding': 'gzip' }), 'invalid_request', /compressed with gzip/);
  assertProblem(await server.call('POST', '/rpc?scope=a', {}), 400, 'invalid_request', /`scope` in each call/);
});

test('every route of the OpenAPI document exists and needs a token', async () => {
  const { server } = await world(never);
  const { paths } = (await server.call('GET', '/openapi.json')).body;
  assert.ok(paths['/v1/runs'].post && paths['/v1/runs/{run}/events'].get);
  for (const [path, verbs] of Object.entries(paths)) {
    for (const verb of Object.keys(verbs)) {
      for (const authorization of ['', 'Bearer wrong', `Basic ${server.token}`]) {
        const answer = await server.call(verb.toUpperCase(), path.replace(/{\w+}/g, 'x'), undefined, { authorization });
        assertProblem(answer, 401, 'unauthenticated');
        assert.equal(answer.headers.get('www-authenticate'), 'Bearer realm="subagentd"');
      }
    }
  }
});

test('the Idempotency-Key header is the idempotency_key parameter', async () => {
  const { server, spawn, cwd } = await world(never);
  const header = { 'idempotency-key': 'k' };
  const run = await server.post('/runs', { prompt: 'Go.', cwd }, header);
  assert.equal((await spawn({ idempotency_key: 'k' })).id, run.id);
  await refused(server.post('/runs', { prompt: 'Other.', cwd }, header), 'idempotency_conflict');
  await refused(server.post('/runs', { prompt: 'Go.', cwd, idempotency_key: 'j' }, header), 'invalid_request');
  assert.equal((await server.post(`/runs/${run.id}/stop`, {}, header)).outcome, 'cancelled');
});

test('a spawn that accepts an event stream gets its run as one', async () => {
  const { server, cwd } = await world(script(say('line one\nline two')));
  const stream = await server.events('/runs', {}, { prompt: 'Go.', cwd });
  await stream.ended;
  assert.equal(stream.status, 200);
  assertHas(stream.list[0], { type: 'run.created' });
  assertHas(stream.stored.at(-1), { type: 'run.finished', run: { result: 'line one\nline two' } });
  assert.deepEqual(
    stream.frames.map(({ event, id }) => [event, id ?? null]),
    stream.list.map(({ type, id }) => [type, id ?? null]),
  );
  await refused(server.events('/runs', {}, { prompt: ' ', cwd }), 'invalid_request');
});

test('Last-Event-ID outranks after, and types filters by prefix', async () => {
  const { server, run } = await world(script(say('ok')));
  const done = await run();
  const all = await server.history(done);
  const replay = async (query, headers) => {
    const stream = await server.events(`/runs/${done.id}/events?${query}`, headers);
    await stream.ended;
    return stream.stored;
  };
  assert.deepEqual(await replay('after=0', { 'last-event-id': all[1].id }), all.slice(2));
  assert.deepEqual(await replay(`after=${encodeURIComponent(all[0].id)}`, { 'last-event-id': '' }), all.slice(1));
  const filtered = await replay('types=run.cre,run.start&types=run.finished');
  assert.deepEqual(
    filtered.map(({ type }) => type),
    ['run.created', 'run.started', 'run.finished'],
  );
});

test('a quiet stream sends its headers at once, asks for no buffering and keeps sending comments', async () => {
  const { server } = await world(never, { config: { intervals: { heartbeat_s: 0.1 } } });
  const stream = await server.events();
  assertHas(Object.fromEntries(stream.headers), {
    'content-type': 'text/event-stream',
    'cache-control': 'no-cache, no-transform',
    'x-accel-buffering': 'no',
  });
  await until('a comment after the opening one', () => stream.comments >= 2);
  assert.deepEqual([stream.open, stream.list], [true, []]);
});

test('a client that leaves does not affect the run', async () => {
  const answer = gate();
  const { server, cwd, model } = await world(script(answer.hold(say('ok'))));
  const stream = await server.events('/runs', {}, { prompt: 'Go.', cwd });
  const { run } = await stream.first('run.created');
  await model.asked();
  stream.close();
  await stream.ended;
  answer.open();
  assertHas(await server.result(run), { outcome: 'completed', result: 'ok' });
});
