// The tools of MCP servers: who gets them, and what becomes of a call when something fails.
import assert from 'node:assert/strict';
import {
  MCP_KEY,
  MCP_TOOLS,
  PNG,
  PROVIDER_KEY,
  SHORT_LEASE,
  agentFile,
  alive,
  assertHas,
  byPrompt,
  call,
  freePort,
  httpMcp,
  never,
  refused,
  say,
  script,
  sessionlessMcp,
  stdioMcp,
  test,
  until,
  world,
  writeFiles,
} from '../support/index.mjs';

const use = (tool, args) => call(`mcp__docs__${tool}`, args);
const allOf = (server) => MCP_TOOLS.map((tool) => `mcp__${server}__${tool}`);
const offered = (request) => request.toolNames.filter((name) => name.startsWith('mcp__'));
const warningsOf = (run) => run.warnings.filter((warning) => warning.includes('MCP'));

/** A world whose one MCP server is `docs`, and whose model makes `calls` and then answers. */
const worldWith = (docs, calls, config) =>
  world(script(...calls, say('done')), { config: { mcp: { docs: docs.table }, ...config } });

const KINDS = { stdio: stdioMcp, 'HTTP with JSON': httpMcp, 'HTTP with events': () => httpMcp({ streams: true }) };

for (const [kind, start] of Object.entries(KINDS)) {
  test(`${kind}: text, images and errors reach the model`, async () => {
    const { run, model, server } = await worldWith(await start(), [
      use('shout', { text: 'né' }),
      use('fail'),
      use('draw'),
    ]);
    const done = await run();
    assertHas(done, { outcome: 'completed', tool_uses: 3 });
    assert.deepEqual(model.last.results, ['NÉ', 'no such row', '[image 1]']);
    assert.ok(JSON.stringify(model.last.body).includes(PNG));
    const results = (await server.transcript(done)).filter(({ role }) => role === 'tool');
    assert.deepEqual(
      results.map((result) => Boolean(result.is_error)),
      [false, true, false],
    );
  });

  test(`${kind}: a call that breaks or hangs is an error, is not repeated, and the next one works`, async () => {
    const docs = await start();
    docs.table.timeout_s = 4;
    const { run, model } = await worldWith(docs, [use('die'), use('hang'), use('shout', { text: 'back' })]);
    assertHas(await run(), { outcome: 'completed' });
    const [died, hung, next] = model.last.results;
    assert.match(died, /^(?!.*timed out).*may have taken effect/);
    assert.match(hung, /timed out after 4 s/);
    assert.deepEqual([next, docs.calls()], ['BACK', ['die', 'hang', 'shout']]);
  });

  test(`${kind}: a call that kill -9 interrupts is not repeated`, async () => {
    const docs = await start();
    const { spawn, server, model } = await worldWith(docs, [use('hang'), use('shout', { text: 'on' })], SHORT_LEASE);
    const run = await spawn();
    await until('the call', () => docs.calls().length);
    await server.restart();
    assertHas(await server.result(run), { outcome: 'completed' });
    assert.match(model.last.results[0], /interrupted/i);
    assert.deepEqual([model.last.results[1], docs.calls()], ['ON', ['hang', 'shout']]);
  });
}

for (const [ending, end] of Object.entries({
  stop: (server, run) => server.stop(run),
  'kill -9': (server) => server.kill(),
})) {
  test(`${ending} ends a busy server's process`, async () => {
    const docs = stdioMcp();
    const { spawn, server, model } = await worldWith(docs, [use('about'), use('hang')]);
    const run = await spawn();
    await until('the call', () => docs.calls().includes('hang'));
    const { pid } = JSON.parse(model.last.results[0]);
    assert.ok(alive(pid));
    await end(server, run);
    await until('the process to end', () => !alive(pid));
  });
}

