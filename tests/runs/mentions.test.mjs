// Listing handles, and sending to them.
import assert from 'node:assert/strict';
import {
  agentFile,
  assertHas,
  byPrompt,
  count,
  gate,
  never,
  refused,
  say,
  scratch,
  script,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

/** A world with ways to list and to send mentions. */
async function mentioning(replies = byPrompt({ Hang: never }), options = {}) {
  const base = await world(replies, options);
  async function rows(query = {}, limit = 500) {
    const items = await base.server.all(`/mentions?${new URLSearchParams({ cwd: base.cwd, ...query })}`, limit);
    return items.map(({ handle, action }) => `${handle} ${action}`);
  }
  const send = (text, params) => base.server.post('/mentions', { text, cwd: base.cwd, ...params });
  return { ...base, rows, send };
}

test('the list has live runs, ended runs, tombstones and then free agents, in pages of any size', async () => {
  const files = { '.pi/agents/a.md': agentFile('name: Code Reviewer'), '.pi/agents/off.md': agentFile('enabled: no') };
  const { server, spawn, run, rows, cwd } = await mentioning(undefined, { files });
  const [evicted, ended] = [await run({ agent: 'Explore' }), await run({ agent: 'Explore', description: 'Find\nit' })];
  await spawn({ agent: 'Explore', prompt: 'Hang', name: 'zeta' });
  await run({ name: 'plan' });
  await spawn({ prompt: 'Hang' });
  await run({ scope: 'other', agent: 'Code Reviewer' });
  await server.delete(`/runs/${evicted.id}`);
  const expected = ['zeta steer', 'general-purpose-2 steer', 'explore-2 resume', 'plan resume', 'explore resume'];
  for (const limit of [500, 5, 1]) assert.deepEqual(await rows({}, limit), [...expected, 'code-reviewer spawn']);
  assertHas((await server.get(`/mentions?prefix=explore-&cwd=${cwd}`)).items[0], {
    label: 'Explore: Find it',
    agent: 'Explore',
    run_id: ended.id,
  });
  assert.deepEqual(await rows({ scope: 'new' }, 1), [
    'code-reviewer spawn',
    'explore spawn',
    'general-purpose spawn',
    'plan spawn',
  ]);
  await refused(server.get('/mentions?cursor=nonsense'), 'invalid_cursor');
});

test('a prefix matches in any letter case, and is never a pattern', async () => {
  const { run, rows } = await mentioning();
  for (const name of ['ex_1', 'exa1']) await run({ name });
  assert.deepEqual(await rows({ prefix: '@EX' }), ['ex_1 resume', 'exa1 resume', 'explore spawn']);
  assert.deepEqual(await rows({ prefix: 'ex_' }), ['ex_1 resume']);
  for (const prefix of ['%', '_', 'e%', '\\', "'", '\0', 'é', 'general']) assert.deepEqual(await rows({ prefix }), []);
});

test('the order holds in a scope with thousands of names', async () => {
  const { run, spawn, rows, database } = await mentioning();
  const { id } = await run({ agent: 'Explore' });
  await database.sql(`
    WITH copies AS (
      INSERT INTO runs SELECT (jsonb_populate_record(runs, jsonb_build_object(
        'id', gen_random_uuid(), 'position', nextval('positions'), 'handle', 'explore-x' || n))).*
      FROM runs, generate_series(1, 1500) n WHERE id = '${id}' RETURNING scope_id, handle, id)
    INSERT INTO names SELECT * FROM copies`);
  await spawn({ agent: 'Explore', prompt: 'Hang' });
  const copies = Array.from({ length: 1500 }, (_, n) => `explore-x${n + 1} resume`);
  assert.deepEqual(await rows({ prefix: 'explore' }), ['explore-2 steer', 'explore resume', ...copies]);
  assert.deepEqual(await rows({ prefix: 'explore-x150' }), [copies[149], copies[1499]]);
});

test("a mention gives a new agent the caller's model, and its conversation if the agent inherits that", async () => {
  const files = { '.pi/agents/heir.md': agentFile('inherit_context: true') };
  const { server, send, model } = await mentioning(undefined, { files });
  const params = { model: 'local/other', context: [{ role: 'user', text: 'We spoke of tea.' }] };
  for (const [handle, inherits] of Object.entries({ heir: true, plan: false })) {
    const { run } = await send(`@${handle} go`, params);
    assertHas(await server.result(run), { model: 'local/other' });
    assert.doesNotMatch(run.warnings.join(), /context/);
    assert.equal(model.last.userText.includes('We spoke of tea.'), inherits);
  }
});

test('a mention starts an agent, steers it while it is live, and resumes it afterwards, evicted or not', async () => {
  const held = gate();
  const { server, send, model, cwd } = await mentioning(script(held.hold(say('first')), say('ok')));
  const { action, run } = await send('  @EXPLORE, look at\n@src/a.ts ');
  assertHas({ action, run }, { action: 'spawn', run: { agent: 'Explore', handle: 'explore', cwd, background: true } });
  assertHas(await send('@explore faster'), { action: 'steer', run: { id: run.id }, reminder: null });
  held.open();
  await server.result(run);
  assertHas(await send('@explore again'), { action: 'resume', run: { id: run.id, invocation: 2 } });
  await server.result(run);
  await server.delete(`/runs/${run.id}`);
  assertHas(await send('@explore once more'), { action: 'resume', run: { id: run.id, evicted: false } });
  await server.result(run);
  assert.deepEqual(model.last.prompts, ['look at\n@src/a.ts', 'faster', 'again', 'once more']);
});

test('a run answers to its alias and its handle, and frees both when it is purged', async () => {
  const { server, spawn, send } = await mentioning();
  const run = await spawn({ agent: 'Plan', name: 'route', prompt: 'Hang' });
  for (const text of ['@route left', '@plan right'])
    assertHas(await send(text), { action: 'steer', run: { id: run.id } });
  assert.equal((await send('@route left', { scope: 'other' })).action, 'none');
  await server.stop(run);
  await server.delete(`/runs/${run.id}?purge=true`);
  assert.deepEqual([(await send('@route left')).action, (await send('@plan right')).action], ['none', 'spawn']);
});

test('text that names no agent, or says nothing to one, does nothing', async () => {
  const { server, send } = await mentioning();
  const paths = ['@src/a.ts explain', '@explore/a.ts explain', '@plan.md read'];
  const others = [
    'plan@example.com wrote',
    'ask @plan to',
    '@nobody hi',
    '@plan',
    '@plan \n',
    '@ plan it',
    '@\0 x',
    '',
  ];
  for (const text of [...paths, ...others]) {
    assert.deepEqual(await send(text), { action: 'none', run: null, reminder: null }, text);
  }
  assert.deepEqual((await server.get('/runs')).items, []);
});

test('with `mode: "model"` a new agent is left to the caller, and an existing run is still reached', async () => {
  const { server, spawn, send } = await mentioning();
  const delegated = await send('@explore look', { mode: 'model' });
  assertHas(delegated, { action: 'delegate', run: null });
  assert.match(delegated.reminder, /subagent_type "Explore"/);
  assert.deepEqual((await server.get('/runs')).items, []);
  await spawn({ agent: 'Explore', prompt: 'Hang' });
  assert.equal((await send('@explore look', { mode: 'model' })).action, 'steer');
});

test('a repeat with the same key reports the first action, though the run has moved on', async () => {
  const held = gate();
  const { server, send, model } = await mentioning(script(held.hold(say('first')), say('ok')));
  const thrice = async (word) => {
    const answers = await times(3, () => send(`@plan ${word}`, { idempotency_key: word }));
    return [...new Set(answers.map(({ action, run }) => `${action} ${run.handle}`))];
  };
  const expected = [['spawn plan'], ['steer plan'], ['resume plan']];
  const actions = [await thrice('one'), await thrice('two')];
  held.open();
  await server.result({ id: 'plan' });
  assert.deepEqual([...actions, await thrice('three')], expected);
  await server.result({ id: 'plan' });
  assert.deepEqual([await thrice('one'), await thrice('two'), await thrice('three')], expected);
  assertHas(await server.result({ id: 'plan' }), { invocation: 2 });
  assert.deepEqual(model.last.prompts, ['one', 'two', 'three']);
  await refused(send('@plan other', { idempotency_key: 'one' }), 'idempotency_conflict');
});

test('mentions that race with ends and with each other are each heard once', async () => {
  const { server, run, send, model } = await mentioning();
  const done = await run({ agent: 'Plan' });
  await times(4, async (sender) => {
    for (let n = 0; n < 15; n++) assert.match((await send(`@plan <${sender}.${n}>`)).action, /^(steer|resume)$/);
  });
  await until('the end', async () => (await server.result(done)).outcome === 'completed');
  const heard = model.last.prompts.join('');
  assert.deepEqual([count(heard, '<'), new Set(heard.match(/<.*?>/g)).size], [60, 60]);
});

test('a mention is refused as its action would be', async () => {
  const files = {
    '.pi/agents/brief.md': agentFile('persist_session: false'),
    '.pi/agents/broken.md': agentFile('max_turns: many'),
  };
  const { server, run, send, cwd } = await mentioning(undefined, { files });
  await run({ agent: 'brief' });
  await refused(send('@brief again'), 'not_resumable');
  await refused(send('@broken go'), 'invalid_agent', /max_turns/);
  await refused(send('@plan it', { cwd: `${cwd}/gone` }), 'invalid_cwd');
  const as = async (role) =>
    server.as((await server.post('/tokens', { owner: 'admin', role, roots: [scratch()] })).token);
  const [member, viewer] = [await as('member'), await as('viewer')];
  await refused(member.post('/mentions', { text: '@brief again' }), 'forbidden', /roots/);
  await refused(member.post('/mentions', { text: '@plan it', cwd }), 'forbidden', /roots/);
  await refused(viewer.post('/mentions', { text: '@plan it' }), 'forbidden');
  assert.equal((await viewer.get('/mentions')).items[0].handle, 'brief');
});
