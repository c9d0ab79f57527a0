// The guides and recipes of the manual do what they say, as they are printed.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { FORGE_TOKEN, startForge } from '../support/forge.mjs';
import {
  bash,
  binary,
  byPrompt,
  commitAll,
  git,
  PRICED,
  Program,
  root,
  say,
  scratch,
  scratchOutsideTmp,
  script,
  test,
  world,
} from '../support/index.mjs';
import { scriptedRunner } from '../support/runners.mjs';

const guides = ['guides', 'delivery'].map((page) => fs.readFileSync(`${root}/docs/${page}.md`, 'utf8')).join('\n');

const FILES = { 'README.md': '# App\n', 'package.json': '{ "scripts": { "test": "test -e fixed" } }' };

const replies = byPrompt({
  greeting: script(bash('echo Hello >> README.md'), say('Greeted.'), bash('echo Bye >> README.md'), say('Said bye.')),
  'failing test': script(bash('touch fixed'), say('Fixed.')),
  'Review this change': (request) => say(request.prompts[0].includes('+Hello') ? 'No bugs.' : 'Which change?'),
  'Review the work': script(bash('ls'), (request) => say(/CHANGELOG/.test(request.results[0]) ? 'Approved.' : 'No.')),
  'Add a changelog': script(bash('touch CHANGELOG.md'), say('Added.')),
  'Run npm test': script(bash('touch fixed'), say('Mended.')),
  dependencies: script(bash('touch fixed updated'), say('Updated.')),
});

/** Runs the shell block under a guide's heading, and gives what it prints. */
async function follow(heading, { server, cwd }, variables = {}) {
  const commands = guides.split(`## ${heading}\n`)[1].split('```sh\n')[1].split('```')[0];
  const bin = scratch();
  fs.symlinkSync(binary, path.join(bin, 'subagentd'));
  const env = { ...server.env, PATH: `${bin}:${server.env.PATH}`, SUBAGENTD_URL: server.url, ...variables };
  const shell = new Program('bash', ['-euo', 'pipefail', '-c', commands], { cwd, env });
  assert.equal(await shell.finished, 0, shell.log);
  return shell.stdout;
}

test('the guides for a checkout change, undo, merge and review as they say', async () => {
  const project = await world(replies, { files: FILES });
  commitAll(project.cwd);

  assert.match(await follow('Make a change, and take it back', project), /^\+Hello$/m);
  assert.equal(project.read('README.md'), '# App\nHello\n');

  await follow('Fix a test in the background', project);
  assert.equal(git(project.cwd, 'show', '--format=%s', '--name-only'), 'Fix the failing test\n\nfixed');

  assert.equal(await follow('Write your own agent', project), 'No bugs.\n');
});

test('the guide for two runners merges what one writes and the other approves', async () => {
  const runners = { claude: scriptedRunner(), codex: scriptedRunner() };
  const aliases = { sonnet: 'local/scripted', 'gpt-6.1-sol': 'local/scripted' };
  const project = await world(replies, { files: FILES, config: { runners, aliases } });
  commitAll(project.cwd);

  assert.match(await follow('Have Claude Code write and Codex review', project), /Approved/);
  assert.equal(git(project.cwd, 'show', '--format=', '--name-only'), 'CHANGELOG.md');
});

test('the recipes mend a pull request and open a nightly one', async () => {
  const [forge, top] = [await startForge('github'), scratchOutsideTmp()];
  const work = { url: `file://${top}`, token_env: 'FORGE', forge: 'github', api_url: forge.apiUrl };
  const config = { remotes: { work }, ...PRICED };
  const project = await world(replies, { files: FILES, config, env: { FORGE: FORGE_TOKEN } });
  commitAll(project.cwd);
  const bare = path.join(top, 'acme/app.git');
  git(top, 'clone', '-q', '--bare', project.cwd, bare);
  git(project.cwd, 'push', '-q', bare, 'main:refs/heads/feature', 'main:refs/pull/7/head');
  const variables = { REPO_URL: `file://${bare}`, PR_NUMBER: '7', PR_BRANCH: 'feature' };
  const changesOn = (branch) => git(bare, 'diff', '--name-only', 'main', branch);

  await follow('CI on a pull request', project, variables);
  assert.equal(changesOn('feature'), 'fixed');

  await follow('A nightly update', project, variables);
  const { last_run_id } = await project.server.get('/schedules/nightly');
  const nightly = await project.server.result({ id: last_run_id });
  assert.ok(nightly.published.pull_request_url);
  assert.equal(changesOn('nightly-update'), 'fixed\nupdated');
});
