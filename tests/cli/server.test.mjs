// The commands about a server as a whole, and the help of them all.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import {
  PRICED,
  Server,
  afterTest,
  agentFile,
  assertHas,
  failureOf,
  freePort,
  freshDatabase,
  jsonOf,
  listen,
  never,
  refused,
  say,
  scratch,
  script,
  stdoutOf,
  test,
  world,
} from '../support/index.mjs';

const AGENTS = {
  '.pi/agents/poet.md': agentFile('tools: read', 'You rhyme.'),
  '.pi/agents/broken.md': '---\ndescription: Never closed\n',
};
const ALONE = { env: { SUBAGENTD_URL: undefined } };

/** A provider that lists its models to one key, and answers 401 to any other. */
async function providerFor(key) {
  const provider = http.createServer(({ url, headers }, response) => {
    response.writeHead(url !== '/v1/models' ? 404 : headers['x-api-key'] === key ? 200 : 401).end('{}');
  });
  afterTest(() => provider.close().closeAllConnections());
  return `http://127.0.0.1:${await listen(provider)}`;
}

test("agents lists the folder's agents and its broken files, and shows one", async () => {
  const { server, cwd } = await world(never, { files: AGENTS });
  const list = server.cli(['agents'], { cwd });
  assert.equal(await list.finished, 0);
  assert.match(list.stdout, /poet +project +- +A test agent\n[^]*Explore +builtin/);
  assert.match(list.stderr, /warning: .*broken\.md/);
  assert.deepEqual(await jsonOf(server, ['agents', 'ls'], { cwd }), await server.get(`/agents?cwd=${cwd}`));
  assert.match(await stdoutOf(server, ['agents', 'show', 'poet'], { cwd }), /Tools +read\n[^]*You rhyme\./);
  assertHas(await jsonOf(server, ['agents', 'POET'], { cwd }), { name: 'poet' });
});

test('usage sums every scope, by what is asked for, and models lists the prices', async () => {
  const usage = { input: 1000, output: 1000 };
  const { server, run } = await world(script(say('ok', { usage })), { config: PRICED });
  await run();
  await run({ agent: 'Explore', scope: 'editor' });
  assert.match(
    await stdoutOf(server, ['usage', '--by', 'agent']),
    /Explore .* 2000 +\$0\.02\n[^]*total .* 4000 +\$0\.04/,
  );
  const totals = async (...args) =>
    (await jsonOf(server, ['usage', '--by', 'model', ...args])).items.map((it) => it.usage.total);
  assert.deepEqual(await totals('--since', '1h'), [4000]);
  assert.deepEqual(await totals('--scope', 'editor'), [2000]);
  assert.deepEqual(await totals('--until', '2001-02-03'), []);
  assert.match(await stdoutOf(server, ['models']), /local\/scripted \(default\) .* \$3\.00 +\$15\.00/);
});

