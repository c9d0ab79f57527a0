// Runs that start from a repository's URL.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import {
  afterTest,
  agentFile,
  assertHas,
  git,
  jsonOf,
  refused,
  say,
  scratch,
  test,
  until,
  world,
} from '../support/index.mjs';
import { servePrivately, shell, upstream } from '../support/remotes.mjs';

const TOKEN = 'forge-token-0123456789';

/** @type {(server: any, run: any, query?: string) => Promise<string[]>} */
const changed = async (server, run, query = '') =>
  (await server.get(`/runs/${run.id}/diff${query}`)).files.map((/** @type {any} */ file) => file.path);

test("the repository's own agent and instructions apply, and events stay as they were sent", async () => {
  const { url } = upstream({
    'AGENTS.md': 'Mind the quinces.',
    '.pi/agents/fixer.md': agentFile('max_turns: 7\nmodel: local/other\ngate: test -f c.txt', 'You mend.'),
    'sub/c.txt': 'c\n',
  });
  const { server, model, run } = await world(shell);
  const stream = await server.events();
  const context = [{ role: 'user', text: 'Earlier.' }];
  const done = await run({
    prompt: 'ls',
    agent: 'fixer',
    repo: { url },
    cwd: './sub/',
    context,
    inherit_context: true,
  });
  assertHas(done, { result: 'c.txt', repo: { url }, cwd: 'sub', site: '', model: 'local/other', handle: 'fixer' });
  assertHas(done, { limits: { max_turns: 7 }, worktree: { target: 'main' }, gate: { passed: true } });
  assert.match(model.requests[0].system, /You mend[^]*Mind the quinces/);
  assert.deepEqual(model.requests[0].prompts, ['Earlier.', 'ls']);
  assertHas(await server.refresh(done), { model: 'local/other' });

  await stream.first('run.finished');
  const ofRun = (/** @type {any[]} */ events) => events.filter(({ type }) => type.startsWith('run.'));
  assert.deepEqual(ofRun(await server.history(done)), ofRun(stream.stored));
});

test('a ref is a branch, a tag, a commit or a pull request, as it is at that moment', async () => {
  const { url, folder, commit } = upstream();
  const { run } = await world(shell);
  const from = async (/** @type {string=} */ ref) => {
    const { result, worktree } = await run({ prompt: 'cat a.txt', repo: { url, ref }, cwd: undefined });
    return [result, worktree.target];
  };
  assert.deepEqual(await from('main'), ['zero', 'main']);
  git(folder, 'tag', '-a', '-m', 'First', 'v1');
  const one = commit({ 'a.txt': 'one\n' });
  git(folder, 'update-ref', 'refs/pull/7/head', commit({ 'a.txt': 'proposed\n' }));
  git(folder, 'reset', '-q', '--hard', one);
  commit({ 'a.txt': 'two\n' });
  assert.deepEqual(await Promise.all(['main', 'v1', one, 'refs/pull/7/head'].map(from)), [
    ['two', 'main'],
    ['zero', undefined],
    ['one', undefined],
    ['proposed', undefined],
  ]);
  const review = { prompt: 'git show origin/main:a.txt', repo: { url, ref: 'refs/pull/7/head' }, cwd: undefined };
  assertHas(await run(review), { result: 'two' });
});

