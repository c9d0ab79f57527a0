// The ended runs of a dump whose work is in files: checkpoints, worktrees and repositories by URL.
import { sendCheckout } from '../../../clients/typescript/src/checkout/index.js';
import { createClient } from '../../../clients/typescript/src/index.js';
import { PATIENCE_S, bash, call, git, say, writeFiles } from '../../support/index.mjs';

/** @import { Stage } from './stage.mjs' */

const ISOLATED = { agent: 'shell', isolation: 'worktree' };

/** @type {(cwd: string, name: string) => void} */
function commit(cwd, name) {
  git(cwd, 'add', name);
  git(cwd, 'commit', '-qm', `Add ${name}`);
}

/** @param {Stage} stage */
export async function checkpoints({ server, cwd, run }) {
  await run('in-place', [bash('echo three > three.txt')], { agent: 'shell' });
  // A dump has only the project's commits.
  commit(cwd, 'three.txt');

  await run('rewound', [bash('echo undone > undone.txt')], { agent: 'shell' });
  await server.post('/runs/rewound/rewind', { to_turn: 0 });
}

/** @param {Stage} stage */
export async function worktrees({ server, cwd, run }) {
  const params = { ...ISOLATED, setup: 'true' };
  await run('in-worktree', [bash('echo one > one.txt'), bash('echo two > two.txt')], params);
  const nested =
    'git init -q --template= lib; cd lib; touch f; git add f; git -c user.name=a -c user.email=a@b commit -qm Inner';
  await run('kept-worktree', [bash(nested)], params);

  await run('discarded', [bash('touch unwanted')], ISOLATED);
  await server.post('/runs/discarded/discard');

  await run('synced', [say('Too early.'), bash('touch repaired')], { ...ISOLATED, gate: 'test -e repaired' });
  writeFiles(cwd, { 'later.txt': 'later\n' });
  commit(cwd, 'later.txt');
  await server.post('/runs/synced/sync', { wait_s: PATIENCE_S });
}

/**
 * The project is their remote. One starts at another site, and so has moved.
 * @param {Stage} stage
 */
export async function repositories({ server, onlooker, cwd, asked, run }) {
  const fromUrl = { agent: 'shell', repo: { url: `file://${cwd}` }, cwd: undefined };
  await server.kill('SIGTERM');
  await onlooker.start();
  await onlooker.result(await onlooker.post('/runs', asked('from-url', [bash('echo four > four.txt')], fromUrl)));
  await onlooker.kill('SIGTERM');
  await (await server.start()).resume({ id: 'from-url' });
  await server.post('/runs/from-url/publish', { branch: 'published' });

  writeFiles(cwd, { 'uncommitted.txt': 'five\n' });
  const sent = await sendCheckout(createClient({ url: server.url, token: server.token }), cwd);
  await run('sent', [call('ls')], sent);
}
