// A checkout on another machine than the server's is sent to it, and a run's changes come back.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { mergeIntoCheckout, sendCheckout } from '../../clients/typescript/src/checkout/index.js';
import { createClient } from '../../clients/typescript/src/index.js';
import { failureOf, jsonOf } from '../support/cli.mjs';
import {
  assertHas,
  call,
  commitAll,
  freshDatabase,
  git,
  refused,
  say,
  scratch,
  script,
  Server,
  test,
  TOKEN,
  world,
  writeFiles,
} from '../support/index.mjs';
import { servePrivately, shell, upstream } from '../support/remotes.mjs';

const LINES = '1\n2\n3\n4\n5\n6\n7\n8\n9\n';
const FILES = { 'a.txt': LINES, 'b.txt': 'b\n', 'gone.txt': '', 'sub/c.txt': 'c\n', '.gitignore': 'ignored*\n' };
const COMMIT = 'git -c user.name=Agent -c user.email=agent@example.com commit -q';

/** A clone of a new remote, with a commit that is not pushed. */
function laptop() {
  const [remote, folder] = [upstream(FILES), scratch()];
  git(folder, 'clone', '-q', '-c', 'user.name=Ann', '-c', 'user.email=ann@example.com', remote.url, '.');
  const here = (...args) => git(folder, ...args);
  const write = (files) => writeFiles(folder, files);
  const commit = (subject, files) => (write(files), here('add', ...Object.keys(files)), here('commit', '-qm', subject));
  commit('Unpushed', { 'unpushed.txt': 'unpushed\n' });
  return {
    ...{ remote, folder, here, write, commit },
    read: (name) => fs.readFileSync(`${folder}/${name}`, 'utf8'),
    status: () => here('--no-optional-locks', 'status', '--porcelain', '--branch').split('\n').slice(1),
    subjects: () => here('log', '--topo-order', '--format=%s').split('\n'),
    /** All that git keeps. */
    stored: () =>
      execFileSync('sh', ['-c', 'find .git -type f | sort | xargs cksum'], { cwd: folder, encoding: 'utf8' }),
  };
}

/** The options of a command that is given on another machine, which has a home of its own. */
const afar = (cwd, token = TOKEN) => ({ cwd, env: { SUBAGENTD_HOME: scratch(), SUBAGENTD_TOKEN: token } });

/** The same two steps, as each client takes them. A refusal is a rejection. */
const CLIENTS = {
  'the command line': (server) => {
    const flags = (options) =>
      Object.entries(options).flatMap(([name, it]) => [`--${name}`, ...(it === true ? [] : [it])]);
    return {
      run: (folder, prompt, noRemote) =>
        jsonOf(server, ['run', prompt, ...(noRemote ? ['--no-remote'] : [])], afar(folder)),
      merge: (folder, run, options = {}) => jsonOf(server, ['merge', run.id, ...flags(options)], afar(folder)),
    };
  },
  'the TypeScript client': (server) => {
    const client = createClient({ url: server.url, token: TOKEN });
    return {
      run: async (folder, prompt, noRemote) =>
        client.call('runs.spawn', { prompt, wait_s: 60, ...(await sendCheckout(client, folder, { noRemote })) }),
      merge: (folder, run, options) => mergeIntoCheckout(client, run.id, folder, options),
    };
  },
};

