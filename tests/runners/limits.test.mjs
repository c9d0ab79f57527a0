// What binds a runner: its sandbox, the run's rules, the gateway, and the refusal of what it cannot do.
import assert from 'node:assert/strict';
import {
  PRICED,
  PROVIDER_KEY,
  SHORT_LEASE,
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  httpError,
  pendingCall,
  refused,
  say,
  scratchOutsideTmp,
  script,
  startModel,
  test,
  world,
  writeFiles,
} from '../support/index.mjs';
import { ACP_AGENT, SCRIPTED_RUNNER, scriptedRunner } from '../support/runners.mjs';

const runner = 'scripted';
const echo = ({ results }) => say(results.at(-1));
/** Runs its prompt as a command, and answers with the output. */
const shell = script(({ prompts }) => bash(prompts[0].split('\n').at(-1)), echo);
const answer = (server, run, { call_id }, allow) => server.rpc('runs.approve', { run: run.id, call_id, allow });

test("the gateway holds the key, takes only the run's token and model, and counts side calls", async () => {
  const aside = (key, body) =>
    `curl -s -o /dev/null -w '%{http_code} ' $MODEL_URL/chat/completions -H "Authorization: Bearer ${key}" -d '${JSON.stringify(
      { model: 'scripted', stream: true, messages: [{ role: 'user', content: 'A title.' }], ...body },
    )}'`;
  const { run, model } = await world(
    byPrompt({
      'Loop.': bash('true'),
      'Mute.': say(''),
      'Hello.': say('Hello.'),
      'Refuse.': httpError(401, { message: `bad key ${PROVIDER_KEY}` }),
      curl: shell,
      env: shell,
    }),
    { config: { runners: { scripted: scriptedRunner(), warm: scriptedRunner({ env: { WARM_UP: '1' } }) }, ...PRICED } },
  );
  const tries = [
    aside('$MODEL_KEY'),
    aside('other'),
    aside('$MODEL_KEY', { model: 'large' }),
    aside('$MODEL_KEY', { tools: [{ type: 'web_search' }] }),
  ];
  const done = await run({ runner, prompt: tries.join('; '), network: false });
  assertHas(done, { result: '200 401 400 400 ', usage: { total: 360, cost_usd: 0.0018, estimated: false } });
  assert.deepEqual(
    model.requests.map(({ headers }) => headers.authorization),
    Array(3).fill(`Bearer ${PROVIDER_KEY}`),
  );
  assert.doesNotMatch((await run({ runner, prompt: 'env' })).result, new RegExp(PROVIDER_KEY));

  assertHas(await run({ runner, prompt: 'Loop.', max_tokens: 300 }), {
    outcome: 'budget_limit',
    usage: { total: 360 },
  });
  const crowd = `for i in 1 2 3 4 5 6; do ${aside('$MODEL_KEY')} & done; wait`;
  assertHas(await run({ runner, prompt: crowd, max_tokens: 300 }), { outcome: 'budget_limit', usage: { total: 360 } });
  assertHas(await run({ runner: 'warm', prompt: 'Hello.' }), { result: 'Hello.', usage: { total: 240 } });
  assertHas(await run({ runner, prompt: 'Mute.' }), { error: { code: 'empty_reply' }, turns: 2 });
  const { error } = await run({ runner, prompt: 'Refuse.' });
  assert.deepEqual(error, { code: 'provider_error', message: 'local: HTTP 401: bad key [redacted]' });
});

test('the whole program is in the sandbox, and secrets stay out of the journal', async () => {
  const outside = scratchOutsideTmp({ 'private.txt': 'medlar' });
  const { server, run, exists, model } = await world(shell, {
    config: { ...SCRIPTED_RUNNER, secrets: { KEY: { env: 'THE_KEY' } } },
    env: { THE_KEY: 'quince-0123456789' },
  });
  const prompt = `cat ${outside}/private.txt; touch made; curl -s ${model.url}; echo curl $?`;
  assert.match((await run({ runner, prompt, sandbox: 'read-only' })).result, /^(?![^]*medlar)[^]*curl 7/);
  assert.ok(!exists('made'));
  const done = await run({ runner, prompt: 'echo $KEY', secrets: ['KEY'] });
  assert.equal(done.result, '***\n');
  assert.doesNotMatch(JSON.stringify(await server.transcript(done)), /quince/);
});

