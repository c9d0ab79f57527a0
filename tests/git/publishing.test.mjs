// Publishing: a run's branch on a remote, and its pull request.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after } from 'node:test';
import { assertAccessible, closeBrowser, dashboard, press, sees, visit } from '../support/browser.mjs';
import { FORGE_TOKEN, FORGES, startForge } from '../support/forge.mjs';
import {
  assertHas,
  commitAll,
  each,
  git,
  latch,
  PRICED,
  refused,
  scratchOutsideTmp,
  SHORT_LEASE,
  stdoutOf,
  test,
  until,
} from '../support/index.mjs';
import { project, shell } from '../support/isolated.mjs';

after(closeBrowser);

const COMMIT = 'git -c user.name=Agent -c user.email=agent@example.com commit -q';

/** A checkout whose origin is a bare repository, with a forge beside it. */
async function published(kind = 'github', config = {}) {
  const [forge, top] = [await startForge(kind), scratchOutsideTmp()];
  const bare = path.join(top, 'acme/app.git');
  const remote = { url: `file://${top}`, token_env: 'FORGE', forge: kind, api_url: forge.apiUrl, owners: ['ci'] };
  const base = await project(shell, {
    config: { remotes: { work: remote }, ...PRICED, ...config },
    env: { FORGE: FORGE_TOKEN },
  });
  git(top, 'clone', '-q', '--bare', base.cwd, bare);
  const settings = { 'core.logAllRefUpdates': 'true', 'user.name': 'Reviewer', 'user.email': 'reviewer@example.com' };
  for (const setting of Object.entries(settings)) git(bare, 'config', ...setting);
  git(base.cwd, 'remote', 'add', 'origin', bare);
  return {
    ...base,
    forge,
    bare,
    publish: (run, params) => base.act(run, 'publish', params),
    tip: (branch) => git(bare, 'rev-parse', branch),
    pushes: (branch) => git(bare, 'reflog', branch).split('\n').length,
    /** Somebody else adds a commit to a branch of the remote. */
    addTo(branch) {
      const commit = git(bare, 'commit-tree', '-p', branch, '-m', 'By a reviewer', `${branch}^{tree}`);
      git(bare, 'update-ref', `refs/heads/${branch}`, commit);
      return commit;
    },
  };
}

for (const kind of FORGES) {
  test(`${kind}: repeats and resumes update one pull request, and keep what people wrote there`, async () => {
    const { run, again, publish, forge, bare, tip, pushes } = await published(kind);
    forge.pulls.push({ title: 'From a fork', body: 'Theirs', head: 'fix', base: 'main', isFork: true });
    const done = await run({ prompt: 'echo one > a.txt', gate: 'test -s a.txt' });
    const ask = { branch: 'fix', pull_request: { title: 'Fix it', draft: true } };
    const [first, second] = await Promise.all([publish(done, ask), publish(done, ask)]);
    assert.deepEqual(first, {
      branch: 'fix',
      commit: done.gate.commit,
      pull_request_url: 'https://forge.test/acme/app/2',
    });
    assert.deepEqual([second, await publish(done, ask), tip('fix'), pushes('fix')], [first, first, first.commit, 1]);
    const [, pull] = forge.pulls;
    assert.deepEqual([forge.pulls.length, pull.base, forge.show(pull).draft], [2, 'main', true]);
    assert.match(pull.title, /Fix it$/);
    assert.match(pull.body, RegExp(`echo one[^]*Passed on ${first.commit}[^]*local/scripted[^]*Cost: \\$0\\.\\d+`));

    pull.body += '\nA note';
    await again(done, 'echo two > a.txt; echo second answer');
    const third = await publish(done);
    assertHas(third, { branch: 'fix', commit: tip('fix'), pull_request_url: first.pull_request_url });
    assert.match(pull.body, RegExp(`second answer\n[^]*Passed on ${third.commit}[^]*A note$`));
    assert.deepEqual([git(bare, 'show', 'fix:a.txt'), git(bare, 'show', 'main:a.txt')], ['two', 'zero']);

    pull.isClosed = true;
    git(bare, 'branch', '-D', 'fix');
    assert.deepEqual([await publish(done, ask), forge.pulls.length, git(bare, 'branch', '-l', 'fix')], [third, 2, '']);
  });
}