test('a process serves one run, starts outside its workspace, and gets no key but its own', async () => {
  const { run, model, server, cwd } = await worldWith(stdioMcp(), [use('about'), use('about')]);
  const about = async () => {
    await run({ env: { OF_THE_RUN: 'yes' } });
    return model.last.results.map((result) => JSON.parse(result));
  };
  const [[first, again], [other]] = [await about(), await about()];
  assert.deepEqual([again.pid === first.pid, other.pid === first.pid], [true, false]);
  assertHas(first, { cwd: server.userHome, env: { MCP_KEY, AGENT_WORKSPACE: cwd, PATH: process.env.PATH } });
  assert.doesNotMatch(JSON.stringify(first.env), new RegExp(`${PROVIDER_KEY}|SUBAGENTD_|DATABASE_URL|OF_THE_RUN`));
  await until('the processes to end', () => !alive(first.pid) && !alive(other.pid));
});

test('an HTTP session is renewed when the server forgets it, and ended with the run', async () => {
  const docs = await httpMcp();
  const afterForgetting = () => {
    docs.sessions.clear();
    return use('shout', { text: 'b' });
  };
  const { run, model } = await worldWith(docs, [use('shout', { text: 'a' }), afterForgetting]);
  await run();
  assert.deepEqual([model.last.results, docs.calls().length], [['A', 'B'], 2]);
  await until('the session to end', () => docs.sessions.size === 0);
});

test('an HTTP server with no handshake gets the arguments that it asks for in headers', async () => {
  const { run, model } = await worldWith(await sessionlessMcp(), [use('where', { region: 'north' })]);
  await run();
  assert.deepEqual(model.last.results, ['north']);
});

test('an agent file and a spawn choose among the servers and their tools', async () => {
  const mcp = { db: (await httpMcp()).table, docs: stdioMcp().table };
  const { run, model } = await world(script(say('ok')), { config: { mcp } });
  for (const [header, expected, params] of [
    ['', [...allOf('db'), ...allOf('docs')]],
    ['tools: read', [...allOf('db'), ...allOf('docs')]],
    ['tools: none', []],
    ['tools: read, ext:docs/shout', ['mcp__docs__shout']],
    ['tools: mcp__db, mcp__docs__fail', [...allOf('db'), 'mcp__docs__fail']],
    ['extensions: docs', allOf('docs')],
    ['extensions: false', []],
    ['exclude_extensions: docs', allOf('db')],
    ['extensions: db, docs\nexclude_extensions: db', allOf('docs')],
    ['extensions: db\ndisallowed_tools: mcp__db__shout', allOf('db').slice(1)],
    ['tools: ext:docs\nisolated: true', []],
    ['', [], { isolated: true }],
  ]) {
    assert.deepEqual(warningsOf(await run({ definition: agentFile(header), ...params })), []);
    assert.deepEqual(offered(model.last), expected, header);
  }
});

test('a tool that was not offered cannot be called', async () => {
  const docs = stdioMcp();
  const { run } = await worldWith(docs, [use('about'), use('shout', { text: 'a' })]);
  await run({ definition: agentFile('tools: ext:docs/shout') });
  assert.deepEqual(docs.calls(), ['shout']);
});

test('members, read-only runs and their children get only the shared servers', async () => {
  const mcp = { db: stdioMcp().table, docs: { ...stdioMcp().table, shared: true } };
  const delegate = script(call('Agent', { prompt: 'Help.', description: 'Help', subagent_type: 'child' }), say('ok'));
  const files = { '.pi/agents/child.md': agentFile(), '.pi/agents/parent.md': agentFile('tools: read, Agent') };
  const { server, cwd, model } = await world(byPrompt({ Delegate: delegate }), { config: { mcp }, files });
  const { token } = await server.post('/tokens', { owner: 'ann', role: 'member', roots: [cwd] });
  for (const [client, sandbox, expected] of [
    [server, undefined, [...allOf('db'), ...allOf('docs')]],
    [server, 'read-only', allOf('docs')],
    [server.as(token), undefined, allOf('docs')],
  ]) {
    await client.result(await client.post('/runs', { prompt: 'Delegate.', agent: 'parent', cwd, sandbox }));
    const requests = model.requests.splice(0);
    assert.deepEqual(
      requests.map(({ prompts }) => prompts[0]),
      ['Delegate.', 'Help.', 'Delegate.'],
    );
    for (const request of requests) assert.deepEqual(offered(request), expected);
  }
});

