// Settings, and what a server keeps in its home.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  Server,
  assertHas,
  freePort,
  freshDatabase,
  refused,
  say,
  script,
  stdoutOf,
  test,
  until,
  world,
  writeFiles,
} from '../support/index.mjs';

/** @import { Env } from '../support/types.js' */

/** @param {Env} [env] */
const prepare = async (env) => Server.prepare({ env: { DATABASE_URL: (await freshDatabase()).url, ...env } });

test('a variable outranks the file, and keeps the rest of its table', async () => {
  const { run } = await world(script(say('ok')), {
    config: { limits: { max_turns: 9, max_duration_s: 50 } },
    env: { SUBAGENTD_LIMITS__MAX_TURNS: '4', SUBAGENTD_PORT: 'tcp://not-a-setting' },
  });
  assertHas((await run()).limits, { max_turns: 4, max_duration_s: 50, queue_timeout_s: 86_400 });
});

test('a flag outranks a variable', async () => {
  const server = await prepare({ SUBAGENTD_LISTEN: `127.0.0.1:${await freePort()}` });
  server.cli(['serve', '--listen', `localhost:${server.port}`]);
  await until('the server to answer where the flag says', () => server.ready());
});

test("with port 0, the log and the home's commands have the port that was chosen", async () => {
  const server = await prepare();
  const program = server.cli(['serve', '--listen', '127.0.0.1:0']);
  const [url] = await until('the address', () => /(?<=serving at )http:[\d./:]+/.exec(program.log));
  assert.equal((await fetch(`${url}/readyz`)).status, 200);
  assert.equal((await stdoutOf(server, ['start'], { env: { SUBAGENTD_URL: undefined } })).trim(), url);
});

test('variables alone can define a provider', async () => {
  const { model, addNode, cwd } = await world(script(say('ok')));
  const node = await addNode({
    config: { providers: undefined, default_model: undefined },
    env: {
      SUBAGENTD_PROVIDERS__OTHER__API: 'anthropic',
      SUBAGENTD_PROVIDERS__OTHER__BASE_URL: model.baseUrl,
      SUBAGENTD_DEFAULT_MODEL: 'other/Team/Coder-2.5',
    },
  });
  const done = await node.post('/runs', { prompt: 'Go.', cwd, wait_s: 30 });
  assertHas(done, { outcome: 'completed', model: 'other/Team/Coder-2.5' });
});

test('the file loads as editors save it', async () => {
  const server = await prepare();
  const text = `# Réglages\r\nlisten = "127.0.0.1:${server.port}"\r\n`;
  const utf16 = () => Buffer.from(`\ufeff${text}`, 'utf16le');
  for (const saved of [`\ufeff${text}`, utf16(), utf16().swap16()]) {
    writeFiles(server.home, { 'config.toml': saved });
    await server.start();
    await server.kill();
  }
});

test('a mistake stops the start, and the error says where it is', async () => {
  /** @type {[string, Env, RegExp][]} */
  const mistakes = [
    ['[limits]\nmax_trns = 3', {}, /config\.toml, line 2: limits\.max_trns: unknown key/],
    ['[sandbox]\n\nmode = "loose"', {}, /line 3: sandbox\.mode: .*read-only/],
    ['[providers.a]\napi = "anthropic"', {}, /line 1: providers\.a: .*base_url/],
    ['', { SUBAGENTD_RETRY__ATTEMPTS: 'many' }, /SUBAGENTD_RETRY__ATTEMPTS: retry\.attempts/],
  ];
  for (const [text, env, message] of mistakes) {
    const server = await Server.prepare({ env });
    writeFiles(server.home, { 'config.toml': text });
    const serve = server.cli(['serve']);
    assert.equal(await serve.finished, 1);
    assert.match(serve.stderr, message);
    assert.deepEqual(fs.readdirSync(server.home), ['config.toml']);
  }
});

test('settings that cannot be used are never passed over in silence', async () => {
  for (const name of ['Config.toml', 'config.TOML', 'config.toml.txt']) {
    const server = await Server.prepare();
    fs.renameSync(`${server.home}/config.toml`, `${server.home}/${name}`);
    const serve = server.cli(['serve']);
    assert.equal(await serve.finished, 1);
    assert.ok(serve.stderr.includes(`${name}: the settings must be a file named config.toml`), serve.stderr);
  }
});

test('the first token and the site are made once, and are private', async () => {
  const server = await (await prepare({ SUBAGENTD_TOKEN: undefined })).start();
  const [token, site] = ['token', 'site'].map((name) => {
    assert.equal(fs.statSync(`${server.home}/${name}`).mode & 0o777, 0o600);
    return fs.readFileSync(`${server.home}/${name}`, 'utf8').trim();
  });
  await server.restart();
  const { items } = await server.as(token).get('/nodes');
  assert.deepEqual([...new Set(items.map((/** @type {{ site: string }} */ node) => node.site))], [site]);
  await refused(server.get('/nodes'), 'unauthenticated');
  assert.ok(!server.log.includes(token));
});
