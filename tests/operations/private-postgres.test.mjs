// The Postgres that a server runs when it is given no DATABASE_URL.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  Program,
  Server,
  afterTest,
  alive,
  binary,
  freePort,
  onTerminal,
  parentOf,
  say,
  scratch,
  script,
  sendSignal,
  test,
  until,
  world,
  writeFiles,
} from '../support/index.mjs';

const isRoot = process.getuid?.() === 0;
const linuxOnly = { skip: process.platform !== 'linux' };

/** @param {Server} server */
const dataOf = (server) => `${server.env.SUBAGENTD_HOME}/postgres/data`;
/** @param {Server} server */
const pidFileOf = (server) => fs.readFileSync(`${dataOf(server)}/postmaster.pid`, 'utf8').split('\n');
/** @param {Server} server */
const postmasterOf = (server) => Number(pidFileOf(server)[0]);

/** A server with one finished run, and a check that the run is still there. */
async function withRun() {
  const { server, run } = await world(script(say('kept')), { postgres: 'private' });
  const done = await run();
  return { server, run, assertKept: async () => assert.equal((await server.result(done)).result, 'kept') };
}

test('it has no port, wants a password, is not root, and ends cleanly with the server', async () => {
  const server = await (await Server.prepare()).start();
  const [pid, , , , socket, host] = pidFileOf(server);
  assert.equal(host, '');
  for (const closed of [socket, dataOf(server), `${server.home}/postgres/password`]) {
    const { mode, uid } = fs.statSync(closed);
    assert.ok((mode & 0o077) === 0 && uid !== 0, closed);
  }
  assert.doesNotMatch(fs.readFileSync(`${dataOf(server)}/pg_hba.conf`, 'utf8'), /^[^#\n]*(trust|peer)/m);

  assert.equal(await server.kill('SIGTERM'), 0);
  assert.ok(!alive(Number(pid)) && !fs.existsSync(`${dataOf(server)}/postmaster.pid`));
});

test(
  'it keeps nothing in /dev/shm, where commands may write',
  async () => {
    const server = await (await Server.prepare()).start();
    assert.notDeepEqual(fs.readdirSync(`${dataOf(server)}/pg_dynshmem`), []);
  },
  linuxOnly,
);

test(
  'it starts under a server that was left with SIGCHLD blocked',
  async () => {
    const blocking = ['perl', '-MPOSIX', '-e', 'sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGCHLD)); exec @ARGV'];
    const server = await (await Server.prepare()).start(blocking);
    assert.ok(alive(postmasterOf(server)));
  },
  linuxOnly,
);

test('it ends when the server is killed', async () => {
  const server = await (await Server.prepare()).start();
  const postmaster = postmasterOf(server);
  await server.kill();
  await until('Postgres to end', () => !alive(postmaster));
});

test('a start right after kill -9 finds the runs', async () => {
  const { server, assertKept } = await withRun();
  for (let round = 0; round < 3; round += 1) await server.restart();
  await assertKept();
});

test('a Postgres that has lost its helper too is replaced', async () => {
  const { server, assertKept } = await withRun();
  const orphan = postmasterOf(server);
  server.freeze();
  sendSignal(parentOf(orphan), 'SIGKILL');
  await server.restart();
  await assertKept();
  assert.ok(!alive(orphan));
});

test(
  'a pid file whose number now belongs to another process is ignored',
  async () => {
    const { server, assertKept } = await withRun();
    const [, ...rest] = pidFileOf(server);
    await server.kill('SIGTERM');
    const { uid, gid } = fs.statSync(dataOf(server));
    const bystander = new Program('sleep', ['300'], { uid, gid, cwd: '/' });
    writeFiles(dataOf(server), { 'postmaster.pid': [bystander.pid, ...rest].join('\n') });
    await server.start();
    await assertKept();
    assert.ok(bystander.running);
  },
  linuxOnly,
);

test('it is started again when it dies', async () => {
  const { server, run, assertKept } = await withRun();
  const first = postmasterOf(server);
  sendSignal(first, 'SIGKILL');
  await until('a new Postgres', async () => postmasterOf(server) !== first && (await run()).outcome === 'completed');
  await assertKept();
});

test('a first start that is killed halfway does not spoil the next', async () => {
  const server = await Server.prepare();
  const first = server.cli(['serve']);
  await until('initdb to be at work', () => fs.existsSync(`${dataOf(server)}.new/PG_VERSION`));
  first.signal('SIGKILL');
  await server.start();
  assert.deepEqual((await server.get('/runs')).items, []);
});

test('a second server on the same home is refused, and harms nothing', async () => {
  const { server, assertKept } = await withRun();
  const second = server.cli(['serve', '--listen', `127.0.0.1:${await freePort()}`]);
  assert.equal(await second.finished, 1);
  assert.match(second.stderr, /another subagentd is using .* SUBAGENTD_HOME/);
  await assertKept();
});

test(
  'a home may be long, oddly named, and closed to other users',
  async () => {
    const server = await Server.prepare();
    const closed = scratch();
    fs.chmodSync(closed, 0o700);
    server.env.SUBAGENTD_HOME = path.join(closed, `a "b", $c é ${'x'.repeat(120)}`);
    server.env.SUBAGENTD_LISTEN = `127.0.0.1:${server.port}`;
    await server.start();
    await server.restart();
    const backup = server.cli(['backup', 'saved.tar']);
    assert.equal(await backup.finished, 0, backup.log);
  },
  linuxOnly,
);

test(
  'an ordinary user gets one too',
  async () => {
    const server = await Server.prepare();
    const nobody = { uid: 65534, gid: 65534 };
    const copy = `${scratch()}/subagentd`;
    fs.copyFileSync(binary, copy);
    fs.chownSync(server.home, nobody.uid, nobody.gid);
    const serve = new Program(copy, ['serve'], { ...nobody, env: server.env, cwd: server.userHome });
    await until('the server', () => !serve.running || server.ready());
    assert.ok(serve.running, serve.log);
    const postmaster = postmasterOf(server);
    afterTest(() => sendSignal(postmaster, 'SIGQUIT'));
    assert.deepEqual((await server.get('/runs')).items, []);
  },
  { skip: !isRoot && 'the other tests have shown it' },
);

/** A server that finds no Postgres for its data, and a folder with a stand-in for the package manager. */
async function lackingPostgres() {
  const server = await Server.prepare({ env: { SUBAGENTD_NO_DOWNLOAD: '1' } });
  writeFiles(dataOf(server), { PG_VERSION: '99\n' });
  const bin = scratch();
  fs.writeFileSync(`${bin}/apt-get`, '#!/bin/sh\necho "apt-get was told to $1"\n', { mode: 0o755 });
  return { server, bin };
}

test('data of a version that is not installed is left alone, and the error names the version', async () => {
  const { server } = await lackingPostgres();
  const serve = server.cli(['serve']);
  assert.equal(await serve.finished, 1);
  assert.match(serve.stderr, /needs Postgres 99.*(Install it|Have root run).*DATABASE_URL/);
  assert.deepEqual(fs.readdirSync(dataOf(server)), ['PG_VERSION']);
});

test('the package manager runs only after a yes at a terminal', async () => {
  const { server, bin } = await lackingPostgres();
  fs.writeFileSync(`${bin}/sudo`, '#!/bin/sh\n"$@"\n', { mode: 0o755 });
  const env = { PATH: `${bin}:${process.env.PATH}` };
  for (const [keys, agreed] of Object.entries({ 'y\n': true, 'n\n': false, '\n': false })) {
    const terminal = onTerminal(server, ['serve'], { env });
    await terminal.shows(/apt-get install -y --no-install-recommends postgresql-99` now\?/);
    terminal.type(keys);
    assert.equal(await terminal.status, 1);
    assert.equal(terminal.text().includes('apt-get was told to install'), agreed);
  }
  const unattended = server.cli(['serve'], { env, input: 'y\n' });
  assert.equal(await unattended.finished, 1);
  assert.doesNotMatch(unattended.log, /was told to/);
});

test(
  'a user with no sudo is told what root has to run',
  async () => {
    const { server, bin } = await lackingPostgres();
    const serve = server.cli(['serve'], { env: { PATH: bin } });
    assert.equal(await serve.finished, 1);
    assert.match(
      serve.stderr,
      /Have root run `apt-get update && apt-get install -y --no-install-recommends postgresql-99`/,
    );
  },
  { skip: isRoot && 'root needs no sudo' },
);
