// `tools.list` and `tools.call`: the tools with which a client's own model runs agents and leads a team.
import assert from 'node:assert/strict';
import {
  agentFile,
  assertHas,
  byPrompt,
  call,
  gate,
  httpError,
  never,
  refused,
  say,
  scratch,
  script,
  test,
  times,
  world,
} from '../support/index.mjs';

/** A world with `use`, which calls a tool in its folder. */
async function toolWorld(reply, options) {
  const base = await world(reply, options);
  const use = (name, args, more, client = base.server) =>
    client.post(`/tools/${name}`, { cwd: base.cwd, arguments: args, ...more });
  return { ...base, use };
}

const MODELS = { config: { models: { 'local/other': {}, 'local/third': {} } } };

test("the list has the folder's agents, and says whether a background agent's end will be announced", async () => {
  const { server, cwd } = await world(never, { files: { '.pi/agents/poet.md': agentFile() } });
  const agentTool = async (query) => (await server.get(`/tools?${query}`)).items.find(({ name }) => name === 'Agent');
  const [plain, notified] = [await agentTool(`cwd=${cwd}`), await agentTool('background=true')];
  assert.match(plain.description, /\n- poet: /);
  assert.doesNotMatch(notified.description, /poet/);
  assertHas(plain.parameters.properties, { name: { type: 'string' }, schedule: { type: 'string' } });
  assert.match(plain.parameters.properties.run_in_background.description, /get_subagent_result/);
  assert.match(notified.parameters.properties.run_in_background.description, /Default: true/);
  await refused(server.get('/tools?cwd=/no/such/folder'), 'invalid_cwd');
});

test('the text of a live agent promises a notification only to a model that gets them', async () => {
  const { use, spawn } = await toolWorld(never);
  const agent_id = (await spawn()).id;
  for (const tool of ['get_subagent_result', 'list_subagents']) {
    assert.match((await use(tool, { agent_id })).text, /to the user only.*wait: true/);
    assert.match((await use(tool, { agent_id }, { background: true })).text, /will come: no need to poll/);
  }
});

test('Agent waits for the answer, gives it in pages, and leaves no notification', async () => {
  const answer = Array.from({ length: 1500 }, (_, line) => `línea ${line}`).join('\n');
  const { server, cwd, use } = await toolWorld(script(say(answer)));
  const first = await use('Agent', { prompt: 'Write.', name: 'writer', resume: '', cwd: '/', invented: 1 });
  assertHas(first, { is_error: false, pending: false, code: null });
  assertHas(await server.get('/runs/writer'), { id: first.run_id, cwd, background: false, outcome: 'completed' });

  let read = '';
  for (let { text } = first; text;) {
    assert.ok(Buffer.byteLength(text) <= 2048);
    read += text.slice(text.indexOf('\n\n') + 2);
    const cursor = text.match(/More: cursor=(\S+)/)?.[1];
    text = cursor && (await use('get_subagent_result', { agent_id: '@Writer', cursor })).text;
  }
  assert.equal(read, answer);
  assert.deepEqual(await server.all('/notifications'), []);
  assert.ok(Buffer.byteLength((await use('Agent', { prompt: 'Write.', max_bytes: 8192 })).text) > 8000);
});

test('a background agent can be listed, steered, waited for, resumed and stopped', async () => {
  const reply = gate();
  const { server, model, use } = await toolWorld(script(reply.hold(say('first')), say('steered'), never));
  const started = await use('Agent', { prompt: 'Go.', name: 'scout' }, { background: true });
  assert.match(started.text, /@scout is working in the background. You will be told/);
  await model.asked();
  assert.match((await use('list_subagents')).text, /^1 subagent, 1 live[^]* running \(general-purpose @scout\)/);
  assert.match((await use('steer_subagent', { agent_id: 'scout', message: 'Left.' })).text, /delivered/);
  assertHas(await use('get_subagent_result', { agent_id: 'scout', wait: true }, { wait_s: 0 }), { pending: true });

  reply.open();
  assert.match((await use('get_subagent_result', { agent_id: 'scout', wait: true })).text, /completed[^]*\n\nsteered$/);
  assert.deepEqual(await server.all('/notifications'), []);
  await use('Agent', { prompt: 'More.', resume: 'scout', run_in_background: true });
  assert.match((await use('stop_subagent', { agent_id: started.run_id })).text, /cancelled/);
  assertHas(await server.get('/runs/scout'), { invocation: 2, outcome: 'cancelled' });
});

