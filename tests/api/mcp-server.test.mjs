// subagentd as an MCP server, at /mcp and as `subagentd mcp`, with the official SDK as the client.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import {
  AWAIT_GO,
  PATIENCE_S,
  SHORT_LEASE,
  Server,
  TcpProxy,
  afterTest,
  agentFile,
  assertHas,
  bash,
  binary,
  freshDatabase,
  gate,
  never,
  say,
  scratch,
  script,
  startModel,
  test,
  until,
  world,
} from '../support/index.mjs';

const TOOLS = [
  ...['Agent', 'get_subagent_result', 'steer_subagent', 'stop_subagent', 'list_subagents'],
  ...['spawn', 'relation', 'dismiss', 'task', 'send', 'list', 'note', 'board'].map((verb) => `team_${verb}`),
];
/** The protocol with a handshake, and the one without. */
const ERAS = { '2025-11-25': 'legacy', '2026-07-28': { pin: '2026-07-28' } };

async function connect(transport, mode = 'legacy') {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
  afterTest(() => void client.close());
  await client.connect(transport);
  /** The text of a result, which starts with `!` if that is an error. */
  const use = async (name, args, options) => {
    const { content, isError } = await client.callTool(
      { name, arguments: args },
      { timeout: 2 * PATIENCE_S * 1000, ...options },
    );
    return (isError ? '!' : '') + content[0].text;
  };
  return { client, use };
}

const overHttp = ({ url, token }, { cwd = '', scope = '' }, options) =>
  new StreamableHTTPClientTransport(new URL(`${url}/mcp?${new URLSearchParams({ scope, cwd })}`), {
    requestInit: { headers: { authorization: `Bearer ${token}` } },
    ...options,
  });

const overStdio = (server, { cwd, scope }, env = { SUBAGENTD_URL: server.url }) =>
  new StdioClientTransport({
    command: binary,
    args: ['mcp', ...(scope ? ['--scope', scope] : [])],
    env: { ...server.env, ...env },
    stderr: 'ignore',
    cwd,
  });

const PING = { jsonrpc: '2.0', id: 1, method: 'ping' };
const post = (client, { path = '/mcp', body = PING, ...headers } = {}) =>
  client.call('POST', path, body, { accept: 'application/json, text/event-stream', ...headers });

for (const [way, transport] of Object.entries({ HTTP: overHttp, stdio: overStdio })) {
  for (const [version, mode] of Object.entries(ERAS)) {
    test(`over ${way}, ${version}: an agent works in the folder and the scope, and its progress is reported`, async () => {
      const files = { '.claude/agents/poet.md': agentFile() };
      const { server, cwd, write } = await world(script(bash(AWAIT_GO), say('A verse.')), { files });
      const { client, use } = await connect(transport(server, { cwd, scope: 'my editor' }), mode);
      assert.equal(client.getNegotiatedProtocolVersion(), version);
      const { tools } = await client.listTools();
      assert.deepEqual(
        tools.map(({ name }) => name),
        TOOLS,
      );
      assert.match(tools[0].description, /- poet/);
      assert.deepEqual([tools[0].annotations, tools[1].annotations], [{ readOnlyHint: false }, { readOnlyHint: true }]);

      const reports = [];
      const answer = use('Agent', { subagent_type: 'poet', prompt: 'Go.' }, { onprogress: (it) => reports.push(it) });
      await until('progress', () => reports.some(({ message }) => /^@poet, 1\/200 turns: /.test(message)));
      assert.ok(reports.slice(1).every(({ progress }, at) => progress > reports[at].progress));
      write({ go: '' });
      assert.match(await answer, /^\S+ completed \(poet @poet\)[^]*\n\nA verse\.$/);
      assert.deepEqual(
        (await server.all('/runs?all=true')).map((run) => [run.scope, run.cwd]),
        [['my editor', cwd]],
      );

      assert.match(await use('team_spawn', { name: 'ann', task: 'Go.' }), /"name":"ann"/);
      assert.equal(await use('team_dismiss'), 'The team has ended.');
      assert.match(await use('team_list'), /^!no_team: /);
      await assert.rejects(use('rm'), { code: -32602, message: /no tool "rm"/ });
    });
  }

  test(`over ${way}, an agent outlives a cancelled call and its client`, async () => {
    const reply = gate();
    const { server, cwd, model } = await world(script(reply.hold(say('Still here.'))));
    const [first, cancel] = [await connect(transport(server, { cwd })), new AbortController()];
    const cancelled = assert.rejects(first.use('Agent', { prompt: 'Go.', name: 'slow' }, { signal: cancel.signal }));
    await model.asked();
    cancel.abort();
    await cancelled;
    assert.match(await first.use('list_subagents'), /running \(general-purpose @slow\)/);
    await first.client.close();

    const { use } = await connect(transport(server, { cwd }));
    const reports = [];
    const answer = use(
      'get_subagent_result',
      { agent_id: 'slow', wait: true },
      { onprogress: (it) => reports.push(it) },
    );
    await until('progress', () => reports.some(({ message }) => message.startsWith('@slow')));
    reply.open();
    assert.match(await answer, /\n\nStill here\.$/);
  });
}

