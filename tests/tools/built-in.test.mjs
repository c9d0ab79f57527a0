// What the built-in agent is told, and the tools beyond files and commands: jobs, pages, plans and questions.
// Nothing here leaves loopback: a proxy of the test's own stands in for the internet.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { after } from 'node:test';
import { assertAccessible, closeBrowser, dashboard, press, sees, visit } from '../support/browser.mjs';
import {
  afterTest,
  agentFile,
  assertHas,
  AWAIT_GO,
  bash,
  call,
  commitAll,
  forkServerOf,
  listen,
  onTerminal,
  pendingCall,
  refused,
  say,
  scratch,
  script,
  sleeper,
  stdioMcp,
  stdoutOf,
  test,
  together,
  until,
  workbench,
  world,
} from '../support/index.mjs';

after(closeBrowser);

const read = (path, more) => call('read', { path, ...more });
const fetchPage = (url, more) => call('web_fetch', { url, ...more });
const inBackground = (command) => call('bash', { command, run_in_background: true });
const savedFile = (text) => /is in (\S+) for you/.exec(text)[1];
const texts = (results) => results.map(({ text }) => text);

test('the prompt has the date, the sandbox and the uncommitted work, after a start that stays the same', async () => {
  const config = { models: { 'local/small': { context_window: 8192 } }, sandbox: { allow_hosts: ['docs.example'] } };
  const { run, model, cwd, write, exists } = await world(script(say('ok')), { config, files: { 'a.txt': 'a\n' } });
  const promptOf = async (params) => (await run(params)) && model.last.system;
  commitAll(cwd);
  const clean = await promptOf();
  assert.match(clean, /Sandbox: .*\nNetwork: .*docs\.example[^]*began on \d{4}-\d\d-\d\d[^]*was clean then\.$/);

  write({ 'a.txt': 'b\n', 'draft.txt': '' });
  fs.appendFileSync(`${cwd}/.git/config`, '[filter "own"]\n\tclean = "touch planted; cat"\n');
  fs.writeFileSync(`${cwd}/.git/info/attributes`, '* filter=own\n');
  const dirty = await promptOf();
  assert.match(dirty, /<git_status>\n M a\.txt\n\?\? draft\.txt\n<\/git_status>$/);
  assert.equal(dirty.split('This run began')[0], clean.split('This run began')[0]);
  assert.ok(!exists('planted'));
  const fullTools = JSON.stringify(model.last.body.tools);

  assert.doesNotMatch(await promptOf({ agent: 'Explore' }), /git status/);
  assert.ok((await promptOf({ model: 'local/small' })).length < 500);
  assert.ok(JSON.stringify(model.last.body.tools).length < fullTools.length - 1000);
});

test("a subfolder's instructions come once, with the first file touched there, and a dependency's never", async () => {
  const files = {
    'web/AGENTS.md': 'Indent with tabs.',
    'web/deep/CLAUDE.md': 'Go deep.',
    'web/deep/a.txt': 'a\n',
    'api/AGENTS.md': 'Version each route.',
    'api/b.txt': 'b\n',
    'node_modules/x/AGENTS.md': 'Planted.',
    'node_modules/x/c.txt': 'c\n',
  };
  const { use, useWith, model, cwd } = await workbench({ files });
  const told = () => model.last.userText.match(/Indent with tabs|Go deep|Version each route|Planted/g);
  const edit = call('edit', { path: 'api/b.txt', oldText: 'b', newText: 'B' });
  await use(together(read('web/deep/a.txt'), read('node_modules/x/c.txt')), read('web/deep/a.txt'), edit);
  assert.deepEqual(told(), ['Indent with tabs', 'Go deep', 'Version each route']);
  await useWith({ definition: agentFile('omitClaudeMd: true') }, read('web/deep/a.txt'));
  assert.equal(told(), null);
  await use(call('grep', { pattern: 'b', path: 'api/b.txt' }));
  assert.deepEqual(told(), ['Version each route']);

  fs.mkdirSync(`${cwd}/web/deep/.claude`);
  fs.symlinkSync('../../../api', `${cwd}/web/deep/.claude/rules`);
  const write = call('write', { path: 'web/deep/new.txt', content: '' });
  await useWith({ definition: agentFile('permission: {read: {"api/*": deny}}') }, write);
  assert.deepEqual(told(), ['Indent with tabs', 'Go deep']);
});