test("the client's model and conversation are defaults, which the call and the agent's file outrank", async () => {
  const files = { '.pi/agents/heir.md': agentFile('inherit_context: true\nrun_in_background: false') };
  const { server, model, use } = await toolWorld(script(say('ok')), { ...MODELS, files });
  const additions = { model: 'local/other', context: [{ role: 'user', text: 'Earlier.' }], background: true };
  const spawn = async (args) =>
    server.result({ id: (await use('Agent', { prompt: 'Go.', ...args }, additions)).run_id });

  const plain = await spawn({});
  assertHas(plain, { model: 'local/other', background: true });
  assert.doesNotMatch(plain.warnings.join(), /context/);
  assert.deepEqual(model.last.prompts, ['Go.']);
  assertHas(await spawn({ model: 'third', inherit_context: true }), { model: 'local/third' });
  assert.match(model.last.prompts.join(), /Earlier\./);
  assertHas(await spawn({ subagent_type: 'heir' }), { background: false });
  assert.match(model.last.prompts.join(), /Earlier\./);
  assertHas(await spawn({ subagent_type: 'heir', run_in_background: true }), {
    requested: { run_in_background: true },
  });
});

test('a refusal or a failed agent is a result for the model, and an unknown tool is an error', async () => {
  const { use } = await toolWorld(script(httpError(400, { message: 'No.' })));
  const refusal = async (...asked) => (await use(...asked)).text.split(':')[0];
  assertHas(await use('Agent', { prompt: 'Go.', subagent_type: 'nobody' }), { is_error: true, code: 'unknown_agent' });
  assert.equal(await refusal('Agent', {}), 'invalid_request');
  assert.equal(await refusal('Agent', { prompt: 'Go.', schedule: 'soon' }), 'invalid_schedule');
  assert.equal(await refusal('Agent', { prompt: 'Go.', schedule: '1h', resume: 'a' }), 'invalid_request');
  assert.equal(await refusal('stop_subagent', { agent_id: 'nobody' }), 'not_found');
  await refused(use('report', { message: 'Hello.' }), 'not_found');

  const failed = await use('Agent', { prompt: 'Go.' });
  assertHas(failed, { is_error: true, code: null });
  assert.equal(await refusal('get_subagent_result', { agent_id: failed.run_id }, { scope: 'b' }), 'foreign_scope');
  assert.match((await use('list_subagents', {}, { scope: 'b' })).text, /^0 subagents/);
});

test('a repeat with the same key does nothing more, and waits on', async () => {
  const reply = gate();
  const { server, use } = await toolWorld(script(reply.hold(say('done'))), MODELS);
  const once = (more) => use('Agent', { prompt: 'Go.' }, { idempotency_key: 'k', ...more });
  const first = await once({ wait_s: 0 });
  assertHas(first, { pending: true, is_error: false });
  reply.open();
  assertHas(await once({ model: 'local/other' }), { run_id: first.run_id, pending: false });
  await refused(use('Agent', { prompt: 'Other.' }, { idempotency_key: 'k' }), 'idempotency_conflict');
  assert.equal((await server.all('/runs')).length, 1);

  await use('team_spawn', { name: 'ann', task: 'Go.' });
  await times(3, () => use('team_task', { title: 'One' }, { idempotency_key: 't' }));
  assert.equal((await server.all('/teams'))[0].tasks.length, 1);
});

test('Agent with a schedule starts its runs later', async () => {
  const { server, cwd, use } = await toolWorld(script(say('ok')));
  const made = await use('Agent', { prompt: 'Go.', name: 'nightly', schedule: '0 3 1 1 *', timezone: 'Asia/Tokyo' });
  const schedule = await server.get('/schedules/nightly');
  assert.match(made.text, new RegExp(`${schedule.id}.*next fires at .*-12-31 18:00`));
  assertHas(schedule, { kind: 'cron', spawn: { prompt: 'Go.', cwd } });
  assert.deepEqual(await server.all('/runs'), []);
  assertHas(await server.result(await server.post('/schedules/nightly/trigger')), { result: 'ok', alias: 'nightly' });
});

