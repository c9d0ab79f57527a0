// Finding and reading agent files, and what their keys do to a run.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  agentFile,
  assertHas,
  bash,
  commitAll,
  git,
  refused,
  say,
  script,
  test,
  workbench,
  world,
  writeFiles,
} from '../support/index.mjs';

const ALL_TOOLS = ['bash', 'edit', 'find', 'grep', 'job', 'ls', 'read', 'todo_write', 'web_fetch', 'write'];
const allBut = (...names) => ALL_TOOLS.filter((name) => !names.includes(name));

/** A world with these files under `.pi/agents`. */
async function withAgents(agents, options) {
  const files = Object.fromEntries(Object.entries(agents).map(([name, text]) => [`.pi/agents/${name}.md`, text]));
  const base = await world(script(say('ok')), { ...options, files: { ...files, ...options?.files } });
  return {
    ...base,
    list: (cwd = base.cwd) => base.server.get(`/agents?cwd=${cwd}`),
    get: (name, cwd = base.cwd) => base.server.get(`/agents/${name}?cwd=${cwd}`),
  };
}

test('three agents are built in, and two of them cannot write', async () => {
  const { list } = await withAgents({});
  const tools = Object.fromEntries((await list()).items.map(({ name, tools }) => [name, tools.toSorted()]));
  const reading = ['bash', 'find', 'grep', 'ls', 'read'];
  assert.deepEqual(tools, { 'general-purpose': ALL_TOOLS, Explore: reading, Plan: reading });
});

test('untidy files load like tidy ones', async () => {
  const tidy = '---\ndescription: Finds bugs\ntools: read, grep\nmax_turns: 7\n---\nYou find bugs.\n';
  const utf16 = Buffer.from(`\ufeff${tidy}`, 'utf16le');
  const variants = {
    tidy,
    bom: `\ufeff${tidy}`,
    'utf16-little': utf16,
    'utf16-big': Buffer.from(utf16).swap16(),
    crlf: tidy.replaceAll('\n', '\r\n'),
    'blank-lines': `\n \n${tidy}`,
    tabs: tidy.replace('tools: read, grep', 'tools:\n\t- read\n\t- grep').replace(': 7', ':\t7'),
    camel: tidy.replace('max_turns', 'maxTurns').replace('tools', 'Tools'),
    kebab: tidy.replace('max_turns', 'MAX-TURNS'),
    'yaml-list': tidy.replace('read, grep', '[Read, "Grep"]'),
    quoted: tidy.replace('7', '"7"').replace('Finds bugs', '"  Finds bugs "'),
    yes: tidy.replace('tools', 'enabled: yes\ntools'),
    spill: tidy.replace('Finds bugs', 'Finds\n  bugs'),
  };
  const { list, get, run } = await withAgents(variants);
  assert.deepEqual((await list()).problems, []);
  for (const name of Object.keys(variants)) {
    const agent = await get(name);
    assertHas(agent, { name, description: 'Finds bugs', source: 'project', warnings: [] });
    assert.deepEqual(
      [name, agent.tools.sort(), agent.system_prompt.trim()],
      [name, ['grep', 'read'], 'You find bugs.'],
    );
    assertHas(await run({ agent: name }), { agent: name, limits: { max_turns: 7 } });
  }
});

test('a description with a colon, which is not valid YAML, is the rest of its line', async () => {
  const descriptions = ['Use when: tests fail', 'See http://example.com: it says "why"', '[beta] Context: user: "hi"'];
  const { get } = await withAgents({
    ...descriptions.map((text) => `---\ndescription: ${text}\ntools: read\n---\nBody`),
  });
  for (const [name, description] of descriptions.entries())
    assertHas(await get(name), { description, tools: ['read'] });
});

