// Runs in a git worktree of their own, whose work is never lost.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  agentFile,
  askedWith,
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  childrenOf,
  delegate,
  gate,
  git,
  httpError,
  inBackground,
  inOrder,
  never,
  pendingCall,
  refused,
  say,
  scratch,
  script,
  SHORT_LEASE,
  sleeper,
  test,
  together,
  until,
} from '../support/index.mjs';
import { project } from '../support/isolated.mjs';

/** @import { Script } from '../support/types.js' */

const EDIT = bash('echo one > a.txt; echo new > b.txt');
const editing = script(EDIT, say('edited'));
/** @type {(command: string) => Script} Runs one command, at any point of a conversation. */
const doing = (command) => (request) => (request.body.messages.at(-1).role === 'tool' ? say('done') : bash(command));

test('changes reach a branch past failing hooks and signing, and reach the checkout only by a merge', async () => {
  const { run, cwd, server, read, show, act, branches, tidied, changed } = await project(editing);
  for (const hook of ['pre-commit', 'commit-msg', 'post-checkout', 'reference-transaction', 'pre-merge-commit']) {
    fs.writeFileSync(path.join(cwd, '.git/hooks', hook), '#!/bin/sh\nexit 1\n', { mode: 0o755 });
  }
  git(cwd, 'config', 'commit.gpgSign', 'true');
  git(cwd, 'config', '--remove-section', 'user');
  const done = await run();
  assertHas(done, { outcome: 'completed', incidents: 0, worktree: { has_changes: true, merged: false } });
  assert.deepEqual([show(done, 'a.txt'), show(done, 'b.txt'), git(cwd, 'status', '--porcelain')], ['one', 'new', '']);
  assert.equal(git(cwd, 'worktree', 'list').split('\n').length, 1);

  fs.writeFileSync(path.join(cwd, 'a.txt'), 'mine\n');
  await refused(act(done, 'merge'), 'merge_conflict', /a\.txt/);
  assert.equal(read('a.txt'), 'mine\n');
  fs.writeFileSync(path.join(cwd, 'a.txt'), 'zero\n');
  assert.deepEqual(await act(done, 'merge'), { commit: done.worktree.head_sha, target: 'main' });
  assert.deepEqual([read('a.txt'), branches(), await changed(done)], ['one\n', ['main'], ['a.txt', 'b.txt']]);
  assertHas(await server.refresh(done), { worktree: { merged: true, branch: null } });
  await refused(act(done, 'merge'), 'no_worktree', /merged/);
  await tidied();
});

test('when saving fails the folder stays, an incident says where, and a merge tries again', async () => {
  const answer = gate();
  const { spawn, server, model, cwd, read, act, kept, changed, tidied } = await project(
    script(EDIT, answer.hold(say('edited'))),
  );
  const run = await spawn();
  await model.asked(2);
  fs.renameSync(path.join(cwd, '.git'), path.join(cwd, 'away'));
  answer.open();
  assertHas(await server.result(run), { outcome: 'completed', incidents: 1 });
  const { detail, action_required } = await kept(run);
  assert.ok(action_required && detail.includes(run.worktree.path) && detail.includes('is gone'), detail);
  await refused(act(run, 'merge'), 'merge_conflict', /is gone/);

  await server.restart();
  fs.renameSync(path.join(cwd, 'away'), path.join(cwd, '.git'));
  assert.deepEqual(await changed(run), ['a.txt', 'b.txt']);
  await act(run, 'merge');
  assert.deepEqual([read('b.txt'), await kept(run), (await server.refresh(run)).incidents], ['new\n', undefined, 0]);
  await tidied();
});

test('the history of a nested repository keeps the folder through a merge, until a discard', async () => {
  const nested =
    'git init -q lib; cd lib; echo f > f; git add f; git -c user.name=a -c user.email=a@b commit -qm Inner';
  const { run, read, act, kept, tidied } = await project(doing(nested));
  const done = await run();
  await act(done, 'merge');
  assert.match((await kept(done)).detail, /lib is a repository of its own/);
  assert.deepEqual([read('lib/f'), git(`${done.worktree.path}/lib`, 'log', '--format=%s')], ['f\n', 'Inner']);
  await act(done, 'discard');
  await tidied();
  assert.equal(await kept(done), undefined);
});