test("a publish never drops a commit that is not the run's", async () => {
  const { run, again, publish, act, addTo, tip, cwd, forge } = await published();
  const done = await run({ prompt: 'echo one > a.txt' });
  await publish(done, { branch: 'fix' });
  const theirs = addTo('fix');
  await again(done, 'echo two > b.txt');
  await refused(publish(done), 'publish_conflict');
  await refused(publish(await run({ prompt: 'echo other > a.txt' }), { branch: 'fix' }), 'publish_conflict');
  assert.equal(tip('fix'), theirs);

  git(cwd, 'fetch', '-q', 'origin');
  await again(done, 'git -c user.name=A -c user.email=a@example.com merge -q origin/fix');
  forge.pulls.push({ title: 'Mine', body: 'By a person', head: 'fix', base: 'main' });
  const merged = await publish(done, { pull_request: { title: 'Not yours' } });
  assertHas([merged.commit, forge.pulls], each(tip('fix'), each({ title: 'Mine', body: 'By a person' })));

  // The tip is the run's own now, but it holds the reviewer's commit.
  await act(done, 'discard');
  await refused(publish(done), 'no_worktree');
  await again(done, 'echo anew > a.txt');
  await refused(publish(done), 'publish_conflict');
  assert.equal(tip('fix'), merged.commit);
});