test('a broken file is reported with its reason, in the list and on a spawn, and harms no other', async () => {
  const broken = {
    number: agentFile('max_turns: many'),
    unclosed: '---\ndescription: Never closed\nBody',
    gibberish: '---\n{{{ ]]] \n---\nBody',
    level: agentFile('thinking: furiously'),
    huge: agentFile('', 'x'.repeat(1 << 20)),
  };
  const { list, run, cwd } = await withAgents({ ...broken, fine: agentFile(), README: '# Our agents\n' });
  const { items, problems } = await list();
  assert.deepEqual(
    items.filter(({ source }) => source === 'project').map(({ name }) => name),
    ['fine'],
  );
  assert.deepEqual(
    problems.map(({ path }) => path).sort(),
    Object.keys(broken)
      .map((name) => `${cwd}/.pi/agents/${name}.md`)
      .sort(),
  );
  assert.match(problems.find(({ path }) => path.endsWith('number.md')).message, /3.*max_turns|max_turns.*3/);
  for (const agent of Object.keys(broken)) await refused(run({ agent }), 'invalid_agent', new RegExp(`${agent}\\.md`));
  await refused(run({ agent: 'README' }), 'unknown_agent', /fine/);
  assertHas(await run({ agent: 'fine' }), { outcome: 'completed' });
});

test('the tool keys of pi, Claude Code and opencode decide what the model is offered', async () => {
  const offered = {
    '': ALL_TOOLS,
    'tools: "*"': ALL_TOOLS,
    'tools: none': [],
    'tools: []': [],
    'tools: Read, Glob, MultiEdit': ['edit', 'find', 'read'],
    'tools: read, bash\ndisallowedTools: Bash': ['read'],
    'tools:\n  write: false\n  edit: false': allBut('write', 'edit'),
    'permission:\n  bash: deny': allBut('bash', 'job'),
    'tools: Imaginary': [],
  };
  const { run, model } = await withAgents({});
  for (const [header, tools] of Object.entries(offered)) {
    await run({ definition: agentFile(header) });
    assert.deepEqual(model.last.toolNames.sort(), tools, header);
  }
});

test('a tool that the agent lacks does not run, even when the model calls it', async () => {
  const { useWith, exists } = await workbench();
  const [result] = await useWith({ definition: agentFile('tools: read') }, bash('touch ran'));
  assert.deepEqual([result.failed, exists('ran')], [true, false]);
});

test('unknown keys and tools are warnings, on the agent and on its runs', async () => {
  const { get, run } = await withAgents({ odd: agentFile('flavour: mint\ntools: read, Imaginary') });
  for (const { warnings } of [await get('odd'), await run({ agent: 'odd' })]) {
    assert.match(warnings.join(), /flavour/);
    assert.match(warnings.join(), /Imaginary/i);
  }
});

test('the first definition of a name wins, from the working folder outwards', async () => {
  const { get, server, cwd } = await withAgents({}, { files: { 'sub/keep': '' } });
  commitAll(cwd);
  const folders = [
    ...['sub/.claude/agents', '.pi/agents', '.agents/agents', '.claude/agents', '.opencode/agent'].map(
      (name) => `${cwd}/${name}`,
    ),
    ...[`${server.home}/agents`, `${server.userHome}/.pi/agent/agents`, `${server.userHome}/.claude/agents`],
  ];
  for (const folder of folders) writeFiles(folder, { 'explore.md': agentFile() });
  for (const folder of folders) {
    const path = `${folder}/explore.md`;
    assertHas(await get('EXPLORE', `${cwd}/sub`), { path, source: folder.startsWith(cwd) ? 'project' : 'user' });
    fs.rmSync(path);
  }
  assertHas(await get('EXPLORE', `${cwd}/sub`), { name: 'Explore', source: 'builtin', path: null });
});

test('outside a repository, the folders above do not count', async () => {
  const { get, cwd } = await withAgents({ above: agentFile() }, { files: { 'sub/keep': '' } });
  await refused(get('above', `${cwd}/sub`), 'unknown_agent');
});

test('subfolders and symlinks are followed, and a loop does no harm', async () => {
  const { get, cwd } = await withAgents(
    { 'team/deep': agentFile('name: renamed') },
    { files: { 'shared/linked.md': agentFile() } },
  );
  fs.symlinkSync(`${cwd}/shared`, `${cwd}/.pi/agents/shared`);
  fs.symlinkSync('..', `${cwd}/.pi/agents/team/loop`);
  for (const name of ['renamed', 'linked']) assertHas(await get(name), { name });
});

