// Teams: members, mail, the loop guard, tasks, notes, leaders and ends.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { runExample } from '../support/docs.mjs';
import {
  SHORT_LEASE,
  agentFile,
  assertHas,
  call,
  commitAll,
  gate,
  httpError,
  never,
  refused,
  say,
  script,
  test,
  times,
  together,
  until,
  world,
} from '../support/index.mjs';

const lastLine = (text) => text.split('\n').at(-1);
const afterTool = ({ messages }) => messages.at(-1).role === 'tool';
const leads = ({ toolNames }) => toolNames.includes('team_spawn');
const send = (to, message) => call('team_send', { to, message });

/** A model that makes the calls which the last line of its prompt spells out, and otherwise just answers. */
function obey(request) {
  const order = lastLine(request.prompts.at(-1));
  if (order === 'hang') return never(request);
  return !afterTool(request) && order.startsWith('{') ? JSON.parse(order) : say(`did ${order.slice(0, 40)}`);
}

const order = (...calls) => JSON.stringify(together(...calls));

async function teamWorld(members = {}, { script = obey, team: params, ...options } = {}) {
  const base = await world(script, options);
  const { server, cwd } = base;
  const team = await server.post('/teams', { cwd, ...params });
  const route = `/teams/${team.id}`;
  const view = () => server.get(route);
  const rest = () =>
    until('the team to rest', async () => {
      const now = await view();
      return now.members.every(({ status }) => status !== 'running') && now;
    });
  const add = (name, more) => server.post(`${route}/members`, { name, task: 'start', ...more });
  const tell = (to, message, more) => server.post(`${route}/messages`, { to, message, ...more });
  const runs = {};
  for (const [name, relation] of Object.entries(members)) runs[name] = { id: (await add(name, { relation })).run_id };
  await rest();
  const texts = async (run, role) =>
    (await server.transcript(run)).filter((item) => item.role === role).map(({ text }) => text);
  return {
    ...base,
    team,
    route,
    runs,
    view,
    rest,
    add,
    tell,
    texts,
    log: () => server.all(`${route}/log`),
    notified: async () => (await server.all('/notifications')).map(({ message }) => message),
    /** Has a member make calls, and returns their results. */
    async have(name, ...calls) {
      await tell(name, order(...calls));
      await rest();
      return (await texts(runs[name], 'tool')).slice(-calls.length);
    },
  };
}

const codes = (results) => results.map((text) => /^(\w+): /.exec(text)?.[1] ?? 'ok');

test('the example of the docs works as printed', async () => {
  const { server, cwd } = await world((request) => {
    const message = lastLine(request.prompts.at(-1));
    if (afterTool(request) || message.startsWith('Read')) return say('ok');
    if (message === 'Review it.') return call('report', { message: 'It is fine.' });
    return together(call('team_note', { key: 'draft', text: 'A server.' }), send('critic', 'Review it.'));
  });
  const printed = await runExample('teams', server, cwd);
  assert.equal(printed, 'Critic\nWriter\nt1\nmessage\nCritic: It is fine.\ndraft, by Writer: A server.\nfalse\n');
});

test("a report names the branch with its teammate's changes", async () => {
  const replies = script(
    call('write', { path: 'new.txt', content: '' }),
    call('report', { message: 'done' }),
    say('ok'),
  );
  const { add, rest, cwd } = await teamWorld({}, { script: replies, files: { 'a.txt': '' } });
  commitAll(cwd);
  const { run_id } = await add('Ada', { isolation: 'worktree' });
  const [{ kind, text }] = (await rest()).messages;
  assert.deepEqual(
    [kind, text],
    ['report', `[Its changes are on the branch subagentd/${run_id}/work once it is idle.]\ndone`],
  );
});