for (const [name, connect] of Object.entries(CLIENTS)) {
  test(`${name} sends unpushed and uncommitted work, and a merge leaves that work uncommitted`, async () => {
    const [{ server }, { folder, here, write, read, status, subjects, stored }] = [await world(shell), laptop()];
    const { run, merge } = connect(server);
    write({ 'b.txt': 'staged\n' });
    here('add', 'b.txt');
    write({ 'a.txt': LINES.replace('1', 'mine'), 'new.txt': 'untracked\n', ignored: 'private\n' });
    fs.rmSync(`${folder}/gone.txt`);
    const [before, dirty] = [stored(), status()];

    const done = await run(`${folder}/sub`, `echo run >> c.txt; ${COMMIT} -am Theirs; cd ..; ls; cat b.txt new.txt`);
    const result = 'a.txt\nb.txt\nnew.txt\nsub\nunpushed.txt\nstaged\nuntracked';
    assertHas(done, { result, cwd: 'sub', worktree: { target: 'main' } });
    assert.equal(stored(), before);
    assertHas(await server.get(`/runs/${done.id}/diff`), { files: { length: 1, 0: { path: 'sub/c.txt' } } });

    assertHas(await merge(folder, done), { commit: here('rev-parse', 'HEAD'), target: 'main' });
    assert.deepEqual([subjects(), status(), read('sub/c.txt')], [['Theirs', 'Unpushed', 'Start'], dirty, 'c\nrun\n']);
    assert.deepEqual([here('show', 'HEAD:b.txt'), here('stash', 'list')], ['b', '']);

    await server.resume(done, {
      prompt: 'echo again > c.txt; cd ..; sed -i s/5/run/ a.txt; echo made > ignored-too; git add -f ignored-too',
    });
    write({ 'a.txt': LINES.replace('5', 'clash') });
    await assert.rejects(merge(folder, done), /overlap with yours in a\.txt/);
    write({ 'a.txt': LINES.replace('1', 'mine').replace('9', 'meanwhile'), 'ignored-too': 'mine\n' });
    await assert.rejects(merge(folder, done), /overlap with yours in ignored-too/);
    assert.equal(read('sub/c.txt'), 'c\nrun\n');

    fs.rmSync(`${folder}/ignored-too`);
    const index = here('ls-files', '--stage');
    assertHas(await merge(`${folder}/sub`, done), { commit: null });
    assertHas(await merge(folder, done), { commit: null });
    assert.deepEqual([read('a.txt'), read('sub/c.txt')], ['mine\n2\n3\n4\nrun\n6\n7\n8\nmeanwhile\n', 'again\n']);
    assert.deepEqual([subjects().length, here('ls-files', '--stage')], [3, index]);
  });

  test(`${name} merges after new commits, into another branch, on a detached head and in a sparse checkout`, async () => {
    const [{ server }, { folder, here, commit, read, status, subjects, remote }] = [await world(shell), laptop()];
    const { run, merge } = connect(server);
    const first = await run(folder, `echo run > b.txt; ${COMMIT} -am Theirs`);
    commit('Meanwhile', { 'a.txt': 'later\n' });
    here('switch', '-qc', 'other');
    await assert.rejects(merge(folder, first), /main is not checked out/);
    await assert.rejects(merge(remote.folder, first), /lacks the commit/);
    await merge(folder, first, { into: 'other', message: 'Take it' });
    assert.deepEqual(subjects(), ['Take it', 'Theirs', 'Meanwhile', 'Unpushed', 'Start']);

    here('switch', '-q', '--detach', 'origin/main');
    const second = await run(folder, `echo one > b.txt; ${COMMIT} -am One; rm gone.txt`);
    assert.deepEqual(second.repo.sent, { head: here('rev-parse', 'HEAD') });
    await merge(folder, second, { squash: true, message: 'Both' });
    assert.deepEqual([subjects(), status(), read('b.txt')], [['Both', 'Start'], [], 'one\n']);

    commit('Far', { 'far/e.txt': 'e\n' });
    here('sparse-checkout', 'set', 'elsewhere');
    writeFiles(folder, { 'b.txt': 'mine\n', 'outside/d.txt': 'd\n' });
    await merge(folder, await run(folder, 'echo run >> b.txt; cat outside/d.txt >> sub/c.txt'));
    assert.deepEqual([read('b.txt'), read('sub/c.txt')], ['mine\nrun\n', 'c\nd\n']);
    const removing = await run(folder, 'echo more >> b.txt; rm far/e.txt');
    await assert.rejects(merge(folder, removing), /removed far\/e\.txt, which your sparse checkout leaves out/);
    assert.equal(read('b.txt'), 'mine\nrun\n');
  });

  test(`${name} loses no uncommitted work that the run drops, and takes again only a merge that was undone`, async () => {
    const [{ server }, { folder, here, write, read, subjects }] = [await world(shell), laptop()];
    const { run, merge } = connect(server);
    const has = (...names) => names.map((name) => fs.existsSync(`${folder}/${name}`));
    const done = await run(folder, 'echo 1 > one; echo 2 > two');
    await merge(folder, done);
    here('reset', '-q', '--hard', 'HEAD~');
    await server.resume(done, { prompt: 'echo 3 > three' });
    await merge(folder, done);
    assert.deepEqual(has('one', 'two', 'three'), [true, true, true]);
    here('rm', '-q', 'one');
    here('commit', '-qm', 'Drop');
    await merge(folder, done);
    assert.deepEqual([has('one'), subjects()[0]], [[false], 'Drop']);

    write({ 'local.env': 'mine\n', 'b.txt': 'mine\n' });
    const dropping = await run(folder, 'git reset -q --hard HEAD~; echo 4 > four');
    await assert.rejects(merge(folder, dropping), /undone your uncommitted work in b\.txt;/);
    await server.resume(dropping, { prompt: 'echo run > b.txt' });
    assertHas(await merge(folder, dropping), { commit: null });
    assert.deepEqual(['local.env', 'b.txt'].map(read), ['mine\n', 'run\n']);
    assert.equal(here('show', 'refs/subagentd/before-merge:b.txt'), 'mine');

    fs.rmSync(`${folder}/four`);
    await server.resume(dropping, { prompt: 'echo 6 > six' });
    await merge(folder, dropping);
    assert.deepEqual(has('four', 'six', 'local.env'), [true, true, true]);
  });

  test(`${name} copies out the ignored files that come after one whose place is taken`, async () => {
    const writes = ['ignored-a/x', 'ignored-b'].map((path) => call('write', { path, content: 'run\n' }));
    const [{ server }, { folder, write, read }] = [await world(script(...writes, say('ok'))), laptop()];
    const { run, merge } = connect(server);
    write({ 'ignored-a': 'mine\n' });
    assertHas(await merge(folder, await run(folder, 'Write')), { not_copied: ['ignored-a/x'] });
    assert.deepEqual(['ignored-a', 'ignored-b'].map(read), ['mine\n', 'run\n']);
  });

  test(`${name} leaves out a nested repository, and refuses a checkout that the server could not use`, async () => {
    const [{ server }, { folder, here, write, remote }] = [await world(shell), laptop()];
    const { run } = connect(server);
    write({ 'nested/x': '', 'new.txt': '' });
    here('init', '-q', 'nested');
    fs.symlinkSync(remote.folder, `${folder}/ignored-link`);
    here('remote', 'set-url', 'origin', 'ignored-link');
    assertHas(await run(folder, 'ls -d n*'), { result: 'new.txt', repo: { url: remote.url } });

    const [shallow, long] = [scratch(), scratch({ 'a.txt': '' })];
    git(shallow, 'clone', '-q', '--depth=1', `file://${folder}`, '.');
    await assert.rejects(run(shallow, 'ls', true), /git fetch --unshallow/);
    git(long, 'init', '-q', '--object-format=sha256');
    commitAll(long);
    await assert.rejects(run(long, 'ls', true), /SHA-256/);
  });

  test(`${name} names the remote as the server knows it, and sends no credential`, async () => {
    const { folder, here, remote } = laptop();
    const url = await servePrivately(remote.folder, 'token-0123456789');
    const config = { remotes: { work: { url: new URL(url).origin, token_env: 'FORGE' } } };
    const { server } = await world(shell, { config, env: { FORGE: 'token-0123456789' } });
    for (const written of [`git@127.0.0.1:${new URL(url).pathname.slice(1)}`, url.replace('//', '//ann:hunter2@')]) {
      here('remote', 'set-url', 'origin', written);
      assertHas(await connect(server).run(folder, 'cat unpushed.txt'), { result: 'unpushed', repo: { url } });
    }
  });
}

