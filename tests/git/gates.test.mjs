// Gates: `completed` means that the command passed on the final files.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  agentFile,
  assertHas,
  bash,
  call,
  git,
  jsonOf,
  refused,
  say,
  script,
  SHORT_LEASE,
  sleeper,
  test,
  until,
  world,
} from '../support/index.mjs';
import { project, shell } from '../support/isolated.mjs';

const NEEDS_DONE = 'test -f done || { echo "lacks" done; exit 1; }';
const verdicts = async (server, run) =>
  (await server.history(run)).filter(({ type }) => type === 'run.gate').map(({ passed }) => passed);

test('a failed gate goes back to the model, while it has repairs and turns', async () => {
  const { run, server, model } = await world(script(say('first'), bash('touch done'), say('second')));
  const ends = [];
  for (const params of [{ gate_repairs: 0 }, { max_turns: 1 }]) ends.push(await run({ gate: NEEDS_DONE, ...params }));
  for (const end of ends) {
    assertHas(end, { outcome: 'error', error: { code: 'gate_failed' }, turns: 1, gate: { passed: false } });
    assert.match(end.error.message, /failed:\nlacks done/);
  }
  const repaired = await run({ gate: NEEDS_DONE });
  assertHas(repaired, { outcome: 'completed', result: 'second', gate: { passed: true, repairs: 2, repairs_used: 1 } });
  assert.match(model.requests.at(-1).prompts.at(-1), /lacks done/);
  assert.deepEqual(await verdicts(server, repaired), [false, true]);
  for (const bad of [{ gate: ' ' }, { gate: 'a\0' }, { gate: 'true', gate_repairs: 101 }]) {
    await refused(run(bad), 'invalid_request');
  }
});

test("an agent file's gate holds beside the caller's, which resumes and forks keep or replace", async () => {
  const { run, server, read } = await world(() => say('ok'));
  const definition = agentFile('gate: printf f >> log\ngate_repairs: 0');
  const first = await run({ definition, gate: 'printf c >> log; false', gate_repairs: 5 });
  const resume = (params) => server.resume(first, { prompt: 'Again.', ...params });
  const fork = await server.post(`/runs/${first.id}/fork`, { prompt: 'Again.' });
  const ends = [first, await server.result(fork), await resume(), await resume({ gate: 'printf n >> log' })];
  ends.push(await resume({ gate: '' }));
  assert.deepEqual(
    ends.map(({ outcome }) => outcome),
    ['error', 'error', 'error', 'completed', 'completed'],
  );
  assert.equal(read('log'), 'fcfcfcfnf');
});

test('a structured answer is given again after a repair', async () => {
  const answer = (n) => call('StructuredOutput', { n });
  const { run } = await world(script(answer(1), bash('touch done'), answer(2)));
  const output_schema = { type: 'object', properties: { n: { type: 'number' } } };
  assertHas(await run({ gate: NEEDS_DONE, output_schema }), { outcome: 'completed', structured: { n: 2 } });
});

test('a turn that a steer brings after the gate is checked too', async () => {
  const { spawn, server, write, exists } = await world(script(say('first'), bash('rm done'), say('second')), {
    files: { done: '' },
  });
  const run = await spawn({
    gate: `touch began; until test -f go; do sleep 0.02; done; ${NEEDS_DONE}`,
    gate_repairs: 0,
  });
  await until('the gate', () => exists('began'));
  await server.steer(run, 'Remove it.');
  write({ go: '' });
  assertHas(await server.result(run), { error: { code: 'gate_failed' }, gate: { passed: false } });
  assert.deepEqual(await verdicts(server, run), [true, false]);
});

test('a job lives through the gate, and what it changes meanwhile is checked again', async () => {
  const job = '(until test -f began; do sleep 0.02; done; rm done; touch broke; sleep 600) > /dev/null 2>&1 &';
  const { run } = await world(script(bash(job), say('ok')), { files: { done: '' } });
  const end = await run({
    gate: `${NEEDS_DONE}; touch began; until test -f broke; do sleep 0.02; done`,
    gate_repairs: 0,
  });
  assertHas(end, { error: { code: 'gate_failed' } });
});

