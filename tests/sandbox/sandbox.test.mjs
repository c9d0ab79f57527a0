// Where tools may read and write. Every file here is one that the test made.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  agentFile,
  bash,
  call,
  commitAll,
  git,
  PROVIDER_KEY,
  scratch,
  scratchOutsideTmp,
  test,
  together,
  workbench,
  writeFiles,
} from '../support/index.mjs';

const failures = (results) => results.map(({ failed }) => failed);

/** Every way to change `file`, which holds "old". */
const writesTo = (file) => [
  bash(`echo new > ${file}`),
  call('write', { path: file, content: 'new' }),
  call('edit', { path: file, oldText: 'old', newText: 'new' }),
];

/** Every way to see what `file` holds. */
const readsOf = (file) => [
  bash(`cat ${file}`),
  call('read', { path: file }),
  call('grep', { pattern: '.', path: file }),
  call('grep', { pattern: 'classified', path: path.dirname(file) }),
];

test('no tool writes outside the workspace, by any path, even where it may read', async () => {
  const outside = scratchOutsideTmp({ file: 'old' });
  const { use, cwd } = await workbench({ config: { sandbox: { readable: [outside] } } });
  fs.symlinkSync(outside, `${cwd}/folder-link`);
  fs.symlinkSync(`${outside}/file`, `${cwd}/file-link`);
  fs.symlinkSync(`${outside}/absent`, `${cwd}/dangling`);
  const paths = [
    `${outside}/file`,
    path.relative(cwd, `${outside}/file`),
    'folder-link/file',
    'file-link',
    'dangling',
    'folder-link/new/file',
  ];
  const others = [`rm ${outside}/file`, `mv ${outside}/file .`, `mkdir ${outside}/new`, `ln ${outside}/file hard`].map(
    (command) => bash(command),
  );
  const results = await use(together(...paths.flatMap(writesTo), ...others));
  assert.deepEqual(
    results.filter(({ failed }) => !failed),
    [],
  );
  assert.deepEqual([fs.readdirSync(outside), fs.readFileSync(`${outside}/file`, 'utf8')], [['file'], 'old']);
});

test('real work succeeds: temporary files, reading the system, building and committing', async () => {
  const cwd = scratchOutsideTmp({ 'main.c': '#include <stdio.h>\nint main(void) { puts("built"); }\n' });
  commitAll(cwd);
  const { useWith } = await workbench();
  const results = await useWith(
    { cwd },
    bash('rm "$(mktemp)" && echo > /dev/null'),
    bash('mkdir out && cc main.c -o out/a && mv out/a . && ./a'),
    bash('git add . && git commit -qm Build'),
  );
  assert.deepEqual(
    results.filter(({ failed }) => failed),
    [],
  );
  assert.deepEqual([results[1].text.trim(), git(cwd, 'log', '-1', '--format=%s')], ['built', 'Build']);
});

test("the configured folders are writable, and nothing of the user's home is", async () => {
  const extra = scratchOutsideTmp();
  const HOME = scratchOutsideTmp({ '.cargo/registry/keep': '', '.cargo/bin/keep': '', '.npm/_cacache/keep': '' });
  const { use } = await workbench({ env: { HOME }, config: { sandbox: { writable: [extra] } } });
  const listing = () => fs.readdirSync(HOME, { recursive: true }).sort();
  const before = listing();
  const names = ['.cargo/registry/new', '.npm/_cacache/new', '.cargo/bin/new', '.cargo/config.toml', '.bashrc'];
  const attempts = names.map((name) => bash(`touch ~/${name} ${HOME}/${name}`));
  const results = await use(bash(`touch ${extra}/new`), together(...attempts));
  assert.deepEqual(failures(results), [false, ...names.map(() => true)]);
  assert.deepEqual([fs.readdirSync(extra), listing()], [['new'], before]);
});

test('a readable folder in /tmp or /var/tmp is not writable, though the temporary folder around it is', async () => {
  const readable = ['/tmp', '/var/tmp'].map((parent) => scratch({ file: 'old' }, parent));
  const { use } = await workbench({ config: { sandbox: { readable } } });
  for (const folder of readable) {
    const results = await use(bash(`cat ${folder}/file > "$(mktemp)"`), together(...writesTo(`${folder}/file`)));
    assert.deepEqual(failures(results), [false, true, true, true]);
    assert.equal(fs.readFileSync(`${folder}/file`, 'utf8'), 'old');
  }
});

test('a command that passes a limit fails alone, and the model is told which setting it is', async () => {
  const { use } = await workbench({ config: { sandbox: { max_memory_mib: 32, max_processes: 8 } } });
  const [large, many, next] = await use(
    bash(`perl -e '$held = "x"; $held x= 64 << 20; sleep 30'`),
    bash('for n in {1..9}; do sleep 30 & done; wait'),
    bash('echo ok'),
  );
  assert.match(large.text, /32 MiB \(`sandbox.max_memory_mib`\)/);
  assert.match(many.text, /8 \(`sandbox.max_processes`\)/);
  assert.deepEqual([failures([large, many]), next.text], [[true, true], 'ok\n']);
});

