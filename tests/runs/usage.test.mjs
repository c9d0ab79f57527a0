// Tokens, cost, reports and daily caps.
import assert from 'node:assert/strict';
import {
  APIS,
  assertHas,
  byPrompt,
  call,
  gate,
  never,
  PATIENCE_S,
  PRICED,
  refused,
  say,
  script,
  stdoutOf,
  test,
  world,
} from '../support/index.mjs';

const microdollars = ({ cost_usd }) => Math.round(cost_usd * 1e6);

for (const api of APIS) {
  test(`usage and cost are summed over the turns (${api})`, async () => {
    const usage = { input: 1000, output: 100, cacheRead: 2000, cacheWrite: 400 };
    const config = { models: { 'local/scripted': { ...PRICED.models['local/scripted'], context_window: 100_000 } } };
    const { run, server } = await world(script(call('ls', {}, { usage }), say('done', { usage })), { api, config });
    const done = await run();
    assertHas(done.usage, {
      input: 2000,
      output: 200,
      cache_read: 4000,
      cache_write: 800,
      total: 3000,
      estimated: false,
    });
    assert.equal(microdollars(done.usage), 2 * (3000 + 1500 + 600 + 1500));
    assertHas(done, { tree_usage: done.usage, context_percent: 3.5 });
    const reports = (await server.history(done)).filter(({ type }) => type === 'run.usage');
    assert.deepEqual(
      reports.map(({ turns, usage }) => [turns, usage.total]),
      [
        [1, 1500],
        [2, 3000],
      ],
    );
  });

  test(`usage that is missing or all zeros is estimated, so that a budget still acts (${api})`, async () => {
    const turn = (usage) => call('ls', {}, { text: 'word '.repeat(200), usage });
    const { run } = await world(byPrompt({ Missing: turn(null), Zeros: turn({ input: 0, output: 0 }) }), { api });
    for (const prompt of ['Missing.', 'Zeros.']) {
      const { outcome, usage, context_percent } = await run({ prompt, max_tokens: 10_000 });
      assert.deepEqual([outcome, usage.estimated], ['budget_limit', true]);
      assert.ok(usage.input > 0 && usage.output > 0 && context_percent > 0, JSON.stringify(usage));
    }
  });
}

test('a model with no price has no cost', async () => {
  const { run } = await world(script(say('ok')));
  assertHas(await run(), { usage: { total: 120, cost_usd: null } });
});

test('the usage report groups by agent, model, scope and day, within a period', async () => {
  const { run, server } = await world(script(say('ok')), { config: PRICED });
  const first = await run();
  await run({ agent: 'Explore' });
  await run({ agent: 'Explore', model: 'local/other', scope: 'editor' });
  const report = (query) => server.get(`/usage?${query}`).then(({ items }) => items);
  const totals = async (query) => Object.fromEntries((await report(query)).map(({ key, usage }) => [key, usage.total]));
  assert.deepEqual(await totals('group_by=agent&all=true'), { 'general-purpose': 120, Explore: 240 });
  assert.deepEqual(await totals('group_by=model&all=true'), { 'local/scripted': 240, 'local/other': 120 });
  assert.deepEqual(await totals('group_by=scope&all=true'), { default: 240, editor: 120 });
  assert.deepEqual(await totals('group_by=scope'), { default: 240, editor: 120 });
  assert.deepEqual(await totals('group_by=scope&scope=editor'), { editor: 120 });
  assert.deepEqual(await totals('group_by=scope&scope=default'), { default: 240 });
  assert.deepEqual(await totals('group_by=scope&all=false'), { default: 240 });
  assert.match(Object.keys(await totals('group_by=day'))[0], /^\d{4}-\d\d-\d\d$/);
  assert.equal(microdollars((await report('group_by=model'))[0].usage), 1200);
  const partlyPriced = (await report('group_by=agent&all=true')).find(({ key }) => key === 'Explore');
  assertHas(partlyPriced, { usage: { cost_usd: null }, known_cost_usd: 0.0006 });

  const hourAfter = (hours) => new Date(Date.parse(first.created_at) + hours * 3_600_000).toISOString();
  assert.deepEqual(await totals(`group_by=model&since=${hourAfter(-1)}&until=${hourAfter(1)}`), {
    'local/scripted': 240,
  });
  assert.deepEqual(await totals(`since=${hourAfter(1)}`), {});
  assert.deepEqual(await totals(`until=${hourAfter(-1)}`), {});
});

