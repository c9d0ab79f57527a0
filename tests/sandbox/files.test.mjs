// What a run may read, and its private home, temporary folder and caches. Every credential here is made up.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  agentFile,
  bash,
  call,
  commitAll,
  git,
  pendingCall,
  say,
  scratch,
  script,
  test,
  together,
  until,
  workbench,
  world,
  writeFiles,
} from '../support/index.mjs';

const textOf = (results) => results.map(({ text }) => text.trim());
const readsOf = (file) => [
  bash(`cat ${file}`),
  call('read', { path: file }),
  call('grep', { pattern: '.', path: file }),
];
const shell = ({ step, prompts, results }) => (step === 0 ? bash(prompts[0]) : say(results[0].trim()));

test("a run reads its checkout and what is opened for it, and nothing else of the user's", async () => {
  const closed = ['.bash_history', '.npmrc', 'other/.env', '.local/share/app/data', '.cargo/credentials.toml'];
  const open = ['repo/top', 'shown/file', '.local/bin/tool', '.rustup/settings.toml'];
  const home = scratch({
    ...Object.fromEntries(closed.map((name) => [name, 'classified'])),
    ...Object.fromEntries([...open, 'repo/sub/file'].map((name) => [name, 'public'])),
  });
  commitAll(`${home}/repo`);
  const env = { HOME: home, PATH: `${home}/.local/bin:${home}/.cargo/bin:${process.env.PATH}` };
  const { useWith } = await workbench({ env, config: { sandbox: { readable: ['~/shown'] } } });
  const read = async (files) => textOf(await useWith({ cwd: `${home}/repo/sub` }, together(...files.flatMap(readsOf))));
  const spellings = (names) => names.flatMap((name) => [`${home}/${name}`, `~/${name}`]);
  for (const text of await read(spellings(open))) assert.match(text, /public/);
  for (const text of await read(spellings(closed))) assert.doesNotMatch(text, /classified/);
});

test("the files of the server's secrets stay hidden in a readable folder", async () => {
  const shown = scratch({ secret: 'classified', token: 'classified', other: 'public' });
  const config = {
    sandbox: { readable: [shown] },
    secrets: { KEY: { file: `${shown}/secret` } },
    remotes: { work: { url: 'https://example.com/acme/', token_file: `${shown}/token` } },
  };
  const { run } = await world(shell, { config });
  assert.equal((await run({ prompt: `cat ${shown}/* 2>/dev/null; true` })).result, 'public');
});

test('settings that tools look for above the workspace are missing or blank, and never seen but unreadable', async () => {
  const home = scratch({ '.npmrc': 'classified', '.cargo/config.toml': 'classified', 'package.json': '[]' });
  writeFiles(home, { 'project/file': '' });
  const { useWith } = await workbench({ env: { HOME: home }, config: { sandbox: { namespaces: false } } });
  const search = bash(`for name in .npmrc .cargo/config.toml package.json; do
    if [ -e ${home}/$name ]; then cat ${home}/$name || echo unreadable; fi; done`);
  for (const cwd of [`${home}/project`, home]) {
    assert.deepEqual(textOf(await useWith({ cwd }, search)), [cwd === home ? '[]' : '{}']);
  }
});

test('a member reads neither the checkout above its root nor the workspace of another in a readable folder', async () => {
  const top = scratch({ 'repo/mine/file': 'public', 'repo/file': 'classified', 'opt/theirs/file': 'classified' });
  writeFiles(top, { 'opt/file': 'public', 'repo/AGENTS.md': 'classified' });
  commitAll(`${top}/repo`);
  const { server, model } = await world(shell, { config: { sandbox: { readable: [`${top}/opt`] } } });
  const { token } = await server.post('/tokens', { owner: 'ci', roots: [`${top}/repo/mine`] });
  await server.post('/tokens', { owner: 'docs', roots: [`${top}/opt/theirs`] });
  const prompt = `cat file ${top}/opt/file ../file ${top}/opt/theirs/file; git show HEAD:file`;
  const spawn = { cwd: `${top}/repo/mine`, prompt, wait_s: 40 };
  const { result } = await server.post('/runs', spawn, { authorization: `Bearer ${token}` });
  assert.match(result, /publicpublic/);
  assert.doesNotMatch(result + model.last.system, /classified/);
});

