// The pi extension as its user meets it, inside real pi.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import {
  afterTest,
  assertHas,
  bash,
  binary,
  byPrompt,
  call,
  count,
  delegate,
  freePort,
  freshDatabase,
  gate,
  idsIn,
  inOrder,
  never,
  say,
  scratch,
  script,
  Server,
  startModel,
  TcpProxy,
  test,
  until,
} from '../support/index.mjs';
import { installPacked } from '../support/packages.mjs';
import { piUser, piWorld } from '../support/pi.mjs';

const notices = (pi, level) =>
  pi.shown('notify').flatMap(({ notifyType, message }) => (notifyType === level ? message : []));
const status = (pi, key) => pi.shown('setStatus').findLast(({ statusKey }) => statusKey === key)?.statusText;
const told = (piModel, text) => until(`pi's model to be told "${text}"`, () => piModel.last?.userText.includes(text));
const inboxEmpties = (server, { scope }) =>
  until('the inbox to empty', async () => (await server.all(`/notifications?scope=${scope}`)).length === 0);

test('an agent outlives a killed pi, and its result arrives once when that session is reopened', async () => {
  const held = gate();
  const agents = byPrompt({ Dig: script(held.hold(bash('echo gold > found')), say('It is gold.')) }, say('Marker.'));
  const { openPi, piModel, model, server, read } = await piWorld(agents, inOrder(delegate('Dig.'), say('Noted.')));
  const first = await openPi();
  await first.type('Find it.');
  await Promise.all([first.settled(), model.asked()]);
  const run = { id: idsIn(piModel.last)[0], scope: first.scope };
  await first.kill();
  held.open();
  assertHas(await server.result(run), { background: true, result: 'It is gold.' });
  assert.equal(read('found'), 'gold\n');

  // This pi dies too, when it has stored the result and before the server hears of that.
  const link = await TcpProxy.start(server.port);
  const acknowledging = link.delay('notifications.ack');
  const second = await openPi({ args: ['--continue'], env: { SUBAGENTD_URL: `127.0.0.1:${link.port}` } });
  assertHas(await second.heard('completed'), { id: run.id, result: 'It is gold.' });
  await Promise.all([acknowledging, second.settled()]);
  await second.kill();
  assert.equal((await server.all(`/notifications?scope=${run.scope}`)).length, 1);

  const third = await openPi({ args: ['--continue'] });
  await inboxEmpties(server, run);
  const marker = await third.spawn('Mark.');
  await told(piModel, 'Marker.');
  assert.equal(count(piModel.last.userText, 'It is gold.'), 1);
  const ends = [second, third].flatMap(({ bus }) => bus.filter(({ name }) => name === 'completed'));
  assert.deepEqual(
    ends.map(({ payload }) => payload.id),
    [run.id, marker.id],
  );
});

test("the tarball gives pi's model the server's tools, and a result that it has read is not sent again", async () => {
  const held = gate();
  const fetchLater = (request) => call('get_subagent_result', { agent_id: idsIn(request).at(-1), wait: true });
  const replies = inOrder(
    delegate('Quick.', { run_in_background: false, inherit_context: true }),
    delegate('Quick.', { subagent_type: 'nobody' }),
    delegate('Quick.'),
    (request) => held.hold(fetchLater(request))(),
    say('Noted.'),
  );
  const [{ openPi, piModel, model, server }, folder] = await Promise.all([
    piWorld(({ userText }) => say(userText.includes('Mark.') ? 'Marker.' : 'Swift.'), replies),
    installPacked('pi'),
  ]);
  const pi = await openPi({ extension: `${folder}/node_modules/@subagentd/pi`, model: 'local/large' });
  await pi.type('We spoke of tea.');
  await until(
    'the end of the background run',
    async () => (await server.all(`/notifications?scope=${pi.scope}`)).length,
  );
  held.open();
  await pi.settled();

  const offered = (await server.get('/tools?background=true')).items.map(({ name }) => name);
  assert.deepEqual(
    piModel.requests[0].toolNames.filter((name) => offered.includes(name)),
    offered,
  );
  assert.ok(piModel.requests[0].tools.find(({ name }) => name === 'Agent').schema.properties.schedule);
  const [waited, refused, started, fetched] = piModel.last.results;
  for (const text of [waited, fetched]) assert.match(text, /Swift\./);
  assert.match(refused, /unknown_agent/);
  assert.match(started, /in the background/);
  const failed = pi.output.filter(({ type }) => type === 'tool_execution_end').map(({ isError }) => isError);
  assert.deepEqual(failed, [false, true, false, false]);
  const seen = model.requests.map(({ body, userText }) => [body.model, userText.includes('We spoke of tea.')]);
  assert.deepEqual(seen, [
    ['large', true],
    ['large', false],
  ]);

  await pi.spawn('Mark.');
  await told(piModel, 'Marker.');
  assert.doesNotMatch(piModel.last.userText, /Swift\./);
});