test("a merge does not fast-forward to a history with other files than the run's", async () => {
  const [{ server }, { folder, read }] = [await world(shell), laptop()];
  const client = createClient({ url: server.url, token: TOKEN });
  const done = await jsonOf(server, ['run', `echo 1 > b.txt; ${COMMIT} -am One; echo 2 > b.txt`], afar(folder));
  const lying = async (method, params) => ({ ...(await client.call(method, params)), history: done.repo.sent.head });
  await mergeIntoCheckout({ call: lying }, done.id, folder);
  assert.equal(read('b.txt'), '2\n');
});

test('a run works in place only in a folder that is given to the server, and a member needs a shared remote or none', async () => {
  const [{ server, cwd }, { folder, remote }] = [await world(shell), laptop()];
  const member = async (root) => (await server.post('/tokens', { owner: 'ann', roots: [root] })).token;
  const [inside, outside] = [afar(folder, await member(folder)), afar(folder, await member(cwd))];
  const where = async (options, ...flags) => (await jsonOf(server, ['run', 'ls', ...flags], options)).cwd;
  assert.equal(await where({ cwd: folder }), folder);
  assert.equal(await where({ cwd: folder }, '--send'), '.');
  assert.equal(await where(afar(folder), '--in-place'), folder);
  assert.equal(await where(inside), folder);
  assert.match(await failureOf(server, ['run', 'ls'], outside), /under no remote that is shared.*--no-remote/);
  assert.equal(await where(outside, '--no-remote'), '.');

  const schedule = await jsonOf(server, ['schedule', 'create', '1h', 'ls'], afar(`${folder}/sub`));
  assert.deepEqual([schedule.spawn.repo, schedule.spawn.cwd], [{ url: remote.url, ref: 'main' }, 'sub']);

  const alone = scratch({ 'a.txt': 'a\n' });
  commitAll(alone);
  assert.equal(await where(afar(alone)), alone);
  const options = { ...outside, cwd: alone };
  const done = await jsonOf(server, ['run', 'echo run >> a.txt'], options);
  assert.match(await failureOf(server, ['publish', done.id], options), /sent with no remote/);
  await jsonOf(server, ['merge', done.id], options);
  assert.equal(git(alone, 'show', 'HEAD:a.txt'), 'a\nrun');
});

