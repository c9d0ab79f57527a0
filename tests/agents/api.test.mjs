// Writing and removing agent files through the API.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { agentFile, assertHas, commitAll, refused, say, scratch, test, world } from '../support/index.mjs';

const ok = () => say('ok');

/** A client for a new token. */
async function issue(server, role, roots) {
  return server.as((await server.post('/tokens', { owner: 'ada', role, roots })).token);
}

test('an agent that is put counts from the next spawn, until it is deleted', async () => {
  const { server, run, cwd, read, exists, model } = await world(ok);
  const path = `${cwd}/.pi/agents/critic.md`;
  for (const body of ['Be kind.', 'Be blunt, né 日本.']) {
    const markdown = agentFile('tools: read', body);
    const written = await server.put('/agents/critic', { cwd, markdown });
    assertHas(written, { name: 'critic', source: 'project', path, tools: ['read'], system_prompt: body });
    assert.deepEqual(await server.get(`/agents/critic?cwd=${cwd}`), written);
    assert.equal(read('.pi/agents/critic.md'), markdown);
    await run({ agent: 'critic' });
    assert.ok(model.last.system.includes(body));
  }
  assertHas(await server.rpc('agents.delete', { name: 'CRITIC', cwd }), { result: { path } });
  assert.ok(!exists('.pi/agents/critic.md'));
  await refused(run({ agent: 'critic' }), 'unknown_agent');
  await refused(server.delete(`/agents/critic?cwd=${cwd}`), 'not_found');
});

test('a put replaces the file that has the name, wherever it is and however broken', async () => {
  const files = { '.claude/agents/team/critic.md': agentFile('max_turns: many') };
  const { server, cwd, exists } = await world(ok, { files });
  const { path } = await server.put('/agents/critic', { cwd, markdown: agentFile() });
  assert.deepEqual([path, exists('.pi')], [`${cwd}/.claude/agents/team/critic.md`, false]);
  assert.deepEqual((await server.get(`/agents?cwd=${cwd}`)).problems, []);
});

test('a built-in agent can be replaced and comes back, but cannot be deleted', async () => {
  const { server, cwd } = await world(ok);
  await refused(server.delete(`/agents/Plan?cwd=${cwd}`), 'not_found');
  assert.equal((await server.put('/agents/Plan', { cwd, markdown: agentFile() })).source, 'project');
  await server.delete(`/agents/Plan?cwd=${cwd}`);
  assert.equal((await server.get(`/agents/Plan?cwd=${cwd}`)).source, 'builtin');
});

test('a refused put leaves the old file as it was', async () => {
  const old = agentFile('', 'Old.');
  const { server, cwd, read } = await world(ok, { files: { '.pi/agents/critic.md': old } });
  const put = (markdown, name = 'critic') => server.put(`/agents/${encodeURIComponent(name)}`, { cwd, markdown });
  const largest = agentFile().padEnd(1 << 20, 'x');
  await refused(put(agentFile('max_turns: many')), 'invalid_agent', /max_turns/);
  await refused(put('No header.'), 'invalid_agent', /header/);
  await refused(put(agentFile('name: other')), 'invalid_request', /other/);
  await refused(put(`${largest}x`), 'too_large', /1 MiB/);
  for (const name of ['../critic', 'a/b', '.hidden', 'x'.repeat(300)]) await refused(put(old, name), 'invalid_request');
  await refused(server.put('/agents/critic', { cwd: `${cwd}/gone`, markdown: old }), 'invalid_cwd');
  assert.deepEqual([read('.pi/agents/critic.md'), fs.readdirSync(`${cwd}/.pi/agents`)], [old, ['critic.md']]);
  await put(largest);
  assert.equal(read('.pi/agents/critic.md').length, 1 << 20);
});

test("only an admin changes the server's own agents, and a viewer changes none", async () => {
  const { server, run, cwd } = await world(ok);
  const [member, viewer] = [await issue(server, 'member', [cwd]), await issue(server, 'viewer', [cwd])];
  const markdown = agentFile();
  await refused(member.put('/agents/shared', { markdown }), 'forbidden', /admin/);
  assert.equal((await server.put('/agents/shared', { markdown })).source, 'user');
  await refused(member.delete('/agents/shared'), 'forbidden', /admin/);
  await refused(member.delete(`/agents/shared?cwd=${cwd}`), 'not_found');
  await refused(viewer.put('/agents/mine', { cwd, markdown }), 'forbidden');
  await refused(viewer.delete(`/agents/mine?cwd=${cwd}`), 'forbidden');
  assert.equal((await run({ agent: 'shared' })).outcome, 'completed');
  await server.delete('/agents/shared');
  await refused(run({ agent: 'shared' }), 'unknown_agent');
});

test("a member's changes stop at its roots, inside a larger repository and through a symlink too", async () => {
  const [theirs, markdown] = [agentFile('', 'Theirs.'), agentFile('', 'Mine.')];
  const files = { '.pi/agents/critic.md': theirs, 'part/file': '', 'linked/file': '' };
  const { server, cwd, read } = await world(ok, { files });
  commitAll(cwd);
  fs.symlinkSync('../.pi', `${cwd}/linked/.pi`);
  const [part, linked] = [`${cwd}/part`, `${cwd}/linked`];
  const member = await issue(server, 'member', [part, linked]);
  for (const folder of [cwd, scratch(), linked]) {
    await refused(member.put('/agents/critic', { cwd: folder, markdown }), 'forbidden');
    await refused(member.delete(`/agents/critic?cwd=${folder}`), 'forbidden');
  }
  await refused(member.delete(`/agents/critic?cwd=${part}`), 'not_found');
  assert.equal((await member.put('/agents/critic', { cwd: part, markdown })).path, `${part}/.pi/agents/critic.md`);
  assert.equal(read('.pi/agents/critic.md'), theirs);
});