test("@handle starts, steers and resumes an agent, whose status shows, and other text is for pi's model", async () => {
  const held = gate();
  const { openPi, piModel, model } = await piWorld(script(bash('true'), held.hold(say('first')), say('ok')));
  const pi = await openPi({ model: 'local/large' });
  const lines = () => pi.shown('setWidget').at(-1).widgetLines;
  await pi.type('@explore look at \x1b[31mauth');
  await model.asked(2);
  await until('the status', () => /^● @explore {2}look at .*auth · 1 turn · 120 tokens · thinking$/.test(lines()));
  assert.ok(!lines()[0].includes('\x1b'));
  assert.equal(status(pi, 'subagents'), '1 agent');
  await pi.type('@Explore faster');
  assert.equal(piModel.requests.length, 0);
  held.open();
  await pi.settled();
  assert.deepEqual([lines(), status(pi, 'subagents')], [undefined, undefined]);
  await pi.type('@explore again');
  await pi.settled(2);
  assert.deepEqual([model.last.body.model, ...model.last.prompts.slice(1)], ['large', 'faster', 'again']);
  assert.deepEqual(notices(pi, 'info'), ['Started @explore', 'Sent to @explore', 'Resumed @explore']);

  await pi.type('@Makefile explain');
  await told(piModel, '@Makefile explain');
});

test("a teammate's message to its leader is a follow-up", async () => {
  const teammate = script(call('team_send', { to: 'leader', message: 'The cellar is dry.' }), say('ok'));
  const leader = inOrder(call('team_spawn', { name: 'scout', task: 'Look.' }), say('Noted.'));
  const { openPi, piModel } = await piWorld(teammate, leader);
  await (await openPi()).type('Form a team.');
  await told(piModel, 'A message from the teammate scout:\nThe cellar is dry.');
});

const KEYLESS = { api: 'openai-chat', base_url: `http://127.0.0.1:${await freePort()}/v1`, api_key_env: 'UNSET_KEY' };

for (const [lack, config] of Object.entries({ lacks: {}, 'has no key for': { providers: { unknown: KEYLESS } } })) {
  test(`a model that the server ${lack} gives way to the server's default, with one warning`, async () => {
    const { openPi, server } = await piWorld(never, inOrder(delegate('Go.'), say('Noted.')), { config });
    const pi = await openPi({ model: 'unknown/large' });
    await pi.type('Delegate.');
    await pi.settled();
    await pi.spawn('Go.', { model: { provider: 'unknown', id: 'large' } });
    await pi.type('@plan go');
    const runs = await server.all(`/runs?scope=${pi.scope}`);
    assert.deepEqual(
      runs.map(({ model }) => model),
      Array(3).fill('local/scripted'),
    );
    assert.deepEqual(notices(pi, 'warning'), ['subagentd has no model unknown/large, so agents use its default model']);
  });
}

test("an agent that appends to its parent's prompt gets the session's", async () => {
  const { openPi, model } = await piWorld(never, inOrder(delegate('Go.'), say('Noted.')));
  const pi = await openPi({ args: ['--append-system-prompt', 'Speak in rhyme.'] });
  await pi.type('Delegate.');
  await pi.settled();
  await pi.spawn('Go.', {});
  await until('both agents to start', () => model.requests.length === 2);
  for (const { system } of model.requests) assert.match(system, /Speak in rhyme\./);
});

