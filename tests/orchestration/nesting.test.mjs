// Agents that start other agents.
import assert from 'node:assert/strict';
import {
  agentFile,
  APIS,
  askedWith,
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  childrenOf,
  count,
  delegate,
  gate,
  httpError,
  idsIn,
  inBackground,
  latch,
  LEAD,
  never,
  parked,
  pendingCall,
  say,
  script,
  SHORT_LEASE,
  sleeper,
  test,
  together,
  until,
  world,
} from '../support/index.mjs';

const TOOLS = ['Agent', 'get_subagent_result', 'steer_subagent', 'stop_subagent', 'list_subagents'];
const AS_LEAD = { subagent_type: 'lead' };

/** A world whose runs are of the agent `lead`, and whose model goes by each conversation's first prompt. */
async function family(scripts, { files, ...options } = {}) {
  const base = await world(byPrompt(scripts), { files: { ...LEAD, ...files }, ...options });
  return {
    ...base,
    spawn: (params) => base.spawn({ agent: 'lead', ...params }),
    run: (params) => base.run({ agent: 'lead', ...params }),
    /** The latest request of the conversation that opened with this prompt. */
    latest: (prompt = 'Go.') => askedWith(base.model, prompt).at(-1),
    reached: (prompt, step = 0) =>
      until(`step ${step} of ${prompt}`, () => askedWith(base.model, prompt).find((request) => request.step === step)),
  };
}

/** A call about the first child that the conversation has named. */
const onChild = (tool, args) => (request) => call(tool, { agent_id: idsIn(request)[0], ...args });

test('only an agent that may start others, and is above max_depth, has the five tools', async () => {
  const files = {
    '.pi/agents/picky.md': agentFile('allowed_subagents: scout, hidden'),
    '.pi/agents/scout.md': '---\ndescription: Looks around\ntool_guideline: Ask it first\n---\nLook.',
    '.pi/agents/hidden.md': agentFile('enabled: false'),
  };
  const forbidden = together(delegate('x'), call('Agent', { prompt: 'x' }));
  const { run, latest } = await family(
    { Go: script(delegate('Deep.', AS_LEAD), say('done')), Picky: script(forbidden, say('done')) },
    { files },
  );
  const toolsOf = (prompt) => latest(prompt).toolNames.filter((name) => TOOLS.includes(name));
  await Promise.all([run(), run({ agent: 'scout', prompt: 'Alone.' }), run({ agent: 'picky', prompt: 'Picky.' })]);
  assert.deepEqual(['Go.', 'Deep.', 'Alone.', 'Picky.'].map(toolsOf), [TOOLS, [], [], TOOLS]);
  const { description } = latest('Picky.').body.tools.find((tool) => tool.function.name === 'Agent').function;
  assert.match(description, /scout.*Looks around.*Ask it first/);
  assert.doesNotMatch(description, /Explore|hidden/);
  assert.deepEqual(
    latest('Picky.').results.map((text) => /you may.*description/.test(text)),
    [true, true],
  );
});

for (const api of APIS) {
  test(`the Agent calls of one turn run side by side, and each returns its child's answer (${api})`, async () => {
    const [first, second] = [gate(), gate()];
    const { spawn, server, latest, reached, cwd } = await family(
      {
        Go: script(together(delegate('One.', { description: 'The first' }), delegate('Two.'), call('ls')), say('done')),
        One: first.hold(say('apple')),
        Two: second.hold(say('pear')),
      },
      { api },
    );
    const run = await spawn();
    await Promise.all([reached('One.'), reached('Two.')]);
    assertHas(await parked(server, run), { node: null, pending_calls: [] });
    const [one, two] = await childrenOf(server, run);
    second.open();
    await server.result(two);
    first.open();
    assertHas(await server.result(run), {
      result: 'done',
      turns: 2,
      usage: { total: 240 },
      tree_usage: { total: 480 },
    });

    const [, { calls }, ...results] = latest().messages;
    const answerTo = ({ id }) => results.find(({ answers }) => answers === id).text;
    assert.deepEqual(
      calls.map((made) => answerTo(made).match(/apple|pear|\.pi/)[0]),
      ['apple', 'pear', '.pi'],
    );
    const { call_id } = (await server.transcript(run))[1].calls[0];
    assertHas(one, { parent_id: run.id, root_id: run.id, parent_call_id: call_id, depth: 2, handle: null, cwd });
    assertHas(one, { description: 'The first', background: false });
    assert.deepEqual([(await server.all('/runs')).length, (await server.all('/runs?nested=true')).length], [1, 3]);
  });
}

