// What a run's commands can reach on the network, and how a model asks for more. Nothing here leaves loopback: a
// proxy of the test's own stands in for the internet.
import assert from 'node:assert/strict';
import http from 'node:http';
import { after } from 'node:test';
import { assertAccessible, closeBrowser, dashboard, press, sees, visit } from '../support/browser.mjs';
import {
  afterTest,
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  childrenOf,
  delegate,
  freePort,
  git,
  LEAD,
  listen,
  onTerminal,
  pendingCall,
  refused,
  say,
  script,
  stdoutOf,
  test,
  until,
  world,
} from '../support/index.mjs';

after(closeBrowser);

/** Answers every request with the host that it names, and lists those. */
async function service() {
  const hosts = [];
  const server = http.createServer(({ headers }, response) => {
    hosts.push(headers.host);
    response.end(`page of ${headers.host}\n`);
  });
  afterTest(() => server.close().closeAllConnections());
  return { hosts, address: `127.0.0.1:${await listen(server)}` };
}

/** A world whose server is told to use a proxy, and whose resolver sends no query. */
async function online(model, { sandbox = {}, ...options } = {}) {
  const internet = await service();
  const proxy = `http://me:made-up@${internet.address}`;
  const env = { HTTP_PROXY: proxy, HTTPS_PROXY: proxy, NO_PROXY: '127.0.0.1', RES_OPTIONS: 'attempts:0' };
  return { internet, ...(await world(model, { ...options, env, config: { sandbox } })) };
}

/** Runs its prompt as a command, and answers with the result. */
const shell = ({ prompts, results }) => (results.length > 0 ? say(results[0]) : bash(prompts[0]));
const get = (...hosts) => hosts.map((host) => `curl -s http://${host}/`).join('; ');
const asking = (host, hosts = [host]) => call('bash', { command: get(host), hosts });
const approve = (server, run, { call_id }, more) =>
  server.post(`/runs/${run.id}/approve`, { call_id, allow: true, ...more });

for (const [mechanism, sandbox] of [
  ['the best mechanism', {}],
  ['no namespaces', { namespaces: false }],
]) {
  test(`with ${mechanism}, a run reaches its own ports and the allowed hosts, and is told of the rest`, async () => {
    const [open, closed, own] = [await service(), await service(), await freePort()];
    const { run, server, internet } = await online(shell, {
      sandbox: { ...sandbox, allow_hosts: [open.address, '*.docs.example'] },
    });
    const done = await run({
      prompt: `${get(open.address, closed.address, 'a.docs.example', 'other.example')}
        curl -s --noproxy '' http://${closed.address}/; env | grep made-up
        perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:${own}", Listen => 1);
          fork or exec "curl", "-s", "http://127.0.0.1:${own}/";
          $c = $s->accept; 1 while <$c> =~ /\\S/; print $c "HTTP/1.0 200 OK\\r\\n\\r\\npage of its own"; close $c; wait'`,
    });
    assert.deepEqual([open.hosts, closed.hosts, internet.hosts], [[open.address], [], ['a.docs.example']]);
    assert.match(done.result, /page of 127.*page of a\.docs\.example.*page of its own/s);
    assert.match(done.result, /its own.*sandbox\.allow_hosts.*"hosts": \["other\.example:80"\]/s);
    assert.doesNotMatch(done.result, /made-up/);

    await server.restart();
    const { hosts, sandbox_mechanism } = await server.refresh(done);
    assert.deepEqual(hosts, {
      reached: [open.address, 'a.docs.example:80'],
      refused: [closed.address, 'other.example:80'],
      truncated: false,
    });
    assert.match(sandbox_mechanism, sandbox.namespaces === false ? /^landlock$/ : /^(namespaces|landlock)$/);
    assert.match(
      await stdoutOf(server, ['show', done.id]),
      new RegExp(`Sandbox +${sandbox_mechanism}\nReached .*a.docs.example:80\nRefused .*other.example:80`),
    );
  });

  test(`with ${mechanism}, an approved host is open for one call, or when remembered for the run`, async () => {
    const { spawn, server, internet } = await online(
      script(
        asking('once.example'),
        bash(get('once.example')),
        asking('kept.example', ['Kept.example', 'pypi.org', 'localhost']),
        say('done'),
        bash(get('kept.example', 'once.example')),
        asking('kept.example'),
        asking('denied.example'),
        say('done'),
      ),
      { sandbox },
    );
    const run = await spawn();
    const first = await pendingCall(server, run);
    assertHas(first, { kind: 'approval', tool: 'bash', hosts: ['once.example'] });
    await server.kill();
    await server.start();
    await approve(server, run, first);
    const second = await until('the next request', async () => {
      const pending = await pendingCall(server, run);
      return pending.call_id !== first.call_id && pending;
    });
    assert.deepEqual(second.hosts, ['kept.example']);
    await approve(server, run, second, { remember: true });
    await server.result(run);

    await server.restart();
    await server.post(`/runs/${run.id}/resume`, { prompt: 'More.' });
    await approve(server, run, await pendingCall(server, run), { allow: false });
    assertHas(await server.result(run), { outcome: 'completed', hosts: { refused: ['once.example:80'] } });
    assert.deepEqual(internet.hosts, ['once.example', 'kept.example', 'kept.example', 'kept.example']);
  });
}

