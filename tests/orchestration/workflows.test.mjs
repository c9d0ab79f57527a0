// Scripts that orchestrate agents: what they can call, their limits, and their crashes and retries.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { printed } from '../support/docs.mjs';
import {
  afterTest,
  assertHas,
  bash,
  byPrompt,
  call,
  childrenOf,
  commitAll,
  count,
  each,
  gate,
  git,
  httpError,
  inOrder,
  listen,
  never,
  PATIENCE_S,
  PRICED,
  refused,
  say,
  scratch,
  scratchOutsideTmp,
  script,
  SHORT_LEASE,
  sleeper,
  test,
  until,
  world,
} from '../support/index.mjs';

const shout = ({ prompts }) => say(prompts.at(-1).toUpperCase());
const REFUSAL = httpError(400, { message: 'no thanks' });
const codes = ({ steps }) => steps.map(({ error }) => error?.code ?? null);

async function stage(replies = {}, options = {}) {
  const made = await world(byPrompt(replies, shout), options);
  const { server, cwd, model } = made;
  const start = (script, params) => server.post('/workflows', { script, cwd, ...params });
  return {
    ...made,
    start,
    play: (script, params) => start(script, { wait_s: PATIENCE_S, ...params }),
    now: ({ id }) => server.get(`/workflows/${id}`),
    end: ({ id }) => server.get(`/workflows/${id}?wait_s=${PATIENCE_S}`),
    retry: ({ id }, params) => server.post(`/workflows/${id}/retry`, { wait_s: PATIENCE_S, ...params }),
    asked: () => model.requests.map(({ prompts }) => prompts.at(-1)),
  };
}

test('the example in the manual works as printed', async () => {
  const replies = {
    'bugs in cart.js': call('StructuredOutput', { problems: ['off by one'] }),
    'bugs in tax.js': call('StructuredOutput', { problems: [] }),
    'Fix these': script(say('Done, I think.'), bash('touch fixed'), say('Now it passes.')),
  };
  const files = { '.pi/workflows/review.js': printed('workflows', 'js'), 'test.sh': 'test -e fixed' };
  const { server, cwd } = await stage(replies, { files });
  const done = await server.post('/workflows', { ...JSON.parse(printed('workflows', 'json')), cwd });

  assertHas(done, { name: 'review', outcome: 'completed', current_phase: 'Fix', log: ['1 problems in 2 files'] });
  assert.deepEqual(done.result, { problems: ['off by one'], summary: 'Now it passes.' });
  assert.deepEqual(
    done.steps.map(({ label, phase }) => `${phase} ${label}`),
    ['Review cart.js', 'Review tax.js', 'Fix fix', 'Fix null'],
  );
  assert.deepEqual(codes(done), [null, null, 'gate_failed', null]);
  assert.equal(done.steps[3].run_id, done.steps[2].run_id);
});

test('a workflow is a run whose steps are its children, and its stream tells its story', async () => {
  const { play, server, run } = await stage();
  const done = await play(`phase('One'); log('hello', { n: 1 }); return agent('a', { label: 'first' });`);
  assertHas(done, { phase: 'terminal', result: 'A', error: null, log: ['hello {"n":1}'], usage: { total: 120 } });
  assertHas(await server.result(done), { kind: 'workflow', result: 'A', tree_usage: { total: 120 } });
  const [child] = await server.all(`/runs?parent=${done.id}`);
  assertHas(child, { id: done.steps[0].run_id, description: 'first' });
  assert.deepEqual(
    (await server.history(done)).map(({ type }) => type).filter((type) => type.startsWith('workflow.')),
    ['workflow.phase', 'workflow.log', 'workflow.step_started', 'workflow.step_finished'],
  );

  const agent = await run();
  assert.deepEqual(await server.all('/workflows'), [done]);
  assert.deepEqual((await server.rpc('workflows.get', { workflow: done.id })).result, done);
  await refused(server.get(`/workflows/${agent.id}`), 'not_found');
  await refused(server.get(`/workflows/${done.id}?scope=other`), 'foreign_scope');
  const bodies = { steer: { message: 'x' }, resume: { prompt: 'x' }, fork: { prompt: 'x' }, compact: {} };
  for (const [verb, body] of Object.entries(bodies)) {
    await refused(server.post(`/runs/${done.id}/${verb}`, body), 'invalid_request', /is a workflow/);
  }
});

