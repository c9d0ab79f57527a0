// What another pi extension sees on the event bus, inside real pi.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import {
  agentFile,
  assertHas,
  bash,
  byPrompt,
  count,
  delegate,
  gate,
  httpError,
  LEAD,
  never,
  say,
  script,
  TcpProxy,
  test,
  until,
} from '../support/index.mjs';
import { piWorld } from '../support/pi.mjs';

const names = (pi) => pi.bus.map(({ name }) => name.split(':')[0]);

test("a spawn is answered before its events, which tell of the run's life and not of its children", async () => {
  const held = gate();
  const replies = byPrompt({ Lead: script(delegate('Child.'), held.hold(say('first')), say('All done.')) });
  const { openPi, model, server } = await piWorld(
    (request) => (request.toolNames.length > 0 ? replies(request) : say('The gist.')),
    undefined,
    { files: LEAD },
  );
  const pi = await openPi();
  assert.deepEqual(await pi.ask('ping'), { success: true, data: { version: 2 } });
  const run = await pi.spawn('Lead.', { description: 'mine' }, 'lead');
  await model.asked(3);
  await server.steer(run, 'Hurry.');
  held.open();

  const { durationMs, ...end } = await pi.heard('completed');
  const identity = { id: run.id, type: 'lead', description: 'mine' };
  const tokens = { input: 300, output: 60, total: 360 };
  assert.deepEqual(end, { ...identity, status: 'completed', result: 'All done.', toolUses: 1, tokens });
  assert.ok(durationMs > 0);
  assert.deepEqual([await pi.heard('created'), await pi.heard('started')], [identity, identity]);
  assert.deepEqual(await pi.heard('steered'), { id: run.id, message: 'Hurry.' });
  assert.deepEqual(await pi.heard('reply:mine'), { success: true });
  assert.deepEqual(names(pi), ['ready', 'reply', 'reply', 'created', 'started', 'steered', 'completed', 'reply']);

  await server.post(`/runs/${run.id}/compact`, { scope: pi.scope });
  const { tokensBefore, ...compaction } = await pi.heard('compacted');
  assert.deepEqual(compaction, { ...identity, reason: 'manual', compactionCount: 1 });
  assert.ok(tokensBefore > 0);
});

test('an end waits for the reply to its spawn when that is lost, and the repeat starts nothing', async () => {
  const { openPi, server } = await piWorld(script(say('ok')));
  const link = await TcpProxy.start(server.port);
  const pi = await openPi({ env: { SUBAGENTD_URL: `127.0.0.1:${link.port}` } });
  await Promise.all([pi.spawn('Lossy.', { description: 'mine' }), link.lose('reply', 'Lossy.')]);
  await pi.heard('completed');
  assert.deepEqual(names(pi).slice(0, 5), ['ready', 'reply', 'created', 'started', 'completed']);
  assert.equal((await server.all(`/runs?scope=${pi.scope}`)).length, 1);
});

test('each way of ending has its status, and `stop` and `signal` stop only a live run', async () => {
  const replies = byPrompt({
    Hang: never,
    Loop: bash('true'),
    Wrap: script(bash('true'), say('ok')),
    Fail: httpError(400),
  });
  const { openPi } = await piWorld(replies);
  const pi = await openPi();
  const ending = async (name, { id }) => (await pi.heard(name, id)).status;

  assert.equal(await ending('completed', await pi.spawn('Wrap.', { maxTurns: 2 })), 'steered');
  assert.equal(await ending('failed', await pi.spawn('Loop.', { maxTurns: 1 })), 'aborted');
  const failure = await pi.heard('failed', (await pi.spawn('Fail.')).id);
  assert.equal(failure.status, 'error');
  assert.match(failure.error, /a scripted failure/);

  const [stopped, abandoned] = [await pi.spawn('Hang.'), await pi.spawn('Hang.', { signal: true })];
  assert.deepEqual(await pi.ask('stop', { agentId: stopped.id }), { success: true });
  await pi.type('/abandon');
  assert.deepEqual([await ending('failed', stopped), await ending('failed', abandoned)], ['stopped', 'stopped']);
  assert.deepEqual(await pi.ask('stop', { agentId: stopped.id }), { success: false, error: 'Agent is not running' });
  for (const method of ['stop', 'consume']) {
    assert.deepEqual(await pi.ask(method, { agentId: 'nobody' }), { success: false, error: 'Agent not found' });
    assert.match((await pi.ask(method)).error, /`agentId`/);
  }
  assert.match((await pi.ask('spawn', { type: 'Explore' })).error, /prompt/);
});

