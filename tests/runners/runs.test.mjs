// A run that another program drives is an ordinary run. The program is the scripted one.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  AWAIT_GO,
  LEAD,
  PATIENCE_S,
  SHORT_LEASE,
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  childrenOf,
  commitAll,
  delegate,
  git,
  inBackground,
  jsonOf,
  pendingCall,
  refused,
  say,
  script,
  sleeper,
  test,
  together,
  until,
  world,
} from '../support/index.mjs';
import { upstream } from '../support/remotes.mjs';
import { scriptedRunner } from '../support/runners.mjs';

const runners = {
  scripted: scriptedRunner(),
  forgetful: scriptedRunner({ env: { FORGETFUL: '1' } }),
  stdio: scriptedRunner({ env: { MCP_OVER_STDIO: '1' } }),
};
const runner = 'scripted';
const start = (replies, { config, ...options } = {}) => world(replies, { ...options, config: { runners, ...config } });
const lastPrompt = (request) => say(request.prompts.at(-1));

test('it has the events, transcript, plan, diff, rewind, resume and fork of any run', async () => {
  const plan = [{ content: 'Write', status: 'in_progress' }];
  const first = together(bash('echo one > a.txt; echo out'), call('todo_write', { todos: plan }));
  const { server, run, read, exists, model } = await start(
    script(
      { ...first, text: 'Starting.' },
      call('write', { path: 'b.txt', content: 'two\n' }),
      say('Done.'),
      lastPrompt,
    ),
  );
  const done = await run({ definition: agentFile('runner: scripted', 'You are terse.') });
  assertHas(done, { kind: 'agent', runner, outcome: 'completed', result: 'Done.', turns: 3, tool_uses: 3, plan });
  assert.match(model.requests[0].userText, /You are terse\.[^]*Go\.$/);
  const items = await server.transcript(done);
  assertHas(items[1], { role: 'assistant', text: 'Starting.', turn: 1 });
  assert.equal(items.find(({ call_id }) => call_id === items[1].calls[0].call_id).text, 'out\n');
  const finished = (await server.history(done)).filter(({ type }) => type === 'run.tool_finished');
  assert.match(finished.find(({ tool }) => tool === 'write').patch, /\+\+\+ b\/b\.txt[^]*\+two/);
  assert.match((await server.get(`/runs/${done.id}/diff?from_turn=0&to_turn=1`)).patch, /^(?![^]*b\.txt)[^]*\+one/);

  assertHas(await server.resume(done, { prompt: '/again' }), { result: 'The user says:\n/again', invocation: 2 });
  assert.equal(model.last.step, 3);
  await refused(server.post(`/runs/${done.id}/compact`), 'unsupported_by_runner');

  await server.post(`/runs/${done.id}/rewind`, { to_turn: 1 });
  assert.deepEqual([read('a.txt'), exists('b.txt')], ['one\n', false]);
  const asked = model.requests.length;
  await server.resume(done, { prompt: 'Anew.' });
  assert.match(model.requests[asked].userText, /^(?![^]*Done\.)[^]*terse[^]*echo one[^]*Anew\.$/);
  const fork = await server.post(`/runs/${done.id}/fork`, { prompt: 'Aside.', wait_s: PATIENCE_S });
  assertHas(fork, { runner, outcome: 'completed' });

  assert.ok(fs.existsSync(`${server.home}/homes/${done.id}`));
  await server.delete(`/runs/${done.id}?purge=true`);
  assert.ok(!fs.existsSync(`${server.home}/homes/${done.id}`));
});

test('a file that its own tool writes to an ignored path is in the diff, and a merge copies it out', async () => {
  const { server, run, cwd, read } = await start(script(call('write', { path: 'notes', content: 'a\n' }), say('ok')), {
    files: { '.gitignore': 'notes\n' },
  });
  commitAll(cwd);
  const done = await run({ runner, isolation: 'worktree' });
  assert.match((await server.get(`/runs/${done.id}/diff`)).patch, /\+\+\+ b\/notes/);
  await server.post(`/runs/${done.id}/merge`);
  assert.equal(read('notes'), 'a\n');
});

test('such a file is kept through a crash that comes before the end of its turn', async () => {
  const slow = sleeper();
  const work = together(call('write', { path: 'notes', content: 'a\n' }), bash(slow.command));
  const { server, spawn, cwd, read } = await start(
    (request) => (/You were interrupted/.test(request.userText) ? say('Went on.') : work),
    { files: { '.gitignore': 'notes\n' }, config: SHORT_LEASE },
  );
  commitAll(cwd);
  const run = await spawn({ runner, isolation: 'worktree' });
  await until('the write', async () => (await server.transcript(run)).some(({ role }) => role === 'tool'));
  await until('the command', slow.running);
  await server.kill();
  await server.start();
  assertHas(await server.result(run), { result: 'Went on.' });
  await server.post(`/runs/${run.id}/merge`);
  assert.equal(read('notes'), 'a\n');
});

