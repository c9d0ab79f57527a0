// The event streams.
import assert from 'node:assert/strict';
import {
  APIS,
  assertHas,
  bash,
  call,
  count,
  EventStream,
  gate,
  inOrder,
  latch,
  paced,
  refused,
  say,
  script,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

const types = (events) => events.map(({ type }) => type);
const after = (id) => `after=${encodeURIComponent(id)}`;
const endOf = (stream, run) => stream.first('run.finished', ({ run_id }) => run_id === run.id);

test("a run's events tell its story, each with the run as it was then", async () => {
  const { run, server } = await world(script(call('read', { path: 'note' }, { text: 'Looking.' }), say('Found.')), {
    files: { note: 'noted' },
  });
  const stream = await server.events();
  const done = await run();
  await endOf(stream, done);
  const story = stream.stored.filter(({ type }) => type !== 'run.usage' && type.startsWith('run.'));
  const { call_id } = story[2].calls[0];
  assertHas(story, {
    length: 7,
    0: { type: 'run.created', run: { id: done.id, turns: 0, outcome: null } },
    1: { type: 'run.started', run: { phase: 'running', turns: 0 } },
    2: { type: 'run.message', turn: 1, text: 'Looking.' },
    3: { type: 'run.tool_started', call_id, tool: 'read', args: { path: 'note' } },
    4: { type: 'run.tool_finished', call_id, is_error: false, preview: 'noted' },
    5: { type: 'run.message', turn: 2, text: 'Found.', calls: [] },
    6: { type: 'run.finished', run: done },
  });
  for (const [at, event] of stream.list.entries()) {
    assertHas(stream.frames[at], { event: event.type, id: event.id ?? undefined });
    assertHas(event, { scope: 'default', run_id: done.id });
    assert.match(event.at, /^\d{4}-.*Z$/);
  }
});

test('both streams replay from any id exactly what was sent live', async () => {
  const { run, server } = await world(script(bash('echo hi'), say('first'), say('second')));
  const live = await server.events('/events?types=run');
  const done = await server.resume(await run());
  await live.first('run.finished', ({ run }) => run.invocation === 2);
  for (const [at, id] of ['0', ...live.stored.map(({ id }) => id)].entries()) {
    const rest = live.stored.slice(at);
    const ofRun = await server.events(`/runs/${done.id}/events?after=0`, { 'last-event-id': id });
    const ofScope = await server.events(`/events?types=run&${after(id)}`);
    await Promise.all([ofRun.ended, until('the replay', () => ofScope.list.length >= rest.length)]);
    assert.deepEqual([ofRun.list, ofScope.list], [rest, rest]);
    ofScope.close();
  }
  await refused(server.events('/events?after=nonsense'), 'invalid_cursor');
});

test("a scope's stream starts now, and a run's stream at the run's first event", async () => {
  const answer = gate();
  const { spawn, server, model } = await world(script(call('ls'), answer.hold(say('done'))));
  const run = await spawn();
  await model.asked(2);
  const [ofScope, ofRun] = [
    await server.events('/events?types=run'),
    await server.events(`/runs/${run.handle}/events`),
  ];
  answer.open();
  await Promise.all([ofRun.ended, endOf(ofScope, run)]);
  assert.deepEqual(types(ofScope.stored).sort(), ['run.finished', 'run.message', 'run.usage']);
  assert.deepEqual(ofRun.stored, await server.history(run));
});

test('a stream is filtered by scope, type and folder, live and in replay', async () => {
  const { run, server, cwd } = await world(script(call('ls'), say('done')), {
    files: { 'app/src/keep': '', 'apple/keep': '' },
  });
  const expected = {
    'types=run.finished': ['apple', 'last'],
    'types=run.finished&scope=editor': ['editor'],
    'types=run.finished&all=true': ['editor', 'apple', 'last'],
    [`types=run.finished&cwd=${cwd}/app`]: ['last'],
    [`types=run.tool,run.created&cwd=${cwd}/app`]: ['last', 'run.tool_started', 'run.tool_finished'],
  };
  const open = (from) => Promise.all(Object.keys(expected).map((query) => server.events(`/events?${query}${from}`)));
  const live = await open('');
  await run({ prompt: 'editor', scope: 'editor' });
  await run({ prompt: 'apple', cwd: `${cwd}/apple` });
  await run({ prompt: 'last', cwd: `${cwd}/app/src` });
  for (const streams of [live, await open('&after=0')]) {
    for (const [at, [query, labels]] of Object.entries(expected).entries()) {
      await until(query, () => streams[at].list.length >= labels.length);
      assert.deepEqual(
        streams[at].list.map(({ run, type }) => run?.description ?? type),
        labels,
        query,
      );
    }
  }
});

test('the event_cursor of a list or a transcript continues exactly where it stood', async () => {
  const { run, server } = await world(script(say('first'), say('second')));
  const done = await run();
  const pages = [await server.get('/runs'), await server.get(`/runs/${done.id}/transcript`)];
  const before = await server.history(done);
  await server.resume(done);
  const since = (await server.history(done)).slice(before.length);
  for (const { event_cursor } of pages) {
    const stream = await server.events(`/events?types=run&${after(event_cursor)}`);
    await endOf(stream, done);
    assert.deepEqual(stream.list, since);
  }
});

test('a list and the stream from its cursor hold each run once, however busy the server is', async () => {
  const { spawn, server } = await world(script(say('ok')));
  const pages = [];
  await times(4, async () => {
    for (let round = 0; round < 6; round += 1)
      pages.push((await Promise.all([spawn(), server.get('/runs'), spawn()]))[1]);
  });
  const last = await spawn();
  for (const { items, event_cursor } of pages) {
    const stream = await server.events(`/events?types=run.created&${after(event_cursor)}`);
    await stream.first('run.created', ({ run_id }) => run_id === last.id);
    const seen = [...items.map(({ id }) => id), ...stream.list.map(({ run_id }) => run_id)];
    assert.deepEqual([seen.length, new Set(seen).size], [49, 49]);
  }
});

for (const api of APIS) {
  test(`thinking and text stream as merged deltas that are not stored (${api})`, async () => {
    const [text, thinking, ending] = ['né 日本 🙂 '.repeat(100), 'Let me see. '.repeat(20), gate()];
    const { spawn, server } = await world(script(ending.holdEnding(say(text, { thinking, chunks: 500 }))), { api });
    const [stream, run] = [await server.events(), await spawn()];
    await until('the whole text, before the reply ends', () => stream.deltas() === text);
    assert.deepEqual(await server.get(`/runs/${run.id}/draft`), { turn: 1, text });
    ending.open();
    await endOf(stream, run);
    assert.deepEqual(await server.get(`/runs/${run.id}/draft`), { turn: 2, text: '' });
    assert.deepEqual([stream.deltas('thinking'), stream.deltas()], [thinking, text]);
    let offset = 0;
    for (const delta of stream.of('run.delta').filter(({ kind }) => kind === 'text')) {
      assertHas(delta, { turn: 1, offset });
      offset += [...delta.text].length;
    }
    assert.ok(stream.of('run.delta').length < 200);
    assert.ok(!types(await server.history(run)).includes('run.delta'));
  });
}

test('the draft of a model call that has failed is void', async () => {
  const breaking = latch();
  const deliver = ({ content }, wire) => Promise.all([wire.write(content), breaking.opened]).then(wire.cut);
  const { spawn, server } = await world(script(say('Half', { deliver })), { config: { retry: { base_s: 600 } } });
  const [stream, run] = [await server.events(), await spawn()];
  const draft = async () => (await server.get(`/runs/${run.id}/draft`)).text;
  await until('the draft', async () => (await draft()) === 'Half');
  breaking.open();
  await stream.first('run.retrying');
  assert.equal(await draft(), '');
});

test('a large event reaches a subscriber on another node whole, deltas too', async () => {
  const [text, ending] = ['日本語 '.repeat(10_000), gate()];
  const { spawn, addNode, model } = await world(
    inOrder(paced(say('warming up', { chunks: 10 }), 50), ending.holdEnding(say(text, { chunks: 1 }))),
  );
  const other = await addNode();
  const stream = await other.events();
  const run = await other.result(await spawn());
  await spawn({ prompt: 'Again.' });
  await model.asked(2);
  await until('the deltas', () => stream.deltas().endsWith(text));
  ending.open();
  assertHas(await stream.first('run.finished', ({ run_id }) => run_id !== run.id), { run: { result: text } });
});

test('while three nodes commit at once, live and reconnecting subscribers get every event once, in one order', async () => {
  const { server, addNode, cwd } = await world(script(call('ls'), say('done')), {
    config: { limits: { max_background: 30 } },
  });
  const nodes = [server, ...(await times(2, () => addNode()))];
  const live = await times(3, (n) => nodes[n].events('/events?types=run'));
  const spawning = times(90, (n) => nodes[n % 3].post('/runs', { prompt: 'Go.', cwd }));
  const complete = (events) => count(types(events).join(), 'run.finished') === 90;
  const roaming = [];
  for (let hop = 0; !complete(roaming); hop += 1) {
    const stream = await nodes[hop % 3].events(`/events?types=run&${after(roaming.at(-1)?.id ?? 0)}`);
    await until('the next event', () => stream.stored.length);
    stream.close();
    roaming.push(...stream.stored.slice(0, 37));
  }
  await spawning;
  const replay = await server.events('/events?types=run&after=0');
  await until('every end', () => [replay, ...live].every(({ list }) => complete(list)));
  assert.equal(new Set(replay.list.map(({ id }) => id)).size, replay.list.length);
  for (const seen of [roaming, ...live.map(({ stored }) => stored)]) assert.deepEqual(seen, replay.list);
});

test('a subscriber that does not read holds up no run, and misses nothing when it reads on', async () => {
  const { run, server } = await world(script(say('x'.repeat(500_000))));
  const unread = await fetch(`${server.url}/v1/events`, { headers: { authorization: `Bearer ${server.token}` } });
  for (let n = 0; n < 20; n += 1) assertHas(await run(), { outcome: 'completed' });
  const stream = new EventStream(unread, new AbortController());
  await until('every end', () => stream.of('run.finished').length === 20);
  assert.equal(stream.of('run.message').length, 20);
});

test("a scope's live stream has every event in order while spawns and steps share commits", async () => {
  const { run, server } = await world(script(call('ls', {}), call('ls', {}), say('ok')));
  const [{ event_cursor }, live] = [await server.get('/runs'), await server.events()];
  await times(12, async () => {
    for (let round = 0; round < 6; round += 1) await run();
  });
  const last = await run();
  const replayed = await server.events(`/events?${after(event_cursor)}`);
  await Promise.all([live, replayed].map((stream) => endOf(stream, last)));
  const idsOf = (stream) => stream.stored.map(({ id }) => id);
  assert.equal(live.of('run.finished').length, 12 * 6 + 1);
  assert.deepEqual(idsOf(live), idsOf(replayed));
});