test('any node answers any request of a client, also after a restart', async () => {
  const { server, cwd, addNode } = await world(script(say('ok')));
  const nodes = [server, await addNode()];
  let sent = 0;
  const inTurn = (url, init) => fetch(String(url).replace(server.url, nodes[sent++ % 2].url), init);
  const { use } = await connect(overHttp(server, { cwd }, { fetch: inTurn }));
  await use('Agent', { prompt: 'Go.', name: 'early' });
  await Promise.all(nodes.map((node) => node.restart()));
  for (const node of nodes) assert.match(await use('get_subagent_result', { agent_id: 'early' }), /\n\nok$/, node.url);
});

test('/mcp checks the token, the origin, the query and the size', async () => {
  const { server } = await world(never, { config: { cors_origins: ['https://ide.example'] } });
  const outcome = async (...request) => {
    const { status, body } = await post(...request);
    return status === 200 ? 'ok' : body.code;
  };
  assert.equal(await outcome(server), 'ok');
  assert.equal(await outcome(server.as('wrong')), 'unauthenticated');
  assert.equal(await outcome(server, { origin: 'https://other.example' }), 'forbidden');
  assert.equal(await outcome(server, { origin: 'http://127.0.0.1:1' }), 'forbidden');
  assert.equal(await outcome(server, { origin: server.url }), 'ok');
  const listed = await post(server, { origin: 'https://ide.example' });
  assert.deepEqual([listed.status, listed.headers.get('access-control-allow-origin')], [200, 'https://ide.example']);
  assert.equal(await outcome(server, { path: '/mcp?folder=/' }), 'invalid_request');
  const padded = (bytes) => ({ body: JSON.stringify(PING).padEnd(bytes) });
  assert.equal(await outcome(server, padded(8 << 20)), 'ok');
  assert.equal(await outcome(server, padded((8 << 20) + 1)), 'too_large');
  assert.equal((await server.call('GET', '/mcp')).status, 405);
});

test("a member's roots hold, and revoking its token ends the call that waits", async () => {
  const { server, cwd, model } = await world(never);
  const { id, token } = await server.post('/tokens', { owner: 'ann', role: 'member', roots: [cwd] });
  const outside = await connect(overHttp(server.as(token), { cwd: scratch() }));
  assert.match(await outside.use('Agent', { prompt: 'Go.' }), /^!forbidden: .*roots/);
  await assert.rejects(outside.client.listTools(), /roots/);

  const waiting = (await connect(overHttp(server.as(token), { cwd }))).use('Agent', { prompt: 'Go.' });
  await model.asked();
  await server.delete(`/tokens/${id}`);
  assert.match(await waiting, /^!(unauthenticated|\S+ cancelled)/);
  assert.equal((await post(server.as(token))).status, 401);
  assert.ok(!server.log.includes(token));
});

