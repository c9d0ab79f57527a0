// The variables and secrets that commands get.
import assert from 'node:assert/strict';
import {
  assertHas,
  bash,
  call,
  never,
  refused,
  say,
  scratch,
  script,
  test,
  workbench,
  world,
} from '../support/index.mjs';

const VALUE = 'ghp_0123456789abcdef';
const BOT = { config: { secrets: { GITHUB_TOKEN: { env: 'BOT_TOKEN', owners: ['ci'] } } }, env: { BOT_TOKEN: VALUE } };

test("commands get the allowed variables and the spawn's, and none of the server's own", async () => {
  const everywhere = { LANG: 'C.UTF-8', JAVA_HOME: '/opt/java', PASSED: 'yes' };
  const unconfined = { CARGO_HOME: '/opt/cargo', no_proxy: 'localhost' };
  const env = { ...everywhere, ...unconfined, UNLISTED: 'no', ...BOT.env };
  const sandbox = { mode: 'off', pass_env: ['PASSED'] };
  const { useWith, server } = await workbench({ env, config: { ...BOT.config, sandbox } });
  const seenIn = async (mode) => {
    const [{ text }] = await useWith({ sandbox: mode, env: { MINE: '$(id) "quoted"' } }, bash('env'));
    const seen = Object.fromEntries(text.split('\n').map((line) => line.split(/=(.*)/)));
    assertHas(seen, { ...everywhere, MINE: '$(id) "quoted"', UNLISTED: undefined, BOT_TOKEN: undefined });
    assert.deepEqual(
      Object.keys(seen).filter((name) => /SUBAGENTD|DATABASE|KEY|TOKEN/.test(name)),
      [],
    );
    return seen;
  };
  assertHas(await seenIn('off'), { ...unconfined, PATH: process.env.PATH, HOME: server.userHome });
  const { PATH, HOME, CARGO_HOME = HOME } = await seenIn('workspace');
  assert.ok(PATH.split(':').includes('/usr/bin'), PATH);
  for (const own of [HOME, CARGO_HOME]) assert.ok(own.startsWith(`${server.home}/`), own);
});

test('a variable that no process could have is refused', async () => {
  const { spawn } = await world(never);
  for (const env of [{ 'A=B': 'c' }, { '': 'c' }, { A: 'b\0c' }])
    await refused(spawn({ env }), 'invalid_request', /env/);
  await refused(spawn({ env: { BIG: 'x'.repeat(200_000) } }), 'too_large', /"BIG".*128 KiB/);
  const many = Object.fromEntries([...'ABCDEFGHIJK'].map((name) => [name, 'x'.repeat(100_000)]));
  await refused(spawn({ env: many }), 'too_large', /1 MiB in all/);
});

test('a command starts with the largest variables that are accepted', async () => {
  const { run } = await world(script(bash('echo ${#A}'), ({ results }) => say(results[0].trim())));
  const value = 'x'.repeat((128 << 10) - 'A=\0'.length);
  assertHas(await run({ env: Object.fromEntries([...'ABCDEFG'].map((name) => [name, value])) }), {
    result: `${value.length}`,
  });
});

test('a command gets a secret, whose value is masked in every output and stored nowhere', async () => {
  const commands = [
    bash('printf %s "$GITHUB_TOKEN" > file; echo "before $GITHUB_TOKEN after"'),
    bash('printf %s "${GITHUB_TOKEN:0:9}"; sleep 0.2; printf %s "${GITHUB_TOKEN:9}"'),
    call('read', { path: 'file' }),
    call('grep', { pattern: 'ghp' }),
  ];
  const { useWith, server, model, database, read } = await workbench(BOT);
  const stream = await server.events();
  const [echoed] = await useWith({ secrets: ['GITHUB_TOKEN'] }, ...commands);
  await stream.first('run.finished');
  assert.equal(read('file'), VALUE);
  assert.match(echoed.text, /before .+ after/);
  for (const shown of [JSON.stringify([model.last.body, stream.list]), stream.deltas('tool_output'), server.log])
    assert.ok(!shown.includes(VALUE), shown);
  assert.ok(!(await database.holds(VALUE)));
});

test('a run still has its variables and secrets after a restart, also a secret that is kept in a file', async () => {
  const file = `${scratch({ secret: `${VALUE}\n` })}/secret`;
  const { run, server, read } = await world(
    script(say('first'), bash('printf %s "$MINE:$FILED" > seen'), say('second')),
    { config: { secrets: { FILED: { file } } } },
  );
  const done = await run({ env: { MINE: 'mine' }, secrets: ['FILED'] });
  await server.restart();
  await server.resume(done);
  assert.equal(read('seen'), `mine:${VALUE}`);
});

test('a secret is for its owners and admins alone', async () => {
  const { server, spawn, cwd } = await world(script(say('ok')), {
    ...BOT,
    config: { secrets: { ...BOT.config.secrets, ADMINS: { env: 'BOT_TOKEN' } } },
  });
  const spawnAs = async (owner, secret) => {
    const { token } = await server.post('/tokens', { owner, roots: [cwd] });
    return server.as(token).post('/runs', { prompt: 'Go.', cwd, secrets: [secret] });
  };
  assertHas(await spawnAs('ci', 'GITHUB_TOKEN'), { owner: 'ci' });
  await refused(spawnAs('guest', 'GITHUB_TOKEN'), 'forbidden');
  await refused(spawnAs('ci', 'ADMINS'), 'forbidden');
  await refused(spawn({ secrets: ['MISSING'] }), 'invalid_request', /MISSING/);
});