test('a start that cannot work is refused, and says why', async () => {
  const files = { '.pi/workflows/broken.js': '\n\nlet let;', 'outside.js': 'return 1' };
  const { start, server } = await stage({}, { files });
  await refused(start('const a = 1;\nconst = 2;\nreturn a;'), 'invalid_script', /line 2/);
  await assert.rejects(start('return ('), { status: 400 });
  await refused(start(null, { name: 'broken' }), 'invalid_script', /broken.*line 3/);
  await refused(start(`//${'x'.repeat(512 * 1024)}`), 'too_large', /512 KiB/);
  await refused(start(null, { name: 'absent' }), 'not_found', /\.pi\/workflows\/absent\.js/);
  await refused(start(null, { name: '../../outside' }), 'invalid_request');
  await refused(start('return 1', { name: 'broken' }), 'invalid_request', /either/);
  await refused(start(' '), 'invalid_request', /blank/);
  await refused(start('return 1', { cwd: '/no/such/folder' }), 'invalid_cwd');
  assert.deepEqual(await server.all('/runs'), []);
});

test('a saved script cannot be a link to what the sandbox hides', async () => {
  const { start, server, cwd } = await stage({}, { files: { '.pi/workflows/other.js': '' } });
  fs.writeFileSync(`${server.home}/hidden.js`, 'return 1');
  fs.symlinkSync(`${server.home}/hidden.js`, `${cwd}/.pi/workflows/link.js`);
  await refused(start(null, { name: 'link' }), 'invalid_script', /cannot read/);
});

test('any JSON goes in as args and comes out as the result', async () => {
  const { play } = await stage();
  for (const args of [0, false, 'a\u0000"😀', [1, [null]], { a: { b: 1.5 } }, null]) {
    assert.deepEqual((await play('return args', { args })).result, args);
  }
});

test('a page of workflows is as long as was asked for, unless it would be too large', async () => {
  const { play, server } = await stage();
  for (let n = 0; n < 51; n++) await play('return 1;');
  assert.equal((await server.get('/workflows?limit=500')).items.length, 51);

  const scope = 'large';
  for (let n = 0; n < 6; n++) await play("return 'x'.repeat(args);", { scope, args: 4e6 });
  const first = await server.get(`/workflows?scope=${scope}`);
  const second = await server.get(`/workflows?scope=${scope}&cursor=${first.next_cursor}`);
  assert.deepEqual([first.items.length, second.items.length, second.next_cursor], [5, 1, null]);
});

test('an idempotency key makes a start or a retry happen once', async () => {
  const { play, retry, asked } = await stage({ bad: REFUSAL });
  const first = await play(`return agent('bad')`, { idempotency_key: 'k' });
  assert.equal((await play(`return agent('bad')`, { idempotency_key: 'k' })).id, first.id);
  await refused(play('return 2', { idempotency_key: 'k' }), 'idempotency_conflict');
  for (let i = 0; i < 2; i += 1) assert.equal((await retry(first, { idempotency_key: 'k' })).invocation, 2);
  assert.deepEqual(asked(), ['bad', 'bad']);
});

test("a step takes a spawn's parameters, also as pi spells them", async () => {
  const { play, server, model } = await stage({ where: script(bash('echo $WORD; ls'), say('ok')) });
  const elsewhere = scratch({ 'only-here': '' });
  const done = await play(
    `await agent('a', { agentType: 'Explore', effort: 'low', max_turns: 3, model: undefined, phase: 'Own' });
     await agent('where', { cwd: args, env: { WORD: 'hello' } });`,
    { args: elsewhere },
  );
  const first = await server.get(`/runs/${done.steps[0].run_id}`);
  assertHas(first, { agent: 'Explore', limits: { max_turns: 3 } });
  assert.deepEqual([first.thinking ?? first.requested.thinking, done.steps[0].phase], ['low', 'Own']);
  assert.match(model.last.results[0], /hello\nonly-here/);
});

