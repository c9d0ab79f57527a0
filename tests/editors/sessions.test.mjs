// `subagentd acp`, with the protocol's official SDK as the editor.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { editor } from '../support/editor.mjs';
import {
  AWAIT_GO,
  LEAD,
  PRICED,
  SHORT_LEASE,
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  delegate,
  each,
  gate,
  git,
  httpError,
  inOrder,
  never,
  say,
  scratch,
  script,
  stalled,
  startModel,
  stdoutOf,
  test,
  together,
  until,
  world,
  writeFiles,
} from '../support/index.mjs';
import { upstream } from '../support/remotes.mjs';
import { ACP_AGENT, SCRIPTED_RUNNER } from '../support/runners.mjs';

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
const LINES = '1\n2\n3\n4\n5\n6\n7\n8\n9\n';
const EDIT = call('edit', { path: 'a.txt', edits: [{ oldText: '6', newText: 'six' }] });
const diffIn = (cwd) => ({
  content: [
    { type: 'diff', path: `${cwd}/a.txt`, oldText: '3\n4\n5\n6\n7\n8\n9\n', newText: '3\n4\n5\nsix\n7\n8\n9\n' },
  ],
  locations: [{ path: `${cwd}/a.txt`, line: 6 }],
});
const textOf = ({ content }) => content.map((item) => item.content.text).join('');

