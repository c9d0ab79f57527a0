// The limits of one run.
import assert from 'node:assert/strict';
import {
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  childrenOf,
  delegate,
  idsIn,
  LEAD,
  never,
  PRICED,
  refused,
  say,
  script,
  sleeper,
  test,
  until,
  world,
} from '../support/index.mjs';

const busy = script(bash('echo x >> log', { text: 'so far' }));

test("each limit is the smallest of the server's, the file's and the call's", async () => {
  const limitsOf = (n) => ({ max_turns: n, max_duration_s: n * 100, max_tokens: n * 1000, max_cost_usd: n });
  const fileOf = (n) =>
    agentFile(`max_turns: ${n}\nmax_duration_seconds: ${n * 100}\nmax_tokens: ${n * 1000}\nmax_cost_usd: ${n}`);
  const { run } = await world(script(say('ok')), { config: { ...PRICED, limits: limitsOf(20) } });
  for (const [file, asked, least] of [
    [30, 40, 20],
    [10, 15, 10],
    [15, 10, 10],
    [0, 15, 15],
  ]) {
    assertHas(await run({ definition: fileOf(file), ...limitsOf(asked) }), { limits: limitsOf(least) });
  }
});

test("wrap_up_turns is the call's, else the file's, else the server's, and leaves one turn", async () => {
  const { run } = await world(script(say('ok')));
  const definition = agentFile('wrap_up_turns: 5');
  const runs = [
    await run({ definition, wrap_up_turns: 9 }),
    await run({ definition }),
    await run(),
    await run({ definition, max_turns: 3 }),
  ];
  assert.deepEqual(
    runs.map(({ limits }) => limits.wrap_up_turns),
    [9, 5, 2, 2],
  );
});

test('the model is told once to wrap up, and the calls of its last turn do not run', async () => {
  const { run, model, read } = await world(busy);
  assertHas(await run({ max_turns: 5 }), { outcome: 'turn_limit', turns: 5, wrapped_up: false, result: 'so far' });
  assert.deepEqual(
    model.requests.map(({ prompts }) => prompts.length),
    [1, 1, 1, 2, 2],
  );
  assert.match(model.last.prompts[1], /wrap up/i);
  assert.equal(read('log'), 'x\n'.repeat(4));
});

test('an answer after the notice completes the run as wrapped up', async () => {
  const { run, server } = await world(({ prompts }) => (prompts.length > 1 ? say('in short') : call('ls')));
  const done = await run({ max_turns: 4 });
  assertHas(done, { outcome: 'completed', turns: 3, wrapped_up: true, result: 'in short' });
  assertHas(await server.resume(done), { outcome: 'completed', wrapped_up: false });
});

test('with no turns to wrap up in, there is no notice', async () => {
  const { run, model } = await world(busy);
  assertHas(await run({ max_turns: 3, wrap_up_turns: 0 }), { outcome: 'turn_limit', turns: 3 });
  assert.deepEqual(model.last.prompts, ['Go.']);
});

test("a resume has turns of its own, up to the server's limit", async () => {
  const { run, server } = await world(busy, { config: { limits: { max_turns: 4 } } });
  const first = await run({ max_turns: 2 });
  assertHas(await server.resume(first, { max_turns: 3 }), { outcome: 'turn_limit', turns: 3, lifetime_turns: 5 });
  assertHas(await server.resume(first, { max_turns: 99 }), { turns: 4, lifetime_turns: 9, limits: { max_turns: 4 } });
});

test('running out of time ends a model call or a command', async () => {
  const nap = sleeper();
  const scripts = {
    Hang: never,
    Sleep: script(bash(nap.command), say('back')),
  };
  const { run, server, model } = await world(byPrompt(scripts));
  const ended = await Promise.all(Object.keys(scripts).map((prompt) => run({ prompt, max_duration_s: 2 })));
  assert.deepEqual(
    ended.map(({ outcome }) => outcome),
    ['timeout', 'timeout'],
  );
  await until('the work to end', () => !nap.running() && model.requests.some(({ abandoned }) => abandoned));
  assertHas(await server.resume(ended[1], { max_duration_s: 60 }), { result: 'back' });
});

