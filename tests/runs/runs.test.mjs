// Spawning runs, and reading them back.
import assert from 'node:assert/strict';
import {
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  gate,
  httpError,
  inOrder,
  never,
  PATIENCE_S,
  PNG,
  refused,
  say,
  script,
  test,
  times,
  together,
  world,
  stdoutOf,
} from '../support/index.mjs';

const ids = (runs) => runs.map(({ id }) => id);

test('a spawn that waits returns the whole run and its answer', async () => {
  const { run, server, cwd } = await world(
    script(call('read', { path: 'note' }), ({ results }) => say(results[0])),
    { files: { note: 'žluťoučký' } },
  );
  const done = await run({ prompt: 'Read the note.', metadata: { ticket: [7] } });
  assertHas(done, {
    ...{
      kind: 'agent',
      scope: 'default',
      agent: 'general-purpose',
      description: 'Read the note.',
      cwd,
      metadata: { ticket: [7] },
    },
    ...{ phase: 'terminal', outcome: 'completed', error: null, health: 'ok', background: false, wrapped_up: false },
    ...{ invocation: 1, turns: 2, lifetime_turns: 2, tool_uses: 1, model: 'local/scripted', site: 'here' },
    ...{ root_id: done.id, parent_id: null, depth: 1, result: 'žluťoučký', result_preview: 'žluťoučký' },
  });
  const times = [done.created_at, done.started_at, done.ended_at].map(Date.parse);
  assert.ok(times[0] <= times[1] && times[1] <= times[2], `${times}`);
  assert.deepEqual(await server.result(done), done);
  assertHas(done, await server.refresh(done));
});

test('a background spawn returns at once, and its result can be waited for', async () => {
  const answer = gate();
  const { spawn, server, model } = await world(script(answer.hold(say('late'))));
  const run = await spawn();
  assertHas(run, { background: true, outcome: null, result: null, ended_at: null });
  await model.asked();
  assertHas(await server.get(`/runs/${run.id}/result?wait_s=0.1`), { phase: 'running', result: null });
  const waiting = times(3, () => server.result(run));
  answer.open();
  for (const done of await waiting) assertHas(done, { outcome: 'completed', result: 'late' });
});

test('a run outlives the wait for it', async () => {
  const answer = gate();
  const { run, server } = await world(script(answer.hold(say('late'))));
  const unfinished = await run({ wait_s: 0.1 });
  assertHas(unfinished, { background: false, outcome: null, result: null });
  answer.open();
  assertHas(await server.result(unfinished), { result: 'late' });
});

test('a streaming spawn sends the whole run, and then closes', async () => {
  const { server, cwd } = await world(script(say('streamed')));
  const stream = await server.events('/runs', {}, { prompt: 'Go.', cwd });
  await stream.ended;
  assertHas(stream.list[0], { type: 'run.created', run: { background: false } });
  assertHas(stream.list.at(-1), { type: 'run.finished', run: { result: 'streamed' } });
  assert.equal(stream.deltas(), 'streamed');
});

test('a client that leaves does not stop its run', async () => {
  const answer = gate();
  const { server, cwd, model } = await world(script(answer.hold(say('still here'))));
  const stream = await server.events('/runs', {}, { prompt: 'Go.', cwd });
  const [{ run }] = [await stream.first('run.created'), await model.asked()];
  stream.close();
  await stream.ended;
  assertHas(await server.refresh(run), { phase: 'running' });
  answer.open();
  assertHas(await server.result(run), { result: 'still here' });
});

test('a bad spawn is refused by its cause, and nothing is stored', async () => {
  const { spawn, server, cwd } = await world(script(say('ok')), { files: { file: '' } });
  await refused(spawn({ prompt: ' \n' }), 'invalid_request', /prompt/);
  await refused(spawn({ max_trns: 3 }), 'invalid_request', /max_trns/);
  await refused(spawn({ wait_s: 3601 }), 'invalid_request', /wait_s/);
  await refused(spawn({ max_cost_usd: -1 }), 'invalid_request', /max_cost_usd/);
  await refused(spawn({ agent: 'Plan', definition: agentFile() }), 'invalid_request', /definition/);
  await refused(spawn({ images: [{ media_type: 'text/plain', data: PNG }] }), 'invalid_request', /image/);
  await refused(spawn({ agent: 'Explorer' }), 'unknown_agent', /general-purpose/);
  await refused(spawn({ definition: agentFile('max_turns: many') }), 'invalid_agent', /max_turns/);
  await refused(spawn({ model: 'nobody/nothing' }), 'unknown_model', /nobody/);
  for (const folder of [`${cwd}/missing`, `${cwd}/file`, `${cwd}\0`])
    await refused(spawn({ cwd: folder }), 'invalid_cwd');
  assert.deepEqual(await server.all('/runs?all=true'), []);
});