test('conflict markers that its own tool writes are content', async () => {
  const content = '<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n';
  const { server, run, cwd, read } = await start(script(call('write', { path: 'guide.md', content }), say('ok')), {
    files: { 'guide.md': 'A conflict looks like this.\n' },
  });
  commitAll(cwd);
  const done = await run({ runner, isolation: 'worktree' });
  await server.post(`/runs/${done.id}/merge`);
  assert.equal(read('guide.md'), content);
});

test('a steer follows the call in flight, an urgent one ends it, and a stop leaves no process', async () => {
  const slow = sleeper();
  const { server, spawn, write, model } = await start(
    byPrompt({
      wait: script(bash(`${AWAIT_GO}; echo went`), lastPrompt),
      sleep: script(bash(slow.command), lastPrompt),
    }),
  );
  const waiting = await spawn({ runner, prompt: 'wait' });
  await until('the call', async () => (await server.refresh(waiting)).tool_uses);
  await server.steer(waiting, 'Softly.');
  write({ go: '' });
  assert.equal((await server.result(waiting)).result, 'Softly.');
  assert.deepEqual(model.last.results, ['went\n']);

  const urged = await spawn({ runner, prompt: 'sleep' });
  await until('the command', slow.running);
  await server.steer(urged, 'Now.', { interrupt: true });
  assert.match((await server.result(urged)).result, /outcome unknown[^]*Now\.$/);
  assert.ok(!slow.running());

  const stopped = await spawn({ runner, prompt: 'sleep' });
  await until('the command', slow.running);
  assert.deepEqual([(await server.stop(stopped)).outcome, slow.running()], ['cancelled', false]);
});

test('it works in a worktree, repairs what its gate finds, and can come from a repository, a step or a command', async () => {
  const { server, run, cwd } = await start(
    script(bash('echo 1 > a.txt'), say('Done.'), bash('echo 2 > a.txt'), say('Mended.')),
    {
      files: { 'a.txt': '0\n' },
    },
  );
  commitAll(cwd);
  const done = await run({ runner, isolation: 'worktree', gate: 'grep 2 a.txt' });
  assertHas(done, { result: 'Mended.', gate: { passed: true, repairs_used: 1 } });
  assert.equal(git(cwd, 'show', `${done.worktree.branch}:a.txt`), '2');

  const remote = upstream({ '.pi/agents/theirs.md': agentFile('runner: scripted') });
  assertHas(await run({ agent: 'theirs', cwd: undefined, repo: { url: remote.url } }), { runner, result: 'Done.' });
  const source = `export const meta = { name: 'w', description: 'w' };\nreturn agent('Go.', { runner: 'scripted' });`;
  const workflow = await server.post('/workflows', { script: source, cwd, wait_s: PATIENCE_S });
  assertHas((await childrenOf(server, workflow))[0], { runner, outcome: 'completed' });
  assertHas(await jsonOf(server, ['run', '--in-place', '--runner', runner, 'Go.'], { cwd }), { runner });
  assertHas(await run({ runner, max_turns: 1 }), { outcome: 'turn_limit', tool_uses: 0 });
});

test("it delegates, uses the client's tools and answers in a schema over MCP, and can be a teammate", async () => {
  const { server, run, spawn, cwd } = await start(
    byPrompt({
      'Both.': script(together(delegate('One.'), delegate('Two.')), ({ results }) => say(results.join())),
      'Later.': script(inBackground('One.'), say('Waiting.'), lastPrompt),
      'One.': say('medlar'),
      'Two.': say('quince'),
      'Ask.': script(call('lookup'), (request) => call('StructuredOutput', { fruit: request.results[0] })),
      'Report.': script(call('report', { message: 'ripe' }), say('Sent.')),
    }),
    { files: LEAD },
  );
  for (const runner of ['scripted', 'stdio']) {
    const done = await run({ runner, agent: 'lead', prompt: 'Both.' });
    assert.match(done.result, /medlar[^]*quince/);
    assertHas(done, { turns: 2, tool_uses: 2, tree_usage: { total: 480 } });
  }
  assert.match((await run({ runner, agent: 'lead', prompt: 'Later.' })).result, /<notification>[^]*medlar/);

  const output_schema = { type: 'object', properties: { fruit: { type: 'string' } }, required: ['fruit'] };
  const asking = await spawn({ runner, prompt: 'Ask.', client_tools: [{ name: 'lookup' }], output_schema });
  const { call_id } = await pendingCall(server, asking);
  await server.rpc('runs.tool_result', { run: asking.id, call_id, text: 'sloe' });
  assertHas(await server.result(asking), { outcome: 'completed', structured: { fruit: 'sloe' } });

  const team = await server.post('/teams', { cwd });
  await server.post(`/teams/${team.id}/members`, { name: 'ann', task: 'Report.', runner });
  await until('the report', async () =>
    (await server.get(`/teams/${team.id}`)).messages.some((it) => it.text === 'ripe'),
  );
});

