// `subagentd run`, `start` and `shutdown`.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import {
  Server,
  afterTest,
  agentFile,
  alive,
  assertHas,
  bash,
  binary,
  byPrompt,
  call,
  count,
  freePort,
  freshDatabase,
  gate,
  httpError,
  never,
  say,
  scratch,
  script,
  sleeper,
  startModel,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

/** @import { Env, Script } from '../support/types.js' */

/**
 * A machine where no server runs yet, and one key is in the environment.
 * @param {Script} reply
 * @param {Env} [env]
 */
async function newcomer(reply, env) {
  const model = await startModel(reply);
  const provider = { ANTHROPIC_API_KEY: 'first-key', ANTHROPIC_BASE_URL: model.url };
  const machine = await Server.prepare({
    config: { cluster: { drain_s: 0 } },
    env: { ...provider, SUBAGENTD_TOKEN: undefined, DATABASE_URL: (await freshDatabase()).url, ...env },
  });
  afterTest(() => void execFileSync(binary, ['shutdown'], { env: machine.env }));
  /** @type {(args: string[], env?: Env) => Promise<{ status: unknown, stdout: string, stderr: string }>} */
  const cli = async (args, env) => {
    const command = machine.cli(args, { env: { SUBAGENTD_URL: undefined, ...env } });
    return { status: await command.finished, stdout: command.stdout, stderr: command.stderr };
  };
  const pid = () => JSON.parse(fs.readFileSync(`${machine.home}/server.json`, 'utf8')).pid;
  return { model, machine, cli, pid };
}

test('run works in the current folder, with activity on stderr and only the answer on stdout', async () => {
  const { server, cwd, model } = await world(
    script(call('read', { path: 'note.txt' }, { text: 'Looking.' }), say('Plum.')),
    {
      files: { 'note.txt': 'The word is plum' },
    },
  );
  const run = server.cli(['run', 'Which', 'word?'], { cwd });
  assert.deepEqual([await run.finished, run.stdout], [0, 'Plum.\n']);
  assert.match(run.stderr, /Looking\.\n> read note\.txt\n.*The word is plum\nCompleted: 2 turns, 1 tool call/);
  assert.deepEqual(model.last.prompts, ['Which word?']);
});

test('run takes an agent, a model and a prompt from stdin, and prints JSON', async () => {
  const { server, cwd, model } = await world(script(say('ok')), { files: { '.claude/agents/poet.md': agentFile() } });
  const run = server.cli(['run', '--agent', 'poet', '--model', 'local/other', '--json', '-'], {
    cwd,
    input: 'Two\nlines',
  });
  assert.equal(await run.finished, 0);
  assertHas(JSON.parse(run.stdout), { agent: 'poet', model: 'local/other', result: 'ok', background: false });
  assert.deepEqual(model.last.prompts, ['Two\nlines']);
});

test('run --detach prints the id of a run that goes on', async () => {
  const answer = gate();
  const { server } = await world(script(answer.hold(say('later'))));
  const run = server.cli(['run', '--detach', 'Go.']);
  assert.equal(await run.finished, 0);
  answer.open();
  assertHas(await server.result({ id: run.stdout.trim() }), { result: 'later', background: true });
});

test('run fails, and says why, for a run that fails and for one that is refused', async () => {
  const { server } = await world(script(httpError(401, { message: 'invalid x-api-key' })));
  /** @type {[string[], Env, RegExp][]} */
  const failures = [
    [['Go.'], {}, /ended as error.*invalid x-api-key.*\n.*subagentd doctor/],
    [['--agent', 'nobody', 'Go.'], {}, /general-purpose/],
    [[' '], {}, /prompt is blank/],
    [['Go.'], { SUBAGENTD_TOKEN: 'wrong' }, /does not accept the token.*SUBAGENTD_TOKEN/],
    [['Go.'], { SUBAGENTD_URL: `127.0.0.1:${await freePort()}` }, /no server answers at http:/],
  ];
  for (const [args, env, message] of failures) {
    const run = server.cli(['run', ...args], { env });
    assert.deepEqual([await run.finished, run.stdout], [1, '']);
    assert.match(run.stderr, message);
  }
});

test("control sequences in an agent's text are never printed", async () => {
  const text = 'a\x1b[2Jb\x1b]0;title\x07c\x9b\r\bd';
  const { server } = await world(script(call('read', { path: text }, { text }), say(text)));
  const [plain, json] = [server.cli(['run', 'Go.']), server.cli(['run', '--json', 'Go.'])];
  assert.deepEqual([await plain.finished, await json.finished], [0, 0]);
  assert.doesNotMatch(plain.log + json.log, /[^\P{Cc}\n]/u);
  assert.match(plain.stdout, /^abc/);
  assert.equal(JSON.parse(json.stdout).result, text);
});

test('Ctrl-C stops the run and its command', async () => {
  const { command, running } = sleeper();
  const { server, cwd } = await world(script(bash(command)));
  const run = server.cli(['run', 'Go.'], { cwd });
  await until('the command to start', running);
  run.signal('SIGINT');
  assert.equal(await run.finished, 130);
  assertHas((await server.get('/runs')).items[0], { outcome: 'cancelled' });
  assert.ok(!running());
});

test('run follows its run through a restart of the server, and repeats nothing', async () => {
  const answer = gate();
  const { server, cwd, model } = await world(script(call('ls'), answer.hold(say('Still here.'))), {
    config: { cluster: { lease_s: 2 } },
  });
  const run = server.cli(['run', 'Go.'], { cwd });
  await model.asked(2);
  await until('the call to be shown', () => run.stderr.includes('> ls'));
  await server.restart();
  answer.open();
  assert.deepEqual([await run.finished, run.stdout, count(run.stderr, '> ls')], [0, 'Still here.\n', 1]);
  assert.equal((await server.get('/runs')).items.length, 1);
});