test('a member is briefed afresh each time, and settles unless it reports', async () => {
  const { server, route, add, tell, rest, model, notified, team } = await teamWorld({ Bo: 'peer' });
  const ada = await add(' Ada ', { role: 'Tester', persona: 'You are a pirate.', reasoning_effort: 'low' });
  assertHas(ada, { name: 'Ada', role: 'Tester', relation: 'managed', model: 'local/scripted', status: 'running' });
  await rest();
  const first = model.requests.at(-1);
  assert.match(first.system, /^You are a pirate\./);
  assert.match(first.prompts[0], /You are Ada.*only the leader.*Bo \(peer, idle\).*Tester.*tasks: none/s);
  const offered = first.toolNames.filter((name) => /^team_|report/.test(name));
  assert.deepEqual(offered, ['team_send', 'team_list', 'team_note', 'team_board', 'report']);

  assertHas(await server.patch(`${route}/members/ADA`, { relation: 'peer' }), { relation: 'peer', status: 'idle' });
  for (const task of [{ assignee: 'ada' }, { assignee: 'Bo' }, { assignee: 'Ada', status: 'done' }]) {
    await server.post(`${route}/tasks`, { title: 'Sweep', ...task });
  }
  assertHas(await tell(ada.run_id, order(call('report', { message: 'nul \0 too' }))), { from: 'leader', to: 'Ada' });
  const { messages, usage } = await rest();
  assert.match(model.requests.at(-1).prompts[1], /any teammate.*tasks:\n- t1 \(pending, Ada\): Sweep\n<\/team>/s);
  const flow = messages.map(({ from, kind, hop }) => `${from} ${kind} ${hop}`);
  assert.deepEqual(flow, ['Bo settled 0', 'Ada settled 0', 'leader message 0', 'Ada report 1']);
  assert.match(messages[1].text, /completed\n\ndid start$/);
  assert.equal(messages[3].text, 'nul \0 too');
  const forLeader = messages.filter(({ to }) => to === 'leader').map((it) => ({ ...it, team_id: team.id }));
  assert.deepEqual(await notified(), forLeader);
  assert.ok(usage.total > 0);
});

test('mail for a busy member waits, and is delivered once and in order across a crash', async () => {
  const busy = gate();
  const script = (request) => busy.hold(say('ok'))(request);
  const { server, add, tell, rest, texts, model, log } = await teamWorld({}, { script, config: SHORT_LEASE });
  const ada = { id: (await add('Ada')).run_id };
  await until('the first call', () => model.requests.length);
  await times(20, (index) => tell('Ada', `parcel ${index % 10}`, { idempotency_key: `${index % 10}` }));
  await refused(tell('Ada', 'another', { idempotency_key: '0' }), 'idempotency_conflict');
  await server.restart();
  busy.open();
  await rest();
  const messages = (await log()).flatMap(({ message }) => message ?? []);
  const sent = messages.filter(({ to }) => to === 'Ada').map(({ text }) => text);
  assert.equal(sent.length, 10);
  assert.deepEqual((await texts(ada, 'user')).map(lastLine), ['start', ...sent]);
  assert.equal(messages.filter(({ kind }) => kind === 'settled').length, 11);
});

test('a repeat with the same key makes no second team, leader, member or task', async () => {
  const { server, cwd, route, add, view } = await teamWorld();
  const thrice = async (request, field) => {
    const answers = await times(3, request);
    assert.equal(new Set(answers.map((answer) => answer[field] ?? assert.fail(field))).size, 1);
    return answers[0];
  };
  const idempotency_key = 'key';
  await thrice(() => server.post('/teams', { leader: { prompt: 'Lead.', cwd }, idempotency_key }), 'leader_run_id');
  await thrice(() => server.post(`${route}/tasks`, { title: 'Once', idempotency_key }), 'task_id');
  const ada = await thrice(() => add('Ada', { idempotency_key }), 'run_id');
  await server.delete(`${route}/members/Ada`);
  assert.deepEqual(await add('Ada', { idempotency_key }), ada);
  assert.deepEqual([(await server.all('/teams', 1)).length, (await view()).members], [2, []]);
});