test('a step that fails or is refused gives null, and its row says why', async () => {
  const { play } = await stage({ bad: REFUSAL });
  const done = await play(`return [
    await agent('bad'),
    await agent('a', { agent: 'nobody', label: 'x' }),
    await agent('b', { resume: 'x' }),
    await agent('c', { schema: { type: 'object' } }),
    await parallel([() => { throw new Error('no') }, () => agent('d'), () => agent('e', { modle: 'x' })]),
  ]`);
  assertHas(done, { outcome: 'completed', result: [null, null, null, null, [null, 'D', null]] });
  assert.match(done.steps[0].error.message, /no thanks/);
  assert.deepEqual(codes(done).slice(1), ['unknown_agent', 'not_resumable', 'structured_output_missing', null]);
});

test('an answer reaches the script whole, however long it is', async () => {
  const { play } = await stage({ long: say('x'.repeat(200_000)) });
  assert.equal((await play(`return (await agent('long')).length`)).result, 200_000);
});

test('no item of a pipeline waits for another', async () => {
  const slow = gate();
  const { start, end, asked } = await stage({ slow: slow.hold(say('late')) });
  const flow = await start(`return pipeline(
    ['slow', 'quick', 'broken'],
    (item) => (item === 'broken' ? item.no.such : agent(item)),
    (previous, item, index) => agent(previous + index + item.length))`);
  await until('the second stage of the quick item', () => asked().includes('QUICK15'));
  slow.open();
  assert.deepEqual((await end(flow)).result, ['LATE04', 'QUICK15', null]);
});

test('a saved script runs as a part of another, one level deep, and as it was first read', async () => {
  const held = gate();
  const files = {
    '.pi/workflows/inner.js': `phase('Inner'); return agent(args.word);`,
    '.pi/workflows/deep.js': `return workflow('inner', { word: 'x' });`,
  };
  const { start, end, write, asked } = await stage({ first: held.hold(say('1')) }, { files });
  const flow = await start(`
    const fault = (name) => workflow(name).catch((error) => error.message);
    const words = [await workflow('inner', { word: 'first' }), await workflow('inner', { word: 'b' }), await agent('c')];
    return [words, await fault('deep'), await fault('absent')];`);
  await until('the first step', () => asked().length);
  write({ '.pi/workflows/inner.js': `return 'edited';` });
  held.open();
  const { result, steps } = await end(flow);
  assert.deepEqual([result[0], steps.map(({ phase }) => phase)].flat(), ['1', 'B', 'C', 'Inner', 'Inner', null]);
  assert.match(result.slice(1).join(), /one level deep.*no workflow "absent"/);
});

test('after a crash the script sees what it saw before, and no step runs again', async () => {
  const [slow, last] = [gate(), gate()];
  const replies = { slow: slow.hold(say('SLOW')), last: last.hold(say('end')) };
  const { start, end, now, server, asked } = await stage(replies, { config: SHORT_LEASE });
  const flow = await start(`
    const seen = [];
    await parallel(['slow', 'a'].map((word) => async () => seen.push(await agent(word), budget.spent())));
    log('both');
    await agent('a');
    return [seen, await agent('last ' + seen)];`);
  await until('the quick step', async () => (await now(flow)).steps[1].outcome);
  slow.open();
  await until('the last step', () => asked().length === 4);
  await server.kill();
  await server.start();
  last.open();

  const done = await end(flow);
  assertHas(done, { result: [['A', 120, 'SLOW', 240], 'end'], log: ['both'] });
  assert.deepEqual(asked().sort(), ['a', 'a', 'last A,120,SLOW,240', 'last A,120,SLOW,240', 'slow']);
  assert.equal((await server.all(`/runs?parent=${flow.id}`)).length, 4);
});