test('a read between two Agent calls does not hold up the second, but a command does', async () => {
  const first = gate();
  const calls = together(delegate('Slow.'), call('ls', {}), delegate('Beside.'), bash('true'), delegate('After.'));
  const { spawn, server, reached } = await family({ Go: script(calls, say('done')), Slow: first.hold(say('ok')) });
  const run = await spawn();
  await reached('Beside.');
  await parked(server, run);
  assert.equal((await childrenOf(server, run)).length, 2);
  first.open();
  assertHas(await server.result(run), { outcome: 'completed' });
  assert.equal((await childrenOf(server, run)).length, 3);
});

test('a refused spawn and a failed child are tool errors that say why, and the parent goes on', async () => {
  const attempts = [
    [delegate('x', { subagent_type: 'nobody' }), /unknown_agent.*general-purpose/],
    [delegate(' '), /prompt/],
    [delegate('x', { model: 'nowhere/none' }), /unknown_model/],
    [delegate('x', { max_turns: 'many' }), /max_turns/],
    [delegate('x', { isolation: 'worktree' }), /not_a_repository/],
    [delegate('Fail.'), /error.*no credit/],
  ];
  const { run, server, latest } = await family({
    Go: script(...attempts.map(([reply]) => reply), say('done')),
    Fail: httpError(401, { message: 'no credit' }),
  });
  const ended = await run();
  assertHas(ended, { result: 'done' });
  for (const [at, [, why]] of attempts.entries()) assert.match(latest().results[at], why);
  assert.ok((await server.transcript(ended)).every(({ role, is_error }) => is_error === (role === 'tool')));
  assert.equal((await childrenOf(server, ended)).length, 1);
});

test('a parent does not complete before it has been told of its background child, once', async () => {
  const answer = gate();
  const { spawn, server, latest } = await family({
    Go: script(inBackground('Child.'), say('early'), say('late')),
    Child: answer.hold(say('apple')),
  });
  const run = await spawn();
  await parked(server, run, ({ turns }) => turns === 2);
  assertHas((await childrenOf(server, run))[0], { background: true });
  answer.open();
  assertHas(await server.result(run), { result: 'late', turns: 3 });
  assert.equal(latest().prompts.length, 2);
  assert.match(latest().prompts[1], /completed[^]*apple/);
  const { items } = await server.get('/notifications');
  assert.deepEqual(
    items.map(({ runs }) => runs.map(({ id }) => id)),
    [[run.id]],
  );
});

test('the background children of one turn are reported together, and those of another apart', async () => {
  const [slow, other] = [gate(), gate()];
  const { spawn, server, latest, reached } = await family({
    Go: script(together(inBackground('Quick.'), inBackground('Slow.')), inBackground('Other.'), say('noted')),
    Quick: say('apple'),
    Slow: slow.hold(say('pear')),
    Other: other.hold(say('plum')),
  });
  const run = await spawn();
  await parked(server, run, ({ turns }) => turns === 3);
  await server.result((await childrenOf(server, run))[0]);
  other.open();
  await reached('Go.', 3);
  slow.open();
  await server.result(run);
  assert.deepEqual(
    latest()
      .prompts.slice(1)
      .map((text) => text.match(/apple|pear|plum/g)),
    [['plum'], ['apple', 'pear']],
  );
});

test('a slow child holds back the news of the others only for partial_s, and then straggler_s', async () => {
  const [slow, slowest] = [gate(), gate()];
  const { spawn, server, latest, reached } = await family(
    {
      Go: script(together(...['Quick.', 'Slow.', 'Last.'].map((prompt) => inBackground(prompt))), say('noted')),
      Quick: say('apple'),
      Slow: slow.hold(say('pear')),
      Last: slowest.hold(say('plum')),
    },
    { config: { join: { partial_s: 0.5, straggler_s: 0.2 } } },
  );
  const run = await spawn();
  for (const [word, next] of [
    ['apple', slow],
    ['pear', slowest],
  ]) {
    await reached('Go.');
    await until(`news of ${word}`, () => latest().userText.includes(word));
    next.open();
  }
  await server.result(run);
  assert.deepEqual(
    latest()
      .prompts.slice(1)
      .map((text) => text.match(/apple|pear|plum/g)),
    [['apple'], ['pear'], ['plum']],
  );
});

