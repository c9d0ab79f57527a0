// The TypeScript client, against a real server and a network that fails.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import {
  createClient,
  serveApprovals,
  serveTools,
  SubagentdError,
  toolSpecs,
} from '../../clients/typescript/src/index.js';
import { splitter } from '../../clients/typescript/src/stream.js';
import { printed } from '../support/docs.mjs';
import {
  afterTest,
  assertHas,
  bash,
  byPrompt,
  call,
  freePort,
  gate,
  inBackground,
  latch,
  LEAD,
  listen,
  never,
  PATIENCE_S,
  pendingCall,
  root,
  say,
  scratch,
  script,
  SHORT_LEASE,
  TcpProxy,
  test,
  times,
  together,
  TOKEN,
  until,
  world,
} from '../support/index.mjs';

/** A world with a client that reaches it through `link`, and the outages that the client reported. */
async function connected(replies, options) {
  const base = await world(replies, options);
  const link = await TcpProxy.start(base.server.port);
  const news = [];
  const client = createClient({
    url: `127.0.0.1:${link.port}/v1/`,
    token: `${TOKEN}\n`,
    onAway: () => news.push('away'),
    onBack: () => news.push('back'),
  });
  return { ...base, link, client, news, signal: lifetime().signal };
}

function lifetime() {
  const life = new AbortController();
  afterTest(() => life.abort());
  return life;
}

/** Reads an iterator in the background. */
function collect(iterator) {
  const items = [];
  const done = (async () => {
    for await (const item of iterator) items.push(item);
    return items;
  })();
  return { items, done };
}

const storedIds = (events) => events.flatMap(({ id }) => id ?? []);

test("a client runs an agent in its scope, pages through lists, and throws the server's refusals", async () => {
  const { server, cwd } = await world(script(say('héllo 🌍')));
  const client = createClient({ url: server.url, token: TOKEN, scope: '/my project' });
  const runs = await times(3, () => client.call('runs.spawn', { prompt: 'Go.', cwd, wait_s: PATIENCE_S }));
  assertHas(runs[0], { result: 'héllo 🌍', scope: '/my project' });
  const listed = await collect(client.list('runs.list', { limit: 2 })).done;
  assert.deepEqual(listed.map(({ id }) => id).sort(), runs.map(({ id }) => id).sort());

  const refusal = { name: 'SubagentdError', code: 'unknown_agent', status: 422, message: /general-purpose/ };
  await assert.rejects(client.call('runs.spawn', { prompt: 'Go.', cwd, agent: 'nobody' }), refusal);
  await assert.rejects(client.events({ run: 'nobody' }).next(), { code: 'not_found' });
  const stranger = createClient({ url: server.url, token: 'wrong' });
  await assert.rejects(stranger.call('runs.list'), { code: 'unauthenticated' });
  await assert.rejects(stranger.events({ after: '0' }).next(), { code: 'unauthenticated' });
});

test('a wrong address or token is named as such, and the token is never quoted', async () => {
  assert.throws(() => createClient({ url: 'ftp://here', token: TOKEN }), /address must look like/);
  assert.throws(() => createClient({}), /`token` must be/);
  assert.throws(
    () => createClient({ token: 'sec\nret' }),
    ({ message }) => !message.includes('ret'),
  );

  const url = `http://127.0.0.1:${await freePort()}`;
  const error = await createClient({ url, token: TOKEN, patienceMs: 0 })
    .call('runs.list')
    .catch((error) => error);
  assert.ok(error instanceof SubagentdError);
  assert.match(error.message, new RegExp(`^No subagentd server answers at ${url} \\(ECONNREFUSED\\)`));

  const other = http.createServer((_, response) => response.end('<html>'));
  afterTest(() => other.close().closeAllConnections());
  const misled = createClient({ url: `127.0.0.1:${await listen(other)}`, token: TOKEN });
  await assert.rejects(misled.call('runs.list'), { code: 'not_subagentd' });
  await assert.rejects(misled.events({ after: '0' }).next(), { code: 'not_subagentd' });
});