test("its requests follow the run's rules, and an approval outlasts a crash", async () => {
  const twice = script(
    bash('echo once >> log'),
    (request) => (/make it again/.test(request.userText) ? bash('echo once >> log') : echo(request)),
    say('Done.'),
  );
  const { server, run, spawn, exists, read } = await world(
    byPrompt(
      {
        'Crash.': twice,
        'Vague.': script(call('misbehave', { how: 'ask vaguely' }), echo),
        'Write.': script(call('write', { path: 'w', content: '' }), echo),
      },
      shell,
    ),
    {
      config: {
        ...SHORT_LEASE,
        runners: { scripted: scriptedRunner(), rude: scriptedRunner({ env: { UNASKED: '1' } }) },
      },
    },
  );
  const definition = agentFile('permission: { bash: { "rm *": deny, "touch *": ask } }\ndisallowed_tools: write');
  assertHas(await run({ runner, definition, prompt: 'echo free' }), { result: 'free\n' });
  assertHas(await run({ runner, definition, prompt: 'rm -f x' }), { result: 'Refused.' });
  assertHas(await run({ runner, definition, prompt: 'Write.' }), { result: 'Refused.' });
  assertHas(await run({ runner, definition, prompt: 'Vague.' }), { result: 'reject_once' });
  for (const allow of [false, true]) {
    const asking = await spawn({ runner, definition, prompt: 'touch made' });
    const pending = await pendingCall(server, asking);
    assertHas(pending, { kind: 'approval', tool: 'bash', args: { command: 'touch made' } });
    await answer(server, asking, pending, allow);
    assert.deepEqual([(await server.result(asking)).outcome, exists('made')], ['completed', allow]);
  }
  assertHas(await run({ runner: 'rude', ask_tools: ['bash'], prompt: 'true' }), { error: { code: 'runner_unasked' } });

  const crashing = await spawn({ runner, ask_tools: ['bash'], prompt: 'Crash.' });
  const pending = await pendingCall(server, crashing);
  await server.restart();
  await answer(server, crashing, pending, true);
  assert.deepEqual([(await server.result(crashing)).result, read('log')], ['Done.', 'once\n']);
});