test('output that is cut is saved whole, with secrets masked, and other output leaves no file', async () => {
  const look = ({ results }) =>
    together(read(savedFile(results[1]), { limit: 1 }), bash('ls $TMPDIR | grep -c output'));
  const { run, model } = await world(script(bash('seq 9'), bash('echo first $KEY; seq 30000'), look, say('ok')), {
    config: { secrets: { KEY: { env: 'THE_KEY' } } },
    env: { THE_KEY: 'hunter2-hunter2' },
  });
  await run({ secrets: ['KEY'] });
  assert.match(model.last.results[2], /^first \*\*\*\n/);
  assert.equal(model.last.results[3], '1\n');
});

test('file tools number lines, show the nearest match, name unknown arguments and report their patch', async () => {
  const code = 'function total(items) {\n\treturn items.reduce(add, 0);\n}\n';
  const { use, useWith, server } = await workbench({ files: { 'a.js': code } });
  const stream = await server.events();
  const miss = call('edit', { path: 'a.js', oldText: '  return items.reduce(sum, 0);', newText: '' });
  const [numbered, missed, edited] = texts(
    await use(
      read('a.js', { offset: 2, lineNumbers: true }),
      miss,
      call('edit', { file_path: 'a.js', old_string: 'total', new_string: 'sum', dry_run: true }),
    ),
  );
  assert.equal(numbered, '2\t\treturn items.reduce(add, 0);\n3\t}\n');
  assert.match(missed, /from line 2:\n\treturn items\.reduce\(add, 0\);$/);
  assert.match(edited, /^Made 1 replacement[^]*unknown argument `dry_run`\. edit takes path, edits/);
  const { patch } = await stream.first('run.tool_finished', (event) => event.patch);
  assert.match(patch, /^--- a\/a\.js\n[^]*\n-function total.*\n\+function sum/);

  const [nested] = await use(call('edit', { path: 'a.js', edits: [{ oldText: 'sum', newText: 'all', fuzzy: true }] }));
  assert.match(nested.text, /unknown argument `fuzzy`\. An edit takes oldText/);
  const [listed] = await useWith({ definition: agentFile('tools: Agent') }, call('list_subagents', { all: true }));
  assert.match(listed.text, /unknown argument `all`/);

  const [hidden] = await useWith({ definition: agentFile('permission: {read: {"*.js": deny}}') }, miss);
  assert.doesNotMatch(hidden.text, /add, 0/);
});

test('a background job is read in parts, waited for, stopped, and heard of once when it ends', async () => {
  const { use, model } = await workbench();
  const server = sleeper();
  const results = texts(
    await use(
      inBackground(`echo one; touch begun; ${AWAIT_GO}; echo two; exit 3`),
      bash('until [ -e begun ]; do sleep 0.02; done'),
      call('job', { id: 1 }),
      together(bash('touch go'), call('job', { id: 1, wait: 30 })),
      inBackground(server.command),
      call('job', { id: 2, stop: true }),
      together(inBackground('echo $$ > pid; echo three'), bash('until [ -s pid ] && ! kill -0 $(< pid); do :; done')),
      call('job', { id: 9 }),
    ),
  );
  assert.match(results[2], /^one\n\n\[Job 1 .* is running\.\]$/);
  assert.match(results[4], /^two\n\n\[Job 1 .* exit code 3\.\]$/);
  assert.match(results[6], /Job 2 is stopped/);
  assert.match(results[9], /There is no job 9/);
  assert.match(
    model.last.prompts.slice(1).join(),
    /^<notification>\nJob 3 .* exit code 0\. Its output ends:\n\nthree\n[^<]*<\/notification>$/,
  );
});