test('a spawn whose answer is lost starts one run, also when it is repeated after the client gave up', async () => {
  const { client, link, server, cwd, news } = await connected(script(say('ok')));
  const [run] = await Promise.all([client.call('runs.spawn', { prompt: 'One.', cwd }), link.lose('reply', 'One.')]);
  assert.deepEqual(news, ['away', 'back']);

  const params = { prompt: 'Two.', cwd };
  const impatient = client.call('runs.spawn', params, { patienceMs: 0 }).catch((error) => error);
  const [error] = await Promise.all([impatient, link.lose('reply', 'Two.')]);
  assert.equal(error.code, 'unavailable');
  const again = await client.call('runs.spawn', { ...params, idempotency_key: error.idempotencyKey });
  assert.deepEqual(
    (await server.all('/runs')).map(({ id }) => id),
    [again.id, run.id],
  );
});

test('a call that could act twice is not repeated', async () => {
  const { client, link, server } = await connected(never);
  const before = await server.all('/tokens');
  const creating = client.call('tokens.create', { owner: 'once', role: 'viewer' });
  await Promise.all([assert.rejects(creating, { code: 'unavailable' }), link.lose('reply', 'once')]);
  assert.equal((await server.all('/tokens')).length, before.length + 1);
});

test('events go on across an outage with none lost or repeated, even if none had come before it', async () => {
  const { client, link, server, run, news, signal } = await connected(script(bash('true'), say('ok')));
  await run();
  const opening = link.delay('GET /v1/events');
  const { items } = collect(client.events({ types: ['run.'] }, { signal }));
  await (
    await opening
  )();

  const expected = [];
  for (const outages of [1, 2]) {
    link.cut();
    await until('the outage to be reported', () => news.at(-1) === 'away');
    expected.push(...storedIds(await server.history(await run())));
    link.restore();
    await until('the missed events', () => items.at(-1)?.id === expected.at(-1));
    assert.equal(news.join(), Array(outages).fill('away,back').join());
  }
  assert.deepEqual(storedIds(items), expected);
});

test("a run's events and a wait for its result outlast a shutdown of the server, and end with the run", async () => {
  const held = gate();
  const config = { cluster: { ...SHORT_LEASE.cluster, drain_s: 0 } };
  const { client, server, spawn, model } = await connected(script(bash('true'), held.hold(say('ok'))), { config });
  const run = await spawn();
  const [all, tools] = [undefined, ['run.tool']].map((types) => collect(client.events({ run: run.handle, types })));
  const result = client.call('runs.result', { run: run.id, wait_s: 100 }, { patienceMs: Infinity });
  await model.asked(2);
  await until('both streams', () => all.items.length > 0 && tools.items.length > 0);
  await server.kill('SIGTERM');
  await server.start();
  held.open();

  assert.deepEqual(storedIds(await all.done), storedIds(await server.history(run)));
  assert.deepEqual(
    (await tools.done).map(({ type }) => type),
    ['run.tool_started', 'run.tool_finished'],
  );
  assertHas(await result, { result: 'ok' });
});

test("a stream's events are the same wherever its bytes are cut", async () => {
  const bytes = Buffer.from(
    ': hello\n\nevent: a\nid: 1\ndata: {"text":"é🌍\u2028"}\n\ndata:{"text":"data: b"}\r\n\r\n',
  );
  for (let first = 0; first <= bytes.length; first++) {
    for (let second = first; second <= bytes.length; second++) {
      const pieces = [bytes.subarray(0, first), bytes.subarray(first, second), bytes.subarray(second)];
      const texts = pieces.flatMap(splitter()).map((data) => JSON.parse(data).text);
      assert.deepEqual(texts, ['é🌍\u2028', 'data: b']);
    }
  }
});

test('watch gives every listed run and then each change, leaves children out, and ends quietly', async () => {
  const replies = byPrompt({ Lead: script(inBackground('Child.'), say('ok')) });
  const { client, run } = await connected(replies, { files: LEAD });
  const earlier = await times(3, () => run());
  const life = lifetime();
  const { items, done } = collect(client.watch({ limit: 2 }, { signal: life.signal }));
  await until('the list', () => items.length === 3);
  const lead = await run({ agent: 'lead', prompt: 'Lead.' });
  await until('its end', () => items.at(-1).id === lead.id && items.at(-1).outcome === 'completed');
  life.abort();
  assert.deepEqual(new Set((await done).map(({ id }) => id)), new Set([...earlier, lead].map(({ id }) => id)));
});

