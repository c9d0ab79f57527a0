// A stop or a deadline is heard whatever a run is busy with, and costs none of its work.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import {
  afterTest,
  agentFile,
  assertHas,
  bash,
  call,
  childrenOf,
  commitAll,
  delegate,
  git,
  listen,
  never,
  say,
  scratch,
  scratchOutsideTmp,
  script,
  sleeper,
  stdioMcp,
  test,
  together,
  until,
  world,
} from '../support/index.mjs';

/**
 * A world whose repository has a filter that hangs in one direction.
 * @param {'smudge' | 'clean'} direction
 * @param {import('../support/types.js').Script} replies
 */
async function slowGit(direction, replies) {
  const made = await world(replies);
  const [cwd, filter] = [scratchOutsideTmp({ '.gitattributes': '*.slow filter=slow\n' }), sleeper()];
  if (direction === 'smudge') fs.writeFileSync(path.join(cwd, 'old.slow'), 'old\n');
  commitAll(cwd);
  git(cwd, 'config', `filter.slow.${direction}`, `${filter.command}; cat`);
  return {
    ...made,
    cwd,
    filter,
    spawn: (params = {}) => made.spawn({ cwd, isolation: 'worktree', ...params }),
    mend: () => git(cwd, 'config', '--remove-section', 'filter.slow'),
  };
}

const ENDINGS = {
  'a stop': { params: {}, end: (server, run) => server.stop(run), outcome: 'cancelled' },
  'the deadline': { params: { max_duration_s: 4 }, end: (server, run) => server.result(run), outcome: 'timeout' },
};

for (const [ending, { params, end, outcome }] of Object.entries(ENDINGS)) {
  test(`${ending} interrupts the making of a worktree, and leaves nothing of it`, async () => {
    const { server, spawn, filter, cwd, mend } = await slowGit('smudge', script(say('ok')));
    const run = await spawn(params);
    await until('the filter', filter.running);
    assertHas(await end(server, run), { outcome, incidents: 0, worktree: { branch: null } });
    await until('the filter to end', () => !filter.running());
    await until('the folder to go', () => fs.readdirSync(path.join(server.home, 'worktrees')).length === 0);
    assert.equal(git(cwd, 'branch', '--format=%(refname:short)'), 'main');
    mend();
    assertHas(await server.resume(run, { max_duration_s: 60 }), { result: 'ok' });
  });

  test(`${ending} does not wait for git, and the work that it is too slow for can still be merged`, async () => {
    const replies = script(bash('echo new > new.slow'), never);
    const { server, spawn, model, filter, cwd, mend } = await slowGit('clean', replies);
    const run = await spawn(params);
    // The checkpoint of the command runs no filter.
    await model.asked(2);
    assertHas(await end(server, run), { outcome });
    assertHas((await server.get(`/runs/${run.id}/incidents`)).items, { 0: { kind: 'worktree_kept', active: true } });
    await until('the filter to end', () => !filter.running());
    mend();
    await server.post(`/runs/${run.id}/merge`);
    assert.equal(git(cwd, 'show', 'main:new.slow'), 'new');
  });
}

test('a stop interrupts the saving of a run that had already failed, and keeps its work', async () => {
  const { server, spawn, filter, cwd, mend } = await slowGit('clean', never);
  const run = await spawn({ setup: 'echo new > new.slow; false' });
  await until('the filter', filter.running);
  assertHas(await server.stop(run), { phase: 'terminal' });
  assert.equal(fs.readFileSync(path.join(server.home, 'worktrees', run.id, 'new.slow'), 'utf8'), 'new\n');
  mend();
  await server.post(`/runs/${run.id}/merge`);
  assert.equal(git(cwd, 'show', 'main:new.slow'), 'new');
});