test("the API's refusals have their codes and statuses", async () => {
  const config = { teams: { max_teammates: 2, max_notes: 1, max_tasks: 1 } };
  const files = { '.agents/agents/brief.md': agentFile('persist_session: false') };
  const { server, cwd, route, add, tell, runs } = await teamWorld({ Ada: 'peer' }, { config, files });
  const note = (key, text = 'x') => server.put(`${route}/notes/${encodeURIComponent(key)}`, { text });
  const task = (params) => server.post(`${route}/tasks`, params);
  const expect = async (status, code, request) => assert.equal((await refused(request, code)).status, status);

  await expect(409, 'duplicate_name', add('aDA'));
  await expect(409, 'duplicate_name', add('Leader'));
  await expect(409, 'not_resumable', add('Bo', { agent: 'brief' }));
  await expect(400, 'invalid_request', add(' '));
  await expect(400, 'invalid_request', add('Bo', { task: ' ' }));
  await expect(422, 'unknown_effort', add('Bo', { thinking: 'furious' }));
  await expect(422, 'unknown_agent', add('Bo', { agent: 'nobody' }));
  await add('Bo');
  await expect(422, 'max_teammates', add('Cy'));
  await expect(404, 'unknown_member', tell('Cy', 'x'));
  await expect(404, 'unknown_member', server.delete(`${route}/members/leader`));
  await expect(404, 'unknown_member', task({ title: 'x', assignee: 'Cy' }));
  await expect(422, 'self_message', tell('LEADER', 'x'));
  await expect(400, 'invalid_request', tell('Ada', ' '));
  await expect(422, 'task_title_required', task({}));
  await expect(422, 'task_title_required', task({ title: ' ' }));
  await expect(404, 'unknown_task', server.patch(`${route}/tasks/t1`, { status: 'done' }));
  await task({ title: 'x' });
  await expect(422, 'workspace_full', task({ title: 'y' }));
  for (const key of ['a/b', 'k'.repeat(65), ' ', '🙂']) await expect(422, 'invalid_note_key', note(key));
  await expect(422, 'note_too_long', note('k', 'é'.repeat(4001)));
  await expect(404, 'unknown_note', server.get(`${route}/notes/k`));
  await expect(404, 'unknown_note', server.delete(`${route}/notes/k`));
  for (const text of ['x', 'é'.repeat(4000)]) await note('हिन्दी 計画_v1.0-a', text);
  await expect(422, 'workspace_full', note('k'));
  await expect(404, 'not_found', server.get(`/teams/${runs.Ada.id}`));
  await expect(403, 'foreign_scope', server.get(`${route}?scope=other`));
  const { token } = await server.post('/tokens', { owner: 'other', role: 'member', roots: [cwd] });
  await expect(404, 'not_found', server.as(token).get(route));
  await expect(422, 'unknown_agent', server.post('/teams', { cwd, leader: { prompt: 'x', agent: 'nobody' } }));
  assert.equal((await server.all('/teams')).length, 1);
});

test('a teammate cannot lead, and its tools refuse with the codes of the API', async () => {
  const { server, runs, have, texts } = await teamWorld({ Ada: 'managed', Bo: 'peer' });
  const results = await have(
    'Ada',
    call('team_spawn', { name: 'Cy', task: 'x' }),
    call('team_task', { title: 'x' }),
    call('team_dismiss'),
    send('Bo', 'x'),
    send('ada', 'x'),
    send('Cy', 'x'),
    call('team_send', { to: 'leader', message: 'x', invented: 1, team: 'another' }),
  );
  const expected = ['nested_team', 'forbidden', 'forbidden', 'forbidden', 'self_message', 'unknown_member', 'ok'];
  assert.deepEqual(codes(results), expected);
  const fork = await server.post(`/runs/${runs.Ada.id}/fork`, { prompt: order(call('team_list')), wait_s: 40 });
  assert.match((await texts(fork, 'tool')).at(-1), /^no_team: /);
});

test('the loop guard stops repeats, a third message and a long chain, but nothing to the leader', async () => {
  const { have, runs, texts } = await teamWorld({ Ada: 'peer', Bo: 'peer' });
  const burst = await have('Ada', ...['a', 'a', 'b', 'c'].map((text) => send('Bo', text)));
  assert.deepEqual(codes(burst), ['ok', 'repeated_message', 'ok', 'ping_pong']);
  const last = order(send('Bo', 'hop 5'), send('leader', 'help'));
  await have('Ada', send('Bo', order(send('Ada', order(send('Bo', order(send('Ada', last))))))));
  assert.deepEqual(codes((await texts(runs.Ada, 'tool')).slice(-2)), ['chain_exhausted', 'ok']);
});