test('bad input is refused at once, and what only a fetch can show ends the run with its cause', async () => {
  const { url } = upstream();
  const { server, run } = await world(shell);
  for (const bad of ['/srv/app', '--upload-pack=x', 'ext::x', 'https://ann:hunter2@127.0.0.1/app', `${url}/../x`]) {
    await refused(run({ repo: { url: bad }, cwd: undefined }), 'invalid_request', /^`repo.url`(?!.*hunter2)/);
  }
  for (const ref of ['--all', 'a:b', 'refs/*', ''])
    await refused(run({ repo: { url, ref }, cwd: undefined }), 'invalid_request', /`repo.ref`/);
  for (const cwd of ['/etc', '../x', '.git']) await refused(run({ repo: { url }, cwd }), 'invalid_cwd');

  /** @type {[params: any, code: string, cause: RegExp][]} */
  const failures = [
    [{ repo: { url: `${url}-gone` } }, 'remote_failed', /does not exist/],
    [{ repo: { url, ref: 'nope' } }, 'remote_failed', /no such branch, tag or commit/],
    [{ repo: { url, ref: 'a'.repeat(40) } }, 'remote_failed', /no such branch, tag or commit/],
    [{ repo: { url }, cwd: 'a.txt' }, 'invalid_cwd', /is no folder/],
    [{ repo: { url }, agent: 'nobody' }, 'unknown_agent', /nobody/],
  ];
  for (const [params, code, cause] of failures) {
    const failed = await run({ cwd: undefined, ...params });
    assertHas(failed, { outcome: 'error', error: { code } });
    assert.match(failed.error.message, cause);
    await refused(server.resume(failed), 'not_resumable');
  }
  await until('their files to go', () => fs.readdirSync(`${server.home}/worktrees`).length === 0);
});

test('a spawn is answered, and can be stopped, while its remote says nothing', async () => {
  const silent = net.createServer((socket) => afterTest(() => void socket.on('error', () => {}).destroy()));
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void silent.close());
  const [{ server, spawn }, connected] = [await world(shell), once(silent, 'connection')];
  const url = `http://127.0.0.1:${/** @type {net.AddressInfo} */ (silent.address()).port}/app`;
  const run = await spawn({ repo: { url }, cwd: undefined });
  await connected;
  assertHas(await server.refresh(run), { activity: 'fetching its repository', worktree: null });
  assertHas(await server.stop(run), { outcome: 'cancelled' });
});

test('a token reaches its remote and nothing else, and a member only what is shared with it', async () => {
  const { folder } = upstream();
  const url = await servePrivately(folder, TOKEN);
  const { origin, pathname } = new URL(url);
  const remotes = {
    work: { url: origin, token_env: 'RIGHT', owners: ['ci'] },
    stale: { url: origin, token_env: 'WRONG', owners: ['old'] },
  };
  const { server, database } = await world(shell, { config: { remotes }, env: { RIGHT: TOKEN, WRONG: `${TOKEN}x` } });
  const member = async (/** @type {string} */ owner) =>
    server.as((await server.post('/tokens', { owner, role: 'member', roots: [scratch()] })).token);
  const [ci, old, stranger] = await Promise.all(['ci', 'old', 'stranger'].map(member));
  /** @type {(client: any, repo: any) => Promise<any>} */
  const from = (client, repo) => client.post('/runs', { prompt: 'cat a.txt; env; git config -l', repo, wait_s: 60 });

  const done = await from(ci, { url });
  assert.match(done.result, /^zero/);
  assertHas(await ci.resume(done, { prompt: 'cat a.txt' }), { result: 'zero' });
  await refused(from(stranger, { url }), 'forbidden', /no remote that is shared/);
  await refused(from(ci, { url: `file://${folder}` }), 'forbidden');
  // The node has this commit already, for another owner.
  const denied = await from(old, { url, ref: done.worktree.base_sha });
  assert.match(denied.error.message, /refused the credential/);
  assert.match((await from(ci, { url: `${origin}/moved${pathname}` })).error.message, /redirects are not followed/);

  await server.kill();
  const files = fs.readdirSync(server.home, { recursive: true, withFileTypes: true }).filter((it) => it.isFile());
  const onDisk = files.map((file) => fs.readFileSync(`${file.parentPath}/${file.name}`, 'latin1')).join();
  for (const secret of [TOKEN, btoa(`x-access-token:${TOKEN}`).slice(0, 40)]) {
    assert.deepEqual([await database?.holds(secret), (onDisk + server.log).includes(secret)], [false, false]);
  }
});