test("the agent's own commits are kept, and only a clean status at the starting commit leaves no branch", async () => {
  const cases = {
    Commit: ['echo one > a.txt; git commit -qam Mine', 'Mine\nStart'],
    Empty: ['git commit -q --allow-empty -m Mine', 'Mine\nStart'],
    Detach: ['git checkout -q --detach; echo one > a.txt; git commit -qam Mine', 'Mine\nStart'],
    Untracked: ['touch b.txt', 'Add b.txt\nStart'],
    Undo: ['echo one > a.txt; git commit -qam Mine; git reset -q --hard HEAD~', null],
    Ignored: ['touch ignored', null],
  };
  const replies = Object.fromEntries(Object.entries(cases).map(([prompt, [command]]) => [prompt, doing(`${command}`)]));
  const { run, cwd, branches, act } = await project(byPrompt(replies));
  for (const [prompt, [, log]] of Object.entries(cases)) {
    const done = await run({ prompt });
    const { branch, has_changes } = done.worktree;
    assert.deepEqual([has_changes, branch && git(cwd, 'log', '--format=%s', branch), done.incidents], [!!log, log, 0]);
    if (!log) await refused(act(done, 'merge'), 'no_worktree');
  }
  assert.equal(branches().length, 5);
});

test('a worktree stays for a background child whose parent has answered', async () => {
  const delegating = (request) =>
    request.step === 0
      ? call('Agent', { subagent_type: 'general-purpose', prompt: 'Child.', description: 'c', run_in_background: true })
      : say('answered');
  const { spawn, server, model, show } = await project(
    byPrompt({ Child: doing(`${AWAIT_GO}; echo late > late.txt`) }, delegating),
  );
  const parent = await spawn({ definition: agentFile('allowed_subagents: all') });
  await model.asked(3);
  await until('the parent to wait', async () => (await server.refresh(parent)).phase === 'waiting');
  fs.writeFileSync(path.join(parent.worktree.path, 'go'), '');
  assert.equal(show(await server.result(parent), 'late.txt'), 'late');
});

test('a child gets a worktree from the head of its parent, who is told the branch', async () => {
  const agent = call('Agent', { subagent_type: 'general-purpose', prompt: 'Child.', isolation: 'worktree' });
  const { run, server, model, read, act } = await project(
    byPrompt(
      { Child: doing('cp a.txt b.txt') },
      script(bash('echo one > a.txt; git commit -qam Mine'), agent, say('ok')),
    ),
  );
  const parent = await run({ definition: agentFile('allowed_subagents: all') });
  const [child] = (await server.get(`/runs?parent=${parent.id}`)).items;
  assert.ok(model.last.results.at(-1).includes(child.worktree.branch));
  await act(child, 'merge');
  assert.equal(read('b.txt'), 'one\n');
});

test('setup runs once in each new folder, and its failure fails the run before any model call', async () => {
  const { run, server, model, cwd, branches, act } = await project(doing('cat ignored; pwd'));
  const failed = await run({ setup: 'echo no network >&2; exit 3' });
  assertHas(failed, { outcome: 'error', error: { code: 'setup_failed' }, worktree: { branch: null } });
  assert.deepEqual([/no network/.test(failed.error.message), model.requests.length], [true, 0]);

  const done = await run({ setup: 'echo ready >> ignored', cwd: path.join(cwd, 'sub') });
  await act(done, 'discard');
  await server.resume(done);
  const expected = `ready\n${done.worktree.path}/sub`;
  assert.deepEqual(
    model.last.results.map((text) => text.trim()),
    [expected, expected],
  );
  assert.deepEqual(branches(), ['main']);
});

test('a steer does not cut setup short, and after a crash setup starts over in a new folder', async () => {
  const marks = scratch({ starts: '' });
  const config = { ...SHORT_LEASE, sandbox: { writable: [marks] } };
  const { spawn, server, model } = await project(script(say('ok')), { config });
  const starts = () => fs.readFileSync(path.join(marks, 'starts'), 'utf8');
  const run = await spawn({ setup: `mkdir ignored && cd ${marks} && printf x >> starts && ${AWAIT_GO}` });
  await until('the setup', () => starts() === 'x');
  await server.restart();
  await until('the second setup', () => starts() === 'xx');
  await server.steer(run, 'Hurry.', { interrupt: true });
  fs.writeFileSync(path.join(marks, 'go'), '');
  assertHas(await server.result(run), { outcome: 'completed' });
  assert.deepEqual([starts(), model.last.prompts], ['xx', ['Go.', 'Hurry.']]);
});

