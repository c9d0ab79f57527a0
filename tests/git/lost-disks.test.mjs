// A run that started from a URL goes on at any node, from what Postgres holds of its files.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  askedWith,
  assertHas,
  bash,
  byPrompt,
  call,
  delegate,
  freshDatabase,
  gate,
  LEAD,
  say,
  scratch,
  script,
  Server,
  sleeper,
  test,
  until,
  world,
} from '../support/index.mjs';
import { shell, upstream } from '../support/remotes.mjs';

/** @import { Json, Script } from '../support/types.js' */

/** Each node is a site of its own. */
const APART = { config: { cluster: { site: undefined, lease_s: 3 } } };
const COMMIT = 'git -c user.name=Agent -c user.email=agent@example.com commit -q';
/** @type {Script} */
const lastResult = ({ results }) => say(`${results.at(-1)}`.trim());

/** @param {Server} server */
async function lose(server) {
  await server.kill();
  fs.rmSync(server.home, { recursive: true });
}

/** @type {(server: Server, run: Json, query?: string) => Promise<string[]>} */
const changed = async (server, run, query = '') =>
  (await server.get(`/runs/${run.id}/diff${query}`)).files.map((/** @type {Json} */ file) => file.path);

test('another node has its edits and commits, runs setup again, and tells the model what was not kept', async () => {
  const { url, commit } = upstream();
  const held = gate();
  const { server, model, spawn, addNode } = await world(
    script(
      bash(`echo one >> a.txt; ${COMMIT} -am Mine; mv sub/c.txt d.txt; echo built >> ignored`),
      call('write', { path: 'b.txt', content: 'new\n' }),
      held.hold(bash('cat a.txt b.txt d.txt ignored; git log --format=%s; pwd')),
      lastResult,
    ),
    APART,
  );
  const other = await addNode();
  const run = await spawn({ repo: { url }, cwd: undefined, setup: 'echo installed >> ignored' });
  await until('the third turn', () => model.requests.length === 3);
  commit({ 'a.txt': 'The remote moves on.\n' });
  assert.deepEqual(await changed(other, run), ['a.txt', 'b.txt', 'd.txt']);

  await lose(server);
  held.open();
  const done = await other.result(run);
  const folder = `${other.home}/worktrees/${run.id}`;
  assertHas(done, { result: `zero\none\nnew\nc\ninstalled\nMine\nStart\n${folder}`, worktree: { path: folder } });
  const { prompts, system } = model.requests[model.requests.length - 1];
  assert.match(prompts[1], /files that git ignores/);
  assert.deepEqual([prompts.length, system.includes(folder), system.includes(server.home)], [2, true, false]);
});

test('a diff that loses Postgres while it fetches the files waits for it', async () => {
  const { server, run, addNode, proxy } = await world(script(bash('echo one >> a.txt'), say('ok')), {
    ...APART,
    proxied: true,
  });
  const done = await run({ repo: { url: upstream().url }, cwd: undefined });
  await lose(server);
  const other = await addNode();
  const [, paths] = await Promise.all([proxy.lose('statement', 'SELECT label FROM parcels'), changed(other, done)]);
  assert.deepEqual(paths, ['a.txt']);
});

test('a run that prunes a commit which was stored goes on being stored', async () => {
  const prune = 'git reflog expire --expire=now --all; git gc -q --prune=now';
  const { run } = await world(
    script(bash(`echo one >> a.txt; ${COMMIT} -am Mine`), bash(`${COMMIT} --amend -m Better; ${prune}`), say('ok')),
  );
  assertHas(await run({ repo: { url: upstream().url }, cwd: undefined }), { outcome: 'completed' });
});

test("a child's edits in its parent's folder, and another child's branch, outlast the disk", async () => {
  const { url } = upstream({ ...LEAD, 'a.txt': 'zero\n' });
  const held = gate();
  const merge = 'git merge -q $(git branch --format="%(refname:short)" --no-merged); cat a.txt own.txt';
  const { server, model, spawn, addNode } = await world(
    byPrompt({
      Lead: script(delegate('Apart', { isolation: 'worktree' }), delegate('Within'), bash(merge), lastResult),
      Apart: script(bash('echo own > own.txt'), say('ok')),
      Within: script(bash('echo one >> a.txt'), held.hold(bash('echo two >> a.txt')), say('ok')),
    }),
    APART,
  );
  const other = await addNode();
  const run = await spawn({ prompt: 'Lead', agent: 'lead', repo: { url }, cwd: undefined });
  await until("the child's second turn", () => askedWith(model, 'Within').length === 2);
  await lose(server);
  held.open();
  assertHas(await other.result(run), { result: 'zero\none\ntwo\nown' });
  assert.deepEqual(await changed(other, run), ['a.txt', 'own.txt']);
});