test('get_subagent_result shows a live child, waits for its end, and takes the place of its notification', async () => {
  const answer = gate();
  const read = (args) => onChild('get_subagent_result', args);
  const { spawn, server, latest } = await family({
    Go: script(inBackground('Child.'), read({ view: 'status' }), read({ wait: true, max_bytes: 600 }), say('done')),
    Child: answer.hold(say(`apple ${'🙂'.repeat(500)}`)),
  });
  const run = await spawn();
  await parked(server, run, ({ turns }) => turns === 3);
  answer.open();
  assertHas(await server.result(run), { result: 'done', turns: 4, tool_uses: 3 });
  const [, status, result] = latest().results;
  assert.match(status, /running|queued/);
  assert.ok(result.includes('apple') && Buffer.byteLength(result) <= 600, result);
  assert.deepEqual(latest().prompts, ['Go.']);
  assertHas((await childrenOf(server, run))[0], { consumed: true });
});

test('a parent steers, lists and stops its children', async () => {
  const busy = latch();
  const { run, server, latest } = await family({
    Go: script(
      together(inBackground('Steered.'), inBackground('Hang.')),
      (request) => busy.opened.then(() => onChild('steer_subagent', { message: 'left' })(request)),
      bash('touch go'),
      onChild('get_subagent_result', { wait: true }),
      call('list_subagents', { phase: 'terminal' }),
      (request) => call('stop_subagent', { agent_id: idsIn(request)[1] }),
      onChild('steer_subagent', { message: 'too late' }),
      say('done'),
    ),
    Steered: script(() => (busy.open(), bash(AWAIT_GO)), say('turned')),
    Hang: never,
  });
  const ended = await run();
  const [steered, stopped] = await childrenOf(server, ended);
  assert.deepEqual([ended.result, steered.outcome, stopped.outcome], ['done', 'completed', 'cancelled']);
  assert.deepEqual(latest('Steered.').prompts, ['Steered.', 'left']);
  const [listed, stop, late] = latest().results.slice(-3);
  assert.ok(listed.includes(steered.id) && !listed.includes(stopped.id), listed);
  assert.match(stop, /cancelled/);
  assert.match(late, /not_running/);
});

test("the tools reach only the agent's own children", async () => {
  let strangers = [];
  const reach = (agent_id) => [
    call('get_subagent_result', { agent_id }),
    call('steer_subagent', { agent_id, message: 'left' }),
    call('stop_subagent', { agent_id }),
    delegate('Again.', { resume: agent_id }),
  ];
  const { spawn, run, server, latest, reached } = await family({
    Other: delegate('Hang.'),
    Hang: never,
    Go: script(() => together(...strangers.flatMap(reach), call('list_subagents')), say('done')),
  });
  const other = await spawn({ prompt: 'Other.' });
  await reached('Hang.');
  const [child] = await childrenOf(server, other);
  strangers = [other.id, other.handle, child.id, 'lead-2', 'nonsense'];
  await run();
  for (const text of latest().results.slice(0, -1)) assert.match(text, /you have no agent/);
  assert.ok(!latest().results.at(-1).includes(child.id));
  assertHas(await server.refresh(child), { phase: 'running', consumed: false });
});

test('a steer wakes a parent that waits, and its child goes on in the background', async () => {
  const answer = gate();
  const { spawn, server, latest, reached } = await family({
    Go: script(delegate('Child.'), say('heard you'), say('done')),
    Child: answer.hold(say('apple')),
  });
  for (const interrupt of [false, true]) {
    const prompt = `Go ${interrupt}.`;
    const run = await spawn({ prompt });
    await parked(server, run);
    assertHas(await server.steer(run, 'left', { interrupt }), { delivery: 'delivered' });
    const woken = await reached(prompt, 1);
    assert.deepEqual(woken.prompts, [prompt, 'left']);
    assert.match(woken.results[0], /background/);
  }
  answer.open();
  for (const run of await server.all('/runs')) {
    assertHas(await server.result(run), { result: 'done', tree_usage: { total: 480 } });
    assert.equal(count(latest(run.description).userText, 'apple'), 1);
  }
});