test("the user's instructions, skills and agent files still count where they are symlinks", async () => {
  const home = scratch({
    '.claude/CLAUDE.md': '@~/notes/style.md',
    'notes/style.md': 'Prefer tabs.',
    'dotfiles/deploy/SKILL.md': '---\ndescription: Ships it\n---\nRun the script.',
    'shared/helper.md': agentFile('tools: Read, Bash'),
  });
  const { useWith, cwd, model } = await workbench({
    env: { HOME: home },
    config: { sandbox: { readable: ['~/shared'] } },
  });
  for (const folder of [`${home}/.claude/skills`, `${cwd}/.claude/agents`]) fs.mkdirSync(folder, { recursive: true });
  fs.symlinkSync(`${home}/dotfiles/deploy`, `${home}/.claude/skills/deploy`);
  fs.symlinkSync(`${home}/shared/helper.md`, `${cwd}/.claude/agents/helper.md`);
  const skill = `${home}/.claude/skills/deploy/SKILL.md`;
  const results = await useWith({ agent: 'helper' }, call('read', { path: skill }), bash(`cat ${skill}`));
  for (const { text } of results) assert.match(text, /Run the script/);
  assert.match(model.last.system, /Prefer tabs.*Ships it/s);
});

test("caches pass from run to run of one owner, and the user's own stay as they are", async () => {
  const { server, run } = await world(shell);
  writeFiles(server.userHome, { '.npm/theirs': 'old' });
  const list = 'ls ~/.npm/ ~/.cargo/registry/ ~ | grep -e theirs -e package -e note; true';
  await run({ prompt: 'touch ~/.npm/package ~/.cargo/registry/package ~/note' });
  assert.equal((await run({ prompt: list })).result, 'package\npackage');
  for (const other of [{ owner: 'ci' }, { agent: 'Explore' }]) {
    const { result } = await run({ prompt: `${list}; touch ~/.npm/own && echo written`, ...other });
    assert.equal(result, 'written');
  }
  assert.deepEqual(fs.readdirSync(`${server.userHome}/.npm`), ['theirs']);
});

test('the private folders outlast a park and a killed server, and go with the end of the run', async () => {
  const keep = 'echo kept | tee ~/file > $TMPDIR/file';
  const { spawn, server, model } = await world(
    script(bash(keep), call('write', { path: 'a', content: '' }), bash('cat ~/file $TMPDIR/file'), say('done')),
    { env: { TMPDIR: scratch({}, '/tmp') } },
  );
  const runs = [await spawn({ ask_tools: ['write'] }), await spawn({ ask_tools: ['write'] })];
  const [pending] = [await pendingCall(server, runs[0]), await pendingCall(server, runs[1])];
  const left = () => [server.env.TMPDIR, `${server.home}/homes`].map((folder) => fs.readdirSync(folder).length);
  assert.deepEqual(left(), [2, 2]);
  // What a node leaves when it dies, and another then purges the run.
  fs.mkdirSync(`${server.home}/homes/${crypto.randomUUID()}/home`, { recursive: true });
  await server.restart();
  await until('the sweep', () => left()[1] === 2);

  await server.stop(runs[1]);
  await server.post(`/runs/${runs[0].id}/approve`, { call_id: pending.call_id, allow: true });
  for (const run of runs) await server.result(run);
  assert.equal(model.last.results.at(-1).trim(), 'kept\nkept');
  assert.deepEqual(left(), [0, 0]);
});

test("an isolated run commits with the user's identity and filters, and gets no credential of git's", async () => {
  const { run, cwd, server } = await world(shell, { files: { '.gitattributes': '*.up filter=upper\n' } });
  commitAll(cwd);
  git(cwd, 'config', '--remove-section', 'user');
  git(cwd, 'remote', 'add', 'origin', 'https://ann:classified@git.invalid/repo');
  git(cwd, 'config', 'http.https://git.invalid/.extraheader', 'Authorization: classified');
  writeFiles(server.userHome, {
    '.gitconfig': `[filter "upper"]\nclean = ~/tools/upper\n[includeIf "gitdir:${cwd}/"]\npath = work.inc\n`,
    'work.inc': '[user]\nname = Ann\nemail = ann@example.com\n[github]\ntoken = classified\n',
    'tools/upper': '#!/bin/sh\ntr a-z A-Z\n',
  });
  fs.chmodSync(path.join(server.userHome, 'tools/upper'), 0o755);
  const prompt = `echo text > a.up; git config --list; cat ${cwd}/.git/config`;
  const { result, worktree } = await run({ isolation: 'worktree', prompt });
  assert.match(result, /remote.origin.url=https:\/\/git.invalid\/repo/);
  assert.doesNotMatch(result, /classified/);
  assert.equal(git(cwd, 'log', '-1', '--format=%an', worktree.branch), 'Ann');
  assert.equal(git(cwd, 'show', `${worktree.branch}:a.up`), 'TEXT');
});