test('plain functions serve as tools: text, JSON, too much and errors all reach the model', async () => {
  const tools = {
    greet: ({ name }, { run }) => `Hello ${name}, from @${run.handle}`,
    count: { description: 'Counts', execute: async () => ({ problems: 2 }) },
    flood: () => `x${'🌍'.repeat(5_000_000)}`,
    fail() {
      throw new Error('no such buffer');
    },
  };
  const calls = together(call('greet', { name: 'you' }), call('count'), call('flood'), call('fail'));
  const { client, run, model, signal } = await connected(script(calls, say('ok')));
  serveTools(client, tools, { signal });
  assertHas(await run({ client_tools: toolSpecs(tools) }), { result: 'ok' });
  const [greeting, counted, flood, failure] = model.last.results;
  assert.deepEqual([greeting, counted], ['Hello you, from @general-purpose', '{"problems":2}']);
  assert.match(flood, /^x🌍🌍/);
  assert.match(failure, /no such buffer/);
});

test('a tool runs once though the server restarts before its answer', async () => {
  const { client, spawn, server, model, signal } = await connected(script(call('slow'), say('ok')));
  const [answer, asked] = [latch(), []];
  const tools = { slow: (args) => (asked.push(args), answer.opened.then(() => 'at last')) };
  const run = await spawn({ client_tools: toolSpecs(tools) });
  await pendingCall(server, run);
  serveTools(client, tools, { signal });
  await until('the call', () => asked.length);
  await server.kill();
  answer.open();
  await server.start();
  await server.result(run);
  assert.deepEqual([asked.length, model.last.results], [1, ['at last']]);
});

test('an approval that is answered elsewhere is withdrawn, and a refusal carries its reason', async () => {
  const { client, spawn, server, model, signal } = await connected(script(bash('echo 1'), bash('echo 2'), say('ok')));
  let first;
  const decide = (call, asker) => {
    if (first) return { allow: false, reason: 'not today' };
    first = { ...call, ...asker };
    return new Promise(() => {});
  };
  serveApprovals(client, decide, { signal });
  const run = await spawn({ ask_tools: ['bash'] });
  await until('the question', () => first);
  await server.post(`/runs/${run.id}/approve`, { call_id: first.call_id, allow: true });
  await server.result(run);
  assert.ok(first.signal.aborted);
  assert.match(model.last.results.join(), /^1\s*,.*not today/s);
});

test('serving ends with the error of a `decide` that throws', async () => {
  const { client, spawn } = await connected(script(bash('true')));
  await spawn({ ask_tools: ['bash'] });
  await assert.rejects(
    serveApprovals(client, () => Promise.reject(new Error('no window'))),
    /no window/,
  );
});

test("the docs' editor lists its agents, follows them across a reload, approves a call and serves a tool", async () => {
  const source = printed('typescript', 'js');
  assert.ok(source.split('\n').length < 40);
  const extension = scratch({ 'extension.mjs': source, 'node_modules/@subagentd/.keep': '' });
  fs.symlinkSync(path.join(root, 'clients/typescript'), path.join(extension, 'node_modules/@subagentd/client'));
  const { activate } = await import(path.join(extension, 'extension.mjs'));
  const replies = script(bash('echo built'), call('diagnostics', { path: 'a.ts' }), say('ok'));
  const { server, cwd, model } = await world(replies);

  function open(confirm) {
    const life = lifetime();
    const window = { agents: {}, commands: {}, questions: [], statuses: [] };
    const editor = {
      projectFolder: cwd,
      settings: { url: server.url, token: TOKEN },
      setStatus: (text) => window.statuses.push(text),
      addCommand: (name, command) => (window.commands[name] = command),
      showAgent: (id, state) => (window.agents[id] = state),
      confirm: (...question) => (window.questions.push(question), confirm),
      diagnostics: (path) => [`${path}:1 unused import`],
    };
    const active = activate(editor, life.signal);
    return { ...window, close: () => (life.abort(), active) };
  }

  const before = open(new Promise(() => {}));
  const { id } = await before.commands['Start an agent']('Make the build clean.');
  await until('the question', () => before.agents[id] === 'waiting' && before.questions.length);
  await before.close();

  await server.kill();
  const after = open(true);
  assert.match(await until('the outage to show', () => after.statuses[0]), /^No subagentd server answers/);
  await server.start();
  await until('the end', () => after.agents[id] === 'completed');
  assert.deepEqual(after.questions, [['Allow bash?', '{"command":"echo built"}']]);
  assert.deepEqual(
    model.last.results.map((text) => text.trim()),
    ['built', '["a.ts:1 unused import"]'],
  );
  assert.equal(after.statuses.at(-1), '');
  await after.close();
});
