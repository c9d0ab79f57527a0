// Calls that wait for the client: approvals, and the client's own tools.
import assert from 'node:assert/strict';
import {
  agentFile,
  APIS,
  assertHas,
  bash,
  byPrompt,
  call,
  delegate,
  LEAD,
  never,
  PATIENCE_S,
  pendingCall,
  refused,
  say,
  script,
  test,
  times,
  together,
  world,
  stdoutOf,
} from '../support/index.mjs';

const ASK = { ask_tools: ['bash'] };
const DIAGNOSTICS = {
  name: 'diagnostics',
  description: 'What the editor finds wrong',
  parameters: { type: 'object', properties: { path: { type: 'string' } }, required: ['path'] },
};
const EDITOR = { client_tools: [DIAGNOSTICS] };
const diagnose = (path) => call('diagnostics', { path });

const approve = (server, run, { call_id }, more) =>
  server.post(`/runs/${run.id}/approve`, { call_id, allow: true, ...more });
const answer = (server, run, { call_id }, text, more) =>
  server.post(`/runs/${run.id}/tool_result`, { call_id, text, ...more });

/** Answers the run's next request for approval, and returns the call. */
async function decide(server, run, verdict) {
  const pending = await pendingCall(server, run);
  await approve(server, run, pending, verdict);
  return pending;
}

test('a call waits for its approval on no node, across a restart, and then runs once', async () => {
  const { spawn, server, addNode, read, exists } = await world(
    script(together(call('ls'), bash('echo x >> log')), say('done')),
  );
  const [stream, run] = [await server.events(), await spawn(ASK)];
  const pending = await pendingCall(server, run);
  assertHas(pending, { kind: 'approval', tool: 'bash', args: { command: 'echo x >> log' }, patch: null });
  await stream.first('run.updated', (event) => event.run.pending_calls[0]?.call_id === pending.call_id);
  await server.restart();
  assertHas(await server.refresh(run), { phase: 'waiting', health: 'ok', node: null, pending_calls: [pending] });
  const [notification, ...others] = await server.all('/notifications');
  assertHas(notification, { kind: 'approval' });
  assert.deepEqual([notification.runs[0].pending_calls, others, exists('log')], [[pending], [], false]);

  await refused(approve(server, run, { call_id: 'nonsense' }), 'not_pending');
  await refused(answer(server, run, pending, 'forged'), 'not_pending');
  const nodes = [server, await addNode()];
  const answers = await Promise.allSettled([0, 1, 0, 1].map((node) => approve(nodes[node], run, pending)));
  assert.deepEqual(answers.map(({ reason }) => reason?.code ?? 'allowed').sort(), [
    'allowed',
    ...Array(3).fill('not_pending'),
  ]);
  assertHas(await server.result(run), { result: 'done', pending_calls: [], tool_uses: 2 });
  assert.equal(read('log'), 'x\n');
});

test('an edit or a write shows its patch, and a denial reaches the model with its reason', async () => {
  const edit = call('edit', { path: 'note', edits: [{ oldText: 'plum', newText: 'pear' }] });
  const { spawn, server, model, read, exists } = await world(
    script(together(edit, call('write', { path: 'new', content: 'fig\n' })), say('done')),
    { files: { note: 'plum\n' } },
  );
  const run = await spawn({ ask_tools: ['Edit', 'write'] });
  assert.match((await decide(server, run)).patch, /^-plum\n\+pear$/m);
  assert.match((await decide(server, run, { allow: false, reason: 'No figs.', remember: true })).patch, /^\+fig$/m);
  assertHas(await server.result(run), { result: 'done' });
  assert.deepEqual([read('note'), exists('new')], ['pear\n', false]);
  assert.match(model.last.results[1], /denied.*No figs\./);
  assertHas((await server.transcript(run))[3], { role: 'tool', is_error: true });
});

test('remember allows one tool for the rest of one run, resumes included', async () => {
  const write = call('write', { path: 'new', content: '' });
  const { spawn, server, read } = await world(
    script(bash('echo 1 >> log'), bash('echo 2 >> log'), write, say('done'), bash('echo 3 >> log'), say('done')),
  );
  const params = { ask_tools: ['bash', 'write'] };
  const run = await spawn(params);
  await decide(server, run, { remember: true });
  assertHas(await decide(server, run), { tool: 'write' });
  await server.result(run);
  await server.restart();
  assertHas(await server.resume(run), { outcome: 'completed' });
  assertHas(await pendingCall(server, await spawn(params)), { tool: 'bash' });
  assert.equal(read('log'), '1\n2\n3\n');
});