test('tasks and notes can be changed, and a pad is seen by its owner alone', async () => {
  const { server, route, have, view, log } = await teamWorld({ Ada: 'peer', Bo: 'peer' });
  await server.post(`${route}/tasks`, { title: 'Plan', assignee: 'LEADER', note: 'soon' });
  const changed = await server.patch(`${route}/tasks/t1`, { status: 'active' });
  assert.deepEqual(changed, { task_id: 't1', title: 'Plan', assignee: 'leader', status: 'active', note: 'soon' });
  assertHas(await server.patch(`${route}/tasks/t1`, { assignee: '', note: '' }), { assignee: null, note: null });

  await server.put(`${route}/notes/mine`, { text: 'secret of the leader', private: true });
  await server.put(`${route}/notes/old`, { text: 'x' });
  await server.put(`${route}/notes/plan`, { text: ` \n${'p'.repeat(200)}\nmore` });
  const mine = { key: 'mine', private: true };
  // Spelled in two parts, because the order that a member is sent is itself in the log.
  const write = order(call('team_note', { ...mine, text: 'secret of Ada' })).replace('secret', 'se\\u0063ret');
  await server.post(`${route}/messages`, { to: 'Ada', message: write });
  const [own] = await have('Ada', call('team_board', mine), call('team_note', { key: 'old' }));
  const [other, listed, team] = await have('Bo', call('team_board', mine), call('team_board'), call('team_list'));
  assert.equal(JSON.parse(own).text, 'secret of Ada');
  assert.match(other, /^unknown_note: /);
  assert.deepEqual(JSON.parse(listed), (await server.get(`${route}/notes`)).items);
  assertHas(JSON.parse(team).board, { 0: { key: 'plan', author: 'leader', preview: 'p'.repeat(180) }, length: 1 });
  assert.equal((await server.get(`${route}/notes/mine?private=true`)).text, 'secret of the leader');
  assert.doesNotMatch(JSON.stringify([await view(), await log(), team]), /secret/);
});

test('dismissal stops a member, and a namesake inherits neither its pad, its mail nor its tasks', async () => {
  const { server, route, runs, have, add, tell, view, texts, model } = await teamWorld({ Ada: 'peer' });
  await have('Ada', call('team_note', { key: 'mine', text: 'x', private: true }));
  await server.post(`${route}/tasks`, { title: 'Sweep', assignee: 'Ada' });
  for (const message of ['hang', 'unread']) await tell('Ada', message);
  await until('it to hang', () => model.requests.at(-1).userText.endsWith('hang'));
  await server.delete(`${route}/members/ada`);
  assertHas(await server.refresh(runs.Ada), { outcome: 'cancelled' });
  assert.equal(lastLine((await texts(runs.Ada, 'user')).at(-1)), 'hang');
  runs.Ada = { id: (await add('Ada')).run_id };
  assert.deepEqual(await have('Ada', call('team_board', { private: true })), ['[]']);
  assert.equal((await view()).tasks[0].assignee, null);
  assert.ok(!model.requests.some(({ userText }) => userText.includes('unread')));
});

for (const [how, outcome, end] of [
  ['teams.end', 'completed', (server, team) => server.rpc('teams.end', { team: team.id })],
  ['runs.stop', 'cancelled', (server, team) => server.stop(team)],
]) {
  test(`${how} stops the members, and leaves the messages and the log`, async () => {
    const { server, route, team, runs, tell, add, view, log, model } = await teamWorld({ Ada: 'peer' });
    await server.post(`${route}/tasks`, { title: 'Sweep' });
    await server.put(`${route}/notes/plan`, { text: 'x' });
    await tell('Ada', 'hang');
    await until('it to hang', () => model.requests.length === 2);
    await end(server, team);
    assert.deepEqual(
      [(await server.refresh(runs.Ada)).outcome, (await server.refresh(team)).outcome],
      ['cancelled', outcome],
    );
    assertHas(await view(), { active: false, members: [], tasks: [], board: [], messages: { length: 2 } });
    for (const request of [() => tell('Ada', 'x'), () => add('Bo')]) await refused(request(), 'no_team');
    assert.deepEqual(await server.delete(route), await view());

    const events = await server.all(`${route}/log`, 2);
    const types = 'created member_joined message member_updated task_added note_written message member_updated ended';
    assert.equal(events.map(({ type }) => type.replace('team.', '')).join(' '), types);
    const streamed = (await server.history(team)).filter(({ type }) => type.startsWith('team.'));
    assert.deepEqual(await log(), streamed);
  });
}