test('token makes a token that works, lists it without its secret, and revokes it', async () => {
  const { server, cwd } = await world(script(say('ok')));
  const secret = (await stdoutOf(server, ['token', 'create', 'ci', '--max-cost-per-day', '5'], { cwd })).trim();
  const asMember = { cwd, env: { SUBAGENTD_TOKEN: secret } };
  assert.deepEqual((await jsonOf(server, ['ps'], asMember)).items, []);
  assert.match(await failureOf(server, ['token'], asMember), /needs the role admin/);
  assert.match(await stdoutOf(server, ['doctor'], asMember), /an admin's token/);

  assert.match(await failureOf(server, ['token', 'create']), /name the member/);

  const [token] = (await jsonOf(server, ['token', 'list'])).items;
  assertHas(token, { owner: 'ci', role: 'member', roots: [cwd], max_cost_usd_per_day: 5 });
  await stdoutOf(server, ['token', 'revoke', token.id.slice(-8)]);
  const table = await stdoutOf(server, ['token']);
  assert.ok(/ci +member +revoked/.test(table) && !table.includes(secret), table);
  assert.match(await failureOf(server, ['ps'], asMember), /does not accept the token/);
  assertHas(await jsonOf(server, ['token', 'create', '--owner', 'eve', '--role', 'viewer']), {
    owner: 'eve',
    roots: [],
  });
});

test("doctor has a running server check itself, whatever this shell's variables are", async () => {
  const { server, cwd, write, postgres, model } = await world(never, { postgres: 'own' });
  const options = { cwd, env: { LOCAL_KEY: undefined, DATABASE_URL: 'nonsense' } };
  const { ok, items } = await jsonOf(server, ['doctor'], options);
  const topics = [...new Set(items.map(({ topic }) => topic))];
  assert.deepEqual([ok, topics], [true, ['server', 'database', 'sandbox', 'providers', 'agents', 'runners', 'git']]);
  assert.equal(model.requests.length, 0);

  write(AGENTS);
  await postgres.crash();
  const report = await failureOf(server, ['doctor'], options);
  assert.match(report, /FAIL +database .*\n +Start Postgres[^]*FAIL +agents .*broken\.md[^]*2 problems to fix/);
});

test('doctor and a refused write say that the disk under Postgres is full, until there is room', async () => {
  const { server, cwd, database, spawn } = await world(never);
  await database.sql(`
    create function no_room() returns trigger language plpgsql as 'begin raise disk_full; end';
    create trigger no_room before insert on entries for each row execute function no_room()`);
  await refused(spawn(), 'unavailable', /disk is full/);
  assert.match(await failureOf(server, ['doctor'], { cwd }), /FAIL +database +Postgres's disk is full\n +Make room/);
  await database.sql('drop function no_room cascade');
  await spawn();
  assertHas(await jsonOf(server, ['doctor'], { cwd }), { ok: true });
});

test('with no server, doctor names each fault and its fix, and starts nothing', async () => {
  const machine = await Server.prepare({ env: { ANTHROPIC_BASE_URL: await providerFor('the-right-key') } });
  const doctor = (env) => ({ env: { ...ALONE.env, ANTHROPIC_API_KEY: 'the-right-key', ...env } });
  assert.match(await stdoutOf(machine, ['doctor'], doctor()), /none is running[^]*private Postgres[^]*Ready/);
  assert.match(
    await stdoutOf(machine, ['doctor'], doctor({ DATABASE_URL: (await freshDatabase()).url })),
    /answers at/,
  );

  const nowhere = `127.0.0.1:${await freePort()}`;
  for (const [env, fault] of [
    [{ ANTHROPIC_API_KEY: '', ANTHROPIC_BASE_URL: '' }, /FAIL +providers .*\n +Set ANTHROPIC_API_KEY.*OLLAMA_HOST/],
    [{ ANTHROPIC_API_KEY: 'a-secret' }, /does not accept the key\n +Set ANTHROPIC_API_KEY/],
    [{ ANTHROPIC_BASE_URL: `http://${nowhere}` }, /FAIL +providers +anthropic: no answer/],
    [{ DATABASE_URL: `postgres://me:a-secret@${nowhere}/db` }, /FAIL +database .*\n.*DATABASE_URL/],
    [{ SUBAGENTD_URL: nowhere }, /FAIL +server +no server answers/],
  ]) {
    const report = await failureOf(machine, ['doctor'], doctor(env));
    assert.match(report, fault);
    assert.doesNotMatch(report, /a-secret/);
  }
  assert.deepEqual(fs.readdirSync(machine.home), ['config.toml']);
});

test('every command has help with an example, and completes in a shell', async () => {
  const machine = await Server.prepare();
  const commands = [...(await stdoutOf(machine, ['--help'])).matchAll(/^ {2}([a-z]+) {2,}\S/gm)].map(([, it]) => it);
  assert.ok(
    ['run', 'team', 'doctor', 'serve', 'completions'].every((name) => commands.includes(name)),
    `${commands}`,
  );
  for (const name of commands)
    assert.match(await stdoutOf(machine, [name, '--help']), new RegExp(`^\\w.*\n[^]*Examples:[^]*subagentd ${name}`));

  const file = `${scratch({ script: await stdoutOf(machine, ['completions', 'bash']) })}/script`;
  const complete = `. ${file}; COMP_WORDS=(subagentd ps --outc); COMP_CWORD=2; _subagentd subagentd --outc ps`;
  assert.equal(execFileSync('bash', ['-c', `${complete}; echo $COMPREPLY`], { encoding: 'utf8' }), '--outcome\n');
  assert.match(await stdoutOf(machine, ['completions'], { env: { SHELL: '/bin/zsh' } }), /^#compdef subagentd/);
  assertHas(await jsonOf(machine, ['completions', 'fish']), { shell: 'fish' });
});
