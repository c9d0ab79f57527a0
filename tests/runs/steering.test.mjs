// Steering and stopping.
import assert from 'node:assert/strict';
import {
  APIS,
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  gate,
  inOrder,
  never,
  paced,
  refused,
  say,
  script,
  sleeper,
  stalled,
  test,
  times,
  together,
  until,
  world,
} from '../support/index.mjs';

const ONE_AT_A_TIME = { config: { limits: { max_background: 1 } } };

test('steers reach the model once, in order, after the current tool results', async () => {
  const { spawn, server, model, write } = await world(
    script(together(bash(AWAIT_GO), call('ls')), call('ls'), say('done')),
  );
  const [stream, run] = [await server.events(), await spawn()];
  await stream.first('run.tool_started');
  for (const message of ['left', 'right'])
    assertHas(await server.steer(run, message), { delivery: 'delivered', run: { id: run.id } });
  write({ go: '' });
  await stream.first('run.finished');
  assert.deepEqual(
    model.requests[1].messages.map(({ role }) => role),
    ['user', 'assistant', 'tool', 'tool', 'user', 'user'],
  );
  assert.deepEqual(model.last.prompts, ['Go.', 'left', 'right']);
  assert.deepEqual(
    stream.of('run.steered').map(({ message }) => message),
    ['left', 'right'],
  );
});

test("a steer to a queued run follows the prompt in the run's first model call", async () => {
  const { spawn, server, model } = await world(byPrompt({ Hang: never }), ONE_AT_A_TIME);
  const [blocker, queued] = [await spawn({ prompt: 'Hang.' }), await spawn()];
  assertHas(await server.steer(queued, 'left'), { delivery: 'buffered' });
  await server.stop(blocker);
  assertHas(await server.result(queued), { turns: 1 });
  assert.deepEqual(model.last.prompts, ['Go.', 'left']);
});

test('a steer during the final answer gets another turn, and one after the end is refused', async () => {
  const ending = gate();
  const { spawn, server, model } = await world(script(ending.holdEnding(say('first')), say('second')));
  const [stream, run] = [await server.events(), await spawn()];
  await stream.first('run.delta');
  await refused(server.steer(run, ' '), 'invalid_request');
  await server.steer(run, 'left');
  ending.open();
  assertHas(await server.result(run), { result: 'second', turns: 2, invocation: 1 });
  await refused(server.steer(run, 'too late'), 'not_running');
  await server.resume(run);
  assert.deepEqual(model.last.prompts, ['Go.', 'left', 'Carry on.']);
});

test('a steer that races with the end is either seen once or refused', async () => {
  const { spawn, server, addNode, model } = await world(({ step }) => paced(say('done', { chunks: 1 }), step ? 0 : 4), {
    config: { limits: { max_background: 100 } },
  });
  const nodes = [server, await addNode()];
  const race = async (job) => {
    const run = await spawn({ prompt: `job ${job}` });
    // Each job lets a different number of round trips pass, so that the steers land all around the end.
    for (let trips = 0; trips < job % 12; trips += 1) await server.refresh(run);
    const steer = nodes[job % 2].steer(run, 'late');
    const accepted = await steer.then(
      () => true,
      () => refused(steer, 'not_running').then(() => false),
    );
    await server.result(run);
    const { prompts } = model.requests.findLast(({ prompts }) => prompts[0] === `job ${job}`);
    assert.deepEqual(prompts.slice(1), accepted ? ['late'] : []);
  };
  for (let round = 0; round < 24; round += 1) await times(3, (lane) => race(round * 3 + lane));
});

test('an interrupt drops the model call in flight', async () => {
  const { spawn, server, model } = await world(inOrder(stalled(say('the wrong way')), say('turned')));
  const [stream, run] = [await server.events(), await spawn()];
  await stream.first('run.delta');
  await server.steer(run, 'left', { interrupt: true });
  assertHas(await server.result(run), { result: 'turned', invocation: 1 });
  assert.deepEqual(
    model.last.messages.map(({ text }) => text),
    ['Go.', 'left'],
  );
  await until('the call to be dropped', () => model.requests[0].abandoned);
});

for (const api of APIS) {
  const CUTS = {
    'an interrupt': (server, run) => server.steer(run, 'Carry on.', { interrupt: true }),
    'a stop': (server, run) => server.stop(run).then(() => server.resume(run)),
  };
  for (const [cause, cut] of Object.entries(CUTS)) {
    test(`after ${cause} inside a tool, each call has one result that says what became of it (${api})`, async () => {
      const nap = sleeper();
      const turn = together(bash('echo whole'), bash(nap.command), bash('touch ran'));
      const { spawn, server, model, exists } = await world(script(turn, say('back')), { api });
      const run = await spawn();
      await until('the command', nap.running);
      await cut(server, run);
      assertHas(await server.result(run), { result: 'back' });
      const [finished, interrupted, unstarted] = model.last.results;
      assert.equal(finished.trim(), 'whole');
      assert.match(interrupted, /interrupted/i);
      assert.match(unstarted, /(not|never) (been )?(start|run)/i);
      assert.deepEqual([model.last.prompts, exists('ran'), nap.running()], [['Go.', 'Carry on.'], false, false]);
    });
  }
}

test('a steer that a stop overtakes goes to the next invocation', async () => {
  const { spawn, server, model } = await world(inOrder(never, say('back')));
  const run = await spawn();
  await model.asked();
  await server.steer(run, 'left');
  await server.stop(run);
  await server.resume(run);
  assert.deepEqual(model.last.prompts, ['Go.', 'left', 'Carry on.']);
});

test('a steer that a limit overtakes goes to the next invocation', async () => {
  const last = gate();
  const { spawn, server, model } = await world(script(last.hold(say('first')), say('back')));
  const run = await spawn({ max_turns: 1 });
  await model.asked();
  await server.steer(run, 'left');
  last.open();
  assertHas(await server.result(run), { outcome: 'turn_limit', turns: 1, result: 'first' });
  await server.resume(run);
  assert.deepEqual(
    model.requests.map(({ prompts }) => prompts),
    [['Go.'], ['Go.', 'left', 'Carry on.']],
  );
});

test('a stopped run keeps its latest text as its result, and a second stop changes nothing', async () => {
  const { spawn, server, model } = await world(script(call('ls', {}, { text: 'so far' }), call('ls'), never));
  const run = await spawn();
  await model.asked(3);
  const [stopped, alongside] = await times(2, () => server.stop(run));
  assertHas(await server.result(run), { phase: 'terminal', outcome: 'cancelled', result: 'so far' });
  assert.deepEqual([alongside, await server.stop(run)], [stopped, stopped]);
  assert.equal((await server.history(run)).filter(({ type }) => type === 'run.finished').length, 1);
});

test('a queued run that is stopped never starts, and a resume brings back its prompt and its steers', async () => {
  const { spawn, server, model } = await world(byPrompt({ Hang: never }), ONE_AT_A_TIME);
  await spawn({ prompt: 'Hang.' });
  await model.asked();
  const queued = await spawn();
  await server.steer(queued, 'left');
  assertHas(await server.stop(queued), { outcome: 'cancelled', turns: 0, started_at: null });
  assertHas(await server.resume(queued), { outcome: 'completed' });
  assert.deepEqual(
    model.requests.map(({ prompts }) => prompts),
    [['Hang.'], ['Go.', 'left', 'Carry on.']],
  );
});
