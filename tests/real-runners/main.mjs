// The five real agents as runners, against the scripted model. scripts/runners installs them and runs this.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import {
  APIS,
  assertHas,
  AWAIT_GO,
  childrenOf,
  commitAll,
  each,
  freshDatabase,
  git,
  httpError,
  inOrder,
  LEAD,
  namedSse,
  pendingCall,
  PROVIDER_KEY,
  refused,
  say,
  scratch,
  Server,
  SHORT_LEASE,
  sleeper,
  startModel,
  test,
  until,
  USAGE,
} from '../support/index.mjs';
import {
  command,
  drivenBy,
  isTurn,
  PATH,
  PROGRAMS,
  serverCall,
  settingsFor,
  usesGateway,
  working,
} from './programs.mjs';

/** @import { Json, Script } from '../support/types.js' */
/** @import { Program } from './programs.mjs' */

const CALL_TOKENS = USAGE.input + USAGE.output;

/** The programs write their sessions a moment after the fact, and tell nobody when they have. */
const SESSION_WRITTEN_MS = 2000;

/** Most MCP clients give a call up after a minute, unless they are told otherwise. */
const OVER_MCP_TIMEOUT_MS = 70_000;

/** @param {Script} script */
async function setUp(script) {
  const model = await startModel(script, { strict: false });
  const env = { PATH, LOCAL_KEY: PROVIDER_KEY, DATABASE_URL: (await freshDatabase()).url };
  const config = { ...settingsFor(model.url), cluster: { ...SHORT_LEASE.cluster, site: 'here' } };
  const server = await (await Server.prepare({ config, env })).start();
  const cwd = scratch({ ...LEAD, 'a.txt': 'a\n' });
  commitAll(cwd);

  /** @type {(program: Program, params?: Json) => Promise<Json>} */
  const spawn = (program, params) =>
    server.post('/runs', { prompt: 'Count the quinces.', cwd, ...drivenBy(program, model.url), ...params });
  /** @param {Json} run */
  const end = (run) => until('the end of the run', () => server.result(run).then((it) => it.outcome && it), 180);
  return {
    model,
    server,
    cwd,
    spawn,
    end,
    run: (/** @type {Program} */ program, /** @type {Json} */ params = {}) => spawn(program, params).then(end),
    read: (/** @type {string} */ name) => fs.readFileSync(`${cwd}/${name}`, 'utf8'),
    lastTurn: (/** @type {Program} */ program) =>
      model.requests.findLast((request) => isTurn(program, request)) ?? assert.fail('the model was not called'),
  };
}

/**
 * @param {Server} server
 * @param {ReturnType<typeof sleeper>} slow
 */
async function killDuring(server, slow) {
  await until('the command', slow.running, 90);
  await delay(SESSION_WRITTEN_MS);
  await server.kill();
  await until('the end of the command', () => !slow.running());
  await server.start();
}

/** @type {(run: Json, result?: string) => void} */
const assertCompleted = (run, result = 'Finished.') => assertHas(run, { outcome: 'completed', error: null, result });