test('a parent resumes a child with its history, but not one that is at work', async () => {
  const again = (prompt, more) => (request) => delegate(prompt, { resume: idsIn(request)[0], ...more });
  const last = gate();
  const { spawn, server, latest } = await family({
    Go: script(
      delegate('Child.'),
      again('More.'),
      again('Last.', { run_in_background: true }),
      again('No.'),
      say('done'),
    ),
    Child: script(say('apple'), say('pear'), last.hold(say('plum'))),
  });
  const run = await spawn();
  await parked(server, run, ({ turns }) => turns === 5);
  last.open();
  await server.result(run);
  assert.match(latest().results.join(), /apple[^]*pear[^]*background[^]*still_running/);
  assert.equal(count(latest().userText, 'plum'), 1);
  assert.deepEqual(latest('Child.').prompts, ['Child.', 'More.', 'Last.']);
  assert.deepEqual(
    (await childrenOf(server, run)).map(({ invocation }) => invocation),
    [3],
  );
});

for (const [state, last] of Object.entries({ ended: say('done'), live: never })) {
  test(`the end of a child that a client resumed is reported to the client, under a parent that is ${state}`, async () => {
    const { server, cwd, model } = await family({ Go: script(delegate('Child.'), last) });
    const parent = await server.post('/runs', { agent: 'lead', prompt: 'Go.', cwd });
    await server.post(`/runs/${parent.id}/consume`);
    await (state === 'ended' ? server.result(parent) : model.asked(3));
    const [child] = await childrenOf(server, parent);
    await server.resume(child);
    await server.resume(child, { wait_s: null });
    await server.result(child);
    const { items } = await server.get('/notifications');
    assert.deepEqual(
      items.map(({ runs }) => runs.map(({ id, invocation }) => [id, invocation])),
      [[[child.id, 3]]],
    );
  });
}

for (const api of APIS) {
  test(`with inherit_context a child starts from its parent's conversation, unless its file says no (${api})`, async () => {
    const inheriting = (prompt, more) => delegate(prompt, { inherit_context: true, ...more });
    const turn = together(
      call('ls'),
      inheriting('Heir.'),
      inheriting('Loner.', { subagent_type: 'loner' }),
      delegate('Plain.'),
    );
    const parent = script(
      call('read', { path: 'note' }, { thinking: 'Hm.' }),
      { ...turn, text: 'Splitting.' },
      say('done'),
    );
    const { run, server, model } = await family(
      { Go: (request) => (request.prompts.length > 1 ? say('ok') : parent(request)) },
      { api, files: { note: 'plum', '.pi/agents/loner.md': agentFile('inherit_context: false') } },
    );
    const ended = await run();
    const askedFor = (prompt) => model.requests.find(({ prompts }) => prompts.at(-1) === prompt);
    assertHas(askedFor('Heir.'), { prompts: ['Go.', 'Heir.'] });
    assert.match(askedFor('Heir.').results[0], /plum/);
    assert.deepEqual([askedFor('Loner.').messages.length, askedFor('Plain.').messages.length], [1, 1]);
    const [heir, loner] = await childrenOf(server, ended);
    assertHas(heir, { outcome: 'completed', lifetime_turns: 1, usage: { total: 120 } });
    assertHas(loner, { requested: { inherit_context: true } });
  });

  test(`an API caller supplies the conversation to inherit as context (${api})`, async () => {
    const { run, model } = await world(script(say('ok')), { api });
    const said = (role, text) => ({ role, text });
    const context = [
      said('assistant', 'Hello.'),
      said('user', 'Plum.'),
      said('assistant', ' '),
      said('user', ''),
      said('tool', 'Pear.'),
    ];
    assertHas(await run({ inherit_context: true, context }), { outcome: 'completed', turns: 1 });
    assert.match(model.last.messages.map(({ text }) => text).join(), /Hello[^]*Plum[^]*Pear[^]*Go\.$/);
  });
}

