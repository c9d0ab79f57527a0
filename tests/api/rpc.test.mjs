// JSON-RPC 2.0, over HTTP and over WebSocket.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import WebSocket from 'ws';
import {
  afterTest,
  agentFile,
  assertHas,
  gate,
  never,
  say,
  script,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

const request = (id, method, params) => ({ jsonrpc: '2.0', id, method, params });
const post = async (server, body, headers) => (await server.call('POST', '/rpc', body, headers)).body;

/** Opens a socket. `call` resolves to a whole response, and `events` lists a subscription's events so far. */
async function connect({ url, token }) {
  const socket = new WebSocket(`${url.replace('http', 'ws')}/rpc`, { headers: { authorization: `Bearer ${token}` } });
  afterTest(() => socket.terminate());
  const messages = [];
  socket.on('message', (data) => messages.push(JSON.parse(data)));
  await once(socket, 'open');
  let calls = 0;
  const send = (message) => socket.send(JSON.stringify(message));
  const notices = (method, id) => messages.filter((one) => one.method === method && one.params.subscription === id);
  return {
    socket,
    messages,
    send,
    /** Resolves to the text of the next message. */
    async exchange(message) {
      socket.send(typeof message === 'string' ? message : JSON.stringify(message));
      return `${(await once(socket, 'message'))[0]}`;
    },
    call(method, params) {
      const id = ++calls;
      send(request(id, method, params));
      return until(`the answer to ${method}`, () => messages.find((message) => message.id === id));
    },
    events: (id) => notices('events.event', id).map(({ params }) => params.result),
    closed: (id) => until('the subscription to end', () => notices('events.closed', id).length),
  };
}

test('REST, JSON-RPC over HTTP and JSON-RPC over WebSocket give the same answers', async () => {
  const { server, cwd } = await world(script(say('hello')));
  const client = await connect(server);
  const { result: run } = await client.call('runs.spawn', { prompt: 'Go.', cwd, scope: 's', model: null, wait_s: 30 });
  assertHas(run, { result: 'hello', scope: 's' });
  for (const call of [client.call, server.rpc.bind(server)]) {
    assert.deepEqual((await call('runs.get', { run: run.id, scope: 's' })).result, await server.refresh(run));
    const { error } = await call('runs.get', { run: run.id });
    assert.deepEqual(error.data, (await server.call('GET', `/v1/runs/${run.id}`)).body);
    assert.deepEqual((await call('runs.list')).result.items, []);
  }
});

test('an error has the standard number that fits, and the problem as its data', async () => {
  const { server } = await world(never);
  const client = await connect(server);
  for (const [body, id, number, code, detail] of [
    ['{"jsonrpc": ', null, -32700, 'invalid_request', /line 1/],
    ['42', null, -32600, 'invalid_request', /jsonrpc/],
    [[], null, -32600, 'invalid_request', /at least one/],
    [{ id: 1, method: 'runs.list' }, 1, -32600, 'invalid_request', /jsonrpc/],
    [request(true, 'runs.list'), null, -32600, 'invalid_request', /`id`/],
    [request('a', 'runs.nothing'), 'a', -32601, 'not_found', /runs\.nothing/],
    [request(1, 'runs.spawn', { prompt: 'Go.', max_trns: 1 }), 1, -32602, 'invalid_request', /max_trns/],
    [request(1, 'runs.get', ['x']), 1, -32602, 'invalid_request', /object/],
    [request(1, 'runs.get', { run: 'nothing' }), 1, -32000, 'not_found', /nothing/],
  ]) {
    const response = await post(server, body);
    assertHas(response, { jsonrpc: '2.0', id, error: { code: number, data: { code } } });
    assert.match(response.error.data.detail, detail);
    assert.deepEqual(JSON.parse(await client.exchange(body)), response);
  }
  const { error } = await post(server, request(1, 'events.subscribe'));
  assertHas(error, { code: -32601, data: { code: 'invalid_request' } });
  assert.match(error.message, /WebSocket/);
  assertHas(JSON.parse(await client.exchange(' '.repeat(9 << 20))), {
    error: { code: -32007, data: { code: 'too_large' } },
  });
  assert.ok(JSON.parse(await client.exchange(request(1, 'models.list'))).result);
});

test('any number may be an id, and comes back as it was written', async () => {
  const { server, cwd } = await world(never);
  const [client, headers] = [await connect(server), { authorization: `Bearer ${server.token}` }];
  const overHttp = async (body) => (await fetch(`${server.url}/rpc`, { method: 'POST', headers, body })).text();
  for (const exchange of [overHttp, client.exchange]) {
    for (const id of ['-1', '-0', '1.0', '1.5e3', '1e999', '123456789012345678901234567890', '"\\u00e9"']) {
      const text = await exchange(`{"jsonrpc": "2.0", "id": ${id}, "method": "models.list"}`);
      assert.ok(text.includes(`"id":${id},`) && JSON.parse(text).result.items, text);
    }
    const batch = [
      ...[-7, '-7', 7, null].map((id) => request(id, 'models.list')),
      request(0.5, 'nothing'),
      { id: -2 },
      request({}, 'runs.spawn', { prompt: 'Go.', cwd }),
    ];
    assert.deepEqual(
      JSON.parse(await exchange(JSON.stringify(batch))).map(({ id, error }) => [id, error?.code]),
      [[-7], ['-7'], [7], [null], [0.5, -32601], [-2, -32600], [null, -32600]].map(([id, code]) => [id, code]),
    );
  }
  assert.deepEqual((await server.get('/runs')).items, []);

  const ask = async (...call) => JSON.parse(await client.exchange(request(...call)));
  const { id, result: subscription } = await ask(-1.5, 'events.subscribe');
  assert.equal(id, -1.5);
  assertHas(await ask(-2.5, 'events.subscribe', { run: 'nothing' }), { id: -2.5, error: { code: -32000 } });
  assertHas(await ask(-3.5, 'events.unsubscribe', { subscription }), { id: -3.5, result: true });
});

test('a POST may have any content type, and an Idempotency-Key unless it is a batch', async () => {
  const { server, cwd } = await world(never);
  const spawn = request(1, 'runs.spawn', { prompt: 'Go.', cwd });
  const headers = { 'content-type': 'application/x-www-form-urlencoded', 'idempotency-key': 'k' };
  const [first, second] = [await post(server, spawn, headers), await post(server, spawn, headers)];
  assert.equal(second.result.id, first.result.id);
  assert.match((await post(server, [spawn], headers))[0].error.message, /Idempotency-Key/);
  assert.equal((await server.get('/runs')).items.length, 1);
});

test('a notification is carried out and not answered', async () => {
  const { server, cwd } = await world(never);
  const spawn = request(undefined, 'runs.spawn', { prompt: 'Go.', cwd });
  for (const body of [spawn, [spawn]]) assertHas(await server.call('POST', '/rpc', body), { status: 204, body: '' });
  const client = await connect(server);
  client.send(spawn);
  client.send([spawn]);
  await until('four runs', async () => (await client.call('runs.list')).result.items.length === 4);
  assert.ok(client.messages.every((message) => message?.result.items));
});

test("a batch's calls run side by side, and each gets its own answer", async () => {
  const { server, spawn } = await world(never);
  const run = (await spawn()).id;
  const answers = await post(server, [
    request(1, 'runs.result', { run, wait_s: 3600 }),
    request(undefined, 'runs.stop', { run }),
    'nonsense',
    request(2, 'runs.get', {}),
  ]);
  assert.deepEqual(
    answers.map(({ id, result, error }) => [id, result?.outcome ?? error.code]),
    [
      [1, 'cancelled'],
      [null, -32600],
      [2, -32602],
    ],
  );
});

test('a batch holds 100 calls, and one with more does nothing', async () => {
  const { server, cwd } = await world(never);
  const batch = (length, ...call) => Array.from({ length }, (_, id) => request(id, ...call));
  assert.equal((await post(server, batch(100, 'models.list'))).filter(({ result }) => result).length, 100);
  const { error } = await post(server, batch(101, 'runs.spawn', { prompt: 'Go.', cwd }));
  assertHas(error, { code: -32600, data: { code: 'too_large' } });
  assert.deepEqual((await server.get('/runs')).items, []);

  // What follows the 101st is not even read.
  const [client, endless] = [await connect(server), `[${'0,'.repeat(101)} and so on`];
  assert.deepEqual((await post(server, endless)).error, error);
  assert.deepEqual(JSON.parse(await client.exchange(endless)).error, error);
});

test('once 64 MiB of responses wait, the rest of a batch is refused call by call', async () => {
  // Agents are read without Postgres, whose answers a server this busy might not take up in time.
  const files = { '.pi/agents/long.md': agentFile('', 'x'.repeat(1_000_000)) };
  const { server, cwd } = await world(never, { files });
  const answers = await post(server, await times(70, (id) => request(id, 'agents.get', { name: 'long', cwd })));
  assert.deepEqual(
    answers.map(({ id }) => id),
    await times(70, (id) => id),
  );
  // The 68th megabyte is the one that passes 64 MiB.
  assert.deepEqual(
    answers.filter(({ result }) => !result).map(({ error }) => error.data.code),
    ['too_large', 'too_large'],
  );
});

test('neither a POST nor a socket gets in without a token', async () => {
  const { server } = await world(never);
  const stranger = server.as('wrong');
  assertHas(await stranger.call('POST', '/rpc', request(1, 'runs.list')), { status: 401 });
  await assert.rejects(connect(stranger), /401/);
  assertHas(await server.call('GET', '/rpc'), { status: 400, body: { code: 'invalid_request' } });
});

test('a quiet socket is pinged', async () => {
  const { server } = await world(never, { config: { intervals: { heartbeat_s: 0.1 } } });
  let pings = 0;
  (await connect(server)).socket.on('ping', () => (pings += 1));
  await until('five pings', () => pings >= 5);
});

test('a long wait holds up no other call on its socket', async () => {
  const answer = gate();
  const { server, spawn } = await world(script(answer.hold(say('ok'))));
  const [client, run] = [await connect(server), (await spawn()).id];
  const waiting = client.call('runs.result', { run, wait_s: 3600 });
  assert.notEqual((await client.call('runs.get', { run })).result.phase, 'terminal');
  answer.open();
  assert.equal((await waiting).result.result, 'ok');
});

test('many sockets can be open at once, and an answer may be larger than a request may', async () => {
  const { server, spawn } = await world(never);
  const clients = await times(150, () => connect(server));
  // All at once, they would keep a slow machine's Postgres busy for longer than a request may wait.
  for (let round = 0; round < 20; round++) await times(10, () => spawn({ metadata: { text: 'x'.repeat(63 << 10) } }));
  for (const call of [clients.at(-1).call, server.rpc.bind(server)]) {
    assert.ok(JSON.stringify((await call('runs.list', { limit: 200 })).result).length > 12 << 20);
  }
});

test('a subscription carries the events of the SSE stream until it is ended', async () => {
  const { server, run } = await world(script(say('ok')));
  const client = await connect(server);
  const subscribe = async (params) => (await client.call('events.subscribe', params)).result;
  const [all, ends] = [await subscribe(), await subscribe({ types: ['run.finished'] })];
  const done = await run();
  await until('the end', () => client.events(all).some(({ type }) => type === 'run.finished'));
  const history = await server.history(done);
  const stored = () => client.events(all).filter(({ id, run_id }) => id && run_id);
  assert.deepEqual(stored(), history);

  assert.equal((await client.call('events.unsubscribe', { subscription: all })).result, true);
  assert.equal((await client.call('events.unsubscribe', [all])).result, false);
  await run();
  await until('the second end', () => client.events(ends).length === 2);
  assert.deepEqual(stored(), history);

  const replay = await subscribe({ run: done.id, after: history[0].id });
  await client.closed(replay);
  assert.deepEqual(client.events(replay), history.slice(1));
  assertHas(await client.call('events.subscribe', { run: 'nothing' }), { error: { data: { code: 'not_found' } } });
  assertHas(await client.call('events.subscribe', { type: 'run' }), { error: { code: -32602 } });
});

test("a revoked token's socket is refused what it waits for, and closes", async () => {
  const { server, spawn, addNode } = await world(never);
  const run = await spawn();
  const viewer = await server.post('/tokens', { owner: run.owner, role: 'viewer' });
  const client = await connect((await addNode()).as(viewer.token));
  const waiting = client.call('runs.result', { run: run.id, wait_s: 3600 });
  assertHas(await client.call('runs.stop', { run: run.id }), { error: { data: { code: 'forbidden' } } });
  await server.delete(`/tokens/${viewer.id}`);
  assertHas(await waiting, { error: { data: { code: 'unauthenticated' } } });
  await until('the socket to close', () => client.socket.readyState === WebSocket.CLOSED);
});