test('a file can hide an agent, a built-in one too', async () => {
  const { list, run } = await withAgents({ plan: agentFile('enabled: no') });
  assert.deepEqual((await list()).items.map(({ name }) => name).sort(), ['Explore', 'general-purpose']);
  await refused(run({ agent: 'Plan' }), 'unknown_agent');
});

test('an edit counts from the next spawn, and a run keeps the definition that it started with', async () => {
  const { run, server, model, write } = await withAgents({ helper: agentFile('', 'Version one.') });
  const old = await run({ agent: 'helper' });
  write({ '.pi/agents/helper.md': agentFile('', 'Version two.') });
  await run({ agent: 'helper' });
  await server.resume(old);
  assert.deepEqual(
    model.requests.map(({ system }) => /Version (\w+)/.exec(system)[1]),
    ['one', 'two', 'one'],
  );
});

test('the body replaces the system prompt, or follows that of the caller or the project', async () => {
  const { run, model, cwd } = await withAgents(
    { replacing: agentFile('', 'The body.'), appending: agentFile('prompt_mode: append', 'The body.') },
    { files: { 'AGENTS.md': 'House rules.' } },
  );
  commitAll(cwd);
  git(cwd, 'checkout', '-qb', 'feature-x');
  await run({ agent: 'replacing', parent_prompt: 'The parent.' });
  await run({ agent: 'appending', parent_prompt: 'The parent.' });
  await run({ agent: 'appending' });
  const systems = model.requests.map(({ system }) => system);
  assert.deepEqual(
    systems.map((system) => system.match(/The body|The parent|House rules/g)),
    [
      ['The body', 'House rules'],
      ['The parent', 'The body'],
      ['House rules', 'The body'],
    ],
  );
  assert.ok(systems[0].includes(cwd) && systems[0].includes('feature-x'), systems[0]);
});

test('skills are preloaded, listed or left out', async () => {
  const skill = '---\nname: deploy\ndescription: Ships it\n---\nTurn the crank.';
  const { run, model } = await withAgents({}, { files: { '.pi/skills/deploy/SKILL.md': skill } });
  const seen = async (header) => {
    await run({ definition: agentFile(header) });
    return { text: model.last.system.includes('Turn the crank'), name: model.last.system.includes('deploy') };
  };
  assertHas(await seen('skills: deploy'), { text: true });
  assertHas(await seen(''), { text: false, name: true });
  assertHas(await seen('skills: false'), { text: false, name: false });
});

test("the start of an agent's memory joins its prompt", async () => {
  const notes = `${'filler\n'.repeat(199)}the last kept\nthe first dropped\n`;
  const { run, model } = await withAgents(
    { wise: agentFile('memory: project') },
    { files: { '.pi/agent-memory/wise/MEMORY.md': notes } },
  );
  await run({ agent: 'wise' });
  assert.deepEqual(model.last.system.match(/the last kept|the first dropped/g), ['the last kept']);
});

test('the file outranks the call, and the run keeps what was asked for', async () => {
  const { run, model } = await withAgents({
    pinned: agentFile('model: local/pinned\nthinking: low\nservice_tier: flex'),
  });
  const asked = { model: 'local/other', thinking: 'high', service_tier: 'priority' };
  assertHas(await run({ agent: 'pinned', ...asked }), { model: 'local/pinned', requested: asked });
  assertHas(model.last.body, { model: 'pinned', reasoning_effort: 'low' });
  assert.deepEqual((await run({ model: 'local/other' })).requested, {});
});

test("a file's model yields when it is `inherit`, and with a warning when it is not available", async () => {
  const { run } = await withAgents({ heir: agentFile('model: inherit'), foreign: agentFile('model: sonnet') });
  const heir = await run({ agent: 'heir', model: 'local/other' });
  assertHas(heir, { model: 'local/other' });
  assert.doesNotMatch(heir.warnings.join(), /inherit/);
  const fallen = await run({ agent: 'foreign' });
  assertHas(fallen, { model: 'local/scripted', outcome: 'completed' });
  assert.match(fallen.warnings.join(), /sonnet/);
});

test('a file can forbid resuming its runs', async () => {
  const { run, server } = await withAgents({ fleeting: agentFile('persist_session: false') });
  await refused(server.resume(await run({ agent: 'fleeting' })), 'not_resumable');
});