test('usage groups by owner, and by the schedule above a run', async () => {
  const { run, server, cwd } = await world(script(say('ok')));
  const workflow = { script: `await agent('a'); await agent('b')`, cwd };
  const nightly = await server.post('/schedules', { schedule: '1d', name: 'nightly', workflow, owner: 'ann' });
  const hourly = await server.post('/schedules', { schedule: '1h', spawn: { prompt: 'Go.', cwd } });
  for (const { id, owner } of [nightly, hourly]) {
    await server.result(await server.post(`/schedules/${id}/trigger`, { owner }));
  }
  await run();
  const totals = async (query, headers) =>
    Object.fromEntries(
      (await server.get(`/usage?${query}`, undefined, headers)).items.map((row) => [row.key, row.usage.total]),
    );
  assert.deepEqual(await totals('group_by=schedule&all=true'), { [nightly.id]: 240, [hourly.id]: 120 });
  assert.deepEqual(await totals('group_by=owner'), { ann: 240, admin: 240 });
  const { token } = await server.post('/tokens', { owner: 'ann', role: 'viewer' });
  assert.deepEqual(await totals('group_by=owner', { authorization: `Bearer ${token}` }), { ann: 240 });
  assert.match(await stdoutOf(server, ['usage', '--by', 'schedule']), /^nightly +200 /m);
});

test('the same calls add up alike within a run, in the run above them and in the report', async () => {
  const usage = { input: 1000, output: 100, cacheRead: 2000, cacheWrite: 400 };
  const { server, cwd } = await world(script(call('ls', {}, { usage }), say('done', { usage: null })), {
    config: PRICED,
  });
  const flow = await server.post('/workflows', { script: `await agent('Go.')`, cwd, wait_s: PATIENCE_S });
  const [step] = await server.all(`/runs?parent=${flow.id}`);
  const [report] = await server.all('/usage?group_by=owner');
  const figures = (sum) => ({ ...sum, cost_usd: microdollars(sum) });
  assertHas(step.usage, { cache_read: 2000, estimated: true });
  for (const sum of [flow.usage, report.usage]) assert.deepEqual(figures(sum), figures(step.usage));
});

/** Two and a half model calls. */
const CAP = { max_cost_usd_per_day: 0.0015 };

test("the server's daily cap ends work on every node and in every scope", async () => {
  const { run, server, addNode, cwd, model } = await world(byPrompt({ Loop: call('ls') }), {
    config: { ...PRICED, limits: CAP },
  });
  const other = await addNode();
  const cheap = await other.post('/runs', { prompt: 'Go.', cwd, scope: 'editor', wait_s: PATIENCE_S });
  assertHas(await run({ prompt: 'Loop.' }), { outcome: 'budget_limit', turns: 2 });
  await refused(other.post('/runs', { prompt: 'Go.', cwd }), 'budget_exhausted', /day|daily/);
  await refused(server.resume(cheap), 'budget_exhausted');
  assert.equal(model.requests.length, 3);
});

test("a token's daily cap binds that token alone", async () => {
  const { run, server, cwd } = await world(byPrompt({ Loop: call('ls') }), { config: PRICED });
  const capped = server.as((await server.post('/tokens', { owner: 'ci', roots: [cwd], ...CAP })).token);
  await run();
  assertHas(await capped.post('/runs', { prompt: 'Loop.', cwd, wait_s: PATIENCE_S }), {
    outcome: 'budget_limit',
    turns: 3,
  });
  await refused(capped.post('/runs', { prompt: 'Go.', cwd }), 'budget_exhausted');
  assertHas(await run(), { outcome: 'completed' });
});

test('a queued run makes no model call when the cap was spent while it waited', async () => {
  const first = gate();
  const { spawn, server, model } = await world(script(first.hold(call('ls')), call('ls')), {
    config: { ...PRICED, limits: { ...CAP, max_background: 1 } },
  });
  const [, queued] = [await spawn(), await spawn()];
  first.open();
  assertHas(await server.result(queued), { outcome: 'budget_limit', turns: 0 });
  assert.equal(model.requests.length, 3);
});

test('the cost of a run on a model with no price is unknown before its first reply too', async () => {
  const { spawn } = await world(never, { config: PRICED });
  assertHas(await spawn(), { usage: { cost_usd: 0 } });
  assertHas(await spawn({ model: 'local/other' }), { usage: { cost_usd: null }, tree_usage: { cost_usd: null } });
});
