// `subagentd team`, `schedule` and `workflow`.
import assert from 'node:assert/strict';
import {
  askedWith,
  assertHas,
  byPrompt,
  failureOf,
  httpError,
  inOrder,
  jsonOf,
  never,
  say,
  script,
  stdoutOf,
  test,
  until,
  world,
} from '../support/index.mjs';

test('a team is led from the command line, by its name', async () => {
  const { server, cwd, model } = await world(script(say('All quiet.')));
  const team = (...args) => stdoutOf(server, ['team', ...args], { cwd });
  const id = (await team('create', 'audit')).trim();
  assert.match(await team('spawn', 'audit', 'ada', 'Read', 'it.', '--role', 'reader', '--peer'), /^ada has joined/);
  await team('send', 'Audit', 'ada', 'Now the lexer.');
  await until('the message to arrive', () => model.last.userText.includes('Now the lexer.'));
  assert.equal(await team('task', 'audit', 'Lexer', '--assignee', 'ada'), 'Task t1 is pending: Lexer\n');
  assert.equal(await team('task', 'audit', '--id', 't1', '--status', 'done'), 'Task t1 is done: Lexer\n');
  await team('note', 'audit', 'plan', 'Parser first');
  assert.equal(await team('note', id.slice(-8), 'plan'), 'Parser first\n');

  assert.match(await team(), new RegExp(`${id} +audit +active .* ada\n`));
  assert.match(await team('show', 'audit'), /ada .* peer .* reader\n[^]*t1 +done +ada[^]*Parser first[^]*All quiet\./);
  assert.match(await team('log', 'audit'), /ada joined[^]*leader to ada: Now the lexer\./);
  assert.match(await failureOf(server, ['logs', 'audit']), /subagentd team show/);
  await team('note', 'audit', 'plan', '--delete');
  await team('dismiss', 'audit', 'ada');
  assertHas(await jsonOf(server, ['team', 'show', id]), { cwd, members: [], board: [] });

  const twin = (await team('create', 'audit', '--leader', 'Lead.')).trim();
  assert.match(await failureOf(server, ['team', 'end', 'audit']), /fits more than one team/);
  await team('end', id);
  assertHas(await jsonOf(server, ['team', 'end', 'audit']), { id: twin, active: false });
});

test('a schedule is previewed, made, changed, triggered and deleted', async () => {
  const { server, cwd } = await world(script(say('ok')), { files: { 'tidy.js': 'return args.n' } });
  const schedule = (...args) => jsonOf(server, ['schedule', ...args], { cwd });
  const times = await stdoutOf(server, ['schedule', 'preview', '0 9 * * MON', '--timezone', 'Asia/Tokyo', '-n', '2']);
  assert.match(times, /^(Mon [\d-]+ 09:00:00 JST, in \w+\n){2}$/);
  assert.match(await failureOf(server, ['schedule', 'create', 'sometimes', 'Go.']), /sometimes/);

  const made = await schedule('create', '30d', 'Check', 'it.', '--name', 'deps', '--agent', 'Explore');
  assertHas(made.spawn, { prompt: 'Check it.', agent: 'Explore', cwd });
  assert.match(await stdoutOf(server, ['schedule']), /deps +30d +in 29d/);
  assertHas(await schedule('disable', 'deps'), { enabled: false });
  assertHas(await schedule('edit', made.id.slice(-8), '--when', '60d'), { schedule: '60d', enabled: false });
  assertHas(await schedule('enable', 'deps'), { enabled: true });
  assertHas(await server.result(await schedule('trigger', 'deps')), { schedule_id: made.id, result: 'ok' });
  assert.match(await stdoutOf(server, ['schedule', 'show', 'deps']), /^deps +enabled\n[^]*Task +Check it\./);
  await schedule('rm', 'deps');
  assert.deepEqual((await schedule('ls')).items, []);
  assert.match(await failureOf(server, ['schedule', 'show', 'deps']), /no schedule "deps"/);

  const { workflow } = await schedule('add', '30d', '--workflow', 'tidy.js', '--args', '{"n": 1}');
  assertHas(workflow, { script: 'return args.n', args: { n: 1 }, cwd });
});

test('a workflow runs from a file, a name or stdin, with its steps on stderr and its value on stdout', async () => {
  const source = "phase('Ask'); log('asking'); return { said: await agent(args.ask, { label: 'first' }) }";
  const { server, cwd } = await world(script(say('yes')), {
    files: { 'ask.js': source, '.pi/workflows/saved.js': "return 'from the shelf'" },
  });
  const run = server.cli(['workflow', 'run', 'ask.js', '--args', '{"ask": "Well?"}'], { cwd });
  assert.deepEqual([await run.finished, JSON.parse(run.stdout)], [0, { said: 'yes' }]);
  assert.match(run.stderr, /Ask\nasking\n> first\ncompleted: first\nCompleted/);
  assert.match(await stdoutOf(server, ['workflow']), /ask +completed +Ask +1\/1/);
  assert.match(await stdoutOf(server, ['workflow', 'show', 'ask']), /first +completed +yes\n[^]*asking[^]*"said"/);
  assert.equal(await stdoutOf(server, ['workflow', 'run', 'saved'], { cwd }), 'from the shelf\n');
  assertHas(await jsonOf(server, ['workflow', 'run', '-'], { cwd, input: 'return 7' }), { result: 7 });
  assert.match(await failureOf(server, ['workflow', 'run', './gone.js'], { cwd }), /no file \.\/gone\.js/);
});

test('a failed workflow says how to retry it, and a live one is stopped', async () => {
  const { server, cwd, model } = await world(byPrompt({ Flaky: inOrder(httpError(400), say('ok')), Hang: never }));
  const input = "await agent('Steady.'); if (!(await agent('Flaky.'))) throw new Error('no answer'); return 'done'";
  const failure = await failureOf(server, ['workflow', 'run', '-'], { cwd, input });
  const [, advice] = failure.match(/no answer[^]*subagentd (workflow retry \w+)/);
  assert.equal(await stdoutOf(server, advice.split(' ')), 'done\n');
  assert.equal(askedWith(model, 'Steady.').length, 1);

  const id = await stdoutOf(server, ['workflow', 'run', '--detach', '-'], { cwd, input: "await agent('Hang.')" });
  assertHas(await jsonOf(server, ['workflow', 'stop', id]), { outcome: 'cancelled' });
});
