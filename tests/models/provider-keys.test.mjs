// Where a provider's key comes from, and how `doctor --model` proves that a model works.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  APIS,
  assertHas,
  call,
  failureOf,
  httpError,
  inOrder,
  PRICED,
  say,
  scratch,
  script,
  Server,
  startModel,
  stdoutOf,
  test,
  until,
  world,
} from '../support/index.mjs';

const keyedBy = (settings) => ({ providers: { local: { api_key_env: undefined, ...settings } } });

test('a key file is read for each call, is sent in the chosen header, and is hidden from runs', async () => {
  const folder = scratch({ key: 'first-key\n' }, '/var/tmp');
  const file = path.join(folder, 'key');
  const { run, model } = await world(script(call('read', { path: file }), say('ok')), {
    config: { ...keyedBy({ api_key_file: file, api_key_header: 'api-key' }), sandbox: { readable: [folder] } },
  });
  await run();
  assertHas(model.last.headers, { 'api-key': 'first-key', authorization: undefined });
  assert.match(model.last.results[0], /hides it/);
  fs.writeFileSync(file, 'second-key');
  await run();
  assert.equal(model.last.headers['api-key'], 'second-key');
  fs.rmSync(file);
  assert.match((await run()).error.message, /local: its api_key_file cannot be read/);
});

test("a command's key is kept until it is refused, and is never shown", async () => {
  const folder = scratch({ runs: '' }, '/var/tmp');
  const api_key_command = `cd ${folder}; [ ! -e out ] || { echo new-token; echo log in, new-token >&2; exit 3; }; echo >> runs; echo token-$(wc -l < runs)`;
  let accepted = 'Bearer token-1';
  const { run, model, server } = await world(
    ({ headers: { authorization } }) =>
      authorization === accepted ? say('ok') : httpError(401, { message: `${authorization} has expired` }),
    { api: 'anthropic', config: keyedBy({ api_key_command, api_key_header: 'Authorization' }) },
  );
  await Promise.all([run(), run(), run()]);
  accepted = 'Bearer token-2';
  assertHas(await run(), { result: 'ok', incidents: 0 });
  const sent = model.requests.map(({ headers }) => headers.authorization.slice(-1) + (headers['x-api-key'] ?? ''));
  assert.deepEqual(sent, ['1', '1', '1', '1', '2']);

  accepted = '';
  assert.match((await run()).error.message, /401: Bearer \[redacted\] has expired/);
  fs.writeFileSync(path.join(folder, 'out'), '');
  assert.match(
    (await run()).error.message,
    /api_key_command failed: exit status: 3\. The server logs its standard error/,
  );
  await until('the complaint', () => server.log.includes('log in, [redacted]'));
});

const TRIAL = script(call('read', { path: 'note.txt' }, { thinking: 'The note will know.' }), say('Marmalade.'));

test('doctor --model has a model think and call a tool, and reports each step and its cost', async () => {
  const { baseUrl: base_url, requests } = await startModel(TRIAL);
  const providers = Object.fromEntries(APIS.map((api) => [api, { api, base_url }]));
  const models = Object.fromEntries(APIS.map((api) => [`${api}/m`, PRICED.models['local/scripted']]));
  const { server } = await world(inOrder(httpError(500), say('I cannot.')), { config: { providers, models } });
  for (const api of APIS) {
    const report = await stdoutOf(server, ['doctor', '--model', `${api}/m`]);
    assert.match(
      report,
      /turn 1: it called[^]*\$0\.000600[^]*turn 2: it answered[^]*level low[^]*in all[^]*\$0\.001200/,
    );
    assertHas(requests.at(-1), { api, results: ['The secret word is marmalade.'] });
  }
  assert.match(
    await failureOf(server, ['doctor', '--model', 'local/m']),
    /FAIL +model +turn 1: it called no tool.*at attempt 2/,
  );
  assert.match(await failureOf(server, ['doctor', '--model', 'nothing']), /FAIL +model +there is no model/);
});

test("Anthropic's token and headers are read from the environment, and a missing workspace is named", async () => {
  const message = 'anthropic-workspace-id is required when authenticating with an identity-linked API key';
  const model = await startModel((request) =>
    request.headers['anthropic-workspace-id'] ? TRIAL(request) : httpError(400, { message }),
  );
  const machine = await Server.prepare({ env: { ANTHROPIC_BASE_URL: model.url, ANTHROPIC_AUTH_TOKEN: 'a-token' } });
  const [doctor, env] = [['doctor', '--model', 'sonnet'], { SUBAGENTD_URL: undefined }];
  assert.match(await failureOf(machine, doctor, { env }), /Set ANTHROPIC_WORKSPACE_ID/);
  const ANTHROPIC_CUSTOM_HEADERS = 'Anthropic-Workspace-Id: wrkspc_1\nX-Team: a:b';
  await stdoutOf(machine, doctor, { env: { ...env, ANTHROPIC_CUSTOM_HEADERS } });
  assertHas(model.last.headers, { authorization: 'Bearer a-token', 'x-api-key': undefined, 'x-team': 'a:b' });
});