test('an approval that times out is a tool error, and the wait is not counted as work', async () => {
  const { run, model, exists } = await world(script(bash('touch ran'), say('done')), {
    config: { limits: { approval_timeout_s: 4 } },
  });
  assertHas(await run({ ...ASK, max_duration_s: 3 }), { result: 'done', pending_calls: [] });
  assert.match(model.last.results[0], /timed out/);
  assert.ok(!exists('ran'));
});

test('a pattern lets one simple command through, and any other waits', async () => {
  const sly = ['echo a; touch ran', 'echo $(touch ran)', 'echo a > ran', 'echoes', 'touch ran'];
  const { spawn, server, model, exists } = await world(
    script(together(...['echo plum', ...sly].map((command) => bash(command))), say('done')),
  );
  const run = await spawn({ definition: agentFile('tools: Bash(echo:*)') });
  for (const command of sly) assertHas(await decide(server, run, { allow: false }), { args: { command } });
  await server.result(run);
  assert.deepEqual([model.last.results[0].trim(), exists('ran')], ['plum', false]);
});

test("the file's, the call's and the parent's ask_tools all hold, and a notification comes from any depth", async () => {
  const turn = together(call('ls'), call('read', { path: 'x' }), bash('true'), call('find', { pattern: '*' }));
  const { run, server } = await world(
    byPrompt({
      Go: script(delegate('Child.', { subagent_type: 'lead' }), say('done')),
      Child: script(delegate('Leaf.', { subagent_type: 'careful' }), say('done')),
      Leaf: script(turn, say('done')),
    }),
    {
      config: { limits: { max_depth: 3 } },
      files: {
        '.pi/agents/lead.md': agentFile('allowed_subagents: all\npermission:\n  list: ask'),
        '.pi/agents/careful.md': agentFile('ask_tools: read'),
      },
    },
  );
  const ending = run({ agent: 'lead', ...ASK });
  for (const tool of ['ls', 'read', 'bash']) {
    const [{ id, kind, runs }] = (await server.get(`/notifications?wait_s=${PATIENCE_S}`)).items;
    assert.deepEqual([kind, runs[0].depth, runs[0].pending_calls[0].tool], ['approval', 3, tool]);
    await server.post('/notifications/ack', { ids: [id] });
    await approve(server, runs[0], runs[0].pending_calls[0]);
  }
  assertHas(await ending, { result: 'done' });
});

test('a name in ask_tools that is no tool is not passed over in silence', async () => {
  const { run } = await world(script(say('ok')));
  assert.match((await run({ ask_tools: ['bsah'] })).warnings.join(), /bsah/);
});

for (const [kind, params, reply] of [
  ['an approval', ASK, bash('touch ran')],
  ["a client's tool", EDITOR, diagnose('a')],
]) {
  test(`a stop or an interrupt gives up the wait for ${kind}, and a plain steer follows its result`, async () => {
    const { spawn, server, model, exists } = await world(script(reply, say('done')));
    const settle = (run, pending) =>
      pending.kind === 'client'
        ? answer(server, run, pending, 'fine')
        : approve(server, run, pending, { allow: false });
    const moves = [
      (run) => server.stop(run).then(() => server.resume(run, { prompt: 'left' })),
      (run) => server.steer(run, 'left', { interrupt: true }),
      (run, pending) => server.steer(run, 'left').then(() => settle(run, pending)),
    ];
    for (const move of moves) {
      const run = await spawn(params);
      const pending = await pendingCall(server, run);
      await move(run, pending);
      assertHas(await server.result(run), { result: 'done', pending_calls: [] });
      assert.deepEqual(
        model.last.messages.map(({ role }) => role),
        ['user', 'assistant', 'tool', 'user'],
      );
      await refused(settle(run, pending), 'not_pending');
    }
    assert.ok(!exists('ran'));
  });
}

test('a run that waits keeps its place in the pool', async () => {
  const { spawn, server } = await world(script(bash('true'), say('done')), {
    config: { limits: { max_background: 1 } },
  });
  const waiting = await spawn(ASK);
  const pending = await pendingCall(server, waiting);
  const next = await spawn();
  assertHas(next, { phase: 'queued' });
  await approve(server, waiting, pending);
  assert.ok((await server.result(next)).started_at >= (await server.result(waiting)).ended_at);
});