test('a resume continues the conversation, and each invocation keeps its result', async () => {
  const { run, server, model } = await world(script(call('ls'), say('first'), say('second')));
  const first = await run({ prompt: 'Begin.' });
  assertHas(await server.resume(first), {
    id: first.id,
    result: 'second',
    invocation: 2,
    turns: 1,
    lifetime_turns: 3,
    usage: { total: 360 },
  });
  assert.deepEqual(model.last.prompts, ['Begin.', 'Carry on.']);
  const result = (invocation) => server.get(`/runs/${first.id}/result?invocation=${invocation}`);
  assert.deepEqual(await result(1), first);
  assertHas(await result(2), { result: 'second' });
  await refused(result(3), 'not_found');
});

test('of several resumes at once, one starts and the others are refused', async () => {
  const { run, server } = await world(script(say('first'), never));
  const done = await run();
  const answers = await times(8, () =>
    server.resume(done, { wait_s: null }).then(
      () => 'started',
      ({ code }) => code,
    ),
  );
  assert.deepEqual(answers.sort(), ['started', ...Array(7).fill('still_running')]);
  assertHas(await server.refresh(done), { invocation: 2, outcome: null, ended_at: null, background: true });
});

test('the transcript holds every message in order, and pages', async () => {
  const turn = { ...together(call('read', { path: 'note' }), call('read', { path: 'missing' })), text: 'Looking.' };
  const { run, server } = await world(script(turn, say('Found.')), { files: { note: 'noted' } });
  const done = await run();
  const items = await server.transcript(done);
  const [found, missing] = items[1].calls;
  assert.equal(items.length, 5);
  assertHas(items, {
    0: { role: 'user', text: 'Go.', turn: 1 },
    1: { role: 'assistant', text: 'Looking.', turn: 1, calls: { 0: { tool: 'read', args: { path: 'note' } } } },
    2: { role: 'tool', text: 'noted', turn: 1, call_id: found.call_id, is_error: false },
    3: { role: 'tool', turn: 1, call_id: missing.call_id, is_error: true },
    4: { role: 'assistant', text: 'Found.', turn: 2 },
  });
  assert.deepEqual(await server.all(`/runs/${done.id}/transcript`, 2), items);
});

test('a list is filtered by each of its parameters', async () => {
  const { run, spawn, server, cwd } = await world(byPrompt({ Hang: never, Fail: httpError(400) }), {
    files: { 'app/src/keep': '', 'apple/keep': '' },
  });
  const done = await run({ description: 'Fix the login page', cwd: `${cwd}/app/src`, agent: 'Explore' });
  const failed = await run({ prompt: 'Fail.', description: 'Page 100% of users', cwd: `${cwd}/apple` });
  const live = await spawn({ prompt: 'Hang.' });
  const expected = {
    'kind=agent': [live, failed, done],
    'phase=running': [live],
    'phase=terminal&outcome=error': [failed],
    'agent=EXPLORE': [done],
    'background=false': [failed, done],
    [`cwd=${cwd}/app`]: [done],
    'q=page': [failed, done],
    'q=LOGIN+fix': [done],
    'q=%25': [failed],
    "q=';--": [],
  };
  for (const [query, runs] of Object.entries(expected))
    assert.deepEqual(ids(await server.all(`/runs?${query}`)), ids(runs), query);
});

test('a list pages without repeats or gaps while runs are added', async () => {
  const { run, server } = await world(script(say('ok')));
  const made = [];
  while (made.length < 6) made.unshift(await run());
  const first = await server.get('/runs?limit=3');
  await run();
  const second = await server.get(`/runs?limit=3&cursor=${encodeURIComponent(first.next_cursor)}`);
  assert.deepEqual(ids([...first.items, ...second.items]), ids(made));
  assert.equal(second.next_cursor, null);
  await refused(server.get('/runs?cursor=nonsense'), 'invalid_cursor');
});