test('after a crash its tree is dead, and it goes on from its session, or else from the transcript', async () => {
  const slow = sleeper();
  const work = (name) => (request) =>
    /You were interrupted/.test(request.userText) ? say('Went on.') : bash(`echo ${name} >> log; ${slow.command}`);
  const { server, spawn, read, model } = await start(byPrompt({ quinces: work('kept'), medlars: work('lost') }), {
    config: SHORT_LEASE,
  });
  const runs = [await spawn({ runner, prompt: 'quinces' }), await spawn({ runner: 'forgetful', prompt: 'medlars' })];
  await until('both commands', () => read('log').length === 10);
  await server.kill();
  await until('the end of the commands', () => !slow.running());
  await server.start();
  for (const run of runs) assertHas(await server.result(run), { result: 'Went on.', incidents: 1 });
  assert.equal(read('log').length, 10);
  const latest = (word) => model.requests.findLast(({ userText }) => userText.includes(word));
  assert.deepEqual([latest('quinces').step, latest('medlars').step], [1, 0]);
  assert.match(latest('medlars').userText, /echo lost[^]*outcome unknown/);
});

test('a node runs only as many as fit, and one that waits gives way to its child', async () => {
  const { server, spawn, run, write } = await start(
    byPrompt(
      { 'Hold.': script(bash(AWAIT_GO), say('Held.')), 'Lead.': script(delegate('Child.', { runner }), lastPrompt) },
      say('medlar'),
    ),
    { files: LEAD, config: { limits: { max_runner_memory_mib: 60 } } },
  );
  const holding = await spawn({ runner, prompt: 'Hold.' });
  await until('the call', async () => (await server.refresh(holding)).tool_uses);
  const waiting = await spawn({ runner });
  await until('the wait', async () => /waiting for memory/.test((await server.refresh(waiting)).activity));
  assertHas(await run({ runner, queue_timeout_s: 0.2 }), { outcome: 'queue_timeout' });
  assertHas(await run({}), { outcome: 'completed' });
  write({ go: '' });
  assertHas(await server.result(waiting), { outcome: 'completed' });
  assert.match((await run({ runner, agent: 'lead', prompt: 'Lead.' })).result, /Result of Agent[^]*medlar/);
});

test('a program that misbehaves ends its own run, with the cause', async () => {
  const { run } = await start(({ prompts: [how] }) => (how === 'Go.' ? say('Fine.') : call('misbehave', { how })), {
    config: {
      limits: { model_idle_s: 5 },
      runners: {
        ...runners,
        mute: { command: 'sleep', args: ['600'] },
        chatty: { command: 'yes', args: ['{"id":0,"method":"a"}'] },
      },
    },
  });
  const cases = [
    [{ prompt: 'exit' }, 'runner_failed', /exit status: 3[^]*about to exit/],
    [{ prompt: 'babble' }, 'runner_failed', /no message of the protocol: "Loading/],
    [{ prompt: 'flood a line' }, 'runner_failed', /line of over 16 MiB/],
    [{ prompt: 'flood text' }, 'runner_failed', /4 MiB of text/],
    [{ prompt: 'flood updates' }, 'runner_failed', /output with over \d+ MiB in one turn/],
    [{ prompt: 'flood errors' }, 'runner_failed', /standard error with over 64 MiB/],
    [{ runner: 'chatty' }, 'runner_failed', /flooded its output before it answered `initialize`/],
    [{ prompt: 'hang' }, 'runner_hung', /did nothing for 5 s/],
    [{ runner: 'mute' }, 'runner_hung', /did not answer `initialize`/],
  ];
  const ends = [];
  for (const [params, code] of cases)
    ends.push(code === 'runner_hung' ? run({ runner, ...params }) : await run({ runner, ...params }));
  for (const [at, { error }] of (await Promise.all(ends)).entries()) {
    assert.equal(error.code, cases[at][1], error.message);
    assert.match(error.message, cases[at][2]);
  }
  assertHas(await run({ runner }), { result: 'Fine.' });
});