test('an isolated run names the commit that passed, also when the gate has changed files', async () => {
  const { run, cwd, show, server } = await project(shell);
  const plain = await run({ prompt: 'echo one > a.txt', gate: 'grep -q one a.txt && ! git diff --quiet' });
  assertHas(plain.gate, { passed: true, commit: git(cwd, 'rev-parse', plain.worktree.branch) });
  await server.post(`/runs/${plain.id}/rewind`, { to_turn: 0 });
  assertHas((await server.get(`/runs/${plain.id}`)).gate, { passed: false, commit: null });

  const formatted = await run({ prompt: 'echo one > a.txt', gate: 'sed -i s/one/ONE/ a.txt' });
  assertHas(formatted, { outcome: 'completed', gate: { commit: formatted.worktree.head_sha } });
  assert.equal(show(formatted, 'a.txt'), 'ONE');

  const spoiled = await run({
    prompt: 'echo one > a.txt',
    gate: 'grep one a.txt && echo two > a.txt',
    gate_repairs: 0,
  });
  assertHas(spoiled, { error: { code: 'gate_failed' } });
});

test('a gate that changes files each time fails, until git ignores them', async () => {
  const untrack = bash('echo log >> .gitignore; git rm -q --cached log');
  const { run, model } = await project(script(say('first'), untrack, say('second')));
  const gate = 'echo ran >> log; echo ran >> ignored';
  const restless = await run({ gate, gate_repairs: 0 });
  assertHas(restless, { error: { code: 'gate_failed' }, gate: { passed: false, commit: null } });
  assert.match(restless.error.message, /changes files each time.*: log\. /);
  const mended = await run({ gate });
  assertHas(mended, { outcome: 'completed', gate: { repairs_used: 1, commit: mended.worktree.head_sha } });
  assert.match(model.requests.at(-1).prompts.at(-1), /have git ignore them/);
});

test('the model is told of a gate that a crash cut off, and its next answer is checked', async () => {
  const nap = sleeper();
  const { spawn, server, model } = await world(script(say('first'), bash('touch done'), say('second')), {
    config: SHORT_LEASE,
  });
  const run = await spawn({ gate: `test -f done || { ${nap.command}; }` });
  await until('the gate', nap.running);
  await server.kill();
  await server.start();
  assertHas(await server.result(run), { outcome: 'completed', gate: { passed: true, repairs_used: 1 } });
  assert.match(model.requests.at(-1).prompts.at(-1), /interrupted, outcome unknown/);
});

test('a schedule whose gate fails reports an error, and the flags reach the spawn', async () => {
  const { server, cwd } = await world(() => call('StructuredOutput', {}), {
    config: { secrets: { KEY: { env: 'KEY_VALUE' } } },
    env: { KEY_VALUE: 'value-of-the-key' },
  });
  fs.writeFileSync(path.join(cwd, 'schema.json'), '{"type":"object"}');
  const flags = '--gate false --gate-repairs 1 --setup make --env A=b=c --secret KEY --sandbox read-only';
  const args = ['schedule', 'create', '1h', 'Go.', ...flags.split(' '), '--schema', 'schema.json'];
  const schedule = await jsonOf(server, args, { cwd });
  assertHas(schedule.spawn, {
    gate: 'false',
    gate_repairs: 1,
    setup: 'make',
    env: { A: 'b=c' },
    secrets: ['KEY'],
    sandbox: 'read-only',
    output_schema: { type: 'object' },
  });
  assertHas(await server.result(await server.post(`/schedules/${schedule.id}/trigger`)), { turns: 2 });
  assertHas(await server.get(`/schedules/${schedule.id}`), {
    last_status: 'error',
    last_error: { code: 'gate_failed' },
  });
});
