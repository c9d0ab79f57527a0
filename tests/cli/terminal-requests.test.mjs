// The command line and pi show all that they ask about, and send what the user says once.
import assert from 'node:assert/strict';
import { stripVTControlCharacters } from 'node:util';
import {
  TcpProxy,
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  count,
  never,
  onTerminal,
  pendingCall,
  say,
  script,
  stdoutOf,
  test,
  until,
  world,
} from '../support/index.mjs';
import { piWorld } from '../support/pi.mjs';

const SLY = `echo \u202eone\u200b\u00a0\u{e0041}${'\n'.repeat(300)}echo${' '.repeat(900)}end`;
const SLY_SHOWN = ['echo \\u202eone\\u200b\\u00a0\\u{e0041}', '[299 blank lines]', 'echo [900 blanks] end'];
const LONG = `echo THE-START\n${'echo filler\n'.repeat(58)}echo THE-END`;
const HUGE = call('write', { path: 'a.txt', content: `${`${'x'.repeat(999)}\n`.repeat(300)}THE-END` });
const CAREFUL = { '.pi/agents/careful.md': agentFile('ask_tools: bash, write') };

test('approve lists a call with nothing hidden, also past the end of a patch that was cut', async () => {
  const { server, spawn } = await world(byPrompt({ Sly: bash(SLY), Huge: HUGE }), { files: CAREFUL });
  for (const prompt of ['Sly', 'Huge']) await pendingCall(server, await spawn({ prompt, agent: 'careful' }));
  const listed = await stdoutOf(server, ['approve']);
  assert.ok(listed.includes(SLY_SHOWN.join('\n  ')), listed.slice(0, 500));
  assert.ok(listed.includes('THE-END'));
});

test('run says so when the start of a request has left the screen', async () => {
  const { server, cwd } = await world(script(bash('echo short'), bash(LONG), say('Done.')));
  const terminal = onTerminal(server, ['run', '--ask', 'bash', 'Go.'], { cwd });
  await terminal.shows('Allow it?');
  assert.doesNotMatch(terminal.text(), /Scroll up/);
  terminal.type('y\n');
  await terminal.shows(/THE-END\nThis request takes 61 rows\. Scroll up.*\nAllow it\?/);
});

test("the command that approve suggests answers that call, not its namesake of another owner's", async () => {
  const { server, spawn, cwd } = await world(script(bash('true'), say('Done.')));
  const member = server.as((await server.post('/tokens', { owner: 'ci', roots: [cwd] })).token);
  const params = { prompt: 'Go.', name: 'fix', ask_tools: ['bash'], cwd };
  const theirs = await member.post('/runs', params);
  await pendingCall(member, theirs);
  const [, suggested] = /To allow it: subagentd (.+)/.exec(await stdoutOf(server, ['approve']));
  const own = await spawn(params);
  await pendingCall(server, own);
  await stdoutOf(server, suggested.split(' '));
  assertHas(await member.result(theirs), { outcome: 'completed' });
  assertHas(await server.refresh(own), { phase: 'waiting' });
});

test('a command whose answer is lost is repeated, and takes effect once', async () => {
  const { server, cwd } = await world(script(bash('echo one'), bash('echo two'), never));
  const proxy = await TcpProxy.start(Number(new URL(server.url).port));
  const options = { cwd, env: { SUBAGENTD_URL: `http://127.0.0.1:${proxy.port}` } };
  const unanswered = (args) => Promise.all([proxy.lose('reply', 'POST /v1/runs'), stdoutOf(server, args, options)]);
  await unanswered(['run', '--detach', '--name', 'fix', '--ask', 'bash', 'Go.']);
  const [run, ...others] = await server.all('/runs');
  assert.deepEqual(others, []);
  await pendingCall(server, run);
  await unanswered(['steer', 'fix', 'Turn.']);
  await unanswered(['approve', 'fix']);
  await until('the next call', async () => (await server.refresh(run)).pending_calls[0]?.args.command === 'echo two');
  assert.equal(count(JSON.stringify(await server.transcript(run)), 'Turn.'), 1);
});

test('a mention whose answer pi never got is not delivered again when the user repeats it', async () => {
  const { server, openPi } = await piWorld(() => say('Done.'));
  const proxy = await TcpProxy.start(Number(new URL(server.url).port));
  const pi = await openPi({ env: { SUBAGENTD_URL: `http://127.0.0.1:${proxy.port}` } });
  await Promise.all([proxy.lose('reply', 'mentions.send').then(() => proxy.cut()), pi.type('@plan think')]);
  await until('the text to come back', () => pi.shown('set_editor_text').length);
  proxy.restore();
  await pi.type('@plan think');
  await until('the report', () => pi.shown('notify').some(({ message }) => message === 'Started @plan'));
  const [run] = await server.all(`/runs?scope=${pi.scope}`);
  assertHas(await server.result(run), { invocation: 1, turns: 1 });
});

test("pi's dialog hides nothing either", async () => {
  const { openPi } = await piWorld(script(bash(SLY), HUGE), undefined, { files: CAREFUL });
  const pi = await openPi();
  const question = (index) => until('the question', () => pi.shown('confirm')[index]);
  await pi.type('@careful go');
  assertHas(await question(0), { message: SLY_SHOWN.join('\n') });
  pi.send({ type: 'extension_ui_response', id: (await question(0)).id, confirmed: false });
  assert.ok((await question(1)).message.includes('THE-END'));
});

test('pi shows a request that is taller than the terminal in parts', async () => {
  const { openTerminal, model } = await piWorld(script(bash(LONG), say('Done.')), undefined, { files: CAREFUL });
  const pi = openTerminal();
  const shows = (pattern) => until(`${pattern} on the screen`, () => pattern.test(stripVTControlCharacters(pi.stdout)));
  await shows(/pi-consumer/);
  pi.child.stdin.write('@careful go\r');
  for (const part of [/Part 1 of 3[^]*THE-START[^]*Deny it/, /Part 2 of 3/, /Part 3 of 3[^]*THE-END[^]*Yes/]) {
    await shows(part);
    assert.equal(model.requests.length, 1);
    pi.child.stdin.write('\r');
  }
  assert.match((await model.asked(2)).results[0], /THE-END/);
});
