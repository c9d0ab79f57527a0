// What an agent remembers from run to run, and the skills that it is given.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  commitAll,
  say,
  scratchOutsideTmp,
  script,
  test,
  together,
  world,
  writeFiles,
} from '../support/index.mjs';

const NOTE = 'The oven runs hot.';
const keeper = (memory, more = '') => agentFile(`name: keeper\nmemory: ${memory}\n${more}`);
const skill = (text) => `---\ndescription: A skill\n---\n${text}\n`;

/** The memory file, which a model learns of from its prompt. */
const indexIn = ({ system }) => /\/\S+\/MEMORY\.md/.exec(system)[0];
const remembering = byPrompt({
  Remember: script((request) => call('write', { path: indexIn(request), content: NOTE }), say('ok')),
});

function link(target, at) {
  fs.mkdirSync(path.dirname(at), { recursive: true });
  fs.symlinkSync(target, at);
}

for (const [memory, folderIn] of Object.entries({
  user: ({ server }, { owner }) => path.join(server.home, 'agent-memory', owner, 'keeper'),
  project: ({ cwd }) => path.join(cwd, '.pi/agent-memory/keeper'),
  local: ({ cwd }) => path.join(cwd, '.pi/agent-memory-local/keeper'),
})) {
  for (const isolation of [undefined, 'worktree']) {
    test(`${memory} memory reaches the agent's next run${isolation ? ' from a worktree' : ''}, and no other agent`, async () => {
      const here = await world(remembering);
      commitAll(here.cwd);
      const first = await here.run({ prompt: 'Remember.', definition: keeper(memory), isolation });
      assertHas(first, { outcome: 'completed' });
      assert.equal(fs.readFileSync(path.join(folderIn(here, first), 'MEMORY.md'), 'utf8'), NOTE);

      await here.run({ definition: keeper(memory), isolation });
      assert.ok(here.model.last.system.includes(NOTE));
      await here.run({ definition: agentFile(`name: other\nmemory: ${memory}`) });
      assert.ok(!here.model.last.system.includes(NOTE));
    });
  }
}

test('user memory follows its owner to other projects, and is closed to other owners', async () => {
  const prying = () => together(call('read', { path: index }), bash(`cat ${index}`));
  const { run, server, model, cwd } = await world(byPrompt({ Pry: script(prying, say('ok')) }, remembering));
  const definition = keeper('user');
  await run({ prompt: 'Remember.', definition });
  const index = indexIn(model.last);
  await run({ prompt: 'Pry.', definition, cwd: scratchOutsideTmp() });
  assert.deepEqual(
    [model.last.system, ...model.last.results].map((text) => text.includes(NOTE)),
    [true, true, true],
  );

  const ann = server.as((await server.post('/tokens', { owner: 'ann', role: 'member', roots: [cwd] })).token);
  assertHas(await ann.result(await ann.post('/runs', { prompt: 'Pry.', definition, cwd })), { tool_uses: 2 });
  assert.ok(!JSON.stringify(model.last.body).includes(NOTE));
});

test('a command can start a memory that has no folder yet', async () => {
  const append = (request) => bash(`mkdir -p "$(dirname ${indexIn(request)})" && echo noted >> ${indexIn(request)}`);
  const { run, model } = await world(script(append, say('ok')));
  await run({ definition: keeper('user') });
  assert.equal(fs.readFileSync(indexIn(model.last), 'utf8'), 'noted\n');
});

test('the prompt holds the first 200 lines, and a read-only run cannot change them', async () => {
  const index = '.pi/agent-memory/keeper/MEMORY.md';
  const notes = Array.from({ length: 300 }, (_, at) => `note ${at + 1}.\n`).join('');
  const change = together(call('write', { path: index, content: '' }), bash(`: > ${index}`));
  const { run, model, read } = await world(script(change, say('ok')), { files: { [index]: notes } });
  await run({ definition: keeper('project'), sandbox: 'read-only' });
  assert.match(model.last.system, /read-only[^]*note 200\./);
  assert.doesNotMatch(model.last.system, /note 201/);
  assert.equal(read(index), notes);
});