test('approvals are prompts that hide nothing, and one that pi quit on is asked again', async () => {
  const agents = script(bash('echo one #\x1b[2K'), bash('echo two'), say('Finished.'));
  const files = { '.pi/agents/careful.md': '---\ndescription: Asks\nask_tools: bash\n---\nYou ask.' };
  const { openPi, piModel, model, server } = await piWorld(agents, undefined, { files });
  const question = (pi, index) => until('the question', () => pi.shown('confirm')[index]);
  const first = await openPi({ args: ['--session-id', 'kept'] });
  await first.type('@careful go');
  assertHas(await question(first, 0), { title: 'Allow @careful to use bash?', message: 'echo one #\\u001b[2K' });
  first.program.child.stdin.end();
  assert.equal(await first.program.finished, 0);

  const second = await openPi({ args: ['--session-id', 'kept'] });
  for (const [index, confirmed] of [true, false].entries()) {
    second.send({ type: 'extension_ui_response', id: (await question(second, index)).id, confirmed });
  }
  await told(piModel, 'Finished.');
  assert.match(model.last.results.join(), /^one\s*,.*(denied|refused)/is);
  await inboxEmpties(server, second);
  assert.equal(piModel.requests.length, 1);
});

test('pi starts without the server and says so, and carries on whenever the server is back', async () => {
  const held = gate();
  const replies = inOrder(delegate('Go.'), say('Noted.'));
  const config = { cluster: { drain_s: 0 } };
  const { openPi, piModel, model, server } = await piWorld(held.hold(say('Survived.')), replies, { config });
  await server.kill();
  const pi = await openPi();
  const plainly = new RegExp(`No subagentd server answers at ${server.url}`);
  await pi.type('Delegate.');
  await pi.settled();
  await pi.type('@plan go');
  const spawning = await pi.ask('spawn', { prompt: 'Go.' });
  for (const text of [piModel.last.results[0], spawning.error, ...notices(pi, 'warning'), ...notices(pi, 'error')]) {
    assert.match(text, plainly);
  }
  assert.deepEqual([pi.shown('notify').length, status(pi, 'subagentd')], [2, 'subagentd is away']);
  assert.equal(pi.shown('set_editor_text')[0].text, '@plan go');
  assertHas(await pi.ask('ping'), { success: true });

  await server.start();
  await until('pi to notice', () => !status(pi, 'subagentd'));
  await pi.spawn('Go.');
  await model.asked();
  await server.kill('SIGTERM');
  await until('pi to notice', () => status(pi, 'subagentd'));
  await server.start();
  held.open();
  await told(piModel, 'Survived.');
  assert.ok(piModel.last.toolNames.includes('steer_subagent'));
  const events = pi.bus.map(({ name }) => name).filter((name) => !name.startsWith('reply'));
  assert.deepEqual(events, ['ready', 'created', 'started', 'completed']);
});

test("with no address pi starts the home's server, or says what that needs", async () => {
  const model = await startModel(() => say('From home.'));
  const env = { SUBAGENTD_TOKEN: undefined, DATABASE_URL: (await freshDatabase()).url };
  const machine = await Server.prepare({ config: { cluster: { drain_s: 0 } }, env });
  afterTest(() => void execFileSync(binary, ['shutdown'], { env: machine.env }));
  const bin = scratch();
  fs.symlinkSync(binary, `${bin}/subagentd`);
  const PATH = `${bin}:${process.env.PATH}`;
  const { openPi, piModel } = await piUser(() => say('Noted.'), scratch(), { ...machine.env, PATH });

  const keyless = await openPi();
  assert.match(await until('the advice', () => notices(keyless, 'warning')[0]), /ANTHROPIC_API_KEY/);
  await keyless.kill();

  const pi = await openPi({ env: { ANTHROPIC_API_KEY: 'a-key', ANTHROPIC_BASE_URL: model.url } });
  await pi.spawn('Go.');
  await told(piModel, 'From home.');
});

test("on a terminal, @ lists agents above pi's files, and choosing one sends to it", async () => {
  const { openTerminal, model } = await piWorld(never);
  // pi finds files with `fd`.
  const bin = scratch({ fd: '#!/bin/sh\necho export.txt\n' });
  fs.chmodSync(`${bin}/fd`, 0o755);
  const pi = openTerminal({ env: { PATH: `${bin}:${process.env.PATH}` } });
  const shows = (pattern) =>
    until(`the screen to show ${pattern}`, () => pattern.test(stripVTControlCharacters(pi.stdout)));
  const press = (keys) => pi.child.stdin.write(keys);
  await shows(/pi-consumer/);
  press('@plan think\r');
  await shows(/● @plan {2}think/);
  press('@exp');
  await shows(/@explore +spawn · .*\s+.*export\.txt/);
  press('\t');
  press('look around\r');
  assert.deepEqual((await model.asked(2)).prompts, ['look around']);
});
