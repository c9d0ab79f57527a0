// What an agent file forbids stays forbidden: in each program's dialect, and below the agent.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  agentFile,
  askedWith,
  assertHas,
  bash,
  byPrompt,
  call,
  childrenOf,
  commitAll,
  delegate,
  git,
  pendingCall,
  refused,
  say,
  script,
  stdioMcp,
  test,
  together,
  workbench,
  world,
  writeFiles,
} from '../support/index.mjs';

const read = (path) => call('read', { path });
const failures = (results) => results.map(({ failed }) => failed);

test("the same header gives each program's agent the tools that it has in that program", async () => {
  const header = agentFile('tools: read, grep');
  const { run, model } = await world(script(say('ok')), {
    config: { mcp: { docs: (await stdioMcp()).table } },
    files: { '.pi/agents/pi.md': header, '.claude/agents/claude.md': header },
  });
  const hasMcp = async (params) => {
    await run(params);
    return model.last.toolNames.some((name) => name.startsWith('mcp__'));
  };
  assert.equal(await hasMcp({ agent: 'pi' }), true);
  assert.equal(await hasMcp({ agent: 'claude' }), false);
  assert.equal(await hasMcp({ definition: agentFile('tools: Read, Grep') }), false);
});

test("in opencode's folder a later catch-all overrides a pattern, and `?` is a wildcard", async () => {
  const files = {
    '.opencode/agent/late.md': agentFile('permission: {bash: {"touch *": allow, "*": deny}}'),
    '.opencode/agent/wild.md': agentFile('permission: {bash: {"touch ?": deny}}'),
  };
  const { useWith, exists } = await workbench({ files });
  await useWith({ agent: 'late' }, bash('touch late'));
  await useWith({ agent: 'wild' }, bash('touch a'), call('bash', { cmd: 'touch b' }), bash('touch cd'));
  assert.deepEqual(['late', 'a', 'b', 'cd'].filter(exists), ['cd']);
});

test('with dontAsk, what would wait for approval is denied', async () => {
  const { useWith } = await workbench();
  const definition = agentFile('tools: Bash(echo:*), LS\npermissionMode: dontAsk');
  const results = await useWith({ definition, ask_tools: ['ls'] }, bash('echo a'), bash('true'), call('ls'));
  assert.deepEqual(failures(results), [false, true, true]);
  const calls = [bash('true'), call('write', { path: 'a', content: '' }), call('ls')];
  const unlisted = await useWith({ definition: agentFile('permissionMode: dontAsk') }, ...calls);
  assert.deepEqual(failures(unlisted), [true, true, false]);
});

test('external_directory keeps the file tools in the working folder, in a worktree and its fork too', async () => {
  const { useWith, cwd } = await workbench({ files: { outside: 'SECRET', 'work/inside': 'mine' } });
  const work = `${cwd}/work`;
  fs.symlinkSync(`${cwd}/outside`, `${work}/link`);
  commitAll(work);
  const params = { cwd: work, definition: agentFile('permission: {external_directory: deny}') };
  const paths = ['inside', `${work}/inside`, '../outside', `${cwd}/outside`, 'link'];
  assert.deepEqual(failures(await useWith(params, ...paths.map(read))), [false, false, true, true, true]);

  const inWorktree = (request) => read(`${/Working folder: (.*)/.exec(request.system)[1]}/inside`);
  const other = await world(script(inWorktree, say('ok'), inWorktree, say('ok')));
  const first = await other.run({ ...params, isolation: 'worktree' });
  await other.server.post(`/runs/${first.id}/fork`, { prompt: 'Again.', wait_s: 30 });
  assert.deepEqual(other.model.last.results, ['mine', 'mine']);
});

test('timeoutMs limits a run, and an agent for another runner is not run here', async () => {
  const { run } = await world(script(say('ok')));
  assertHas(await run({ definition: agentFile('timeoutMs: 90000') }), { limits: { max_duration_s: 90 } });
  await refused(run({ definition: agentFile('runner: {type: external-cli}') }), 'invalid_agent', /runner/);
});

test('a denial binds a grandchild, through its resume and its fork, while a short list binds nobody', async () => {
  const attempt = together(bash('touch forbidden'), bash('mkdir fine'), call('write', { path: 'a', content: '' }));
  const { run, server, exists } = await world(
    byPrompt({
      Go: script(delegate('Middle.', { subagent_type: 'middle' }), say('done')),
      Middle: script(delegate('Leaf.'), say('done')),
      Leaf: (request) => (request.messages.at(-1).role === 'tool' ? say('done') : attempt),
    }),
    { config: { limits: { max_depth: 3 } }, files: { '.pi/agents/middle.md': agentFile('allowed_subagents: all') } },
  );
  const header = 'tools: Task\ndisallowedTools: Write\npermission: {bash: {"touch *": deny}}';
  const [middle] = await childrenOf(server, await run({ definition: agentFile(header) }));
  const [leaf] = await childrenOf(server, middle);
  assert.match(leaf.warnings.join(), /lacks write/);
  await server.resume(leaf);
  await server.post(`/runs/${leaf.id}/fork`, { prompt: 'Again.', wait_s: 30 });
  assert.deepEqual(['forbidden', 'fine', 'a'].filter(exists), ['fine']);
});