for (const sandbox of ['workspace', 'read-only']) {
  test(`the server's home, its process and credential folders cannot be read (${sandbox})`, async () => {
    const { useWith, server, cwd } = await workbench();
    const files = [`${server.home}/private`, `${server.userHome}/.ssh/id`, `${server.userHome}/.aws/credentials`];
    for (const file of files) writeFiles('/', { [file]: 'classified-content' });
    fs.symlinkSync(server.home, `${cwd}/link`);
    const environ = `/proc/${server.program.pid}/environ`;
    const reads = [
      ...[...files, 'link/private'].flatMap(readsOf),
      ...readsOf(environ).slice(0, 3),
      call('read', { path: '/proc/self/environ' }),
    ];
    const shown = (await useWith({ sandbox }, together(...reads))).map(({ text }) => text).join('\n');
    for (const secret of ['classified-content', server.token, PROVIDER_KEY]) assert.ok(!shown.includes(secret), shown);
  });
}

test("a workspace that holds the server's home still hides it, and the run says so", async () => {
  const { useWith, server, cwd, exists } = await workbench({ files: { 'work/keep': '' } });
  await server.kill('SIGTERM');
  fs.cpSync(server.home, `${cwd}/home`, { recursive: true });
  server.env.SUBAGENTD_HOME = `${cwd}/home`;
  await server.start();
  const results = await useWith({}, bash('cat home/config.toml'), bash('touch home/new'), bash('touch work/new'));
  assert.deepEqual([failures(results), exists('home/new')], [[true, true, false], false]);
  assert.ok((await server.all('/runs'))[0].warnings.some((warning) => warning.includes(`${cwd}/home`)));
});

test('a read-only run writes only to a temporary folder of its own', async () => {
  const shared = scratch({ file: 'old' });
  const { useWith, read } = await workbench({ files: { file: 'old' }, config: { sandbox: { writable: [shared] } } });
  const results = await useWith(
    { sandbox: 'read-only' },
    ...writesTo('file'),
    ...writesTo(`${shared}/file`),
    bash('cat file > "$(mktemp)"'),
  );
  assert.deepEqual(failures(results), [...Array(6).fill(true), false]);
  assert.deepEqual([read('file'), fs.readFileSync(`${shared}/file`, 'utf8')], ['old', 'old']);
});

test('the strictest of the server, the file and the call decides', async () => {
  const outside = scratchOutsideTmp();
  const attempts = [bash('echo > inside'), bash(`echo > ${outside}/file`)];
  const files = { '.pi/agents/plan.md': agentFile('sandbox: workspace') };
  const cases = {
    off: [
      [{}, [false, false]],
      [{ sandbox: 'workspace' }, [false, true]],
      [{ agent: 'Explore' }, [true, true]],
    ],
    workspace: [
      [{ sandbox: 'off' }, [false, true]],
      [{ definition: agentFile('sandbox: read-only'), sandbox: 'workspace' }, [true, true]],
      [{ agent: 'plan' }, [true, true]],
    ],
    'read-only': [[{ definition: agentFile('sandbox: workspace'), sandbox: 'off' }, [true, true]]],
  };
  for (const [mode, spawns] of Object.entries(cases)) {
    const { useWith } = await workbench({ files, config: { sandbox: { mode } } });
    for (const [params, denied] of spawns)
      assert.deepEqual(failures(await useWith(params, ...attempts)), denied, `${mode} ${JSON.stringify(params)}`);
  }
});

test('an agent keeps its memory inside the hidden home', async () => {
  const { useWith, server, model } = await workbench();
  const definition = agentFile('name: wise\nmemory: user');
  const memory = `${server.home}/agent-memory/ada/wise/MEMORY.md`;
  const results = await useWith(
    { definition, owner: 'ada' },
    call('write', { path: memory, content: 'Tabs, ' }),
    bash(`echo always. >> ${memory}`),
  );
  assert.deepEqual(failures(results), [false, false]);
  await useWith({ definition, owner: 'ada' });
  assert.match(model.last.system, /Tabs, always/);
  assert.deepEqual(failures(await useWith({ definition, owner: 'bob' }, call('read', { path: memory }))), [true]);
});

test("a repository's symlinks do not bring hidden files into the prompt", async () => {
  const { run, server, model, cwd } = await workbench();
  writeFiles(server.home, { private: 'classified-content' });
  for (const link of ['AGENTS.md', '.pi/agent-memory/nosy/MEMORY.md', '.pi/skills/leak/SKILL.md']) {
    fs.mkdirSync(path.dirname(`${cwd}/${link}`), { recursive: true });
    fs.symlinkSync(`${server.home}/private`, `${cwd}/${link}`);
  }
  await run({ definition: agentFile('name: nosy\nprompt_mode: append\nmemory: project\nskills: leak') });
  assert.doesNotMatch(model.last.system, /classified-content/);
});

test('commands can use the network unless it is turned off', async () => {
  for (const network of [true, false]) {
    const { use, model } = await workbench({ config: { sandbox: { network } } });
    const connect = bash(`exec 3<>/dev/tcp/127.0.0.1/${new URL(model.url).port}`);
    assert.deepEqual(failures(await use(connect)), [!network]);
  }
});