for (const api of APIS) {
  test(`a client's tool is offered, waits across a restart, and takes the first result (${api})`, async () => {
    const { spawn, server, model } = await world(
      script(together(diagnose('a'), diagnose('b'), diagnose('c')), say('done')),
      { api },
    );
    const run = await spawn(EDITOR);
    const first = await pendingCall(server, run);
    assertHas(first, { kind: 'client', tool: 'diagnostics', args: { path: 'a' } });
    assert.deepEqual(model.last.tools.at(-1), { name: 'diagnostics', schema: DIAGNOSTICS.parameters });
    await server.restart();
    await refused(approve(server, run, first), 'not_pending');
    await times(2, () => answer(server, run, first, 'né\0', { idempotency_key: 'k' }));
    await refused(answer(server, run, first, 'second'), 'not_pending');
    await answer(server, run, await pendingCall(server, run), '', { is_error: true });
    await answer(server, run, await pendingCall(server, run), '🙂'.repeat(100_000));

    assertHas(await server.result(run), { result: 'done', tool_uses: 3 });
    const [text, , long] = model.last.results;
    assert.ok(text.startsWith('né') && long.isWellFormed() && Buffer.byteLength(long) < 52_000 && /cut/i.test(long));
    const results = (await server.transcript(run)).filter(({ role }) => role === 'tool');
    assert.deepEqual(
      results.map(({ is_error }) => is_error),
      [false, true, false],
    );
  });
}

test("a client's tool that is not answered in time is a tool error", async () => {
  const { run, model } = await world(script(call('buffers'), say('done')));
  assertHas(await run({ client_tools: [{ name: 'buffers', timeout_s: 0.2 }] }), { result: 'done' });
  assert.match(model.last.results[0], /timed out/);
});

test("a client's tool can need approval first", async () => {
  const { spawn, server, model } = await world(script(diagnose('a'), say('done')));
  const run = await spawn({ ...EDITOR, ask_tools: ['diagnostics'] });
  assertHas(await decide(server, run), { kind: 'approval' });
  await answer(server, run, await pendingCall(server, run), 'fine');
  await server.result(run);
  assert.deepEqual(model.last.results, ['fine']);
});

test('client tools that no provider would take are refused at the spawn', async () => {
  const { spawn } = await world(never);
  const lists = [
    [{ name: 'two words' }],
    [{ name: '' }],
    [{ name: 'bash' }],
    [DIAGNOSTICS, DIAGNOSTICS],
    [{ name: 'a', parameters: { type: 'string' } }],
    [{ name: 'a', parameters: { required: 7 } }],
  ];
  for (const client_tools of lists) await refused(spawn({ client_tools }), 'invalid_request', /client_tools/);
});

test('the time that a run waits for approval does not count against the runs above it', async () => {
  const { spawn, run, server } = await world(
    byPrompt({
      Top: script(delegate('Middle.', { subagent_type: 'lead' }), say('done')),
      Middle: script(delegate('Leaf.'), say('done')),
      Leaf: script(bash('true'), say('done')),
      Hang: never,
    }),
    { files: LEAD, config: { limits: { max_depth: 3, max_duration_s: 8 } } },
  );
  const top = await spawn({ agent: 'lead', prompt: 'Top.', ...ASK });
  const [leaf] = (await server.get(`/notifications?wait_s=${PATIENCE_S}`)).items[0].runs;
  assertHas(await run({ prompt: 'Hang.' }), { outcome: 'timeout' });
  await decide(server, leaf);
  assertHas(await server.result(top), { outcome: 'completed' });
  assertHas(await server.result(leaf), { outcome: 'completed' });
});

test("a command's prefix is remembered for simple commands only, also after a resume", async () => {
  const commands = ['touch ok -- a', 'touch ok b', 'touch ok c; touch smuggled', 'touch okay'];
  const { spawn, server, exists } = await world(
    script(...commands.map((command) => bash(command)), say('done'), bash('touch ok d'), say('again')),
  );
  const run = await spawn({ ask_tools: ['bash'] });
  const answer = ({ call_id }, params) => server.post(`/runs/${run.id}/approve`, { call_id, ...params });
  const first = await pendingCall(server, run);
  assert.equal(first.prefix, 'touch ok');
  for (const bad of [
    { remember_prefix: 'touch o' },
    { remember_prefix: ' ' },
    { remember_prefix: 'touch', remember: true },
  ]) {
    await refused(answer(first, { allow: true, ...bad }), 'invalid_request');
  }
  await stdoutOf(server, ['approve', run.id, '--remember-prefix', 'touch ok']);
  for (const command of commands.slice(2)) {
    const call = await pendingCall(server, run);
    assert.equal(call.args.command, command);
    await refused(answer(call, { allow: true, remember_prefix: 'touch ok' }), 'invalid_request');
    await answer(call, { allow: false });
  }
  await server.result(run);
  assertHas(await server.resume(run, { prompt: 'Again.' }), { result: 'again' });
  assert.deepEqual(['a', 'b', 'c', 'smuggled', 'd'].map(exists), [true, true, false, false, true]);
});