test("a child has its parent's model and prompt, unless the call or its file says otherwise", async () => {
  const files = {
    '.pi/agents/lead.md': agentFile('allowed_subagents: all', 'Mind the gap.'),
    '.pi/agents/twin.md': agentFile('model: inherit\nprompt_mode: append', 'And hurry.'),
    '.pi/agents/set.md': agentFile('model: local/own\nrun_in_background: false'),
  };
  const turn = together(
    delegate('Twin.', { subagent_type: 'twin' }),
    delegate('Asked.', { model: 'local/asked', max_turns: 7, max_tokens: 9000 }),
    inBackground('Set.', { subagent_type: 'set', model: 'local/asked' }),
  );
  const { run, server, latest } = await family({ Go: script(turn, say('done')) }, { files });
  const [twin, asked, set] = await childrenOf(server, await run({ model: 'local/parents' }));
  assertHas(twin, { model: 'local/parents' });
  assert.match(latest('Twin.').system, /Mind the gap[^]*And hurry/);
  assertHas(asked, { model: 'local/asked', limits: { max_turns: 7, max_tokens: 9000 } });
  assertHas(set, {
    model: 'local/own',
    background: false,
    requested: { model: 'local/asked', run_in_background: true },
  });
});

test("a child works in its parent's workspace and variables, and no more freely than its parent", async () => {
  const { run, read, exists, latest } = await family({
    Go: script(({ prompts }) => delegate(`Child ${prompts[0].slice(3)}`), say('done')),
    Child: script(({ prompts }) => bash(`echo $FRUIT > ${prompts[0].slice(6)}`), say('ok')),
  });
  await run({ prompt: 'Go free', env: { FRUIT: 'plum' } });
  await run({ prompt: 'Go bound', sandbox: 'read-only' });
  assert.deepEqual([read('free'), exists('bound')], ['plum\n', false]);
  assert.match(latest('Child bound').results[0], /denied|read-only/i);
});

test('the call can take the right to write from a child, and cannot give it', async () => {
  const { run, exists } = await family({
    Go: script(({ prompts }) => delegate('Child.', { sandbox: prompts[0].slice(3) }), say('done')),
    Child: script(call('write', { path: 'made', content: '' }), say('ok')),
  });
  await run({ prompt: 'Go read-only' });
  await run({ prompt: 'Go off', sandbox: 'read-only' });
  assert.equal(exists('made'), false);
  await run({ prompt: 'Go workspace' });
  assert.equal(exists('made'), true);
});

test("a command that needs approval under its parent's patterns needs it in a child, and no other does", async () => {
  const { spawn, server, reached, exists } = await family({
    Go: script(delegate('Child.'), say('done')),
    Child: script(bash('echo free'), bash('touch made'), say('ok')),
  });
  const run = await spawn({ agent: null, definition: agentFile('tools: Bash(echo:*), Task') });
  assert.match((await reached('Child.', 1)).results[0], /free/);
  const [child] = await childrenOf(server, run);
  assertHas(await pendingCall(server, child), { kind: 'approval', args: { command: 'touch made' } });
  assert.equal(exists('made'), false);
});

test('a child with no tools inherits calls and their results as text', async () => {
  const files = { '.pi/agents/bare.md': agentFile('tools: none\ninherit_context: true'), 'a.txt': 'plums' };
  const lead = script(call('read', { path: 'a.txt' }), delegate('Judge.', { subagent_type: 'bare' }), say('done'));
  const { run, model } = await family(
    { Go: (request) => (request.toolNames.length ? lead(request) : say('ok')) },
    { files },
  );
  await run();
  const bare = model.requests.find(({ toolNames }) => toolNames.length === 0);
  assert.deepEqual(bare.results, []);
  assert.match(bare.prompts.join('\n'), /\[Call\] read .*a\.txt[^]*\[Result of read\].*plums[^]*Judge\./);
});