test('a resumed run gives no job the id of an earlier one', async () => {
  const replies = [inBackground('sleep 60'), say('ok'), inBackground('sleep 60'), say('ok')];
  const { run, server, model } = await world(() => replies.shift());
  const done = await run();
  await server.post(`/runs/${done.id}/resume`, { prompt: 'Again.' });
  await server.result(done);
  assert.match(model.last.results.at(-1), /^Started job 2 /);
});

test('a job that ends while the model answers gets it another turn', async () => {
  const late = async () => {
    const forkServer = await forkServerOf('# late');
    write({ go: '' });
    // A helper outlives its command, to take the next.
    const childrenOf = (pids) => `${spawnSync('pgrep', ['-d,', '-P', pids]).stdout}`.trim();
    await until('the job to be reaped', () => !childrenOf(childrenOf(`${forkServer}`)));
    return say('It is still building.');
  };
  const { run, write } = await world(script(inBackground(`${AWAIT_GO}; exit 1 # late`), late, say('It failed.')));
  assertHas(await run(), { result: 'It failed.' });
});

test('an agent that lists only bash gets no other tool, and can still follow and stop a job', async () => {
  const job = sleeper();
  const stop = ({ results: [started] }) =>
    bash(`until grep up ${savedFile(started)}; do sleep 0.02; done; ${/`(kill .*?)`/.exec(started)[1]}`);
  const finish = () => until('the job to end', () => !job.running()).then(() => say('ok'));
  const { run, model } = await world(script(inBackground(`echo up; ${job.command}`), stop, finish));
  assertHas(await run({ definition: agentFile('tools: bash') }), { result: 'ok' });
  assertHas(model.last, { toolNames: ['bash'] });
  assert.equal(model.last.results[1], 'up\n');
});

/** Serves a few pages, directly or as a proxy, and lists what it was asked for. */
async function site(create = (serve) => http.createServer(serve)) {
  const asked = [];
  const server = create(({ url, headers }, response) => {
    const { pathname, searchParams } = new URL(url, 'http://any');
    asked.push(`${headers.host}${pathname}`);
    if (pathname === '/go') return response.writeHead(302, { location: searchParams.get('to') ?? '/go' }).end();
    if (pathname === '/long') return response.end('line\n'.repeat(2000) + 'the end\n');
    if (pathname === '/zip') return response.end(Buffer.alloc(100));
    if (pathname === '/gone') return response.writeHead(404).end('No such jam');
    response.setHeader('content-type', 'text/html; charset=latin1');
    response.end(Buffer.from('<script>noise()</script><h1>Gel\xe9e</h1>', 'latin1'));
  });
  afterTest(() => server.close().closeAllConnections());
  return { asked, host: `127.0.0.1:${await listen(server)}` };
}