test('a hosted leader rests while its team works, passes on its restrictions, and can end the team', async () => {
  const working = gate();
  const script = (request) => {
    if (afterTool(request)) return say('Over to you.');
    if (!leads(request)) return working.hold(call('report', { message: 'found it' }))(request);
    if (request.step) return together(call('team_task', { task_id: 't1', status: 'done' }), call('team_dismiss'));
    return together(
      call('team_spawn', { name: 'Scout', task: 'Search.', role: null }),
      call('team_relation', { member: 'scout', relation: 'peer' }),
      call('team_task', { title: 'Search', assignee: 'Scout' }),
    );
  };
  const leader = { prompt: 'Lead.', model: 'local/other', sandbox: 'read-only', max_turns: 9 };
  const { server, cwd, model } = await world(script);
  const team = await server.post('/teams', { cwd, leader });
  const run = { id: team.leader_run_id };
  assertHas(await server.result(run), { outcome: 'completed', parent_id: team.id, description: 'Lead.' });
  const [scout] = (await server.get(`/teams/${team.id}`)).members;
  assertHas(scout, { relation: 'peer', status: 'running', model: 'local/other' });
  working.open();
  assertHas(await server.result(team), { outcome: 'completed' });
  assertHas(await server.refresh(run), { outcome: 'completed', invocation: 2, limits: { max_turns: 9 } });
  const last = model.requests.findLast(leads);
  assert.match(last.prompts[1], /t1 \(pending, Scout\).*Report from Scout:\nfound it$/s);
  assert.deepEqual(codes(last.results), Array(5).fill('ok'));
  assert.deepEqual(await server.all('/notifications'), []);

  const another = await server.post('/teams', { cwd, leader: { ...leader, ask_tools: ['report'] } });
  const asking = await until('an approval', async () => (await server.all('/notifications'))[0]);
  assertHas(asking, { kind: 'approval', runs: { 0: { parent_id: another.id } } });
});

test('a team that the caller has left alone pauses with its mail, until the caller writes', async () => {
  const script = (request) => {
    if (afterTool(request) || !leads(request)) return say('ok');
    return request.step ? send('Ada', 'again') : call('team_spawn', { name: 'Ada', task: 'start' });
  };
  const options = { script, config: { teams: { pause_after: 6 } }, team: { leader: { prompt: 'Lead.' } } };
  const { server, team, view, rest, tell, log } = await teamWorld({}, options);
  const invocationsAtPause = async (pauses) => {
    await until('the pause', async () => (await log()).filter(({ type }) => type === 'team.paused').length === pauses);
    await rest();
    await server.result({ id: team.leader_run_id });
    assert.ok((await view()).paused);
    return (await server.all(`/runs?parent=${team.id}`)).reduce((sum, run) => sum + run.invocation, 0);
  };
  assert.equal(await invocationsAtPause(1), 6);
  await tell('Ada', 'carry on');
  assert.equal(await invocationsAtPause(2), 12);
  assert.equal((await log()).filter(({ type }) => type === 'team.resumed').length, 1);
});

test('mail that cannot be delivered comes back with the cause', async () => {
  const script = () => say('ok', { usage: { input: 60, output: 0 } });
  const { server, runs, add, tell, rest, model, notified } = await teamWorld(
    { Ada: 'peer' },
    { script, team: { max_tokens: 100 } },
  );
  const bo = await add('Bo');
  await rest();
  await refused(add('Cy'), 'budget_exhausted');
  await server.delete(`/runs/${bo.run_id}?purge=true`);
  for (const [name, cause] of [
    ['Ada', /budget_exhausted.*parcel$/s],
    ['Bo', /purged.*parcel$/s],
  ]) {
    await tell(name, 'parcel');
    await rest();
    const returned = (await notified()).at(-1);
    assertHas(returned, { from: name, kind: 'settled' });
    assert.match(returned.text, cause);
  }
  assert.deepEqual([model.requests.length, (await server.refresh(runs.Ada)).invocation], [2, 1]);
});