test('max_children are at work at once, and the rest take their turns', async () => {
  const answers = gate();
  const prompts = ['Child 1', 'Child 2', 'Child 3', 'Child 4'];
  const { spawn, server, model } = await family(
    { Go: script(together(...prompts.map((prompt) => delegate(prompt))), say('done')), Child: answers.hold(say('ok')) },
    { config: { limits: { max_children: 2 } } },
  );
  const run = await spawn();
  await Promise.all([parked(server, run), model.asked(3)]);
  const phases = (await childrenOf(server, run)).map(({ phase }) => phase);
  assert.deepEqual(phases, ['running', 'running', 'queued', 'queued']);
  answers.open();
  assertHas(await server.result(run), { result: 'done', tree_usage: { total: 720 } });
});

const ONE_OF_EACH = {
  limits: { max_depth: 3, max_background: 1, max_foreground: 1, max_running: 1, max_children: 1 },
  providers: { local: { max_concurrent: 1 } },
};

test('with every limit on concurrency at 1, a parent, its children and their children all finish', async () => {
  const both = (prompt, more) => script(together(delegate(prompt, more), inBackground(prompt, more)), say('done'));
  const { spawn, run, server } = await family(
    { Go: both('Child.', AS_LEAD), Child: both('Leaf.') },
    { config: ONE_OF_EACH },
  );
  await Promise.all([run(), spawn().then((started) => server.result(started))]);
  assert.deepEqual(
    (await server.all('/runs?nested=true')).map(({ outcome }) => outcome),
    Array(14).fill('completed'),
  );
  const [{ id }] = await server.all('/runs');
  const below = async (query) => (await server.all(`/runs?parent=${id}${query}`)).length;
  assert.deepEqual([await below(''), await below('&nested=true')], [2, 6]);
});

test('a parent that holds the only place on its node can stop its children, and can end before them', async () => {
  const { run, server } = await family(
    {
      Go: script(together(inBackground('Hang.'), inBackground('Hang.')), onChild('stop_subagent'), call('ls')),
      Hang: never,
    },
    { config: { limits: { max_running: 1 } } },
  );
  const ended = await run({ max_turns: 3, wrap_up_turns: 0 });
  assertHas(ended, { outcome: 'turn_limit' });
  assert.deepEqual(
    (await childrenOf(server, ended)).map(({ outcome }) => outcome),
    ['cancelled', 'cancelled'],
  );
});

test('a tree in which every agent starts three more is bounded in depth, in agents and in tokens', async () => {
  const scripts = { Go: script(together(...Array(3).fill(delegate('Go.', AS_LEAD))), say('done')) };
  const grow = async (limits, params) => {
    const { run, server, model } = await family(scripts, { config: { limits } });
    const root = await run(params);
    const results = model.requests.flatMap((request) => request.results).join('\n');
    return { root, results, runs: await server.all('/runs?nested=true'), calls: model.requests.length };
  };
  const byDefault = await grow({});
  assert.deepEqual([byDefault.root.outcome, byDefault.runs.length], ['completed', 4]);
  assert.match(byDefault.results, /no tool named "Agent"/);

  const byCount = await grow({ max_depth: 50, max_descendants: 10 });
  assert.deepEqual([byCount.root.outcome, byCount.runs.length], ['completed', 11]);
  assert.match(byCount.results, /max_descendants/);

  const byTokens = await grow({ max_depth: 50, max_children: 1 }, { max_tokens: 600 });
  assertHas(byTokens.root, { outcome: 'budget_limit', tree_usage: { total: 600 } });
  assert.equal(byTokens.calls, 5);
  assert.ok(byTokens.runs.every(({ phase }) => phase === 'terminal'));
});

test('stopping the root stops every descendant first, queued ones too, and nothing is spent after it', async () => {
  const nap = sleeper();
  const { spawn, server, model, addNode, latest } = await family(
    {
      Go: script(together(delegate('Child.', AS_LEAD), delegate('Queued.')), say('back')),
      Child: together(inBackground('Leaf.'), delegate('Queued.')),
      Leaf: bash(nap.command),
    },
    { config: { limits: { max_depth: 3, max_children: 1 } } },
  );
  const [other, stream, run] = [await addNode(), await server.events(), await spawn()];
  await until('the whole tree', async () => nap.running() && (await server.all('/runs?nested=true')).length === 5);
  assertHas(await other.refresh(run), { usage: { total: 120 }, tree_usage: { total: 360 } });

  assertHas(await other.stop(run), { outcome: 'cancelled', tree_usage: { total: 360 } });
  assert.deepEqual(
    (await server.all('/runs?nested=true')).map(({ outcome }) => outcome),
    Array(5).fill('cancelled'),
  );
  assert.deepEqual([model.requests.length, nap.running()], [3, false]);
  await stream.first('run.finished', ({ run_id }) => run_id === run.id);
  assert.deepEqual(
    stream.of('run.finished').map(({ run }) => run.depth > 1),
    [true, true, true, true, false],
  );

  assertHas(await server.resume(run), { result: 'back' });
  assert.deepEqual(
    latest().results.map((text) => /cancelled/.test(text)),
    [true, true],
  );
});