test('any node rewinds, forks and discards, and an older copy is never taken for the files', async () => {
  const { url } = upstream();
  const { server, run, addNode, database } = await world(shell, APART);
  const other = await addNode();
  const done = await run({ prompt: 'echo one >> a.txt; echo built > ignored', repo: { url }, cwd: undefined });
  await server.resume(done, { prompt: 'echo two >> a.txt; echo again > ignored; touch b.txt' });
  assert.deepEqual(await changed(other, done, '?from_turn=2'), ['a.txt', 'b.txt']);

  await other.post(`/runs/${done.id}/rewind`, { to_turn: 2 });
  assertHas(await server.resume(done, { prompt: 'cat a.txt; ls' }), { result: 'zero\none\na.txt\nsub' });
  const fork = await other.post(`/runs/${done.id}/fork`, { prompt: 'tail -1 a.txt', at_turn: 3, wait_s: 60 });
  assertHas(fork, { result: 'two' });
  await other.post(`/runs/${done.id}/discard`);
  assertHas(await server.resume(done, { prompt: 'cat a.txt' }), { result: 'zero' });

  await server.delete(`/runs/${done.id}?purge=true`);
  assert.equal(await database?.sql('select distinct clone_id from parcels'), fork.id);
  assert.deepEqual(await changed(server, fork), ['a.txt', 'b.txt']);
  await server.delete(`/runs/${fork.id}`);
  assert.deepEqual(fs.readdirSync(`${server.home}/worktrees`), []);
  assertHas(await server.resume(fork, { prompt: 'tail -1 a.txt' }), { result: 'two' });
});

test('a fork at another node has the files that were written to ignored paths', async () => {
  const { url } = upstream();
  const writing = script(call('write', { path: 'ignored', content: 'a\n' }), say('ok'));
  const { run, addNode } = await world((request) => (request.prompts[1] ? say('ok') : writing(request)), APART);
  const [done, other] = [await run({ repo: { url }, cwd: undefined }), await addNode()];
  const fork = await other.post(`/runs/${done.id}/fork`, { prompt: 'Rest.', wait_s: 60 });
  assert.deepEqual(await changed(other, fork), ['ignored']);
});

test('a commit is stored after an outage of Postgres that has outlasted the lease', async () => {
  const [{ url }, sleep] = [upstream(), sleeper()];
  const work = bash(`echo one >> a.txt; ${COMMIT} -am Mine; ${sleep.command}`);
  const { server, spawn, proxy, addNode } = await world(script(work, say('ok')), { ...APART, proxied: true });
  const run = await spawn({ repo: { url }, cwd: undefined });
  await until('the commit', sleep.running);
  proxy?.cut();
  await until('the lease to run out', () => !sleep.running());
  proxy?.restore();
  await until('the node to be back', () => server.ready());
  assertHas(await server.result(run), { outcome: 'completed', warnings: [] });
  assert.deepEqual(await changed(await addNode(), run), ['a.txt']);
});

test('only changes are stored, within the limit, and a backup holds them', async () => {
  const large = (/** @type {string} */ name) => `head -c 700000 /dev/urandom > ${name}`;
  const { url } = upstream({ 'a.txt': 'zero\n', big: 'x'.repeat(2 << 20), '.gitignore': 'ignored*\n' });
  const { server, run } = await world(shell, { config: { ...APART.config, checkpoints: { max_stored_mib: 1 } } });
  const from = (/** @type {string} */ prompt) => run({ prompt, repo: { url }, cwd: undefined });
  const done = await from(`echo one > a.txt; ${large('ignored-1')}; ${large('ignored-2')}`);
  assertHas(done, { outcome: 'completed', warnings: [] });
  const failed = await from(`${large('first')}; ${large('second')}`);
  assertHas(failed, { error: { code: 'files_not_stored' } });
  assert.match(failed.error.message, /max_stored_mib/);
  assert.deepEqual(await changed(server, failed), ['first', 'second']);

  const file = `${scratch()}/backup.tar`;
  assert.equal(await server.cli(['backup', file]).finished, 0);
  await lose(server);
  const restored = await Server.prepare({ env: { DATABASE_URL: (await freshDatabase()).url } });
  assert.equal(await restored.cli(['restore', file]).finished, 0);
  assert.match((await (await restored.start()).get(`/runs/${done.id}/diff`)).patch, /^\+one$/m);
});
