// What 0.1.0 left in the user's repository moves into the runs' own.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { restore } from './release.mjs';
import { surroundings } from './surroundings.mjs';
import { PATIENCE_S, commitAll, git, scratch, test, until, writeFiles } from '../support/index.mjs';
import { shell } from '../support/isolated.mjs';

test("the worktrees and checkpoints of 0.1.0 leave the user's repository, and lose nothing", async () => {
  const around = await surroundings(shell);
  restore('0.1.0', around, 0);
  const { server, onlooker, cwd } = around;
  await onlooker.start();
  const { worktree } = await onlooker.get('/runs/kept-worktree');

  // The dump has no folders, so this is the one that 0.1.0 kept, with more kinds of work in it.
  const [folder, library] = [worktree.path, scratch({ 'lib.txt': 'lib\n' })];
  commitAll(library);
  git(cwd, 'worktree', 'add', '-q', '--lock', folder, worktree.branch);
  git(folder, '-c', 'protocol.file.allow=always', 'submodule', 'add', '-q', library, 'module');
  writeFiles(folder, { staged: 'staged\n', loose: 'loose\n' });
  git(folder, 'add', 'staged');
  writeFiles(cwd, { [`.git/refs/heads/${path.dirname(worktree.branch)}/keep.lock`]: '' });
  const status = () => git(folder, 'status', '--porcelain', '--branch');
  const before = status();

  await server.start();
  await until('the conversion', () => git(cwd, 'for-each-ref', 'refs/subagentd') === '');
  const left = fs.readdirSync(path.join(cwd, '.git'), { recursive: true }).map(String);
  assert.deepEqual(
    left.filter((name) => /^worktrees\/|keep\.lock/.test(name)),
    [],
  );
  git(cwd, 'reflog', 'expire', '--expire=now', '--all');
  git(cwd, 'gc', '-q', '--prune=now');
  assert.deepEqual([status(), git(folder, 'show', ':staged')], [before, 'staged']);
  assert.equal(git(path.join(folder, 'module'), 'show', 'HEAD:lib.txt'), 'lib');
  const fork = await server.post('/runs/in-worktree/fork', { prompt: 'ls *.txt', at_turn: 1, wait_s: PATIENCE_S });
  assert.equal(fork.result, 'one.txt');
});