test('a viewer may only read, and a member works only under its roots', async () => {
  const { server, spawn, use } = await toolWorld(script(say('ok')));
  const token = async (params) => server.as((await server.post('/tokens', { owner: 'admin', ...params })).token);
  const [viewer, member] = [await token({ role: 'viewer' }), await token({ role: 'member', roots: [scratch()] })];
  const run = await server.result(await spawn());

  const offered = (await viewer.get('/tools')).items.map(({ name }) => name);
  assert.deepEqual(offered, ['get_subagent_result', 'list_subagents', 'team_list', 'team_board']);
  assert.match((await use('get_subagent_result', { agent_id: run.id }, {}, viewer)).text, /\n\nok$/);
  assertHas(await server.refresh(run), { consumed: false });
  for (const client of [viewer, member]) {
    assertHas(await use('Agent', { prompt: 'Go.' }, {}, client), { code: 'forbidden' });
    assertHas(await use('Agent', { prompt: 'Go.', resume: run.id }, {}, client), { code: 'forbidden' });
    assertHas(await use('team_spawn', { name: 'ann', task: 'Go.' }, {}, client), { code: 'forbidden' });
  }
  assert.equal((await server.all('/runs')).length, 1);
});

test("the team tools lead the scope's one team, and show the leader's mail whole", async () => {
  const report = 'Found it. '.repeat(100);
  const reporter = script(call('report', { message: report }), say('done'));
  const { server, use } = await toolWorld(byPrompt({ Search: reporter }), MODELS);
  assertHas(await use('team_list'), { is_error: true, code: 'no_team' });
  assertHas(await use('team_spawn', { name: 'ann' }), { code: 'invalid_request' });
  assert.deepEqual(await server.all('/teams'), []);

  const ann = JSON.parse((await use('team_spawn', { name: 'ann', task: 'Search.' }, { model: 'other' })).text);
  assert.equal(ann.model, 'local/other');
  await use('get_subagent_result', { agent_id: ann.run_id, wait: true });
  await use('team_note', { key: 'plan', text: 'Dig.' });
  assertHas(JSON.parse((await use('team_list')).text), { messages: [`ann to leader (report): ${report}`] });
  assertHas(JSON.parse((await use('team_board', { key: 'plan' })).text), { text: 'Dig.', author: 'leader' });
  assert.match((await use('team_send', { to: 'ann', message: 'Again.' })).text, /Sent to ann/);

  assertHas(await use('team_spawn', { name: 'bob', task: 'Go.' }, { cwd: scratch() }), { code: 'invalid_cwd' });
  assertHas(await use('team_list', {}, { scope: 'b' }), { code: 'no_team' });
  await use('team_dismiss');
  assertHas(await use('team_send', { to: 'ann', message: 'Hello?' }), { code: 'no_team' });
});

test('a misnamed parameter does not turn a team tool into its other form', async () => {
  const { server, use } = await toolWorld(never);
  await use('team_spawn', { name: 'ann', task: 'Go.' });
  await use('team_note', { key: 'plan', text: 'Dig.', invented: 1 });
  await use('team_task', { title: 'Dig', id: '' });
  for (const [tool, args, meant] of [
    ['team_dismiss', { name: 'ann' }, /"name".*`member`/],
    ['team_note', { key: 'plan', content: 'Rest.' }, /"content".*`text`/],
    ['team_task', { id: 't1', title: 'Dig', status: 'done' }, /"id".*`task_id`/],
  ]) {
    const answer = await use(tool, args);
    assertHas(answer, { is_error: true, code: 'invalid_request' });
    assert.match(answer.text, meant);
  }
  const { members, board, tasks } = await server.get(`/teams/${(await server.all('/teams'))[0].id}`);
  assert.deepEqual([members.length, board.length, tasks.length], [1, 1, 1]);
});

test('first team_spawn calls on two nodes start one team, also after the one before was purged', async () => {
  const { server, addNode, use } = await toolWorld(script(say('ok')));
  const nodes = [server, await addNode()];
  for (let round = 0; round < 2; round++) {
    await times(4, (at) => use('team_spawn', { name: `mate${at}`, task: 'Go.' }, {}, nodes[at % 2]));
    const teams = await server.all('/teams');
    assert.deepEqual(
      teams.map(({ members }) => members.length),
      [4],
    );
    await use('team_dismiss');
    await server.delete(`/runs/${teams[0].id}?purge=true`);
  }
});
