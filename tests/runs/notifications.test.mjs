// Batches, and the inbox in which a scope's client hears of ends.
import assert from 'node:assert/strict';
import {
  assertHas,
  gate,
  PATIENCE_S,
  refused,
  say,
  SHORT_LEASE,
  test,
  times,
  TOKEN,
  until,
  world,
} from '../support/index.mjs';

/** A world in which the run with the prompt `x` ends when the test says `end(x)`. */
async function office(options) {
  const gates = {};
  const gateOf = (prompt) => (gates[prompt] ??= gate());
  const base = await world((request) => gateOf(request.prompts.at(-1)).hold(say('ok'))(request), options);
  const { server, cwd } = base;
  const describe = ({ runs, partial }) => runs.map(({ description }) => description).join('') + (partial ? '…' : '');
  return {
    ...base,
    batch: async (prompts, params) =>
      (await server.post('/runs/batch', { runs: [...prompts].map((prompt) => ({ prompt, cwd })), ...params })).items,
    release: (prompt) => gateOf(prompt).open(),
    end: (run) => (gateOf(run.description).open(), server.result(run)),
    /** Each notification as the prompts of its runs, with `…` if it is partial. */
    inbox: async (query = '') => (await server.get(`/notifications?${query}`)).items.map(describe),
  };
}

const WAIT = `wait_s=${PATIENCE_S}`;

test("a background run's end, of any kind, stays in the inbox until it is acknowledged, across restarts", async () => {
  const { spawn, server, end, inbox } = await office();
  const [a, b, c] = [await spawn({ prompt: 'a' }), await spawn({ prompt: 'b' }), await spawn({ prompt: 'c' })];
  assert.deepEqual(await inbox('wait_s=0.05'), []);
  await end(b);
  await server.stop(c);
  await end(a);
  await server.restart();
  assert.deepEqual(await inbox(), ['b', 'c', 'a']);
  const [first, second] = await server.all('/notifications', 1);
  assertHas(first, { kind: 'ended', partial: false, message: null });
  assertHas(first.runs[0], { id: b.id, outcome: 'completed', result_preview: 'ok' });
  assertHas(second.runs[0], { id: c.id, outcome: 'cancelled' });
  for (const acknowledged of [2, 0])
    assertHas(await server.post('/notifications/ack', { ids: [first.id, second.id] }), { acknowledged });
  assert.deepEqual(await inbox(), ['a']);
  await refused(server.post('/notifications/ack', { ids: ['nonsense'] }), 'invalid_request', /ids/);
});

test('a notification ends a wait and is an event, on any node, live and replayed', async () => {
  const { spawn, addNode, end } = await office();
  const other = await addNode();
  const [live, waiting] = [await other.events('/events?types=notification'), other.get(`/notifications?${WAIT}`)];
  await end(await spawn());
  const [listed] = (await waiting).items;
  const replayed = await other.events('/events?types=notification&after=0');
  for (const stream of [live, replayed]) assert.deepEqual((await stream.first('notification')).notification, listed);
});

test('a foreground run is reported only if its caller has left without the result', async () => {
  const { run, server, cwd, model, end, release, inbox } = await office({ config: SHORT_LEASE });
  release('a');
  await run({ prompt: 'a' });
  await (
    await server.events('/runs', {}, { prompt: 'a', cwd })
  ).ended;

  const leaves = {
    b: (params) => run({ ...params, wait_s: 0.01 }),
    c: (params, asked) => server.events('/runs', {}, params).then((stream) => asked.then(stream.close)),
    d(params, asked) {
      const abort = new AbortController();
      asked.then(() => abort.abort());
      const request = { method: 'POST', body: JSON.stringify({ ...params, wait_s: 600 }), signal: abort.signal };
      return assert.rejects(
        fetch(`${server.url}/v1/runs`, { ...request, headers: { authorization: `Bearer ${TOKEN}` } }),
      );
    },
    e: (params, asked) => Promise.all([assert.rejects(run(params)), asked.then(() => server.restart())]),
  };
  const expected = [];
  for (const [prompt, leave] of Object.entries(leaves)) {
    await leave({ prompt, cwd }, model.asked(model.requests.length + 1));
    // A call through the same server gives it time to notice the closed connection.
    await end((await server.get('/runs')).items[0]);
    expected.push(prompt);
    await until(`news of ${prompt}`, async () => (await inbox()).includes(prompt));
    assert.deepEqual(await inbox(), expected);
  }
});

test('consume withdraws a run before or after its end, and a resume undoes that', async () => {
  const { spawn, server, end, release, inbox } = await office();
  const [a, b] = [await spawn({ prompt: 'a' }), await spawn({ prompt: 'b' })];
  assertHas(await server.post(`/runs/${a.id}/consume`), { id: a.id, consumed: true });
  assertHas(await end(a), { consumed: true });
  await end(b);
  assert.deepEqual(await inbox(), ['b']);
  await times(2, () => server.post(`/runs/${b.handle}/consume`));
  assert.deepEqual([await inbox(), (await server.refresh(b)).consumed], [[], true]);

  release('again');
  assertHas(await server.resume(a, { prompt: 'again', wait_s: null }), { consumed: false });
  await server.result(a);
  assert.deepEqual(await inbox(), ['a']);
});

