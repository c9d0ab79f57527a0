// Models that get nowhere: `completed` means done, and a loop does not use up the turns.
import assert from 'node:assert/strict';
import {
  assertHas,
  bash,
  byPrompt,
  call,
  delegate,
  inBackground,
  LEAD,
  never,
  say,
  script,
  sleeper,
  test,
  world,
} from '../support/index.mjs';

const AS_TEXT = say('I will make it.\n<tool_call>\n{"name": "write", "arguments": {"path": "a"}}\n</tool_call>');
const repeated = (reply, turns) => Array.from({ length: turns }, () => reply);

test('a useless reply gets a second chance, and says what was wrong with it', async () => {
  const replies = [AS_TEXT, say(''), bash('touch a'), say('<think>Hm.</think>'), AS_TEXT, say('ok')];
  const { run, model, exists } = await world(({ prompts, results }) => replies[prompts.length - 1 + results.length]);
  assertHas(await run(), { outcome: 'completed', result: 'ok', turns: 6 });
  assert.match(model.last.prompts.join(), /written as text.*was empty/s);
  assert.ok(exists('a'));
});

test('a model that stays useless ends as an error, after two more tries or at its last turn', async () => {
  const { run } = await world(byPrompt({ text: AS_TEXT, empty: say('') }));
  const end = async (params) => run(params).then(({ error, turns }) => [error.code, turns]);
  assert.deepEqual(await end({ prompt: 'text' }), ['tool_call_as_text', 3]);
  assert.deepEqual(await end({ prompt: 'empty' }), ['empty_reply', 3]);
  assert.deepEqual(await end({ prompt: 'text', max_turns: 1 }), ['tool_call_as_text', 1]);
});

test('a model that repeats itself is told after 10 turns, and ended after 20', async () => {
  const { run, model } = await world(script(bash('echo sleep well')));
  const ended = await run();
  assert.deepEqual([ended.outcome, ended.error.code, ended.turns], ['error', 'repeated_calls', 20]);
  assert.deepEqual([model.requests.findIndex(({ prompts }) => prompts.length > 1), model.last.prompts.length], [10, 2]);
});

test('going back and forth between two calls is repeating too, and a new result is not', async () => {
  const { run } = await world(
    byPrompt({
      Swing: ({ step }) => call(step % 2 ? 'ls' : 'find', { pattern: '*' }),
      Count: script(...repeated(bash('echo x >> log; wc -l log'), 22), say('ok')),
    }),
  );
  assertHas((await run({ prompt: 'Swing.' })).error, { code: 'repeated_calls' });
  assertHas(await run({ prompt: 'Count.' }), { outcome: 'completed' });
});

test('starting the same child for the same answer is repeating', async () => {
  const { run } = await world(byPrompt({ Child: say('same') }, delegate('Child.')), { files: LEAD });
  assertHas((await run({ agent: 'lead' })).error, { code: 'repeated_calls' });
});

test('waiting on a pause, a job or a child is not repeating', async () => {
  const stop = ({ results }) => call('stop_subagent', { agent_id: results[0].split(' ')[1] });
  const scripts = {
    Pause: script(...repeated(bash('sleep 0; ls'), 22), say('ok')),
    Job: script(bash(`${sleeper().command} &`), ...repeated(call('ls'), 22), say('ok')),
    Parent: script(inBackground('Child.'), ...repeated(call('ls'), 22), stop, say('ok')),
  };
  const { run, model } = await world(byPrompt({ ...scripts, Child: never }), { files: LEAD });
  for (const prompt of Object.keys(scripts)) assertHas(await run({ agent: 'lead', prompt }), { outcome: 'completed' });
  assert.ok(!model.requests.some(({ prompts }) => /same results/.test(prompts.join())));
});