for (const signal of ['SIGKILL', 'SIGTERM']) {
  test(`a call over stdio waits through the server's ${signal} and restart, and starts one agent`, async () => {
    const reply = gate();
    const config = { cluster: { ...SHORT_LEASE.cluster, drain_s: 0 } };
    const { server, cwd, model } = await world(script(reply.hold(say('Done.'))), { config });
    const answer = (await connect(overStdio(server, { cwd }))).use('Agent', { prompt: 'Go.' });
    await model.asked();
    await server.kill(signal);
    await server.start();
    reply.open();
    assert.match(await answer, /completed[^]*\n\nDone\.$/);
    assert.equal((await server.all('/runs')).length, 1);
  });
}

test('a spawn over stdio is neither lost with its request nor repeated when its answer is lost', async () => {
  const { server, cwd } = await world(never);
  const proxy = await TcpProxy.start(server.port);
  const { use } = await connect(overStdio(server, { cwd }, { SUBAGENTD_URL: `http://127.0.0.1:${proxy.port}` }));
  for (const [at, part] of ['statement', 'reply'].entries()) {
    const lost = proxy.lose(part, 'POST /v1/tools/Agent');
    assert.match(await use('Agent', { prompt: 'Go.', run_in_background: true }), /^Agent .* in the background/);
    await lost;
    assert.equal((await server.all('/runs')).length, at + 1);
  }
});

test('over stdio, a call says that the server is away, and works when it is back', async () => {
  const { server, cwd } = await world(script(say('ok')));
  await server.kill();
  const { use } = await connect(overStdio(server, { cwd }));
  assert.match(await use('Agent', { prompt: 'Go.' }), /^!unavailable: nothing was done: no server answers at http/);
  await server.start();
  assert.match(await use('Agent', { prompt: 'Go.' }), /\n\nok$/);
  assert.equal((await server.all('/runs')).length, 1);
});

test('`subagentd mcp` starts a server when there is none, or says which key it lacks', async () => {
  const model = await startModel(script(say('ok')));
  const machine = await Server.prepare({ env: { DATABASE_URL: (await freshDatabase()).url } });
  afterTest(() => void execFileSync(binary, ['shutdown'], { env: machine.env }));
  const keyless = await connect(overStdio(machine, {}, {}));
  await assert.rejects(keyless.client.listTools(), /ANTHROPIC_API_KEY/);

  const provider = { ANTHROPIC_API_KEY: 'a-key', ANTHROPIC_BASE_URL: model.url };
  const { client, use } = await connect(overStdio(machine, { cwd: scratch() }, provider));
  assert.match(await use('Agent', { prompt: 'Go.' }), /\n\nok$/);
  await client.close();
  assert.ok(await machine.ready());
});

test('`subagentd mcp` writes only messages on stdout, takes --cwd, and ends with its input', async () => {
  const { server, cwd } = await world(never, { files: { '.pi/agents/poet.md': agentFile() } });
  const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
  const messages = [
    { id: 1, method: 'initialize', params },
    { method: 'notifications/initialized' },
    { ...PING, id: 2 },
  ];
  const input = messages.map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`).join('');
  const command = server.cli(['mcp'], { input });
  assert.equal(await command.finished, 0);
  const [greeting, ...rest] = command.stdout.trimEnd().split('\n').map(JSON.parse);
  assertHas(greeting.result, { protocolVersion: '2025-06-18', serverInfo: { name: 'subagentd' } });
  assert.deepEqual(rest, [{ jsonrpc: '2.0', id: 2, result: {} }]);

  const env = { ...server.env, SUBAGENTD_URL: server.url };
  const { client } = await connect(new StdioClientTransport({ command: binary, args: ['mcp', '--cwd', cwd], env }));
  assert.match((await client.listTools()).tools[0].description, /- poet/);
});
