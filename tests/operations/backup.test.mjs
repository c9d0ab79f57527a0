// `subagentd backup` and `subagentd restore`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  Server,
  agentFile,
  assertHas,
  byPrompt,
  freshDatabase,
  never,
  say,
  scratch,
  test,
  until,
  world,
  writeFiles,
} from '../support/index.mjs';

const SAVED_FILES = { 'agents/team/poet.md': agentFile(), 'agent-memory/admin/poet/MEMORY.md': 'Rhymes with plum.' };

/**
 * Runs a command that must end with `status`, and returns all that it printed.
 * @param {Server} server
 * @param {number} status
 * @param {string[]} args
 */
async function expectExit(server, status, ...args) {
  const command = server.cli(args);
  assert.equal(await command.finished, status, command.log);
  return command.log;
}

/** @type {(server: Server, name: string) => string} */
const readHome = (server, name) => fs.readFileSync(`${server.home}/${name}`, 'utf8');

/**
 * A server with one ended run, and a backup that was made while it served.
 * @param {'shared' | 'private'} postgres
 */
async function backedUp(postgres = 'shared', { withLiveRun = false } = {}) {
  const made = await world(byPrompt({ Hang: never }, say('kept \0 é')), { postgres, config: { cluster: undefined } });
  writeFiles(made.server.home, SAVED_FILES);
  const done = await made.run();
  const live = withLiveRun && (await made.spawn({ prompt: 'Hang.' }));
  if (live) await made.model.asked(2);
  const file = `${scratch()}/backup.tar`;
  await expectExit(made.server, 0, 'backup', file);
  return { ...made, done, live, file };
}

for (const [from, to] of /** @type {const} */ ([
  ['private', 'outside'],
  ['shared', 'private'],
])) {
  test(`a backup of a serving ${from} database comes back whole in a new ${to} one`, async () => {
    const { server, model, done, live, file } = await backedUp(from, { withLiveRun: true });
    assert.equal(fs.statSync(file).mode & 0o777, 0o600);
    const DATABASE_URL = to === 'outside' ? (await freshDatabase()).url : undefined;
    const heir = await Server.prepare({ env: { DATABASE_URL, LOCAL_KEY: 'key' } });
    heir.env.SUBAGENTD_LISTEN = `127.0.0.1:${heir.port}`;
    fs.rmSync(`${heir.home}/config.toml`);

    await expectExit(heir, 0, 'restore', file);
    for (const name of ['config.toml', ...Object.keys(SAVED_FILES)])
      assert.equal(readHome(heir, name), readHome(server, name));
    await heir.start();
    assertHas(await heir.result(done), { outcome: 'completed', result: done.result, usage: done.usage });
    assertHas(await heir.result(live), { outcome: 'lost' });
    assert.equal(model.requests.length, 2);
    assertHas(await heir.resume(done, { prompt: 'More.', wait_s: 30 }), { outcome: 'completed', invocation: 2 });
  });
}

test('restore replaces data only with --force, and never under a live node', async () => {
  const { server, run, done, file } = await backedUp();
  await run();
  const elsewhere = await Server.prepare({ env: { DATABASE_URL: server.env.DATABASE_URL } });
  for (const place of [server, elsewhere])
    assert.match(await expectExit(place, 1, 'restore', '--force', file), /stop every node/);
  await server.kill('SIGTERM');
  assert.match(await expectExit(server, 1, 'restore', file), /already holds.*--force/);
  assert.equal((await (await server.start()).get('/runs')).items.length, 2);

  await server.kill('SIGTERM');
  writeFiles(server.home, { 'agents/team/poet.md': 'Edited since.' });
  await expectExit(server, 0, 'restore', '--force', file);
  assert.equal(readHome(server, 'agents/team/poet.md'), SAVED_FILES['agents/team/poet.md']);
  assert.equal(readHome(server, 'agents/team/poet.md.before-restore'), 'Edited since.');
  assertHas((await (await server.start()).get('/runs')).items, { length: 1, 0: { id: done.id } });
});