test('web_fetch gives pages as text, and reaches only what the sandbox allows, also by a redirect', async () => {
  const keys = scratch();
  const certificate =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test ' +
    '-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE';
  execFileSync('openssl', certificate.split(' '), { cwd: keys, stdio: 'pipe' });
  const [key, cert] = ['key', 'cert'].map((name) => fs.readFileSync(`${keys}/${name}`));
  const [open, closed] = [await site(), await site()];
  const secure = await site((serve) => https.createServer({ key, cert }, serve));
  const port = secure.host.split(':')[1];
  const { use, useWith } = await workbench({
    config: { sandbox: { allow_hosts: [open.host, `localhost:${port}`] } },
    env: { SSL_CERT_FILE: `${keys}/cert` },
  });
  const cases = [
    [`http://${open.host}/`, /^# Gelée$/],
    [`http://${open.host}/go?to=https://${secure.host}/`, /Gelée[^]*Redirected to https:/],
    [`https://localhost:${port}/`, /invalid peer certificate/],
    [`http://${open.host}/long`, /is in \S+ for you[^]*offset=10000/],
    [`http://${open.host}/zip`, /it is binary/],
    [`http://${open.host}/gone`, /404 Not Found[^]*No such jam/],
    [`http://${open.host}/go`, /more than 10 times/],
    [`http://${closed.host}/`, /sandbox refused/],
    [`http://${open.host}/go?to=http://${closed.host}/`, /where a redirect led\. The sandbox refused/],
    [`http://${open.host}/go?to=file:///etc/passwd`, /must be https/],
    ['example.com', /is no URL/],
  ];
  const last = fetchPage(`http://${open.host}/long`, { offset: 10_000 });
  const results = texts(await use(together(...cases.map(([url]) => fetchPage(url)), last)));
  cases.forEach(([url, expected], at) => assert.match(results[at], expected, url));
  assert.equal(results.at(-1), 'the end\n');
  assert.deepEqual(closed.asked, []);

  const hooked = agentFile('hooks: {PreToolUse: [{matcher: WebFetch, hooks: [{type: command, command: "true"}]}]}');
  const [held] = await useWith({ definition: hooked }, fetchPage(`http://${open.host}/go?to=/gone`));
  assert.match(held.text, /redirects to http:\S+\/gone\n.*fetch that URL itself/);
  assert.match((await useWith({ network: false }, last))[0].text, /network is off/);
});

test('web_fetch waits for approval of a public host, which opens no other', async () => {
  const internet = await site();
  const env = { HTTP_PROXY: `http://${internet.host}`, NO_PROXY: '127.0.0.1', RES_OPTIONS: 'attempts:0' };
  const { spawn, server, model } = await world(script(fetchPage('http://a.example/go?to=//b.example/'), say('ok')), {
    env,
  });
  const run = await spawn();
  const pending = await pendingCall(server, run);
  assertHas(pending, { kind: 'approval', tool: 'web_fetch', hosts: ['a.example'] });
  await server.post(`/runs/${run.id}/approve`, { call_id: pending.call_id, allow: true });
  assertHas((await server.result(run)).hosts, { reached: ['a.example:80'], refused: ['b.example:80'] });
  assert.match(model.last.results[0], /fetch that URL itself/);
  assert.deepEqual(internet.asked, ['a.example/go']);
});

test("a job's host closes with it, and a redirect does not get past a rule on URLs", async () => {
  const internet = await site();
  const env = { HTTP_PROXY: `http://${internet.host}`, NO_PROXY: '127.0.0.1', RES_OPTIONS: 'attempts:0' };
  const turn = together(
    call('bash', { command: 'sleep 60', run_in_background: true, hosts: ['a.example'] }),
    inBackground('sleep 60'),
    call('job', { id: 1, stop: true }),
    fetchPage('http://a.example/go?to=/private'),
  );
  const { spawn, server, model } = await world(script(turn, say('ok')), { env });
  const run = await spawn({ definition: agentFile('permission: {webfetch: {"*.example/private": deny}}') });
  for (const tool of ['bash', 'web_fetch']) {
    const waiting = async () => (await server.refresh(run)).pending_calls.find((it) => it.tool === tool);
    const { call_id, hosts } = await until(tool, waiting);
    assert.deepEqual(hosts, ['a.example']);
    await server.post(`/runs/${run.id}/approve`, { call_id, allow: true });
  }
  await server.result(run);
  assert.match(model.last.results[3], /redirects to http:\/\/a\.example\/private/);
  assert.deepEqual(internet.asked, ['a.example/go']);
});

test('WebSearch stands for the MCP tool that the settings name', async () => {
  const config = { mcp: { docs: { ...(await stdioMcp()).table, web_search: 'shout' } } };
  const { useWith, model, run } = await workbench({ config });
  const [found] = await useWith(
    { definition: agentFile('tools: Read, WebSearch') },
    call('web_search', { text: 'jam' }),
  );
  assert.deepEqual([found.text, model.last.toolNames], ['JAM', ['read', 'web_search']]);
  for (const header of ['disallowedTools: WebSearch', 'disallowedTools: mcp__docs', 'tools: Read']) {
    await useWith({ definition: agentFile(header) });
    assert.doesNotMatch(model.last.toolNames.join(), /web_search|shout/, header);
  }
  const { warnings } = await run({ definition: agentFile('tools: WebSearch'), isolated: true });
  assert.match(warnings.join(), /lacks `WebSearch`/);
});

test("a client's tool takes the place of a built-in one that is not basic", async () => {
  const { spawn, server } = await world(script(fetchPage('anything')));
  assertHas(await pendingCall(server, await spawn({ client_tools: [{ name: 'web_fetch' }] })), { kind: 'client' });
});

test('a plan shows as progress, and questions outlast a restart and are answered in every way', async () => {
  const todos = [
    { content: 'Pick fruit', status: 'completed' },
    { content: 'Boil <b>it</b>', status: 'in_progress', activeForm: 'Boiling' },
    { content: 'Fill jars', status: 'pending' },
  ];
  const ask = (question) => call('ask_user', { question, options: ['Quince', 'Plum'] });
  const asClaude = call('ask_user', { questions: [{ question: 'Third?', options: [{ label: 'Fig' }] }] });
  const turn = together(
    call('todo_write', { todos }),
    ask('First?'),
    ask('Second?'),
    asClaude,
    ask('Fourth?'),
    ask(''),
  );
  const files = { '.claude/agents/cook.md': agentFile('tools: TodoWrite, AskUserQuestion') };
  const { spawn, server, model, cwd } = await world(script(turn, say('done')), { files });
  const run = await spawn({ agent: 'cook' });
  const waitsFor = (question) =>
    until(question, async () =>
      (await server.refresh(run)).pending_calls.find(({ args }) => args.question === question),
    );

  const { call_id, kind } = await waitsFor('First?');
  assert.equal(kind, 'question');
  assert.match(JSON.stringify(await server.get('/notifications')), /First\?/);
  await server.restart();
  assertHas((await server.refresh(run)).plan[1], { content: 'Boil <b>it</b>', status: 'in_progress' });
  assert.match(await stdoutOf(server, ['ps']), /question.*\[1\/3\] Go\./);
  assert.match(await stdoutOf(server, ['show', run.id]), /Plan 1\/3\n\[x\] Pick fruit\n\[>\] Boil/);
  await refused(server.post(`/runs/${run.id}/approve`, { call_id, allow: true }), 'not_pending');
  await server.post(`/runs/${run.id}/tool_result`, { call_id, text: 'Medlar' });

  await waitsFor('Second?');
  assert.match(await stdoutOf(server, ['answer']), /Second\?\n {2}1\. Quince\n {2}2\. Plum/);
  await stdoutOf(server, ['answer', run.id, '2']);

  const page = await dashboard(server);
  await visit(page, `/runs/${run.id}`);
  await sees(page.locator('.question'), 'Third?');
  await page.locator('.plan summary').click();
  await sees(page.locator('.plan ol'), 'Boil <b>it</b>');
  await assertAccessible(page, 'a plan and a question');
  await press(page, 'Fig');
  await sees(page.locator('.question'), 'Fourth?');
  await page.getByLabel('Your answer').fill('Sloe');
  await press(page, 'Answer');
  await server.result(run);
  assert.deepEqual(model.last.results.slice(1, 5), ['Medlar', 'Plum', 'Fig', 'Sloe']);
  assert.match(model.last.results[5], /must have 1 to/);

  const terminal = onTerminal(server, ['run', '--agent', 'cook', 'Go.'], { cwd });
  await terminal.shows(/First\?[^]*Type your answer/);
  terminal.type('1\n');
  await terminal.shows(/Second\?/);
});