for (const program of Object.values(PROGRAMS)) {
  const { runner } = program;

  test(`${runner} works in a worktree, without the key and without calling any other host`, async () => {
    const commands = ['echo b >> a.txt; echo quince-$((6 * 7))', 'env > seen.txt'];
    const { server, model, cwd, run } = await setUp(working(program, commands));
    const done = await run(program, { isolation: 'worktree' });
    assertCompleted(done);
    assertHas(done, { runner, tool_uses: 2, usage: { estimated: !usesGateway(program) } });
    assert.deepEqual(done.hosts?.refused ?? [], []);
    assert.equal(git(cwd, 'show', `${done.worktree.branch}:a.txt`), 'a\nb');
    assert.ok(!git(cwd, 'grep', '-h', '', done.worktree.branch).includes(PROVIDER_KEY));

    const transcript = await server.transcript(done);
    assert.deepEqual(
      transcript.flatMap(({ calls }) => calls).map(({ tool, args }) => [tool, args.command]),
      commands.map((text) => ['bash', text]),
    );
    assert.match(transcript.find(({ role }) => role === 'tool').text, /quince-42/);
    const offered = model.requests.flatMap(({ toolNames }) => toolNames);
    assert.doesNotMatch(offered.join(), /web_?search|invoke_agent|Workflow|ScheduleWakeup|CronCreate/i);
    if (!usesGateway(program)) return;
    assert.equal(done.usage.total, CALL_TOKENS * model.requests.length);
    assert.ok(model.requests.every(({ headers }) => JSON.stringify(headers).includes(PROVIDER_KEY)));
  });

  test(`${runner} goes on in its session after kill -9, and its command does not start again`, async () => {
    const slow = sleeper();
    const commands = [`echo started >> log; ${slow.command}`];
    /** @type {Script} Some programs drop a call that has no result. */
    const script = (request) => working(program, fs.existsSync(`${cwd}/log`) ? [] : commands)(request);
    const { server, cwd, spawn, end, read, lastTurn } = await setUp(script);
    const run = await spawn(program);
    await killDuring(server, slow);
    assertCompleted(await end(run));
    assert.equal(read('log'), 'started\n');
    assert.ok(lastTurn(program).prompts.some((text) => text.trim().endsWith('Count the quinces.')));
  });

  test(`${runner} is stopped in mid-command, and resumed with its history`, async () => {
    const slow = sleeper();
    /** @type {Script} */
    const script = (request) =>
      working(
        program,
        request.userText.includes('medlars') ? [] : ['echo first-$((6 * 7)) | tee log', `cd .; ${slow.command}`],
      )(request);
    const { server, spawn, end, lastTurn } = await setUp(script);
    const run = await spawn(program);
    await until('the command', slow.running, 90);
    await delay(SESSION_WRITTEN_MS);
    await server.stop(run);
    assertHas(await end(run), { outcome: 'cancelled' });
    await until('the end of the command', () => !slow.running());
    assertCompleted(await server.resume(run, { prompt: 'Now the medlars.', wait_s: null }).then(end));
    assert.match(lastTurn(program).results[0], /first-42/);
  });

  test(`${runner} waits for approval and goes on after a refusal, or is refused if it cannot ask`, async () => {
    const { server, cwd, spawn, end } = await setUp(working(program, ['touch no', 'touch yes']));
    const spawning = spawn(program, { ask_tools: ['bash'] });
    if (runner === 'codex') return void (await refused(spawning, 'unsupported_by_runner', /ask_tools/));
    const run = await spawning;
    for (const name of ['no', 'yes']) {
      const { call_id, tool, args } = await pendingCall(server, run);
      assert.deepEqual([tool, args.command, fs.existsSync(`${cwd}/${name}`)], ['bash', `touch ${name}`, false]);
      await server.post(`/runs/${run.id}/approve`, { call_id, allow: name === 'yes' });
    }
    assertCompleted(await end(run));
    assert.equal(git(cwd, 'status', '--porcelain'), '?? yes');
  });

  test(`${runner} takes a steer once its command has ended`, async () => {
    /** @type {Script} */
    const script = (request) =>
      request.userText.includes('medlars')
        ? say('Medlars, then.')
        : working(program, [`touch started; ${AWAIT_GO}`])(request);
    const { server, cwd, spawn, end } = await setUp(script);
    const run = await spawn(program);
    await until('the command', () => fs.existsSync(`${cwd}/started`), 90);
    await server.steer(run, 'Count the medlars instead.');
    fs.writeFileSync(`${cwd}/go`, '');
    assertCompleted(await end(run), 'Medlars, then.');
  });

  test(`${runner} fails its run when the provider refuses the key`, async () => {
    const { run } = await setUp(() => httpError(401, { type: 'authentication_error', message: 'no such key' }));
    const done = await run(program);
    assert.equal(done.outcome, 'error');
    assert.match(done.error.message, /no such key/);
  });

  if (!usesGateway(program)) continue;

  test(`${runner} keeps to a budget`, async () => {
    const commands = Array.from({ length: 20 }, (_, at) => `echo ${at}`);
    const { model, run } = await setUp(working(program, commands));
    assertHas(await run(program, { max_tokens: 5 * CALL_TOKENS }), { outcome: 'budget_limit' });
    assert.ok(model.requests.length <= 6, `${model.requests.length} calls`);
  });
}

for (const program of [PROGRAMS.opencode, PROGRAMS.pi]) {
  for (const api of APIS.filter((api) => api !== program.api)) {
    test(`${program.runner} also speaks ${api}`, async () => {
      const { model, run, read } = await setUp(working(program, ['echo b >> a.txt']));
      const done = await run({ ...program, api });
      assertCompleted(done);
      assert.deepEqual([read('a.txt'), model.last.api, done.usage.total], ['a\nb\n', api, 2 * CALL_TOKENS]);
    });
  }
}