test('a stop interrupts an agent whose child is being planned, and no child starts', async () => {
  const { server, spawn, filter, cwd } = await slowGit('clean', script(delegate('Child.', { isolation: 'worktree' })));
  // Git must filter this file to tell whether the checkout has changes.
  fs.writeFileSync(path.join(cwd, 'new.slow'), 'one');
  git(cwd, '-c', 'filter.slow.clean=cat', 'add', '.');
  fs.writeFileSync(path.join(cwd, 'new.slow'), 'two');
  const run = await spawn({ isolation: undefined, definition: agentFile('allowed_subagents: all') });
  await until('the filter', filter.running);
  assertHas(await server.stop(run), { outcome: 'cancelled' });
  assert.deepEqual(await childrenOf(server, run), []);
});

test("a stop interrupts a run that waits for a secret's file", async () => {
  const file = path.join(scratch({ secret: 'value' }), 'secret');
  const config = { secrets: { FILED: { file } }, limits: { max_background: 1 } };
  const { server, spawn } = await world(never, { config });
  const [first, second] = [await spawn(), await spawn({ secrets: ['FILED'] })];
  fs.rmSync(file);
  execFileSync('mkfifo', [file]);
  await server.stop(first);
  const writer = await until('a reader', () => fs.openSync(file, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK));
  afterTest(() => fs.closeSync(writer));
  assertHas(await server.stop(second), { outcome: 'cancelled' });
});

test('a stop interrupts a workflow whose next step waits for an MCP server', async () => {
  let isAsked = false;
  const mute = http.createServer(() => (isAsked = true));
  afterTest(() => mute.close().closeAllConnections());
  const config = { mcp: { mute: { url: `http://127.0.0.1:${await listen(mute)}` } } };
  const { server, cwd } = await world(never, { config });
  const workflow = await server.post('/workflows', { script: "return agent('Go.')", cwd });
  await until('the MCP server to be asked', () => isAsked);
  assertHas(await server.stop(workflow), { outcome: 'cancelled' });
  assert.deepEqual((await server.get(`/workflows/${workflow.id}`)).steps, []);
});

test("a stop interrupts a call whose MCP server has yet to start, and ends the server's process", async () => {
  const [hang, { command, args, env }] = [sleeper(), stdioMcp().table];
  const secondStartHangs = `if [ -e "$CALLS.seen" ]; then exec ${hang.command}; fi; touch "$CALLS.seen"; exec "$@"`;
  const mcp = { docs: { command: 'sh', args: ['-c', secondStartHangs, 'sh', command, ...args], env } };
  const { server, spawn } = await world(script(call('mcp__docs__shout', { text: 'a' })), { config: { mcp } });
  const run = await spawn();
  await until('the second start', hang.running);
  assertHas(await server.stop(run), { outcome: 'cancelled' });
  await until('the process to end', () => !hang.running());
});

test('no file tool waits for a pipe', async () => {
  const edits = [{ oldText: 'a', newText: 'b' }];
  const replies = script(
    bash('mkfifo pipe .gitignore'),
    together(
      call('read', { path: 'pipe' }),
      call('grep', { pattern: 'a', path: 'pipe' }),
      call('grep', { pattern: 'a' }),
      call('find', { pattern: '*' }),
      call('edit', { path: 'pipe', edits }),
      call('write', { path: 'pipe', content: 'a' }),
    ),
    say('through'),
  );
  assertHas(await (await world(replies)).run(), { result: 'through' });
});

for (const [tool, args] of Object.entries({
  read: { path: 'huge', offset: 2 },
  grep: { pattern: 'needle', path: 'huge' },
})) {
  test(`a stop interrupts ${tool} in a file of a terabyte`, async () => {
    const { server, spawn, cwd } = await world(script(call(tool, args), never), { files: { huge: 'a'.repeat(1e5) } });
    fs.truncateSync(path.join(cwd, 'huge'), 2 ** 40);
    const [stream, run] = [await server.events(), await spawn()];
    await stream.first('run.tool_started');
    assertHas(await server.stop(run), { outcome: 'cancelled' });
  });
}