test('handles and aliases are numbered in one namespace, and reach their run however they are written', async () => {
  const { run, server } = await world(script(say('ok')));
  const runs = [];
  for (const name of [null, 'scout', 'Scout', 'explore']) runs.push(await run({ agent: 'Explore', name }));
  assert.deepEqual(
    runs.slice(0, 3).map(({ handle, alias }) => [handle, alias]),
    [
      ['explore', null],
      ['explore-2', 'scout'],
      ['explore-3', 'scout-2'],
    ],
  );
  assert.deepEqual([runs[3].handle, runs[3].alias].sort(), ['explore-4', 'explore-5']);
  for (const name of ['explore-2', '@Explore-2', 'SCOUT', '@scout', runs[1].id.toUpperCase()])
    assertHas(await server.get(`/runs/${name}`), { id: runs[1].id });
  await refused(server.get('/runs/explore-9'), 'not_found');
  assert.match((await run({ definition: agentFile('name: Код Review/2!') })).handle, /^[a-z0-9_-]+$/);
});

test('runs that are spawned at once get different handles', async () => {
  const { spawn } = await world(script(say('ok')));
  const runs = await times(30, () => spawn({ name: 'twin' }));
  assert.equal(new Set(runs.flatMap(({ handle, alias }) => [handle, alias])).size, 60);
});

test('a scope has its own lists and handles, and others reach into it only on purpose', async () => {
  const { run, server } = await world(script(say('ok')));
  const [here, there] = [await run(), await run({ scope: 'editor' })];
  assert.equal(there.handle, here.handle);
  assertHas(await server.get(`/runs/${there.handle}?scope=editor`), { id: there.id });
  assert.deepEqual(ids(await server.all('/runs')), [here.id]);
  assert.deepEqual(ids(await server.all('/runs?all=true')), [there.id, here.id]);
  await refused(server.get(`/runs/${there.id}`), 'foreign_scope');
  await refused(server.post(`/runs/${there.id}/stop`), 'foreign_scope');
  assertHas(await server.get(`/runs/${there.id}?all=true`), { id: there.id });
});

test('U+0000 in any text leaves a run that can be read and resumed', async () => {
  const [nul, first] = ['a\0b', gate()];
  const turn = {
    ...together(bash("printf 'a\\0b'"), call('write', { path: 'out', content: nul }), bash(nul), call(nul)),
    text: nul,
  };
  const { spawn, server, model, read } = await world(
    inOrder(first.hold(turn), say(nul), httpError(400, { message: nul }), say('again')),
  );
  const run = await spawn({ prompt: nul, metadata: { [nul]: nul } });
  await model.asked();
  await server.steer(run, nul);
  first.open();
  assertHas(await server.result(run), { outcome: 'completed', result: nul, metadata: { [nul]: nul } });
  assert.deepEqual([read('out'), model.last.prompts], [nul, [nul, nul]]);
  assert.match(model.last.results[0], /^a.*b/);
  assertHas(await server.resume(run, { prompt: nul }), { outcome: 'error' });
  assertHas(await server.resume(run), { result: 'again' });
  assertHas((await server.transcript(run))[1], { text: nul });
  assert.deepEqual(ids(await server.all('/runs?q=a')), [run.id]);
  assertHas((await server.history(run)).at(-1), { type: 'run.finished' });
});

test('U+0000 in a name or a filter is never an internal error', async () => {
  const { server, cwd } = await world(script(say('ok')));
  const answers = await Promise.all([
    ...['description', 'name', 'scope', 'owner', 'idempotency_key', 'agent', 'model'].map((field) =>
      server.call('POST', '/v1/runs', {
        prompt: 'Go.',
        cwd,
        [field]: field === 'model' ? 'local/a\0b' : 'a\0b',
        wait_s: PATIENCE_S,
      }),
    ),
    ...['/a%00b', '?q=a%00b', '?agent=a%00b', '?cwd=/a%00b', '?scope=a%00b'].map((rest) =>
      server.call('GET', `/v1/runs${rest}`),
    ),
  ]);
  assert.deepEqual(
    answers.filter(({ status, body }) => status >= 500 || body.outcome === null),
    [],
  );
});