test('a run never falls back to the checkout unless its agent says so, and is warned of what it will not see', async () => {
  const { run, cwd, read, act } = await project(editing);
  const bare = scratch();
  await refused(run({ cwd: bare }), 'not_a_repository');
  git(bare, 'init', '-q');
  await refused(run({ cwd: bare }), 'not_a_repository', /no commit/);

  const vetoed = await run({ definition: agentFile('isolation: off') });
  assert.deepEqual(
    [vetoed.worktree, /isolation: off/.test(vetoed.warnings.join()), read('a.txt')],
    [null, true, 'one\n'],
  );
  await refused(act(vetoed, 'merge'), 'no_worktree');
  assert.ok((await run()).warnings.some((warning) => warning.includes(`${cwd} has uncommitted changes`)));
});

test('a live run shows its diff but cannot be merged, and any end saves its work', async () => {
  const nap = sleeper();
  const { spawn, run, server, show, act, changed } = await project(
    byPrompt(
      { Fail: script(EDIT, httpError(400, { message: 'no' })), Limit: () => EDIT },
      doing(`echo one > a.txt; ${nap.command}`),
    ),
  );
  const live = await spawn();
  await until('the command', nap.running);
  assert.deepEqual(await changed(live), ['a.txt']);
  await refused(act(live, 'merge'), 'still_running');
  await refused(act(live, 'discard'), 'still_running');
  const ends = [await server.stop(live), await run({ prompt: 'Fail.' }), await run({ prompt: 'Limit.', max_turns: 2 })];
  assert.deepEqual(
    ends.map((end) => `${end.outcome} ${show(end, 'a.txt')}`),
    ['cancelled one', 'error one', 'turn_limit one'],
  );
});

for (const losesFolder of [false, true]) {
  test(`work survives kill -9${losesFolder ? ' and the loss of the folder' : ''}`, async () => {
    const { spawn, server, model, show } = await project(inOrder(EDIT, never, bash('cat ignored > c.txt'), say('ok')), {
      config: SHORT_LEASE,
    });
    const run = await spawn({ setup: 'echo once >> ignored' });
    await model.asked(2);
    await until('the checkpoint', async () => (await server.get(`/runs/${run.id}/diff?from_turn=0`)).files.length);
    await server.kill();
    if (losesFolder) fs.rmSync(run.worktree.path, { recursive: true });
    await server.start();
    const done = await server.result(run);
    assert.deepEqual([done.result, show(done, 'b.txt'), show(done, 'c.txt')], ['ok', 'new', 'once']);
  });
}

test('a run whose folder vanishes ends with its latest checkpoint on the branch', async () => {
  const { spawn, server, model, show } = await project(script(EDIT, never));
  const run = await spawn();
  await model.asked(2);
  fs.rmSync(run.worktree.path, { recursive: true });
  assert.equal(show(await server.stop(run), 'b.txt'), 'new');
});

test('a resume goes on from the branch, from what was merged, or after a discard from the base', async () => {
  const { run, server, model, read, show, act, changed, branches } = await project(doing('echo x >> log; cat log'));
  const first = await run();
  assert.equal(show(await server.resume(first), 'log'), 'x\nx');
  const { commit } = await act(first, 'merge');

  const third = await server.resume(first);
  assertHas(third.worktree, { base_sha: commit, merged: false, has_changes: true });
  assert.match((await server.get(`/runs/${first.id}/diff`)).patch, / x\n x\n\+x\n$/);
  assert.deepEqual(await act(first, 'discard'), { commit: third.worktree.head_sha });
  assert.deepEqual([branches(), await changed(first), read('log')], [['main'], [], 'x\nx\n']);
  await refused(act(first, 'discard'), 'no_worktree');

  assert.equal(show(await server.resume(first), 'log'), 'x\nx\nx');
  await server.post(`/runs/${first.id}/fork`, { prompt: 'Again.', at_turn: third.lifetime_turns, wait_s: 30 });
  assert.equal(model.last.results.at(-1).trim(), 'x\nx\nx\nx');
});