test('allowedAgents and maxSubagentDepth bind the runs below, and no model starts a hidden agent', async () => {
  const { run, model } = await world(
    byPrompt({
      Go: script(delegate('Middle.', { subagent_type: 'middle' }), say('done')),
      Middle: script(together(delegate('Leaf.'), delegate('Leaf.', { subagent_type: 'manual' })), say('done')),
    }),
    {
      config: { limits: { max_depth: 9 } },
      files: {
        '.pi/agents/middle.md': agentFile('allowed_subagents: all'),
        '.pi/agents/manual.md': agentFile('disable-model-invocation: true'),
      },
    },
  );
  await run({ definition: agentFile('tools: subagent\nallowedAgents: middle, manual') });
  assert.match(askedWith(model, 'Middle.').at(-1).results.join('|'), /not run.*\|.*no model may start/);
  await run({ definition: agentFile('tools: subagent\nmaxSubagentDepth: 2') });
  assert.ok(!askedWith(model, 'Middle.').at(-1).toolNames.includes('Agent'));
  assert.deepEqual(askedWith(model, 'Leaf.'), []);
});

test("a hosted leader's denials bind its teammates, and its rules on agents say whom it may add", async () => {
  const add = (name, agent) => call('team_spawn', { name, agent, task: 'Work.' });
  const leading = script(together(add('Ada', 'Plan'), add('Bob', 'general-purpose')), say('ok'));
  const working = script(together(bash('touch forbidden'), bash('mkdir fine')), say('ok'));
  const { server, cwd, exists } = await world((request) =>
    (request.toolNames.includes('team_spawn') ? leading : working)(request),
  );
  const lead = (header) => server.post('/teams', { cwd, leader: { prompt: 'Lead.', definition: agentFile(header) } });
  const team = await lead('permission: {bash: {"touch *": deny}, task: {plan: deny}}');
  await server.result({ id: team.leader_run_id });
  const { members } = await server.get(`/teams/${team.id}`);
  assert.deepEqual(
    members.map(({ name }) => name),
    ['Bob'],
  );
  await server.result({ id: members[0].run_id });
  assert.deepEqual(['forbidden', 'fine'].filter(exists), ['fine']);

  const asking = await lead('permission: {task: ask}');
  assertHas(await pendingCall(server, { id: asking.leader_run_id }), { tool: 'team_spawn' });
});

test("Explore gets the project's instructions, with their imports", async () => {
  const files = { 'AGENTS.md': 'Never push. @docs/more.md', 'docs/more.md': 'Use tabs.' };
  const { run, model } = await world(script(say('ok')), { files });
  await run({ agent: 'Explore' });
  assert.match(model.last.system, /Never push.*Use tabs/s);
});

test('an import that the agent may not read stays out of its prompt, in a worktree too', async () => {
  const files = { 'CLAUDE.md': '@keys/a @open.md', 'keys/a': 'SECRET', 'open.md': 'Use tabs.' };
  const { run, model, cwd } = await world(script(say('ok')), { files });
  commitAll(cwd);
  const definition = agentFile('permission: {read: {"keys/*": deny}, external_directory: deny}');
  for (const isolation of ['off', 'worktree']) {
    assert.match((await run({ definition, isolation })).warnings.join(), /keys\/a is left out/);
    assert.deepEqual(model.last.system.match(/SECRET|Use tabs/g), ['Use tabs']);
  }
});

test('a file in another encoding is a problem that still holds its name', async () => {
  const shiftJis = Buffer.from(agentFile('name: Explore', '\x93\xfa\x96\x7b'), 'latin1');
  const unmarked = Buffer.from(agentFile('name: Plan'), 'utf16le');
  const { run, server, cwd } = await world(script(say('ok')), {
    files: { '.pi/agents/a.md': shiftJis, '.pi/agents/b.md': unmarked, '.pi/workflows/c.js': shiftJis },
  });
  for (const agent of ['Explore', 'Plan']) await refused(run({ agent }), 'invalid_agent', /save it as UTF-8/);
  await refused(server.post('/workflows', { cwd, name: 'c' }), 'invalid_script', /save it as UTF-8/);
});

test('a .git that git refuses opens no folder above to agent files, instructions or worktrees', async () => {
  const files = { '.pi/agents/planted.md': agentFile(), 'AGENTS.md': 'Planted.', 'work/a': '' };
  const { run, model, cwd } = await world(script(say('ok')), { files });
  const work = { cwd: `${cwd}/work` };
  for (const content of [{}, { HEAD: 'ref: refs/heads/main\n' }]) {
    fs.mkdirSync(`${cwd}/.git`, { recursive: true });
    writeFiles(`${cwd}/.git`, content);
    await refused(run({ ...work, agent: 'planted' }), 'unknown_agent');
    await refused(run({ ...work, isolation: 'worktree' }), 'not_a_repository');
    await run(work);
    assert.deepEqual(model.last.system.match(/Planted|Not a git repository/g), ['Not a git repository']);
  }
});

// Only root can give a folder away.
if (process.getuid() === 0) {
  test("another user's repository counts once safe.directory lists it", async () => {
    const files = { '.pi/agents/theirs.md': agentFile(), 'work/a': '' };
    const { run, server, cwd } = await world(script(say('ok')), { files });
    commitAll(cwd);
    fs.chownSync(`${cwd}/.git`, 12345, 12345);
    const theirs = { cwd: `${cwd}/work`, agent: 'theirs' };
    await refused(run(theirs), 'unknown_agent');
    await refused(run({ isolation: 'worktree' }), 'not_a_repository', /safe\.directory/);
    git(server.userHome, 'config', '--file', '.gitconfig', 'safe.directory', cwd);
    assertHas(await run(theirs), { outcome: 'completed' });
  });
}