test('time in the queue counts against queue_timeout_s, and not against max_duration_s', async () => {
  const { spawn, server } = await world(byPrompt({ Hang: never }), { config: { limits: { max_background: 1 } } });
  const blocker = await spawn({ prompt: 'Hang.', queue_timeout_s: 1 });
  const [patient, impatient] = [await spawn({ max_duration_s: 2 }), await spawn({ queue_timeout_s: 2.5 })];
  assertHas(await server.result(impatient), { outcome: 'queue_timeout', turns: 0, started_at: null });
  assertHas(await server.stop(blocker), { outcome: 'cancelled' });
  assertHas(await server.result(patient), { outcome: 'completed' });
});

const BUDGETS = { max_tokens: 120, max_cost_usd: 0.0006 };

for (const [budget, perCall] of Object.entries(BUDGETS)) {
  test(`no model call starts once ${budget} is spent, until a resume raises it`, async () => {
    const { run, server, model } = await world(busy, { config: { ...PRICED, limits: { [budget]: 6.5 * perCall } } });
    const spent = await run({ [budget]: 2.5 * perCall });
    assertHas(spent, { outcome: 'budget_limit', turns: 3, result: 'so far' });
    await refused(server.resume(spent), 'budget_exhausted');
    await refused(server.resume(spent, { [budget]: 2 * perCall }), 'budget_exhausted');
    assertHas(await server.resume(spent, { [budget]: 4.5 * perCall }), {
      outcome: 'budget_limit',
      invocation: 2,
      lifetime_turns: 5,
    });
    assertHas(await server.resume(spent, { [budget]: 100 * perCall }), {
      lifetime_turns: 7,
      limits: { [budget]: 6.5 * perCall },
    });
    assert.equal(model.requests.length, 7);
  });
}

test('an answer that overshoots the budget still counts', async () => {
  const { run } = await world(script(say('done')));
  assertHas(await run({ max_tokens: 1 }), { outcome: 'completed', result: 'done' });
});

test('failed attempts spend the budget', async () => {
  const { run, model } = await world(script(say('half', { error: { message: 'overloaded' } })), { api: 'anthropic' });
  assertHas(await run({ max_tokens: 150 }), { outcome: 'budget_limit', usage: { input: 200 } });
  assert.equal(model.requests.length, 2);
});

test('a cost limit on a model with no price is refused, whoever sets it', async () => {
  const { run, server, addNode, cwd } = await world(script(say('ok')));
  await refused(run({ max_cost_usd: 1 }), 'unknown_model', /price/);
  await refused(run({ definition: agentFile('max_cost_usd: 1') }), 'unknown_model', /price/);
  await refused(server.resume(await run(), { max_cost_usd: 1 }), 'unknown_model', /price/);
  for (const limit of ['max_cost_usd', 'max_cost_usd_per_day']) {
    const strict = await addNode({ config: { limits: { [limit]: 1 } } });
    await refused(strict.post('/runs', { prompt: 'Go.', cwd }), 'unknown_model', /price/);
  }
});

test('a cost limit refuses a model with no price at any depth, and is refused after one', async () => {
  const unpriced = script(delegate('Leaf.', { model: 'local/free' }), ({ results }) => say(results[0]));
  const middle = script(delegate('Unpriced.', { subagent_type: 'lead' }), ({ results }) => say(results[0]));
  const { run, server } = await world(byPrompt({ Go: middle, Unpriced: unpriced }), {
    files: LEAD,
    config: { ...PRICED, limits: { max_depth: 3 } },
  });
  assert.match((await run({ agent: 'lead', max_cost_usd: 1 })).result, /max_cost_usd.*price of local\/free/);
  await refused(server.resume(await run({ agent: 'lead' }), { max_cost_usd: 1 }), 'unknown_model', /below it/);
});

for (const [budget, perCall] of Object.entries(BUDGETS)) {
  test(`a child goes on under the ${budget} that a resume gave its parent`, async () => {
    const again = (request) => call('Agent', { resume: idsIn(request)[0], prompt: 'More.', max_turns: 4 });
    const lead = script(delegate('Busy.', { max_turns: 4 }), again, say('done'));
    const { run, server } = await world(byPrompt({ Go: lead, Busy: busy }), { files: LEAD, config: PRICED });
    const spent = await run({ agent: 'lead', [budget]: 1.5 * perCall });
    assertHas(spent, { outcome: 'budget_limit' });
    assertHas(await server.resume(spent, { [budget]: 100 * perCall }), { outcome: 'completed' });
    assertHas((await childrenOf(server, spent))[0], { invocation: 2, outcome: 'turn_limit', turns: 4 });
  });
}