test('nobody is asked for a private host or a wildcard, or by an agent that may not ask', async () => {
  const wanted = ['10.0.0.5', '0xa.5:22', '[::ffff:10.0.0.5]', 'wiki.internal', 'db', '*.example', 'a.example'];
  const ask = ({ prompts, results }) =>
    results.length > 0 ? say(results[0]) : call('bash', { command: 'touch ran', hosts: [prompts[0]] });
  const { run, exists } = await online(ask);
  const definition = (prompt) =>
    agentFile(prompt === 'a.example' ? 'permissionMode: dontAsk\npermission: { bash: allow }' : '');
  for (const prompt of wanted) {
    const { result } = await run({ prompt, definition: definition(prompt) });
    assert.match(result, prompt === '*.example' ? /not run.*must be a list/ : /not run.*sandbox\.allow_hosts/);
  }
  assert.ok(!exists('ran'));
});

test('remembering a host allows no command, and remembering bash opens no host', async () => {
  const { spawn, server } = await online(script(asking('a.example'), bash('true'), asking('b.example'), say('done')));
  const run = await spawn({ ask_tools: ['bash'] });
  for (const [index, hosts] of [['a.example'], undefined, ['b.example']].entries()) {
    const pending = await until('the next request', async () => {
      const call = await pendingCall(server, run);
      return call.call_id.startsWith(`call_${index + 1}_`) && call;
    });
    assert.deepEqual(pending.hosts, hosts);
    await approve(server, run, pending, { remember: true });
  }
  assertHas(await server.result(run), { outcome: 'completed' });
});

test('remotes open public hosts as of the spawn, and a child does not read them anew', async () => {
  const local = await service();
  const fetchAll = bash(get('git.example', 'later.example', local.address));
  const { run, cwd, internet } = await online(
    byPrompt({
      Go: script(
        () => (git(cwd, 'remote', 'add', 'later', 'http://later.example/x'), fetchAll),
        delegate('Child.'),
        say('done'),
      ),
      Child: script(fetchAll, say('done')),
    }),
    { files: LEAD },
  );
  git(cwd, 'init');
  git(cwd, 'remote', 'add', 'origin', 'http://git.example/x');
  git(cwd, 'remote', 'add', 'local', `http://${local.address}/x`);
  assertHas(await run({ agent: 'lead' }), { outcome: 'completed' });
  assert.deepEqual([internet.hosts, local.hosts], [['git.example', 'git.example'], []]);
});

test('a spawn and an agent file only narrow the network, for children too', async () => {
  const fetchAll = bash(get('a.example', 'b.example', 'c.example', 'unlisted.example'));
  const { run, server, model, internet } = await online(
    byPrompt({
      Go: script(delegate('Child.'), say('done')),
      Child: script(fetchAll, asking('c.example'), say('done')),
    }),
    { sandbox: { allow_hosts: ['a.example', 'b.example', 'c.example'] } },
  );
  const lead = (header) => agentFile(`allowed_subagents: all\n${header}`);
  const done = await run({
    definition: lead('only_hosts: *.example'),
    only_hosts: ['a.example', 'unlisted.example'],
    network: true,
  });
  assert.deepEqual(internet.hosts, ['a.example']);
  assert.match(model.requests.at(-2).results[1], /not run.*limited to/);
  assertHas((await childrenOf(server, done))[0], { hosts: { reached: ['a.example:80'] } });

  for (const params of [
    { definition: lead('network: false'), network: true },
    { definition: lead(''), network: false },
  ]) {
    await run(params);
    assert.match(model.requests.at(-2).results[1], /network is off/);
  }
  await run({ definition: lead('only_hosts: []') });
  assert.deepEqual(internet.hosts, ['a.example']);
  await refused(run({ only_hosts: ['https://a.example/'] }), 'invalid_request', /only_hosts.*is not a host/);
  await refused(run({ definition: lead('only_hosts: a b') }), 'invalid_agent', /only_hosts.*is not a host/);
});

test('a narrowing also holds where the server has its network open or its sandbox off', async () => {
  for (const sandbox of [{ network: true }, { mode: 'off', network: true }]) {
    const [one, other] = [await service(), await service()];
    const { run } = await world(shell, { config: { sandbox } });
    const prompt = get(one.address, other.address);
    assert.equal((await run({ prompt })).hosts, undefined);
    await run({ prompt, only_hosts: [one.address] });
    await run({ prompt, network: false });
    assert.deepEqual([one.hosts.length, other.hosts.length], [2, 1]);
  }
});

test('hooks and gates have the same network as commands', async () => {
  const hook = JSON.stringify({
    PreToolUse: [{ hooks: [{ type: 'command', command: get('a.example', 'b.example') }] }],
  });
  const { run, internet } = await online(shell, { sandbox: { allow_hosts: ['a.example'] } });
  const done = await run({
    prompt: 'true',
    definition: agentFile(`hooks: ${hook}`),
    gate: get('a.example', 'c.example'),
  });
  assertHas(done, { outcome: 'completed', hosts: { refused: ['b.example:80', 'c.example:80'] } });
  assert.deepEqual(internet.hosts, ['a.example', 'a.example']);
});

test('the terminal and the dashboard say which host an approval opens', async () => {
  const { spawn, server, cwd, internet } = await online(
    script(asking('a.example'), bash(get('a.example')), say('done')),
  );
  const terminal = onTerminal(server, ['run', 'Go.'], { cwd, env: { SUBAGENTD_URL: server.url } });
  await until('a question', () => /to reach a\.example:.*always allow a\.example/s.test(terminal.screen()));
  terminal.type('a\n');
  assert.equal(await terminal.status, 0);

  const [page, run] = [await dashboard(server), await spawn()];
  await visit(page, `/runs/${run.id}`);
  await sees(page, 'Allow this bash call to reach a.example?');
  await assertAccessible(page, 'a request for a host');
  await press(page, 'Always allow this host');
  await server.result(run);
  await visit(page, `/runs/${run.id}/details`);
  await sees(page, 'a.example:80');
  assert.equal(internet.hosts.length, 4);
});
