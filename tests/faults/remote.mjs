// Where the runs from a URL come from, and where they are published.
import { FORGE_TOKEN, startForge } from '../support/forge.mjs';
import { git, scratch } from '../support/index.mjs';
import { upstream } from '../support/remotes.mjs';

/** A repository that logs each push, with a forge beside it, and what a node needs to reach both. */
export async function startRemote() {
  const [forge, top] = [await startForge('github'), scratch({}, '/var/tmp')];
  const bare = `${top}/acme/app.git`;
  git(top, 'clone', '-q', '--bare', upstream({ log: '' }).folder, bare);
  git(bare, 'config', 'core.logAllRefUpdates', 'true');
  return {
    url: `file://${bare}`,
    settings: { url: `file://${top}`, token_env: 'FORGE', forge: 'github', api_url: forge.apiUrl },
    env: { FORGE: FORGE_TOKEN },
    /** @param {string} branch */
    evidenceOf: (branch) => ({
      published: git(bare, 'show', `${branch}:log`).split('\n'),
      pushes: git(bare, 'reflog', branch).split('\n'),
      pulls: forge.pulls.filter(({ head }) => head === branch),
    }),
  };
}