test('it is an isolated run: diff, resume, rewind, fork and discard work, and the remote is left alone', async () => {
  const { url, folder } = upstream();
  const { server, run } = await world(shell, { config: { retention: { max_repository_cache_mib: 0 } } });
  const done = await run({ prompt: 'echo one > a.txt', repo: { url }, cwd: undefined });
  assert.deepEqual(fs.readdirSync(`${server.home}/repositories`), []);
  await server.resume(done, { prompt: 'echo new > b.txt' });
  assert.deepEqual(await changed(server, done), ['a.txt', 'b.txt']);
  assert.deepEqual(await changed(server, done, '?from_turn=2'), ['b.txt']);
  await refused(server.post(`/runs/${done.id}/merge`), 'no_worktree', /publish/);

  const fork = await server.post(`/runs/${done.id}/fork`, { prompt: 'cat a.txt; ls', at_turn: 1, wait_s: 60 });
  assertHas(fork, { result: 'one\na.txt\nsub', repo: { url } });
  await server.post(`/runs/${done.id}/rewind`, { to_turn: 2 });
  assert.deepEqual(await changed(server, done), ['a.txt']);
  await server.post(`/runs/${done.id}/discard`);
  assertHas(await server.resume(done, { prompt: 'cat a.txt' }), { result: 'zero' });
  assert.equal(git(folder, 'for-each-ref', '--format=%(refname)'), 'refs/heads/main');
});

test('the steps of a saved workflow, and the runs of a team, share one worktree of the repository', async () => {
  const { url } = upstream({
    '.pi/workflows/twice.js': 'await agent("echo one > b.txt"); return await agent("cat b.txt");',
    '.pi/agents/boss.md': agentFile('', 'You lead.'),
  });
  const { server, model } = await world((request) => {
    const command = /RUN (.*)/.exec(request.prompts[0])?.[1];
    if (request.toolNames.includes('team_spawn')) return say('Ready.');
    return shell({ ...request, prompts: command ? [command] : request.prompts });
  });
  const workflow = await server.post('/workflows', { name: 'twice', repo: { url }, wait_s: 60 });
  assertHas(workflow, { outcome: 'completed', result: 'one' });
  assert.deepEqual(await changed(server, workflow), ['b.txt']);

  const team = await server.post('/teams', { repo: { url }, leader: { prompt: 'Lead.', agent: 'boss' } });
  const member = await server.post(`/teams/${team.id}/members`, { name: 'ann', task: 'RUN echo two > c.txt' });
  await server.result({ id: member.run_id });
  assert.ok(model.requests.some(({ system }) => system.includes('You lead.')));
  await server.stop(team);
  assert.deepEqual(await changed(server, team), ['c.txt']);
});

test('the command line starts runs and schedules from a URL, and each firing fetches anew', async () => {
  const { url, commit } = upstream();
  const { server } = await world(shell);
  const place = ['--repo', url, '--ref', 'main', '--cwd', 'sub'];
  assertHas(await jsonOf(server, ['run', 'cat c.txt', ...place]), { result: 'c', repo: { url, ref: 'main' } });
  const schedule = await jsonOf(server, ['schedule', 'create', '6h', 'cat c.txt', ...place]);
  assertHas(schedule, { site: '', spawn: { cwd: 'sub' } });
  commit({ 'sub/c.txt': 'later\n' });
  assertHas(await server.result(await server.post(`/schedules/${schedule.id}/trigger`)), { result: 'later' });
});

test('the locks that a killed git has left in the clone do not keep a run from being saved', async () => {
  const { url } = upstream();
  const { server, run } = await world(shell);
  const done = await run({ prompt: 'touch first', repo: { url }, cwd: undefined });
  const { path, branch } = done.worktree;
  fs.writeFileSync(`${path}.annex/clone/refs/heads/${branch}.lock`, '');
  assertHas(await server.resume(done, { prompt: 'touch second' }), { outcome: 'completed', warnings: [] });
  assert.equal(git(`${path}.annex/clone`, 'diff', '--name-only', 'main', branch), 'first\nsecond');
});