test('a fork gets the files of its turn, even after a discard and git gc, and a purge leaves only branches', async () => {
  const { run, server, model, cwd, act, branches, tidied } = await project(
    byPrompt({}, (request) =>
      request.prompts.includes('Look.')
        ? doing('cat a.txt')(request)
        : [bash('echo one > a.txt'), call('write', { path: 'a.txt', content: 'two\n' }), say('ok')][request.step],
    ),
  );
  const source = await run();
  await act(source, 'discard');
  git(cwd, 'gc', '-q', '--prune=now');
  for (const [at_turn, text] of [
    [1, 'one'],
    [2, 'two'],
    [3, 'two'],
    [undefined, 'two'],
    [0, 'zero'],
  ]) {
    const fork = await server.post(`/runs/${source.id}/fork`, { prompt: 'Look.', at_turn, wait_s: 30 });
    assert.deepEqual([model.last.results.at(-1).trim(), fork.worktree.has_changes], [text, text !== 'zero']);
    await server.delete(`/runs/${fork.id}?purge=true`);
  }
  await server.delete(`/runs/${source.id}?purge=true`);
  await tidied();
  assert.deepEqual([git(cwd, 'for-each-ref', 'refs/subagentd'), branches().length], ['', 5]);
});

test('a fork gets what a background child has written, and what was written before a wait', async () => {
  const [reading, child] = [gate(), gate()];
  const asks = together(bash('echo > mine.txt'), call('write', { path: 'asked.txt', content: '' }));
  const { spawn, server, model, changed } = await project(
    byPrompt({
      Go: script(inBackground('Child.'), reading.hold(call('ls', {})), asks, never),
      Child: script(bash('echo > child.txt'), child.hold(say('ok'))),
    }),
  );
  const run = await spawn({ definition: agentFile('allowed_subagents: all'), ask_tools: ['write'] });
  await until('the child to write', () => askedWith(model, 'Child.').length === 2);
  reading.open();
  await pendingCall(server, run);
  const filesAt = async (at_turn) =>
    changed(await server.stop(await server.post(`/runs/${run.id}/fork`, { prompt: 'Look.', at_turn })));
  assert.deepEqual([await filesAt(2), await filesAt()], [['child.txt'], ['child.txt', 'mine.txt']]);
});

test("a child that worked in its parent's worktree is not resumed once that run has ended", async () => {
  const { run, server } = await project(byPrompt({ Go: script(delegate('Child.'), say('done')) }));
  const [child] = await childrenOf(server, await run({ definition: agentFile('allowed_subagents: all') }));
  await refused(server.resume(child), 'not_resumable', /resume that run/);
  assertHas(await server.refresh(child), { outcome: 'completed' });
});

test('a merge needs a member whose roots hold the checkout, and a node of the same site', async () => {
  const { server, cwd, addNode, read } = await project(editing);
  const issue = async (role, root) =>
    server.as((await server.post('/tokens', { owner: 'ada', role, roots: [root] })).token);
  const [whole, part, viewer] = [
    await issue('member', cwd),
    await issue('member', `${cwd}/sub`),
    await issue('viewer', cwd),
  ];
  const { id } = await part.post('/runs', { prompt: 'Go.', cwd: `${cwd}/sub`, isolation: 'worktree', wait_s: 30 });
  assert.equal((await viewer.get(`/runs/${id}/diff`)).files.length, 2);
  await refused(viewer.post(`/runs/${id}/discard`), 'forbidden');
  await refused(part.post(`/runs/${id}/merge`), 'forbidden', /roots/);

  const far = await addNode({ config: { cluster: { site: 'far' } } });
  await refused(far.get(`/runs/${id}/diff?all=true`), 'wrong_site');
  for (const action of ['merge', 'discard'])
    await refused(far.post(`/runs/${id}/${action}`, { all: true }), 'wrong_site');
  await whole.post(`/runs/${id}/merge`);
  assert.equal(read('sub/b.txt'), 'new\n');
});

test('run --worktree names the branch', async () => {
  const { server, cwd, branches, read } = await project(editing);
  const cli = server.cli(['run', '--worktree', 'Edit.'], { cwd });
  assert.deepEqual([await cli.finished, cli.stdout, read('a.txt')], [0, 'edited\n', 'zero\n']);
  assert.ok(cli.stderr.includes(`on the branch ${branches()[1]}\n`), cli.stderr);
  assert.match(cli.stderr, /subagentd merge general-purpose/);
});