test("a spawn's options reach the server, and unknown ones and an unknown type do no harm", async () => {
  const files = { 'sub/keep': '', '.pi/agents/heir.md': agentFile('inherit_context: true') };
  const { openPi, server, model, cwd } = await piWorld(script(say('ok')), undefined, { files });
  const pi = await openPi({ model: 'local/large' });
  await pi.type('We spoke of tea.');
  await pi.settled();
  const finished = async (...spawn) => {
    const run = await server.result(await pi.spawn(...spawn));
    assert.doesNotMatch(run.warnings.join(), /context/);
    return { ...run, inherited: model.last.userText.includes('We spoke of tea.') };
  };

  const options = { name: 'scout', maxTurns: 7, thinkingLevel: 'low', cwd: 'sub', isolated: true, isBackground: 1 };
  assertHas(await finished('Go.', { ...options, model: { provider: 'local', id: 'other', cost: {} } }, 'nobody'), {
    agent: 'general-purpose',
    alias: 'scout',
    model: 'local/other',
    thinking: 'low',
    cwd: `${cwd}/sub`,
    limits: { max_turns: 7 },
    inherited: false,
  });
  assertHas(await finished('Go.', { inheritContext: true }), { model: 'local/large', cwd, inherited: true });
  assertHas(await finished('Go.', { model: 'local/text' }, 'heir'), { model: 'local/text', inherited: true });
  const refusal = async (options) => (await pi.ask('spawn', { prompt: 'Go.', options })).error;
  assert.match(await refusal({ model: 'nobody/nothing' }), /nobody\/nothing/);
  assert.match(await refusal({ isolation: 'worktree' }), /git checkout/);
});

test('`consume` on the end event cancels the follow-up, and a new session is a new scope', async () => {
  const { openPi, piModel, server } = await piWorld(byPrompt({ Mine: say('for the consumer'), Other: say('for pi') }));
  const pi = await openPi();
  const mine = await pi.spawn('Mine.', { description: 'mine' });
  await pi.heard('reply:mine');
  await pi.spawn('Other.');
  await until('the follow-up', () => piModel.last?.userText.includes('for pi'));
  await until('its acknowledgement', async () => (await server.all(`/notifications?scope=${pi.scope}`)).length === 0);
  assert.deepEqual([piModel.requests.length, count(piModel.last.userText, 'for the consumer')], [1, 0]);

  await pi.settled();
  await pi.command({ type: 'new_session' });
  assertHas(await pi.ask('consume', { agentId: mine.id }), { error: 'Agent not found' });
  assert.equal(count(names(pi).join(), 'ready'), 2);
});

test('a session that pi never saved tells only the ends that it has not told before', async () => {
  const held = gate();
  const { openPi, server } = await piWorld(byPrompt({ Late: held.hold(say('late')) }));
  const launch = { args: ['--session-id', randomUUID()] };
  const first = await openPi(launch);
  await first.spawn('Early.', { description: 'mine' });
  await first.heard('reply:mine');
  const late = await first.spawn('Late.');
  await first.kill();
  held.open();
  await server.result(late);

  const second = await openPi(launch);
  await second.heard('completed', late.id);
  assert.equal(count(names(second).join(), 'completed'), 1);
});