test('a publish pushes the unpushed commits and the changes of the run, and never the uncommitted work', async () => {
  const [{ server }, { folder, write, remote }] = [await world(shell), laptop()];
  write({ 'a.txt': LINES.replace('1', 'mine'), 'notes.txt': 'private\n' });
  const done = await jsonOf(server, ['run', '--publish=fix', 'sed -i s/9/run/ a.txt'], afar(folder));
  const there = (...args) => git(remote.folder, ...args);
  assert.equal(there('log', '--format=%s', 'fix'), 'Update a.txt\nUnpushed\nStart');
  assert.equal(there('show', 'fix:a.txt'), LINES.replace('9', 'run').trim());
  assert.doesNotMatch(there('rev-list', '--objects', '--all'), /notes/);
  assertHas(await server.post(`/runs/${done.id}/publish`), { commit: done.published.commit });

  const again = await server.resume(done, { prompt: 'echo more >> notes.txt' });
  assertHas(again, { error: { code: 'publish_failed' } });
  assert.match(again.error.message, /notes\.txt build on the uncommitted work/);
  assert.equal(there('rev-parse', 'fix'), done.published.commit);
});

test('what was sent outlasts the disk, is in a backup, and goes with the last run that needs it', async () => {
  const [{ server }, { folder, write, read }] = [await world(shell), laptop()];
  write({ large: randomBytes(5 << 20) });
  const done = await jsonOf(server, ['run', 'wc -c < large > b.txt'], afar(folder));
  assert.equal(done.repo.sent.uploads.length, 2);
  const [file, database] = [`${scratch()}/backup.tar`, await freshDatabase()];
  assert.equal(await server.cli(['backup', file]).finished, 0);
  const restored = await Server.prepare({ env: { DATABASE_URL: database.url } });
  assert.equal(await restored.cli(['restore', file]).finished, 0);
  await jsonOf(await restored.start(), ['merge', done.id], afar(folder));
  assert.equal(read('b.txt'), `${5 << 20}\n`);
  await restored.delete(`/runs/${done.id}?purge=true`);
  assert.equal(await database.sql('select count(*) from uploads'), '0');

  const fork = await server.post(`/runs/${done.id}/fork`, { prompt: 'true', wait_s: 60 });
  await server.delete(`/runs/${done.id}?purge=true`);
  await server.delete(`/runs/${fork.id}`);
  assertHas(await server.resume(fork, { prompt: 'wc -c < large' }), { result: `${5 << 20}` });
});