test('a retry runs only what failed, and what follows from that', async () => {
  const { play, retry, asked } = await stage({ flaky: inOrder(REFUSAL, say('fine')) });
  const failed = await play(`
    const words = [await agent('a'), await agent('flaky'), await agent('b')];
    log(words.length);
    return agent(words[1].trim() + words.join(''));`);
  assertHas(failed, { outcome: 'error', result: null, error: { code: 'script_failed' } });
  assert.match(failed.error.message, /TypeError.*line 4/);

  const done = await retry(failed);
  assertHas(done, { id: failed.id, outcome: 'completed', result: 'FINEAFINEB', invocation: 2, log: ['3'] });
  assert.deepEqual(codes(done), [null, null, null, null]);
  assert.equal((await retry(done)).result, done.result);
  assert.deepEqual(asked(), ['a', 'flaky', 'b', 'flaky', 'fineAfineB']);
});

test('a stop ends the steps and their gates, and a retry takes up from there', async () => {
  const nap = sleeper();
  const { start, now, retry, server, asked, write } = await stage({ stuck: inOrder(never, say('free')) });
  const flow = await start(
    `await agent('a'); return parallel([() => agent('stuck'), () => agent('b', { gate: args })])`,
    { args: `test -e go || ${nap.command}` },
  );
  await until('the gate', () => nap.running() && asked().includes('stuck'));
  await until('the workflow to park', async () => (await now(flow)).phase === 'waiting');
  await refused(retry(flow), 'still_running');
  assert.equal((await server.stop(flow)).outcome, 'cancelled');
  assert.ok(!nap.running());
  const { steps } = await now(flow);
  assert.deepEqual(
    steps.map(({ outcome }) => outcome),
    ['completed', 'cancelled', 'cancelled'],
  );

  write({ go: '' });
  assert.deepEqual((await retry(flow)).result, ['free', 'B']);
  assert.equal(asked().filter((prompt) => prompt === 'a').length, 1);
});

test('a step that completed is not run again, even if a crash and a stop came before its start was recorded', async () => {
  // The second step waits for the tools of an MCP server that never answers, which keeps the first unrecorded.
  const mute = http.createServer(() => {});
  const hangUp = () => mute.close().closeAllConnections();
  afterTest(hangUp);
  const config = { ...SHORT_LEASE, mcp: { mute: { url: `http://127.0.0.1:${await listen(mute)}` } } };
  const { start, server, addNode, asked } = await stage({}, { config });
  const workflow = await start("return parallel([agent('one', { isolated: true }), agent('two')])");
  await until('the first step', async () => (await childrenOf(server, workflow))[0]?.outcome);
  const other = await addNode();
  await server.kill();
  await other.stop(workflow);
  hangUp();
  assertHas(await other.post(`/workflows/${workflow.id}/retry`, { wait_s: PATIENCE_S }), { result: ['ONE', 'TWO'] });
  assert.equal(count(asked().join(), 'one'), 1);
});

test('a script that returns leaves no step running', async () => {
  const { play } = await stage({ stuck: never });
  const done = await play(`return Promise.race([agent('stuck'), agent('a')])`);
  assert.deepEqual([done.result, done.steps[0].outcome], ['A', 'cancelled']);
});

test("a gate runs in its step's worktree and sandbox, and only after an answer", async () => {
  const outside = scratchOutsideTmp();
  const { play, cwd, exists } = await stage({ make: script(bash('touch made'), say('made')), bad: REFUSAL });
  commitAll(cwd);
  const done = await play(
    `return [
      await agent('make', { isolation: 'worktree', gate: 'test -e made' }),
      await agent('a', { gate: 'echo not here; test -e made' }),
      await agent('b', { gate: 'touch ' + args + '/escaped' }),
      await agent('c', { gate: 'touch written', sandbox: 'read-only' }),
      await agent('bad', { gate: 'touch ran' }),
    ]`,
    { args: outside },
  );
  assert.deepEqual(done.result, ['made', null, null, null, null]);
  assert.deepEqual(codes(done).slice(0, 4), [null, 'gate_failed', 'gate_failed', 'gate_failed']);
  assert.match(done.steps[1].error.message, /failed:\nnot here/);
  assert.deepEqual([fs.readdirSync(outside), ['made', 'written', 'ran'].filter(exists)], [[], []]);
  assert.equal(git(cwd, 'ls-tree', '--name-only', `subagentd/${done.steps[0].run_id}/work`), 'made');
});