test('what a runner cannot do is refused by name, as is one that is missing', async () => {
  const runners = {
    scripted: scriptedRunner(),
    bold: scriptedRunner({ asks: [] }),
    claude: { command: 'no-such-program' },
    codex: { command: 'true' },
  };
  const { server, run, addNode, cwd } = await world(script(say('Fine.')), { config: { runners } });
  const file = (header) => ({ definition: agentFile(header) });
  for (const [params, name] of [
    [{ runner: 'bold', ...file('tools: read, grep') }, /`tools`.* of bash, write, edit/],
    [{ runner: 'bold', ...file('disallowed_tools: write') }, / of write,/],
    [{ runner: 'bold', ask_tools: ['bash'] }, /`ask_tools`.* of bash,/],
    [file('hooks: { Stop: [{ hooks: [{ type: command, command: "true" }] }] }'), /`hooks`/],
    [file('permission: { external_directory: deny }'), /external_directory/],
    [file('disallowed_tools: Skill'), /`skill`/],
    [file('tools: bash, mcp__docs__search'), /MCP tools/],
    [{ runner: 'bold', ...file('disallowed_tools: mcp__db') }, /rules on MCP tools/],
    [{ runner: 'bold', isolated: true }, /`isolated`/],
    [{ thinking: 'high', fallback_models: ['local/other'] }, /`thinking`.*`fallback_models`/],
  ]) {
    await refused(run({ runner, ...params }), 'unsupported_by_runner', name);
  }
  assertHas(await run({ runner: 'bold', ...file('readonly: true') }), { error: null, result: 'Fine.' });
  await refused(run({ runner: 'nobody' }), 'unknown_runner', /bold, claude, codex/);
  await refused(run({ runner: 'claude' }), 'runner_unavailable', /npm install -g/);
  await refused(run({ runner: 'codex' }), 'runner_unavailable', /openai-responses/);
  const listed = Object.fromEntries((await server.all('/runners')).map((it) => [it.name, it]));
  assertHas(listed, { scripted: { ready: true, fix: null }, claude: { ready: false }, codex: { ready: false } });
  const doctor = server.cli(['doctor']);
  await doctor.finished;
  assert.match(doctor.stdout, /claude is not ready[^]*npm\s+install[^]*scripted is ready/);

  const hooked = await addNode({
    env: { SUBAGENTD_HOOKS: `{ Stop = [{ hooks = [{ type = "command", command = "true" }] }] }` },
  });
  await refused(hooked.post('/runs', { prompt: 'Go.', cwd, runner }), 'unsupported_by_runner', /server's `hooks`/);
});

test('with its own sign-in its usage is estimated, a limit on cost is refused, and members need leave', async () => {
  const own = await startModel(
    byPrompt(
      {
        'Loop.': bash('true'),
        'Later.': ({ results, prompts }) =>
          results.length < prompts.length ? bash('cat ~/.codex/auth.json') : echo({ results }),
      },
      shell,
    ),
  );
  const env = { MODEL_URL: own.baseUrl, MODEL_KEY: 'its-own', MODEL: 'theirs' };
  const sign_in_env = { ITS_KEY: 'quince-0123456789' };
  const { server, run, model, cwd } = await world(shell, {
    config: {
      runners: {
        own: { ...ACP_AGENT, env, sign_in_files: ['~/.codex/auth.json'], sign_in_hosts: ['127.0.0.1:9'] },
        keyed: { ...ACP_AGENT, env, sign_in_env },
        scripted: scriptedRunner({ own_sign_in: true, sign_in_env }),
      },
      sandbox: { allow_hosts: [new URL(own.url).host] },
    },
  });
  const isReady = async () => (await server.all('/runners')).find(({ name }) => name === 'own').ready;
  const early = await run({ runner: 'own', prompt: 'Later.' });
  assert.deepEqual([await isReady(), /No such file/.test(early.result)], [false, true]);
  writeFiles(server.userHome, { '.codex/auth.json': 'signed in' });
  assert.deepEqual([await isReady(), (await server.resume(early)).result], [true, 'signed in']);
  const done = await run({ runner: 'own', prompt: 'cat ~/.codex/auth.json' });
  assertHas(done, { result: 'signed in', model: 'own/own-sign-in', usage: { estimated: true, cost_usd: null } });
  assert.ok(done.usage.total > 0 && !model.requests.length);
  assertHas(await server.resume(done), { outcome: 'completed' });
  assertHas(await run({ runner: 'keyed', prompt: 'echo key $ITS_KEY' }), { result: 'key ***\n' });
  assertHas(await run({ runner, prompt: 'echo key $ITS_KEY' }), { result: 'key\n' });
  assertHas(await run({ runner: 'own', prompt: 'Loop.', max_tokens: 30 }), { outcome: 'budget_limit' });
  await refused(run({ runner: 'own', max_cost_usd: 1 }), 'unsupported_by_runner', /max_cost_usd/);
  await refused(run({ runner: 'own', model: 'local/scripted' }), 'runner_unavailable', /Leave out `model`/);
  const { token } = await server.post('/tokens', { owner: 'ann', role: 'member', roots: [cwd] });
  await refused(server.as(token).post('/runs', { prompt: 'Go.', cwd, runner: 'own' }), 'forbidden', /sign-in/);
});