test('a list finds old runs behind many newer ones, under each filter and on every page', async () => {
  const delegate = script(call('Agent', { subagent_type: 'Explore', description: 'A cub', prompt: 'Go.' }), say('ok'));
  const replies = byPrompt({ 'Hang.': never, 'Fail.': httpError(400), 'Go.': say('ok'), 'Delegate.': delegate });
  const { run, spawn, server, cwd } = await world(replies, { files: { 'attic/box/.keep': '' } });
  const live = await spawn({ prompt: 'Hang.', description: 'Watch the zebra', metadata: { pr: 7 } });
  const old = await run({
    prompt: 'Go.',
    description: "Date Zoë's zebras: 修复登录",
    cwd: `${cwd}/attic/box`,
    agent: 'Plan',
    metadata: { pr: '7', url: "a=b&'c'", urgent: true, deep: { pr: 8 } },
  });
  const failed = await run({ prompt: `Fail.${' Then more.'.repeat(20)} Quokka.${' More.'.repeat(1400)} Wombat.` });
  const parent = await run({ prompt: 'Delegate.', definition: agentFile('name: lead\nallowed_subagents: all') });
  const [cub] = await server.all(`/runs?parent=${parent.id}`);
  const evicted = await run({ prompt: 'Go.', description: 'Another zebra' });
  await server.delete(`/runs/${evicted.id}`);
  await run({ prompt: 'Go.', description: 'A zebra elsewhere', scope: 'other' });
  const fillers = [];
  for (let round = 0; round < 5; round += 1) {
    const runs = Array.from({ length: 30 }, () => ({ prompt: 'Go.', description: 'Filler' }));
    fillers.unshift(...(await server.post('/runs/batch', { runs })).items.reverse());
  }
  await Promise.all(fillers.map((filler) => server.result(filler)));
  const recent = await spawn({ prompt: 'Go.', description: 'The last zebra', metadata: { pr: 70 } });

  const expected = {
    'q=ZEB': [recent, old, live],
    "q=zoë's+date": [old],
    'q=登录': [old],
    'q=ebra': [],
    'q=filler': fillers,
    'q=quokka': [failed],
    'q=wombat': [],
    'q=zebra&include_evicted=true': [recent, evicted, old, live],
    'handle=PLAN': [old],
    'handle=pla': [],
    [`handle=${evicted.handle}`]: [],
    [`handle=${evicted.handle}&include_evicted=true&all=true`]: [evicted],
    'metadata=pr=7': [old, live],
    'metadata=pr=70': [recent],
    'metadata=pr=8': [],
    'metadata=pr=7&metadata=urgent=true': [old],
    [`metadata=${encodeURIComponent("url=a=b&'c'")}&q=zeb`]: [old],
    'agent=plan': [old],
    'outcome=error': [failed],
    'background=false&kind=agent': [parent, failed, old],
    [`cwd=${cwd}/attic`]: [old],
    [`cwd=${cwd}/attic/box/&nested=true&all=true`]: [old],
    'kind=workflow': [],
    'q=cub': [],
    'q=cub&nested=true': [cub],
    [`id_part=${old.id.slice(-8).toUpperCase()}`]: [old],
    [`id_part=${old.id.slice(0, -6)}`]: [old],
    [`id_part=${old.id.slice(0, 26)}`]: [old],
    [`id_part=${old.id.slice(-12, -2)}`]: [],
    [`id_part=${cub.id.slice(-8)}&nested=true`]: [cub],
    "id_part=';é%00|": [],
  };
  for (const [query, runs] of Object.entries(expected))
    for (const limit of [runs === fillers ? 140 : 1, 500])
      assert.deepEqual(ids(await server.all(`/runs?${query}`, limit)), ids(runs), query);
  assert.deepEqual(ids(await server.all('/tombstones')), [evicted.id]);
  await refused(server.get('/runs?metadata=pr'), 'invalid_request', /key=value/);
  assert.equal(
    (await stdoutOf(server, ['ps', '-q', '--metadata', 'pr=7', '--metadata', 'urgent=true'])).trim(),
    old.id,
  );
});