test('a prompt with files and images streams its text, thoughts, calls, plan and usage, and a load replays it', async () => {
  const ending = gate();
  const plan = call('todo_write', { todos: [{ content: 'Count', status: 'completed' }] });
  const answer = ending.holdEnding(say('Six it is.', { thinking: 'Hmm.', chunks: 3, usage: { input: 31, output: 2 } }));
  const command = bash(`seq 1000; echo '\`\`\`'; ${AWAIT_GO}`);
  const { server, cwd, model, write, spawn } = await world(script(plan, EDIT, command, answer), {
    api: 'anthropic',
    config: PRICED,
    files: { 'a.txt': LINES, 'my notes.md': 'one\nquince\nthree\n', 'sub/b': '' },
  });
  const first = await editor(server);
  const session = await first.open(cwd);
  const ended = session.prompt(
    'Compare',
    { type: 'resource_link', name: 'notes', uri: `file://${cwd}/my%20notes.md#L2:2` },
    { type: 'resource', resource: { uri: `file://${cwd}/unsaved.rs`, text: 'medlar' } },
    { type: 'resource_link', name: 'sub', uri: `file://${cwd}/sub` },
    { type: 'image', mimeType: 'image/png', data: PNG },
  );
  await until('the live output', () => textOf(first.calls()[2]).includes('\n1000\n'));
  write({ go: '' });
  await until('the text, before its end', () => first.said() === 'Six it is.');
  ending.open();
  assert.equal(await ended, 'end_turn');

  const asked = model.requests[0];
  assert.match(
    asked.prompts[0],
    /^Compare `my notes.md:2-2` `unsaved.rs` `sub`\n[^]*lines="2-2">\nquince\n<[^]*medlar/,
  );
  assert.ok(JSON.stringify(asked.body).includes(PNG));
  assert.deepEqual([first.said(), first.said('agent_thought_chunk')], ['Six it is.', 'Hmm.']);
  const calls = each(
    { kind: 'think', status: 'completed' },
    { kind: 'edit', status: 'completed', title: 'edit a.txt', ...diffIn(cwd) },
    { kind: 'execute', status: 'completed' },
  );
  assertHas(first.calls(), calls);
  assert.match(textOf(first.calls()[2]), /^````\n1\n[^]*\n1000\n```\n````$/);
  assertHas(first.all('plan'), each({ entries: each({ content: 'Count', status: 'completed' }) }));
  const run = await server.get(`/runs/${session.id}`);
  const usage = { used: 33, size: 128_000, cost: { amount: run.usage.cost_usd, currency: 'USD' } };
  assertHas(first.all('usage_update').at(-1), usage);
  assert.deepEqual(await server.all('/notifications'), []);

  await server.delete(`/runs/${session.id}`);
  const second = await editor(server);
  await second.open(cwd, 'load', session.id);
  assert.deepEqual([second.said('user_message_chunk'), second.said()], [asked.prompts[0], 'Six it is.']);
  assertHas(second.calls(), calls);
  assertHas(await until('the usage', () => second.all('usage_update')[0]), usage);

  const [other] = [await spawn({ prompt: 'From a script.' }), await spawn({ cwd: `${cwd}/sub` })];
  const { sessions } = await second.agent.request('session/list', { cwd });
  assertHas(sessions, each({ sessionId: other.id, title: 'From a script.', cwd }, { sessionId: session.id, cwd }));
});

test('a run outlives its editor and its server, and is loaded, steered and cancelled in the middle', async () => {
  const replies = inOrder(stalled(say('Half')), stalled(say('Again')), stalled(say('Next')), say('Last.'));
  const { server, cwd, model } = await world(replies, { config: SHORT_LEASE });
  const first = await editor(server);
  const { id, prompt } = await first.open(cwd);
  prompt('Go.').catch(() => {});
  await until('the text', () => first.said() === 'Half');
  first.program.child.stdin.end();
  assert.equal(await first.program.ended, 0);

  const second = await editor(server, { capabilities: { session: { notices: {} } } });
  const session = await second.open(cwd, 'load', id);
  await until('the text so far', () => second.said() === 'Half');
  await server.restart();
  await until('the text of the new attempt', () => second.said() === 'Half\n\nAgain');
  assertHas(second.all('notice'), each({ title: 'The run was picked up again' }));

  const ended = session.prompt('From here.');
  await until('the steer', async () => (await server.events(`/runs/${id}/events`)).first('run.steered'));
  await server.post(`/runs/${id}/steer`, { message: 'From afar.', interrupt: true });
  await until('the next attempt', () => second.said().endsWith('Next'));
  assert.equal(second.said('user_message_chunk'), 'Go.From afar.');
  await second.open(cwd, 'resume', id);
  await server.kill();
  await assert.rejects(second.open(cwd, 'load', id));
  await session.cancel();
  await server.start();
  assert.equal(await ended, 'cancelled');
  assertHas(await server.get(`/runs/${id}`), { outcome: 'cancelled' });

  const third = await editor(server);
  assert.equal(await (await third.open(cwd, 'resume', id)).prompt('Finish.'), 'end_turn');
  assert.deepEqual([third.said(), third.said('user_message_chunk')], ['Last.', '']);
  await server.post(`/runs/${id}/resume`, { prompt: 'More.' });
  await until('the next message', () => third.said() === 'Last.\n\nLast.');
  assert.equal(new Set(third.all('agent_message_chunk').map(({ messageId }) => messageId)).size, 2);
  assert.match(model.requests.at(-1).prompts.join(), /Go\..*From here\..*Finish\./s);
});

test("a child's calls are shown, and the user answers its requests and questions", async () => {
  const long = `echo ${'x'.repeat(300)} >log; echo tail`;
  const question = call('ask_user', { question: 'Which?', options: ['Pear', 'Plum'] });
  const { server, cwd, model, read, exists } = await world(
    byPrompt({
      Lead: script(delegate('Help.'), say('Led.')),
      Help: script(EDIT, bash(long), bash('touch b'), say('Helped.')),
      Ask: script(question, ({ results }) => say(`${results[0]} then.`)),
      Poll: script(
        together(...['Tea?', 'Cake?'].map((it) => delegate(it, { subagent_type: 'asker' }))),
        say('Polled.'),
      ),
      '?': script(
        ({ prompts }) => call('ask_user', { question: prompts[0] }),
        ({ results }) => say(results[0]),
      ),
    }),
    { files: { ...LEAD, 'a.txt': LINES, '.pi/agents/asker.md': agentFile('tools: ask_user') } },
  );
  const first = await editor(server, { flags: ['--agent', 'lead'] });
  const session = await first.open(cwd);
  await session.set('approvals', 'changes');
  session.prompt('Lead.').catch(() => {});
  const edit = await first.nextRequest();
  assertHas(edit.toolCall, { kind: 'edit', ...diffIn(cwd) });
  edit.choose('allow');
  await first.nextRequest();
  first.program.signal('SIGKILL');

  const second = await editor(server);
  const loaded = await second.open(cwd, 'load', session.id);
  (await second.nextRequest()).dismiss();
  await second.agent.request('session/list', {});
  const steered = loaded.prompt('Go on.');
  const command = await second.nextRequest();
  assert.ok(textOf(command.toolCall).includes(long));
  command.choose('reject');
  const overtaken = await second.nextRequest();
  const [child] = await server.all(`/runs?parent=${session.id}`);
  await server.post(`/runs/${child.id}/approve`, { call_id: child.pending_calls[0].call_id, allow: true });
  assert.deepEqual([await steered, overtaken.signal.aborted], ['end_turn', true]);
  assert.deepEqual([read('a.txt').includes('six'), exists('log'), exists('b')], [true, false, true]);
  assert.deepEqual(
    second.calls().map(({ title, status }) => [title.slice(0, 19), status]),
    [
      ['Agent general-purpo', 'completed'],
      [`${child.display_name}: Help.`.slice(0, 19), 'completed'],
      [`${child.display_name}: bash echo xxxxxxxxx`.slice(0, 19), 'failed'],
      [`${child.display_name}: bash touch b`.slice(0, 19), 'completed'],
    ],
  );
  const third = await editor(server);
  await third.open(cwd, 'load', session.id);
  assert.equal(third.said('user_message_chunk'), 'Lead.Go on.');

  const asking = await second.open(cwd);
  await second.agent.request('session/set_mode', { sessionId: asking.id, modeId: 'asker' });
  assert.equal(await asking.prompt('Ask.'), 'end_turn');
  assert.match(second.said(), /Which\?\s+1\. Pear\s+2\. Plum/);
  assert.equal(await asking.prompt('2', { type: 'image', mimeType: 'image/png', data: PNG }), 'end_turn');
  assert.match(second.said(), /Plum then\.$/);
  assert.ok(JSON.stringify(model.requests.at(-1).body).includes(PNG));

  const polling = await third.open(cwd);
  const questions = () => third.said().match(/Tea\?|Cake\?/g);
  await polling.set('agent', 'lead');
  await polling.prompt('Poll.');
  const askers = () => server.all(`/runs?parent=${polling.id}`);
  await until('both questions', async () => (await askers()).filter((it) => it.pending_calls.length).length === 2);
  for (const count of [1, 2]) {
    assert.equal(questions().length, count);
    assert.equal(await polling.prompt(`Yes to ${questions().at(-1)}`), 'end_turn');
  }
  const answers = (await askers()).map((it) => it.result_preview).sort();
  assert.deepEqual(
    [answers, (await askers()).every((it) => it.result_preview.endsWith(it.description))],
    [['Yes to Cake?', 'Yes to Tea?'], true],
  );
});

test('the agent and the model can be chosen, and each fault is answered with its cause', async () => {
  const replies = byPrompt({ Fail: httpError(400, { message: 'No quinces' }), Loop: call('ls'), Hang: never });
  const { server, cwd, model } = await world(replies, {
    config: { models: { 'local/other': { context_window: 50_000 } } },
    files: { '.pi/agents/brief.md': agentFile('max_turns: 2') },
  });
  const { agent, open, all } = await editor(server);
  const session = await open(cwd);
  const [agents, models] = session.configOptions.map(({ options }) => options.map(({ value }) => value));
  assert.deepEqual([agents.includes('brief'), models], [true, ['local/scripted', 'local/other']]);
  await assert.rejects(session.set('agent', 'nobody'), { code: -32602, message: /no value "nobody"/ });
  await assert.rejects(session.prompt(' '), /`prompt`/);
  await assert.rejects(session.prompt({ type: 'audio', data: '', mimeType: 'audio/wav' }), /only text, images/);
  await session.set('agent', 'brief');
  assert.equal(await session.prompt('Loop.'), 'max_turn_requests');
  await assert.rejects(session.set('agent', 'Explore'), /start a new session/);
  await session.set('model', 'local/other');
  await session.prompt('Again.');
  assert.deepEqual([model.requests.at(-1).body.model, all('usage_update').at(-1).size], ['other', 50_000]);

  await server.post(`/runs/${session.id}/resume`, { prompt: 'Back.', model: 'local/scripted' });
  await until('the menu', () => all('config_option_update').at(-1).configOptions[1].currentValue === 'local/scripted');

  const [thrifty, lavish] = await Promise.all(
    ['1', '99999'].map((it) => editor(server, { flags: ['--max-tokens', it] })),
  );
  const spent = await thrifty.open(cwd);
  await spent.set('agent', 'brief');
  assert.equal(await spent.prompt('Loop.'), 'max_tokens');
  assert.match(thrifty.said(), /max_tokens is 1\. .*higher --max-cost or --max-tokens/);
  assert.equal(await (await lavish.open(cwd, 'load', spent.id)).prompt('More.'), 'max_turn_requests');

  await assert.rejects((await open(cwd)).prompt('Fail.'), /ended as error.*No quinces/);
  const hasty = await open(cwd);
  const [reason] = await Promise.all([hasty.prompt('Hang.'), hasty.cancel()]);
  assert.deepEqual([reason, (await server.get(`/runs/${hasty.id}`)).outcome], ['cancelled', 'cancelled']);
  await assert.rejects(open(cwd, 'load', 'nothing'), { code: -32002 });
  await assert.rejects(open('relative'), /absolute path/);
  await assert.rejects(agent.request('session/prompt', { sessionId: 'nothing', prompt: [] }), { code: -32002 });

  const input = `rubbish\r\n[]\n{"id":1,"method":"none"}\n${'x'.repeat(33 << 20)}\n{"id":2,"method":"session/new"}\n{"id":3,"method":"session/list"}`;
  const lines = (await stdoutOf(server, ['acp'], { input })).trim().split('\n');
  assert.deepEqual(
    lines.map((line) => JSON.parse(line).error?.code),
    [-32700, -32600, -32601, -32600, -32602, undefined],
  );
});

test("a server on another machine is sent the checkout, and /merge brings the run's changes back", async () => {
  const { server } = await world(script(EDIT, say('Done.')));
  const root = `${scratch()}/a, 100%`;
  git(scratch(), 'clone', '-q', upstream({ 'sub/a.txt': 'old\n' }).url, root);
  const cwd = `${root}/sub`;
  writeFiles(cwd, { 'a.txt': LINES, '.pi/agents/own.md': agentFile() });
  const { token } = await server.post('/tokens', { owner: 'ann', role: 'member', roots: [scratch()] });
  const afar = { flags: ['--no-remote'], env: { SUBAGENTD_HOME: scratch(), SUBAGENTD_TOKEN: token } };
  const first = await editor(server, afar);
  const session = await first.open(cwd);
  await session.set('agent', 'own');
  assert.equal(await session.prompt('Edit.'), 'end_turn');
  assertHas(await server.get(`/runs/${session.id}?owner=ann`), { agent: 'own' });
  assertHas(first.calls(), each(diffIn(cwd)));
  assert.match(first.said(), /^Done\.[^]*Send \/merge/);
  assert.equal(fs.readFileSync(`${cwd}/a.txt`, 'utf8'), LINES);

  const second = await editor(server, afar);
  for (const filter of [{ cwd }, {}]) {
    assertHas((await second.agent.request('session/list', filter)).sessions, each({ sessionId: session.id, cwd }));
  }
  assert.equal(await (await second.open(cwd, 'load', session.id)).prompt('/merge'), 'end_turn');
  assertHas(second.all('available_commands_update'), each({ availableCommands: each({ name: 'merge' }) }));
  assert.equal(fs.readFileSync(`${cwd}/a.txt`, 'utf8'), LINES.replace('6', 'six'));
});

test('a session keeps its prompt and choices if the repository could not be fetched, and has one run in two windows', async () => {
  const { server, cwd, model } = await world(script(say('Done.')));
  const later = `${scratch()}/later`;
  const options = { flags: ['--repo', `file://${later}`] };
  const [first, second] = [await editor(server, options), await editor(server, options)];
  const session = await first.open(cwd);
  await session.set('thinking', 'high');
  await assert.rejects(session.prompt('Go.'), /ended as error/);
  const twin = await second.open(cwd, 'load', session.id);
  await twin.set('approvals', 'commands');
  assert.match(second.said(), /has not seen your prompt/);
  git(cwd, 'clone', '-q', upstream().url, later);
  assert.deepEqual([await session.prompt('Again.'), await twin.prompt('More.')], ['end_turn', 'end_turn']);
  assert.equal(model.requests[0].prompts[0], 'Go.\n\nAgain.');
  assertHas(await server.all('/runs'), each({ alias: session.id, invocation: 2, thinking: 'high' }));
});

test('a runner can be chosen, its calls, requests and text reach the editor, and it has only the menus that it can obey', async () => {
  const own = await startModel(script(say('Mine.')));
  const env = { MODEL_URL: own.baseUrl, MODEL_KEY: 'its-own', MODEL: 'theirs' };
  const diffs = () => [
    { type: 'diff', path: `${cwd}/README.md`, newText: 'new\n' },
    { type: 'diff', path: `${cwd}/ops/deploy.sh`, oldText: '-- a/x\n', newText: '++ b/x\n' },
  ];
  const edits = () => call('write', { path: 'README.md', content: '', shown: { content: diffs() } });
  const { server, cwd } = await world(script(bash('echo pear'), edits, say('Done.')), {
    config: {
      runners: { own: { ...ACP_AGENT, env }, ...SCRIPTED_RUNNER.runners },
      sandbox: { allow_hosts: [new URL(own.url).host] },
    },
  });
  const { open, nextRequest, calls, said, all } = await editor(server, { flags: ['--ask', 'bash,write'] });
  const menus = () =>
    all('config_option_update')
      .at(-1)
      .configOptions.map(({ id }) => id);
  const session = await open(cwd);
  assert.ok(session.configOptions.at(-1).options.some(({ value }) => value === 'scripted'));
  await session.set('runner', 'scripted');
  const ended = session.prompt('Go.');
  (await nextRequest()).choose('allow');
  const edit = await nextRequest();
  assert.deepEqual(edit.toolCall.content, diffs());
  edit.choose('reject');
  assert.deepEqual([await ended, said(), await session.prompt('More.')], ['end_turn', 'Done.', 'end_turn']);
  assertHas(calls(), each({ title: 'bash echo pear', status: 'completed' }, { status: 'failed' }));
  assertHas(await server.get(`/runs/${session.id}`), { runner: 'scripted', invocation: 2 });
  assert.deepEqual(menus(), ['agent', 'model']);
  await assert.rejects(session.set('thinking', 'high'), /chooses its own/);

  const signedIn = await editor(server, { flags: ['--runner', 'own'] });
  await (await signedIn.open(cwd)).prompt('Go.');
  assertHas(signedIn.all('config_option_update').at(-1).configOptions, each({ id: 'agent' }));
  assertHas(signedIn.all('usage_update').at(-1), { size: 200_000 });
});