test("any other end of a parent stops its children too, and a child's stop is only news to its parent", async () => {
  const { run, spawn, server, latest, reached } = await family({
    Fail: script(inBackground('Hang.'), httpError(401)),
    Wait: delegate('Hang.'),
    Go: script(delegate('Hang on.'), say('done')),
    Hang: never,
  });
  const ends = { error: { prompt: 'Fail.' }, timeout: { prompt: 'Wait.', max_duration_s: 2 } };
  for (const [outcome, params] of Object.entries(ends)) {
    const ended = await run(params);
    assert.deepEqual([ended.outcome, (await childrenOf(server, ended))[0].outcome], [outcome, 'cancelled']);
  }
  const parent = await spawn();
  await reached('Hang on.');
  await server.stop((await childrenOf(server, parent))[0]);
  assertHas(await server.result(parent), { result: 'done' });
  assert.match(latest().results[0], /cancelled/);
});

for (const [kind, start] of Object.entries({ foreground: delegate, background: inBackground })) {
  for (const moment of ['while it works', 'just after its end']) {
    test(`a ${kind} child's result reaches its parent once when the server is killed ${moment}`, async () => {
      const [child, parent] = [gate(), gate()];
      const { spawn, server, latest, reached } = await family(
        { Go: script(start('Child.'), parent.hold(say('done'))), Child: child.hold(say('apple')) },
        { config: SHORT_LEASE },
      );
      const run = await spawn();
      await reached('Child.');
      if (moment !== 'while it works') {
        child.open();
        await server.result((await childrenOf(server, run))[0]);
      }
      await server.restart();
      [child, parent].forEach(({ open }) => open());
      assertHas(await server.result(run), { result: 'done' });
      const [only, ...others] = await childrenOf(server, run);
      assert.deepEqual([(await server.result(only)).result, others], ['apple', []]);
      assert.equal(count(latest().userText + latest().results, 'apple'), 1);
    });
  }
}

for (const [cause, cut] of Object.entries({
  'an interrupt': (server, run) => server.steer(run, 'left', { interrupt: true }),
  'a stop': (server, run) => server.stop(run).then(() => server.resume(run)),
})) {
  test(`a child that a crash kept its parent from noting is still reported after ${cause}`, async () => {
    const child = gate();
    const { spawn, server, addNode, database, proxy, latest } = await family(
      { Go: script(delegate('Child.'), say('done')), Child: child.hold(say('apple')) },
      { config: SHORT_LEASE, proxied: true },
    );
    const other = await addNode({ env: { DATABASE_URL: database.url } });
    const [run] = await Promise.all([spawn(), proxy.delay('"delegated"')]);
    await server.kill();
    await cut(other, run);
    child.open();
    assertHas(await other.result(run), { result: 'done' });
    const [only, ...others] = await childrenOf(other, run);
    assert.deepEqual([count(latest().userText + latest().results, `ended: ${only.outcome}`), others], [1, []]);
  });
}

test('the time with no server up does not count against a parent that waits', async () => {
  const restarted = gate();
  const { server, spawn, model } = await world(
    byPrompt({ Go: script(delegate('Child.'), say('done')), Child: restarted.hold(say('ok')) }),
    { files: LEAD, config: SHORT_LEASE },
  );
  const parent = await spawn({ agent: 'lead', max_duration_s: 10 });
  await Promise.all([parked(server, parent), model.asked(2)]);
  await server.kill();
  await until('its limit to pass', () => Date.now() > Date.parse(parent.created_at) + 11_000);
  restarted.open();
  await server.start();
  assertHas(await server.result(parent), { outcome: 'completed' });
});