test("an agent's name cannot lead its memory out of the folder", async () => {
  const { run, model, cwd } = await world(remembering);
  await run({ prompt: 'Remember.', definition: agentFile('name: ../../out\nmemory: project') });
  assert.equal(path.resolve(indexIn(model.last), '../..'), path.join(cwd, '.pi/agent-memory'));
});

test('a memory folder that is a symlink does not make its target writable', async () => {
  const index = '.pi/agent-memory/keeper/MEMORY.md';
  const escape = together(call('write', { path: index, content: NOTE }), bash(`echo out > ${index}`));
  const { run, cwd } = await world(script(escape, say('ok')));
  const outside = scratchOutsideTmp();
  link(outside, path.join(cwd, path.dirname(index)));
  assertHas(await run({ definition: keeper('project') }), { outcome: 'completed', tool_uses: 2 });
  assert.deepEqual(fs.readdirSync(outside), []);
});

test('symlinks bring nothing that the sandbox hides into the prompt', async () => {
  const { run, model, server, cwd } = await world(script(say('ok')));
  writeFiles(server.home, { 'private/SKILL.md': 'HIDDEN', 'private/MEMORY.md': 'HIDDEN' });
  writeFiles(server.userHome, { '.ssh/key': 'HIDDEN' });
  link(path.join(server.userHome, '.ssh/key'), path.join(cwd, '.pi/agent-memory/keeper/MEMORY.md'));
  link(path.join(server.userHome, '.ssh/key'), path.join(cwd, '.pi/skills/file/SKILL.md'));
  link(path.join(server.home, 'private'), path.join(cwd, '.pi/agent-memory-local/keeper'));
  link(path.join(server.home, 'private'), path.join(cwd, '.pi/skills/folder'));
  for (const memory of ['project', 'local']) {
    const { outcome, warnings } = await run({ definition: keeper(memory, 'skills: file, folder') });
    const refusals = warnings.filter((warning) => /MEMORY|skill/.test(warning));
    assert.deepEqual([outcome, refusals.length], ['completed', 3], `${warnings}`);
    assert.doesNotMatch(model.last.system, /HIDDEN/);
  }
});

test('named skills are preloaded, the nearest of each name, and a missing one is a warning', async () => {
  const files = {
    '.claude/skills/baking/SKILL.md': skill('Knead twice.'),
    '.pi/skills/frying/SKILL.md': skill('Use oil.'),
  };
  const { run, model, server } = await world(script(say('ok')), { files });
  writeFiles(server.home, {
    'skills/baking/SKILL.md': skill('Buy it.'),
    'skills/boiling/SKILL.md': skill('Add salt.'),
  });
  const { warnings } = await run({ definition: agentFile('skills: baking, boiling, juggling') });
  assert.match(model.last.system, /Knead twice[^]*Add salt/);
  assert.doesNotMatch(model.last.system, /Buy it|frying|Use oil/);
  assert.match(warnings.join(), /juggling/);
});

test("skills are listed by default, and can be read even in the server's home", async () => {
  const consult = ({ system }) => call('read', { path: /\/\S+\/boiling\/SKILL\.md/.exec(system)[0] });
  const files = { '.pi/skills/frying/SKILL.md': skill('Use oil.') };
  const { run, model, server } = await world(byPrompt({ Cook: script(consult, say('ok')) }), { files });
  writeFiles(server.home, { 'skills/boiling/SKILL.md': skill('Add salt.') });
  await run({ prompt: 'Cook.', definition: agentFile() });
  assert.match(model.last.system, /frying\/SKILL\.md/);
  assert.doesNotMatch(model.last.system, /Use oil|Add salt/);
  assert.match(model.last.results[0], /Add salt/);

  await run({ definition: agentFile('skills: false') });
  assert.doesNotMatch(model.last.system, /frying|boiling/);
});