test("an agent's words mention nobody and close nothing, and the receipt is frank", async () => {
  const { spawn, server, publish, forge, bare, commit } = await published('gitlab', {
    secrets: { KEY: { env: 'FORGE' } },
  });
  commit({ 'mine.txt': '' }, 'Fixes #1, says the user');
  const words = 'Fixes #2, thanks @ann';
  const prompt = `echo 1 > a.txt; ${COMMIT} -am '${words}'; touch 'fix #3'; printf '%s\\n' '${words}' '\`\`\`' /merge $KEY`;
  const run = await spawn({
    prompt,
    description: words,
    ask_tools: ['bash'],
    secrets: ['KEY'],
    gate: 'false',
    gate_repairs: 0,
  });
  const { call_id } = await until('the request', async () => (await server.get(`/runs/${run.id}`)).pending_calls[0]);
  await server.post(`/runs/${run.id}/approve`, { call_id, allow: true });
  await server.result(run);
  const done = await publish(run, { pull_request: {} });
  assert.deepEqual([done.branch, await publish(run)], [`subagentd/${run.id}/work`, done]);
  const [{ title, body }] = forge.pulls;
  const messages = git(bare, 'log', '--format=%s', done.commit);
  assert.doesNotMatch([title, body, messages].join('\n'), RegExp(`#[23]|@ann|^/merge|${FORGE_TOKEN}`, 'm'));
  assert.match(messages.replaceAll('\u200b', ''), /^Add fix #3\nFixes #2, thanks @ann\n/);
  assert.match(messages, /Fixes #1, says the user/);
  assert.match(body, /did not complete[^]*Did not pass[^]*`allowed: bash echo 1/);
  assert.equal(body.match(/^```/gm).length, 4);
});

test('a spawn publishes only what has completed, and once across crashes', async () => {
  const { run, spawn, again, server, forge, bare, tip, pushes } = await published('github', SHORT_LEASE);
  const publish = { branch: 'auto', pull_request: {} };
  assertHas(await run({ prompt: 'echo 1 > a.txt', gate: 'false', gate_repairs: 0, publish }), { outcome: 'error' });
  assertHas(await run({ prompt: 'true', publish }), { outcome: 'completed' });
  assert.deepEqual([git(bare, 'branch', '-l', 'auto'), forge.pulls], ['', []]);

  const [hook, pushed] = [path.join(bare, 'hooks/post-receive'), path.join(bare, 'pushed')];
  fs.mkdirSync(path.dirname(hook), { recursive: true });
  fs.writeFileSync(hook, '#!/bin/sh\ntest -f pushed || { touch pushed; sleep 600; }\n', { mode: 0o755 });
  forge.mishaps.push(
    (answer) => answer(),
    (answer) => (answer(), new Promise(() => {})),
  );
  const started = await spawn({ prompt: 'echo 1 > a.txt', gate: 'true', publish, isolation: undefined });
  for (const hasHappened of [() => fs.existsSync(pushed), () => forge.pulls.length]) {
    await until('the side effect', hasHappened);
    await server.kill();
    await server.start();
  }
  const publication = { branch: 'auto', commit: tip('auto'), pull_request_url: 'https://forge.test/acme/app/1' };
  assertHas(await server.result(started), { outcome: 'completed', turns: 2, published: publication });
  assert.deepEqual([pushes('auto'), forge.pulls.length], [1, 1]);

  const resumed = await again(started, 'echo 2 > a.txt');
  assertHas(resumed.published, { ...publication, commit: tip('auto') });
  const fork = await server.result(await server.post(`/runs/${started.id}/fork`, { prompt: 'echo 3 > a.txt' }));
  assert.deepEqual([fork.outcome, fork.published, git(bare, 'show', 'auto:a.txt')], ['completed', undefined, '2']);
});

test("a run from a URL adds to a pull request's own branch, from a node that never had its files", async () => {
  const { run, addNode, bare, addTo, tip, forge } = await published();
  git(bare, 'branch', 'theirs', 'main');
  const head = addTo('theirs');
  git(bare, 'update-ref', 'refs/pull/7/head', head);
  const from = (ref, params) =>
    run({ prompt: 'echo 1 > a.txt', cwd: undefined, repo: { url: `file://${bare}`, ref }, ...params });
  const done = await from('refs/pull/7/head', { gate: 'true' });
  const other = await addNode({ config: { cluster: { site: 'elsewhere' } } });
  const { commit } = await other.post(`/runs/${done.id}/publish`, { branch: 'theirs' });
  assert.deepEqual([commit, tip('theirs'), tip('theirs^')], [done.gate.commit, commit, head]);

  const proposed = await from('theirs', { prompt: 'touch b.txt', publish: { pull_request: {} } });
  assertHas(forge.pulls, each({ head: proposed.published.branch, base: 'theirs' }));
});

test('a schedule keeps one pull request up to date, until somebody else adds to its branch', async () => {
  const { server, again, cwd, forge, tip, addTo } = await published();
  const prompt = 'git branch --show-current > a.txt';
  const flags = ['--publish=nightly', '--title', 'Nightly update', '--name', 'nightly'];
  await stdoutOf(server, ['schedule', 'create', '1d', prompt, ...flags], { cwd });
  const fire = async () => server.result(await server.post('/schedules/nightly/trigger'));
  const [first, second] = [await fire(), await fire()];
  assert.notEqual(first.published.commit, second.published.commit);
  assert.deepEqual([tip('nightly'), forge.pulls.length], [second.published.commit, 1]);
  assert.match(forge.pulls[0].body, RegExp(second.id));
  assertHas(await again(first, 'touch b.txt'), { error: { code: 'publish_failed' } });
  const theirs = addTo('nightly');
  assertHas([await fire(), tip('nightly')], each({ error: { code: 'publish_failed' } }, theirs));
  assertHas(await server.get('/schedules/nightly'), { last_status: 'error' });

  await server.delete(`/runs/${first.id}`);
  const history = await server.all('/schedules/nightly/history', 2);
  assertHas(history, each({ outcome: 'error' }, { id: second.id }, { evicted: true, published: first.published }));
  assert.match(
    await stdoutOf(server, ['schedule', 'history', 'nightly']),
    /completed +\S+ +https:\S+\/1 +\(no output\)/,
  );
  const page = await dashboard(server);
  await visit(page, '/schedules');
  await page.getByRole('link', { name: 'nightly' }).click();
  await page.getByTitle('Its pull request').nth(1).waitFor();
  await assertAccessible(page, "a schedule's history");
});

test("a forge's short outages and limits are waited out, and its refusals name their cause", async () => {
  const { run, publish, forge, server, tip } = await published();
  const done = await run({ prompt: 'echo 1 > a.txt' });
  const ask = { branch: 'fix', pull_request: {} };
  const inAnHour = String(Math.round(Date.now() / 1000) + 3600);
  for (const [mishap, code, detail] of [
    [[403, {}, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': inAnHour }], 'rate_limited', /again in 3\d\d\d s/],
    [[429, {}, { 'retry-after': '120' }], 'rate_limited', /again in 120 s/],
    [[401, { message: `${FORGE_TOKEN} is bad` }], 'remote_failed', /^fix was pushed, but .* token .*: \*\*\* is bad/],
    [[301, {}, { location: forge.apiUrl }], 'remote_failed', /redirects/],
    [[200, { other: 'service' }], 'remote_failed', /check `forge`/],
  ]) {
    forge.mishaps.push(() => mishap);
    assert.match((await refused(publish(done, ask), code)).detail, detail);
  }
  assertHas((await server.get(`/runs/${done.id}`)).published, { commit: tip('fix'), pull_request_url: null });
  forge.mishaps.push(
    () => [429, {}, { 'retry-after': '0' }],
    (answer) => answer(),
    (answer) => (answer(), [502, {}]),
  );
  assert.ok((await publish(done, ask)).pull_request_url);
  assert.equal(forge.pulls.length, 1);
});

test('what cannot be published is refused before any work, and a member needs a shared remote', async () => {
  const { run, publish, server, cwd, bare, model } = await published();
  const as = async (owner) => ({
    authorization: `Bearer ${(await server.post('/tokens', { owner, roots: [cwd] })).token}`,
  });
  const spawn = { prompt: 'echo 1 > a.txt', cwd, publish: {}, wait_s: 60 };
  await refused(server.post('/runs', spawn, await as('ann')), 'forbidden');
  for (const bad of [
    { branch: '--all' },
    { branch: 'a:b' },
    { branch: 'refs/tags/v1' },
    { pull_request: { title: 'a\nb' } },
  ]) {
    await refused(run({ publish: bad }), 'invalid_request');
  }
  await refused(run({ publish: {}, isolation: 'off' }), 'invalid_request');
  assert.equal(model.requests.length, 0);
  const done = await server.post('/runs', spawn, await as('ci'));
  assert.equal(git(bare, 'show', `${done.published.branch}:a.txt`), '1');

  const unshared = await server.post('/runs', { ...spawn, publish: undefined, isolation: 'worktree' }, await as('ann'));
  await refused(server.post(`/runs/${unshared.id}/publish`, {}, await as('ann')), 'forbidden');
  const plain = await run({ prompt: 'echo 1 > a.txt' });
  git(cwd, 'remote', 'remove', 'origin');
  assert.match((await refused(publish(plain), 'remote_failed')).detail, /no remote named origin/);
});

test("a push takes no object from another owner's repository", async () => {
  const { server, cwd, bare, commit } = await published();
  const theirs = scratchOutsideTmp({ 'secret.txt': 'of another owner\n' });
  commitAll(theirs);
  await server.post('/tokens', { owner: 'other', roots: [theirs] });
  const member = server.as((await server.post('/tokens', { owner: 'ci', roots: [cwd] })).token);
  const secret = git(theirs, 'rev-parse', 'HEAD:secret.txt');
  fs.writeFileSync(path.join(cwd, '.git/objects/info/alternates'), `${theirs}/.git/objects\n`);
  git(cwd, 'update-index', '--add', '--cacheinfo', `100644,${secret},secret.txt`);
  git(cwd, 'commit', '-qm', 'Borrow');
  git(cwd, 'commit', '-qam', 'Drop it');
  commit({ 'b.txt': '' });
  const done = await member.post('/runs', { prompt: 'echo 1 > a.txt', cwd, isolation: 'worktree', wait_s: 60 });
  await refused(member.post(`/runs/${done.id}/publish`), 'no_worktree', /needs objects/);
  assert.throws(() => git(bare, 'cat-file', '-e', secret));
});

test('a rewind waits for a publish of the same run', async () => {
  const { run, publish, act, server, forge } = await published();
  const [done, other] = [await run({ prompt: 'echo 1 > a.txt' }), await run({ prompt: 'echo 2 > a.txt' })];
  const [asked, answered] = [latch(), latch()];
  forge.mishaps.push((answer) => (asked.open(), answered.opened.then(answer)));
  const publishing = publish(done, { pull_request: {} });
  await asked.opened;
  const rewinding = act(done, 'rewind', { to_turn: 0 });
  await act(other, 'rewind', { to_turn: 0 });
  await act(other, 'rewind', { to_turn: 2 });
  assertHas((await server.get(`/runs/${done.id}`)).worktree, { head_sha: done.worktree.head_sha });
  answered.open();
  assertHas((await rewinding).run, { published: await publishing, worktree: { has_changes: false } });
});

test('the command line and the dashboard publish a run', async () => {
  const { run, server, forge, tip } = await published();
  const [first, second] = [await run({ prompt: 'echo 1 > a.txt' }), await run({ prompt: 'echo 2 > a.txt' })];
  const printed = await stdoutOf(server, ['publish', first.id, '--branch', 'one', '--pr']);
  assert.match(printed, /Published to one.*forge\.test\/acme\/app\/1/);

  const page = await dashboard(server);
  await visit(page, `/runs/${second.id}/diff`);
  await press(page, 'Publish…');
  await page.getByLabel('Branch').fill('two');
  await page.getByLabel('As a draft').check();
  await press(page, 'Push');
  await sees(page, /^Published to two/);
  assert.equal(await page.getByRole('link', { name: 'two' }).getAttribute('href'), 'https://forge.test/acme/app/2');
  assertHas([tip('two'), forge.pulls[1]], each(second.worktree.head_sha, { head: 'two', draft: true }));
});

test("a token's author signs what its runs commit", async () => {
  const { server, cwd, bare } = await published();
  await refused(server.post('/tokens', { role: 'admin', author: { name: 'A <b>', email: 'c' } }), 'invalid_request');
  const token = await stdoutOf(server, ['token', 'create', 'ci', '--author', 'CI Bot <ci@example.com>'], { cwd });
  const spawn = {
    prompt: `echo 1 > a.txt; ${COMMIT} -am 'Fix #1'; touch b.txt`,
    cwd,
    publish: { branch: 'fix' },
    wait_s: 60,
  };
  await server.post('/runs', spawn, { authorization: `Bearer ${token.trim()}` });
  assert.deepEqual(
    git(bare, 'log', '--format=%an <%ae>, %cn', 'main..fix').split('\n'),
    Array(2).fill('CI Bot <ci@example.com>, CI Bot'),
  );
});