test('a script learns what a step changed and what its gate said, and merges it or hears why not', async () => {
  const writes = (text) => script(bash(`echo ${text} > a.txt`), say('ok'));
  const { play, retry, cwd, read } = await stage(
    { one: writes('one'), two: writes('two') },
    { files: { 'a.txt': 'zero\n' } },
  );
  commitAll(cwd);
  const done = await play(`
    const isolated = (label, gate) => agent(label, { label, gate, isolation: 'worktree' });
    await Promise.all([isolated('one', 'cat a.txt'), isolated('two')]);
    const refusal = (call) => call.catch((error) => error.code ?? error.message);
    return [
      await steps.get('one'),
      await steps.merge('one', { squash: true }),
      await refusal(steps.merge('two')),
      await steps.discard('two'),
      await refusal(steps.get('three')),
      await refusal(steps.merge('one', { sqash: true })),
    ]`);
  const diff = { changed: 1, additions: 1, deletions: 1, files: each({ path: 'a.txt' }) };
  const { run_id } = done.steps[0];
  assertHas(
    done.result.slice(0, 4),
    each(
      { run_id, branch: `subagentd/${run_id}/work`, diff, gate: { passed: true, output: 'one\n' } },
      { branch: null, merged: true },
      'merge_conflict',
      { branch: null, merged: false, gate: null },
    ),
  );
  assert.match(
    done.result.slice(4).join(),
    /steps.get\(\): no earlier call has the label "three".*unknown field `sqash`/,
  );
  assert.deepEqual([(await retry(done)).result[0], read('a.txt')], [done.result[0], 'one\n']);
});

test("a step starts from another's files, in a checkout and from a URL", async () => {
  const append = (word) => script(bash(`echo ${word} >> a.txt; cat a.txt`), ({ results }) => say(results[0].trim()));
  const scripts = { One: append('one'), Two: append('two'), Three: append('three'), Shared: say('ok') };
  const { play, cwd, read } = await stage(scripts, { files: { 'a.txt': 'zero\n' } });
  commitAll(cwd);
  const source = `
    await agent('One', { label: 'one', isolation: 'worktree' });
    const answers = await Promise.all(['Two', 'Three'].map((label) => agent(label, { label, from: 'one' })));
    await steps.discard('one');
    await agent('Shared', { label: 'shared' });
    const thrown = await agent('Two', { from: 'none' }).catch((error) => error.message);
    const { diff } = await (args ? steps.get : steps.merge)('Two');
    return [...answers, diff.additions, await agent('Two', { from: 'shared' }), thrown]`;
  const remote = { cwd: undefined, repo: { url: `file://${cwd}` }, args: true };
  for (const { result, steps } of [await play(source, remote), await play(source)]) {
    assert.deepEqual(result.slice(0, 4), ['zero\none\ntwo', 'zero\none\nthree', 2, null]);
    assert.match(result[4], /`from`: no earlier call/);
    assertHas(steps.at(-1), { error: { code: 'no_worktree' } });
  }
  assert.equal(read('a.txt'), 'zero\none\ntwo\n');
});

test('best-of keeps the smallest change that passes, and discards the others', async () => {
  const commands = ['echo bad > a.txt', 'echo good > a.txt; seq 9 > b.txt', 'echo good > a.txt'];
  const attempt = ({ results }) => (results.length ? say('ok') : bash(commands.pop() ?? 'true'));
  const { play, cwd, read, exists } = await stage({ Fix: attempt }, { files: { 'a.txt': 'zero\n' } });
  commitAll(cwd);
  const args = { prompt: 'Fix it.', gate: 'grep good a.txt', gate_repairs: 0, merge: true };
  const done = await play(undefined, { name: 'best-of', args });
  assertHas(done.result, { passed: 2, merged: true, answer: 'ok' });
  assert.deepEqual([read('a.txt'), exists('b.txt'), git(cwd, 'branch', '-l', 'subagentd/*')], ['good\n', false, '']);
  const hopeless = await play(undefined, { name: 'best-of', args: { ...args, gate: 'false', n: 1 } });
  assert.match(hopeless.error.message, /none of the 1 tries passed/);
});