test('with no provider, run starts nothing and shows the ways to set one up', async () => {
  const { machine, cli } = await newcomer(never, { ANTHROPIC_API_KEY: '', ANTHROPIC_BASE_URL: undefined });
  const { status, stderr } = await cli(['run', 'Go.']);
  assert.equal(status, 1);
  assert.match(stderr, /ANTHROPIC_API_KEY[^]*OLLAMA_HOST[^]*scripts\/local-model/);
  assert.deepEqual(fs.readdirSync(machine.home), ['config.toml']);
});

test('one key is enough: run starts a server in an empty folder, and shutdown stops it', async () => {
  const { machine, cli, pid } = await newcomer(script(say('Hello.')), { DATABASE_URL: undefined });
  const first = await cli(['run', 'Go.']);
  assertHas(first, { status: 0, stdout: 'Hello.\n' });
  assert.match(first.stderr, /Starting a server in the background/);

  const client = machine.as(fs.readFileSync(`${machine.home}/token`, 'utf8').trim());
  const { cwd } = await client.post('/runs', { prompt: 'Go.', wait_s: 30 });
  assert.ok(cwd !== machine.userHome && fs.readdirSync(cwd).length === 0, cwd);

  const server = pid();
  assertHas(await cli(['shutdown', '--json']), { status: 0, stdout: `{"stopped":${server}}\n` });
  await until('the server to be gone', () => !alive(server));
  assertHas(await cli(['shutdown']), { status: 0, stdout: 'No server is running in this home\n' });
});

test('start prints the URL of a server that answers, and starts it only once', async () => {
  const { machine, cli } = await newcomer(never);
  const first = await cli(['start']);
  assertHas(first, { status: 0, stdout: `${machine.url}\n` });
  assert.ok(await machine.ready());
  const second = await cli(['start', '--json']);
  assert.deepEqual([JSON.parse(second.stdout), second.stderr], [{ url: machine.url, home: machine.home }, '']);
});

test('a command that only looks starts no server, and says how to', async () => {
  const { machine, cli } = await newcomer(never);
  const { status, stderr } = await cli(['ps']);
  assert.deepEqual([status, fs.readdirSync(machine.home)], [1, ['config.toml']]);
  assert.match(stderr, /no server is running.*subagentd start/);
});

test('doctor judges the key of this shell, where run would restart the server for it', async () => {
  const { cli } = await newcomer(never);
  assertHas(await cli(['start']), { status: 0 });
  assert.match((await cli(['doctor'])).stdout, /^ok +server +answers/);
  const { stdout } = await cli(['doctor'], { ANTHROPIC_API_KEY: 'second-key' });
  assert.match(stdout, /^warn +server .*other provider variables[^]*ok +providers +anthropic answers/);
});

test('commands that start together share one server', async () => {
  const { cli } = await newcomer(script(say('ok')));
  const runs = await times(4, () => cli(['run', 'Go.']));
  for (const run of runs) assert.equal(run.status, 0, run.stderr);
  assert.equal(runs.filter((run) => run.stderr.includes('Starting a server')).length, 1);
});

test('a new key restarts an idle server, but not a busy one, and no key restarts none', async () => {
  const { model, cli } = await newcomer(byPrompt({ Hang: never }));
  /** @param {string | undefined} key */
  const keyUsedWith = async (key) => {
    const run = await cli(
      ['run', 'Go.'],
      key ? { ANTHROPIC_API_KEY: key } : { ANTHROPIC_API_KEY: '', ANTHROPIC_BASE_URL: '' },
    );
    assert.equal(run.status, 0, run.stderr);
    return model.last.headers['x-api-key'];
  };
  assert.equal(await keyUsedWith('first-key'), 'first-key');
  assertHas(await cli(['team', 'create', 'resting']), { status: 0 });
  assert.equal(await keyUsedWith('second-key'), 'second-key');
  assert.equal(await keyUsedWith(undefined), 'second-key');
  await cli(['run', '--detach', 'Hang.'], { ANTHROPIC_API_KEY: 'second-key' });
  await model.asked(4);
  assert.equal(await keyUsedWith('third-key'), 'second-key');
});

test('run leaves a server that the user started as it is, and shutdown stops that one too', async () => {
  const { server } = await world(script(say('ok')));
  const env = { SUBAGENTD_URL: undefined, LOCAL_KEY: 'another-key' };
  assert.equal(await server.cli(['run', 'Go.'], { env }).finished, 0);
  assert.ok(server.program.running);
  assert.equal(await server.cli(['shutdown'], { env }).finished, 0);
  assert.equal(await server.program.ended, 0);
});

test('run says why the server did not start', async () => {
  const { cli, model } = await newcomer(never);
  const noDatabase = await cli(['run', 'Go.'], {
    DATABASE_URL: 'nonsense',
    SUBAGENTD_HOME: scratch(),
    SUBAGENTD_LISTEN: `127.0.0.1:${await freePort()}`,
  });
  assert.equal(noDatabase.status, 1);
  assert.match(noDatabase.stderr, /did not start[^]*DATABASE_URL/);
  const portTaken = await cli(['run', 'Go.'], { SUBAGENTD_LISTEN: new URL(model.url).host });
  assert.equal(portTaken.status, 1);
  assert.match(portTaken.stderr, /is held by something.*SUBAGENTD_LISTEN/);
});