test('a batch makes all of its runs, in order and once, or none', async () => {
  const { server, cwd, batch } = await office();
  const post = (runs, more) => server.post('/runs/batch', { runs, ...more });
  const good = { prompt: 'a', cwd };
  await refused(post([good, { ...good, agent: 'nobody' }]), 'unknown_agent', /runs\[1\]/);
  await refused(post([good, { ...good, colour: 'red' }]), 'invalid_request', /colour/);
  await refused(post([good], { join: 'never' }), 'invalid_request', /join/);
  await refused(post([]), 'invalid_request');
  await refused(post(Array(101).fill(good)), 'too_large');
  assert.deepEqual(await server.all('/runs'), []);

  const [made, repeated] = await times(2, () => batch('abc', { idempotency_key: 'k' }));
  assert.deepEqual(
    made.map(({ description, handle, background }) => [description, handle, background]),
    [
      ['a', 'general-purpose', true],
      ['b', 'general-purpose-2', true],
      ['c', 'general-purpose-3', true],
    ],
  );
  assert.deepEqual(
    repeated.map(({ id }) => id),
    made.map(({ id }) => id),
  );
  await refused(batch('ab', { idempotency_key: 'k' }), 'idempotency_conflict');
  assert.equal((await post(Array(100).fill(good))).items.length, 100);
});

for (const [join, early, late] of [
  ['async', ['b'], ['b', 'a']],
  ['group', [], ['ba']],
  ['smart', [], ['ba']],
  [undefined, [], ['ba']],
]) {
  test(`a batch with join ${join ?? 'left out'} is reported ${early.length ? 'run by run' : 'as one'}`, async () => {
    const { batch, end, inbox } = await office();
    const [a, b] = await batch('ab', { join });
    await end(b);
    assert.deepEqual(await inbox(), early);
    await end(a);
    assert.deepEqual(await inbox(), late);
    await end((await batch('c', { join }))[0]);
    assert.deepEqual(await inbox(), [...late, 'c']);
  });
}

test('a group reports those that are done after partial_s and stragglers after straggler_s, across a restart', async () => {
  const { server, batch, end, inbox } = await office({
    config: { ...SHORT_LEASE, join: { partial_s: 1, straggler_s: 0.2 } },
  });
  const [a, b, c] = await batch('abc');
  await end(a);
  await server.restart();
  assert.deepEqual(await inbox(WAIT), ['a…']);
  await end(b);
  await until('the straggler', async () => (await inbox()).length === 2);
  await end(c);
  assert.deepEqual(await inbox(), ['a…', 'b…', 'c']);
});

test('a run that is consumed or purged leaves its group, and a group that is left empty goes', async () => {
  const { server, batch, end, inbox } = await office();
  const [a, b, c, d, e] = await batch('abcde');
  const consume = (run) => server.post(`/runs/${run.id}/consume`);
  await consume(a);
  for (const run of [a, b, c, d]) await end(run);
  await consume(b);
  await server.delete(`/runs/${c.id}?purge=true`);
  await end(e);
  assert.deepEqual(await inbox(), ['de']);
  await consume(d);
  assert.deepEqual(await inbox(), ['e']);
  await consume(e);
  assert.deepEqual(await inbox(), []);
});

test('an inbox belongs to one scope of one owner', async () => {
  const { spawn, server, cwd, end, inbox } = await office();
  await end(await spawn({ prompt: 'a', scope: 'editor' }));
  assert.deepEqual([await inbox(), await inbox('scope=editor'), await inbox('all=true')], [[], ['a'], ['a']]);
  const [{ id, owner, runs }] = (await server.get('/notifications?scope=editor')).items;
  const as = async (token) => server.as((await server.post('/tokens', token)).token);
  const [stranger, viewer] = [
    await as({ owner: 'ci', role: 'member', roots: [cwd] }),
    await as({ owner, role: 'viewer' }),
  ];
  const ack = { ids: [id], scope: 'editor' };

  assert.deepEqual((await stranger.get('/notifications?all=true')).items, []);
  assertHas(await stranger.post('/notifications/ack', ack), { acknowledged: 0 });
  await refused(stranger.post(`/runs/${runs[0].id}/consume`, { all: true }), 'not_found');
  await refused(viewer.post('/notifications/ack', ack), 'forbidden');
  await refused(server.post(`/runs/${runs[0].id}/consume`), 'foreign_scope');
  await refused(server.post('/notifications/ack', { ids: [id] }), 'foreign_scope', /editor/);
  assert.equal((await viewer.get('/notifications?scope=editor')).items.length, 1);
  assertHas(await server.post('/notifications/ack', ack), { acknowledged: 1 });
});