test('a gate that a crash cuts off does not start again', async () => {
  const nap = sleeper();
  const { start, end, server, read, asked } = await stage({}, { config: SHORT_LEASE });
  const flow = await start(`return [await agent('a', { gate: args })]`, { args: `echo ran >> log; ${nap.command}` });
  await until('the gate', nap.running);
  await server.kill();
  await until('the gate to die', () => !nap.running());
  await server.start();
  const done = await end(flow);
  assert.deepEqual([done.result, codes(done), read('log'), asked()], [[null], ['gate_interrupted'], 'ran\n', ['a']]);
});

test('a spent budget ends a workflow, and a retry with a larger one goes on', async () => {
  const { play, retry, asked } = await stage({ long: call('ls') }, { config: PRICED });
  const loop = `for (let i = 0; i < 4; i++) await agent('n' + i); return [budget.total, budget.remaining()];`;
  const spent = await play(loop, { max_tokens: 200 });
  assertHas(spent, { outcome: 'budget_limit', usage: { total: 240 } });
  await refused(retry(spent), 'budget_exhausted');
  assertHas(await retry(spent, { max_tokens: 1000 }), { outcome: 'completed', result: [1000, 520] });
  assert.deepEqual(asked(), ['n0', 'n1', 'n2', 'n3']);

  const careful = `let n = 0; for (; budget.remaining() > 0; n++) await agent('a'); return n;`;
  assertHas(await play(careful, { max_tokens: 300 }), { outcome: 'completed', result: 3 });
  assertHas(await play(`return [await agent('long')]`, { max_tokens: 300 }), {
    outcome: 'budget_limit',
    result: [null],
  });
  assert.equal((await play(loop, { max_cost_usd: 1e-6 })).outcome, 'budget_limit');
});

test('steps keep to max_children and max_descendants', async () => {
  const held = gate();
  const config = { limits: { max_children: 2, max_descendants: 5 } };
  const { start, end, play, server, asked } = await stage({ held: held.hold(say('ok')) }, { config });
  const flow = await start(`return parallel([1, 2, 3, 4, 5].map((n) => () => agent('held ' + n)))`);
  await until(
    'three steps to queue',
    async () => (await server.all(`/runs?parent=${flow.id}&phase=queued`)).length === 3,
  );
  await until('two model calls', () => asked().length === 2);
  held.open();
  assert.deepEqual((await end(flow)).result, Array(5).fill('ok'));

  const greedy = await play(`for (;;) await parallel([() => agent('a')])`);
  assertHas(greedy, { outcome: 'error', error: { code: 'agent_limit' }, steps: { length: 5 } });
});

test('a script that breaks a limit ends as an error, and holds up nothing else', async () => {
  const { start, end, now, play, server } = await stage();
  const [spinning, stopped] = [await start(`log('off'); for (;;);`), await start('for (;;);')];
  assert.equal((await play(`return agent('a')`)).result, 'A');
  assert.equal((await server.stop(stopped)).outcome, 'cancelled');
  assert.equal((await now(spinning)).phase, 'running');
  for (const [source, code] of [
    [`await parallel([() => { for (const all = []; ; ) all.push(new ArrayBuffer(1e6)); }])`, 'memory_limit'],
    [`await agent('a'); await new Promise(() => {})`, 'never_settles'],
    ['return Date.now()', 'script_failed'],
    ['(function deeper() { deeper(); })()', 'script_failed'],
  ]) {
    assertHas(await play(source), { outcome: 'error', error: { code } });
  }
  assertHas(await end(spinning), { outcome: 'error', error: { code: 'computing_limit' } });
});

test('a long workflow is not replayed for each of its steps', async () => {
  const { play, server } = await stage();
  const done = await play(`let n = 0; while (n < 150) n += (await agent('a')).length; return n;`);
  assertHas(done, { result: 150, usage: { total: 150 * 120 } });
  const waits = (await server.history(done)).filter(({ run }) => run?.phase === 'waiting');
  assert.ok(waits.length < 75, `it parked ${waits.length} times`);
});