test("a hosted leader's mail goes to the caller when the leader cannot be woken", async () => {
  const script = () => say('ok', { usage: { input: 60, output: 0 } });
  const team = { leader: { prompt: 'Lead.', max_tokens: 50 } };
  const { notified } = await teamWorld({ Ada: 'peer' }, { script, team });
  assertHas(await until('the message', async () => (await notified())[0]), { from: 'Ada', kind: 'settled' });
});

test('the caller is told when a hosted leader fails', async () => {
  const script = () => httpError(401, { message: 'bad key' });
  const { notified } = await teamWorld({}, { script, team: { leader: { prompt: 'Lead.' } } });
  const message = await until('the notification', async () => (await notified())[0]);
  assertHas(message, { from: 'leader', kind: 'settled' });
  assert.match(message.text, /bad key/);
});

test('what a busy hosted leader has no room for goes to the caller', async () => {
  const script = (request) =>
    leads(request)
      ? never(request)
      : afterTool(request)
        ? say('ok')
        : together(...Array(17).fill(send('leader', 'x'.repeat(256 << 10))));
  const config = { models: { 'local/scripted': { context_window: 1e8 } }, teams: { recent_messages: 1 } };
  const { server, add, notified } = await teamWorld({}, { script, config, team: { leader: { prompt: 'Lead.' } } });
  // Polling a team that holds megabytes would take the time that its work needs.
  const stream = await server.events('/events?types=notification');
  await add('Ada', { relation: 'peer' });
  await until('two notifications', () => stream.stored.length === 2, 100);
  assert.deepEqual(
    (await notified()).map(({ kind }) => kind),
    ['message', 'settled'],
  );
});

test("a stream of the team's folder has its notifications, and a purge leaves no word of them", async () => {
  const { server, database, cwd, team, route, have, tell, rest, notified } = await teamWorld({ Ada: 'peer' });
  const stream = await server.events(`/events?types=notification&cwd=${cwd}`);
  await have('Ada', call('report', { message: 'quince' }));
  await stream.first('notification', ({ notification }) => notification.message.text === 'quince');
  await tell('Ada', 'more quince', { idempotency_key: 'k' });
  await rest();
  await server.delete(route);
  await server.delete(`/runs/${team.id}?purge=true`);
  assert.deepEqual([await notified(), await database.holds('quince')], [[], false]);
});

test('a member that has long been idle is evicted, and mail brings it back', async () => {
  const config = { retention: { evict_after_s: 0.1 } };
  const { view, tell, rest, runs, texts } = await teamWorld({ Ada: 'peer' }, { config });
  await until('the eviction', async () => (await view()).members[0].status === 'ready');
  await tell('Ada', 'wake up');
  await rest();
  assert.deepEqual(await texts(runs.Ada, 'assistant'), ['did start', 'did wake up']);
});

test('a change writes only what it adds, and mail that has waited arrives whole and in order', async () => {
  const held = gate();
  const script = ({ step }) => (step ? say('read') : held.hold(say('ready'))());
  const { server, route, database, model, add, tell, view, rest } = await teamWorld({}, { script, postgres: 'own' });
  await add('Ada');
  const letters = await times(12, (n) => `${n} ${randomBytes(30_000).toString('base64')}`);
  for (const letter of letters) await tell('Ada', letter);
  for (const n of [1, 2, 3]) await server.put(`${route}/notes/k${n}`, { text: letters[n].slice(0, 4000) });

  const before = await database.sql('SELECT pg_current_wal_lsn()');
  await server.put(`${route}/notes/k1`, { text: 'Short.' });
  await tell('Ada', 'Last.');
  const written = await database.sql(`SELECT pg_current_wal_lsn() - '${before}'`);
  assert.ok(written < letters[0].length, `${written} bytes of WAL`);

  const texts = [...letters, 'Last.'];
  assert.deepEqual(
    (await view()).messages.map(({ text }) => text),
    texts,
  );
  held.open();
  await model.asked(1 + texts.length);
  await rest();
  assert.deepEqual(model.last.prompts.slice(1).map(lastLine), texts);
});