test('what is sent is checked: its form, its size, its owner and its objects', async () => {
  const [{ server, cwd, run, database }, { folder, here, remote }] = [await world(shell), laptop()];
  const feed = (input, ...args) => execFileSync('git', args, { cwd: folder, input, env: { PATH: process.env.PATH } });
  const upload = async (bytes) => (await server.post('/uploads', { data: bytes.toString('base64') })).id;
  const packed = (revisions) => upload(feed(revisions, 'pack-objects', '-q', '--revs', '--stdout'));
  const from = (sent) => run({ prompt: 'ls', cwd: undefined, repo: { url: remote.url, sent } });
  const [head, uploads] = [here('rev-parse', 'HEAD'), [await packed('HEAD\n^HEAD~\n')]];

  await refused(server.post('/uploads', { data: '?' }), 'invalid_request');
  await refused(upload(Buffer.alloc((4 << 20) + 1)), 'too_large');
  await refused(from({ head: '--all' }), 'invalid_request');
  await refused(from({ head, branch: 'a\nb' }), 'invalid_request');
  await refused(from({ head, uploads: Array(17).fill(uploads[0]) }), 'too_large');
  await refused(run({ cwd: undefined, repo: {} }), 'invalid_request');
  const repo = { sent: { head, uploads } };
  await refused(server.post('/schedules', { schedule: '1h', spawn: { prompt: 'ls', repo } }), 'invalid_request');
  const other = server.as((await server.post('/tokens', { owner: 'bob', roots: [cwd] })).token);
  await refused(other.post('/runs', { prompt: 'ls', repo }), 'not_found');

  const tree = String(feed(`040000 tree ${here('rev-parse', 'HEAD:sub')}\t.git\n`, 'mktree')).trim();
  const malformed = here('commit-tree', '-m', 'Malformed', tree);
  for (const sent of [
    { head, uploads: [await upload(Buffer.from('no pack'))] },
    { head: malformed, uploads: [await packed(`${malformed}\n`)] },
    { head, uploads, uncommitted: here('rev-parse', 'HEAD~') },
    { head },
  ]) {
    assertHas(await from(sent), { error: { code: 'remote_failed' }, worktree: null });
  }

  const blob = String(feed(Buffer.alloc(1 << 20), 'hash-object', '-w', '--stdin')).trim();
  const copies = Array.from({ length: 1100 }, (_, name) => `100644 blob ${blob}\t${name}\n`).join('');
  const huge = here('commit-tree', '-m', 'Huge', String(feed(copies, 'mktree')).trim());
  assert.match((await from({ head: huge, uploads: [await packed(`${huge}\n`)] })).error.message, /over 1 GiB more/);

  // These are as a refused spawn leaves them. Compressed, they take little room.
  await database.sql(`
    alter table uploads alter content set storage extended;
    insert into uploads (id, owner, clone_ids, content)
      values (gen_random_uuid(), 'bob', array[gen_random_uuid()], repeat('x', 4 << 20)::bytea);
    insert into uploads (id, owner, clone_ids, content)
      select gen_random_uuid(), owner, clone_ids, content from uploads, generate_series(2, 256) where owner = 'bob'`);
  await refused(other.post('/uploads', { data: 'AAAA' }), 'too_large');
});