test('a call waits for approval when its file asks for that', async () => {
  const docs = stdioMcp();
  const { spawn, server } = await worldWith(docs, [use('shout', { text: 'a' })]);
  const run = await spawn({ definition: agentFile('ask_tools: mcp__docs') });
  const { call_id } = await until('the question', async () => (await server.refresh(run)).pending_calls[0]);
  assert.deepEqual(docs.calls(), []);
  await server.post(`/runs/${run.id}/approve`, { call_id, allow: true });
  await server.result(run);
  assert.deepEqual(docs.calls(), ['shout']);
});

test('a server that is down is a warning that names the cause and no key', async () => {
  const wrong = 'wrong-key-0123456789';
  const mcp = {
    absent: { command: 'no-such-program' },
    closed: { url: `http://127.0.0.1:${await freePort()}/mcp?key=${wrong}` },
    crashing: { command: 'sh', args: ['-c', 'echo "bad key $KEY" >&2; exit 9'], env: { KEY: wrong } },
    docs: stdioMcp().table,
    locked: { ...(await httpMcp()).table, headers: { authorization: `Bearer ${wrong}` } },
  };
  const { run, model, server } = await world(script(say('ok')), { config: { mcp } });
  const done = await run();
  const warnings = warningsOf(done);
  assert.deepEqual([done.outcome, warnings.length, offered(model.last)], ['completed', 4, allOf('docs')]);
  [/`absent`.*no-such-program/, /`closed`.*refused/, /`crashing`.*9.*bad key/, /`locked`.*401/].forEach((cause, at) =>
    assert.match(warnings[at], cause),
  );
  assert.ok(!`${warnings}${server.log}`.includes(wrong));
  assert.deepEqual(warningsOf(await run({ definition: agentFile('extensions: docs') })), []);
});

test('a server that never answers does not hold up runs, and one that comes back is used', async () => {
  const docs = stdioMcp();
  const { command, args, env } = docs.table;
  const late = {
    command: 'sh',
    args: ['-c', 'until [ -e go ]; do sleep 0.05; done; exec "$@"', '-', command, ...args],
    env,
  };
  const { run, model, server } = await worldWith({ table: late }, [], { intervals: { mcp_listing_s: 1 } });
  assert.match(warningsOf(await run())[0], /`docs`.*not answered/);
  writeFiles(server.userHome, { go: '' });
  await until('its tools', async () => warningsOf(await run()).length === 0);
  assert.deepEqual(offered(model.last), allOf('docs'));
});

test('a member cannot speak to a run that has a server which is not shared', async () => {
  const { server, run, spawn, cwd } = await world(byPrompt({ Wait: never }), {
    config: { mcp: { db: stdioMcp().table } },
  });
  const member = server.as((await server.post('/tokens', { owner: 'ann', role: 'member', roots: [cwd] })).token);
  const { id } = await run({ owner: 'ann' });
  for (const [action, params] of Object.entries({
    resume: { prompt: 'More.' },
    fork: { prompt: 'More.' },
    steer: { message: 'More.' },
  }))
    await refused(member.post(`/runs/${id}/${action}`, params), 'forbidden');

  await spawn({ owner: 'ann', name: 'live', prompt: 'Wait.' });
  await refused(member.post('/mentions', { text: '@live More.' }), 'forbidden', /not shared/);
  const team = `/teams/${(await server.post('/teams', { owner: 'ann', cwd })).id}`;
  await server.post(`${team}/members`, { name: 'trusted', task: 'Go.' });
  await member.post(`${team}/members`, { name: 'own', task: 'Go.' });
  await refused(member.post(`${team}/messages`, { to: 'trusted', message: 'More.' }), 'forbidden', /not shared/);
  await member.post(`${team}/messages`, { to: 'own', message: 'More.' });
});