test(
  'each of them delegates to an agent of the server, and waits for it for over a minute',
  async () => {
    const programs = Object.values(PROGRAMS);
    const task = { subagent_type: 'general-purpose', prompt: 'Name a fruit.', description: 'A fruit' };
    const { server, spawn, end } = await setUp((request) => {
      if (request.prompts[0] === task.prompt) return delay(OVER_MCP_TIMEOUT_MS, say('A medlar.'));
      const program = programs.find(({ runner }) => request.userText.includes(`Delegate, ${runner}.`));
      if (!program || !isTurn(program, request)) return say('A title');
      if (!request.results.length) return serverCall(program, request, 'Agent', task);
      const told = `${request.results} ${request.userText}`;
      return say(told.includes('A medlar.') ? 'Finished.' : `${program.runner} was told ${request.results}`);
    });
    const start = (/** @type {Program} */ it) => spawn(it, { agent: 'lead', prompt: `Delegate, ${it.runner}.` });
    const runs = await Promise.all(programs.map((program) => start(program).then(end)));
    assert.deepEqual(
      runs.map(({ result, error }) => error ?? result),
      programs.map(() => 'Finished.'),
    );
    for (const run of runs) assertHas(await childrenOf(server, run), each({ outcome: 'completed' }));
  },
  { timeout: 240_000 },
);

test('codex works on a model of its own maker, which runs commands from JavaScript', async () => {
  const input = "text(await tools.exec_command({ cmd: 'echo b >> a.txt' }))";
  const item = { type: 'custom_tool_call', id: 'ctc_1', call_id: 'call_1', name: 'exec', input };
  const usage = { input_tokens: USAGE.input, output_tokens: USAGE.output, total_tokens: CALL_TOKENS };
  const raw = namedSse(
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: { id: 'resp_1', status: 'completed', output: [item], usage } },
  );
  const { model, run, read } = await setUp(inOrder({ raw }, say('Finished.')));
  const done = await run({ ...PROGRAMS.codex, model: 'gpt-6.2-sol' });
  assertCompleted(done);
  assertHas(done, { tool_uses: 1, usage: { total: 2 * CALL_TOKENS } });
  assert.equal(read('a.txt'), 'a\nb\n');
  assert.equal(model.last.headers['x-openai-internal-codex-responses-lite'], 'true');
});

test('Claude writes and Codex reviews, in one workflow, through kill -9', async () => {
  const { claude, codex } = PROGRAMS;
  const slow = sleeper();
  const writing = working(claude, ['echo medlar >> a.txt'], say('Written.'));
  /** @type {Script} */
  const reviewing = ({ results, userText }) => {
    const seen = results.join().match(/a\.txt has (\w+)/)?.[1];
    if (seen) return say(`${userText.includes('Written.') ? 'Approved' : 'Unasked'}: ${seen}.`);
    return command(codex, wasKilled ? 'echo a.txt has $(tail -1 a.txt)' : slow.command);
  };
  let wasKilled = false;
  const { server, model, cwd, end } = await setUp((request) => (isTurn(codex, request) ? reviewing : writing)(request));
  const script = `
    const summary = await agent('Add a fruit.', { ...args.writer, label: 'write', isolation: 'worktree' });
    const review = await agent('Review this change: ' + summary, { ...args.reviewer, from: 'write' });
    if (review.startsWith('Approved')) await steps.merge('write');
    return review;`;
  const args = { writer: drivenBy(claude, model.url), reviewer: drivenBy(codex, model.url) };
  const workflow = await server.post('/workflows', { script, args, cwd });
  await until("Codex's command", slow.running, 90);
  wasKilled = true;
  await killDuring(server, slow);
  await end(workflow);

  assertHas(await server.get(`/workflows/${workflow.id}`), {
    outcome: 'completed',
    result: 'Approved: medlar.',
    usage: { total: CALL_TOKENS * model.requests.length },
  });
  assert.deepEqual(
    (await childrenOf(server, workflow)).map((step) => step.runner),
    ['claude', 'codex'],
  );
  assert.equal(git(cwd, 'show', 'main:a.txt'), 'a\nmedlar');
});