test('a home that has only been started once takes a restore, and keeps its own files', async () => {
  const { server, done, file } = await backedUp();
  const heir = await (await Server.prepare({ env: { DATABASE_URL: (await freshDatabase()).url } })).start();
  await heir.kill('SIGTERM');
  const settings = readHome(heir, 'config.toml');
  assert.match(await expectExit(heir, 0, 'restore', file), /config\.toml\.from-backup/);
  assert.deepEqual(
    [readHome(heir, 'config.toml'), readHome(heir, 'config.toml.from-backup')],
    [settings, readHome(server, 'config.toml')],
  );
  assert.equal((await (await heir.start()).result(done)).outcome, 'completed');
});

test('a file that is cut short, or is no backup, changes nothing', async () => {
  const { file } = await backedUp();
  const whole = fs.readFileSync(file);
  const heir = await Server.prepare();
  for (const content of [
    whole.subarray(0, 1024),
    whole.subarray(0, whole.length >> 1),
    whole.subarray(0, -2048),
    'notes',
  ]) {
    fs.writeFileSync(file, content);
    assert.match(await expectExit(heir, 1, 'restore', file), /cut short|not a file that/);
    assert.deepEqual(fs.readdirSync(heir.home), ['config.toml']);
  }
});

test('a restore that fails part of the way leaves the database as it was', async () => {
  const { server, run, file } = await backedUp();
  await run();
  await server.kill('SIGTERM');
  const bytes = fs.readFileSync(file);
  const dumpEnd = bytes.indexOf('home/config.toml');
  fs.writeFileSync(file, bytes.fill(0xff, dumpEnd - 1024, dumpEnd));
  assert.match(await expectExit(server, 1, 'restore', '--force', file), /database is unchanged/);
  assert.equal((await (await server.start()).get('/runs')).items.length, 2);
});

test('backup replaces an earlier backup, but no other file, and follows no link in memory', async () => {
  const { server, file } = await backedUp();
  const outside = scratch({ 'diary.txt': 'not for the backup' });
  fs.symlinkSync(`${outside}/diary.txt`, `${server.home}/agent-memory/admin/poet/link`);
  await expectExit(server, 0, 'backup', file);
  assert.ok(!fs.readFileSync(file).includes('not for the backup'));
  assert.match(await expectExit(server, 1, 'backup', `${outside}/diary.txt`), /is not a backup/);
  assert.equal(fs.readFileSync(`${outside}/diary.txt`, 'utf8'), 'not for the backup');
});

test('backup works on a private database whose server is stopped, and refuses a home that has none', async () => {
  const server = await Server.prepare();
  assert.match(await expectExit(server, 1, 'backup', 'saved.tar'), /has no database/);
  await (await server.start()).kill('SIGTERM');
  assert.match(await expectExit(server, 0, 'backup', 'saved.tar'), /Saved .*saved\.tar/);
  assert.ok(!fs.existsSync(`${server.home}/postgres/data/postmaster.pid`));
});

test('a backup that is killed leaves nothing behind, and the earlier one whole', async () => {
  const { server, file } = await backedUp();
  const [earlier, large] = [fs.readFileSync(file), `${server.home}/agents/large`];
  fs.writeFileSync(large, '');
  fs.truncateSync(large, 2 ** 32);
  const command = server.cli(['backup', file]);
  const descriptors = `/proc/${command.pid}/fd`;
  await until('the large file to be saved', () =>
    fs.readdirSync(descriptors).some((name) => fs.readlinkSync(`${descriptors}/${name}`) === large),
  );
  command.signal('SIGKILL');
  await command.ended;
  assert.deepEqual([fs.readdirSync(path.dirname(file)), fs.readFileSync(file)], [['backup.tar'], earlier]);
});
