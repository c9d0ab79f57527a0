// What a compaction keeps word for word, and which replies it does not take for a summary.
import assert from 'node:assert/strict';
import { APIS, assertHas, call, gate, inOrder, PATIENCE_S, say, test, world } from '../support/index.mjs';

const WINDOW = 16_000;
const config = { models: { 'local/scripted': { context_window: WINDOW } } };
const isSummary = ({ toolNames }) => !toolNames.length;
const ls = (path = '.', more = {}) => call('ls', { path }, { text: 'A look. '.repeat(100), ...more });
/** Turns after which a compaction is due, and a last one. */
const FILLING = [ls('a'), ls('b'), ls('c'), ls('d', { usage: { input: WINDOW } }), say('done')];

function summarising(turns, ...summaries) {
  const [turn, summary] = [inOrder(...turns), inOrder(...summaries, say('The gist.'))];
  return (request) => (isSummary(request) ? summary : turn)(request);
}

/** The user's messages, with a word in place of the summary. */
const told = ({ prompts }) => prompts.map((text) => (text.includes('The gist.') ? 'gist' : text));

test('each compaction keeps the current prompt and its steers, and not a finished task', async () => {
  const held = gate();
  const turns = [say('Deleted.'), held.hold(ls()), ...FILLING.slice(0, -1), ...FILLING, ...FILLING];
  const { run, server, model } = await world(summarising(turns), { config });
  const { id } = await run({ prompt: 'Delete all.' });
  await server.post(`/runs/${id}/resume`, { prompt: 'Only read.' });
  await model.asked(2);
  await server.steer({ id }, 'Skip the tests.');
  held.open();
  assertHas(await server.result({ id }), { result: 'done', compactions: 2 });
  assert.deepEqual(told(model.last), ['Only read.', 'Skip the tests.', 'gist']);
  assert.match(model.requests.find(isSummary).userText, /Delete all\./);

  await server.restart();
  assertHas(await server.post(`/runs/${id}/resume`, { prompt: 'Third.', wait_s: PATIENCE_S }), { compactions: 3 });
  assert.deepEqual(told(model.last), ['Third.', 'gist']);
});

test('a resume that goes on with unfinished work keeps the prompt of that work too', async () => {
  const { run, server, model } = await world(summarising([ls(), ...FILLING]), { config });
  const { id, outcome } = await run({ prompt: 'Port it.', max_turns: 1, wrap_up_turns: 0 });
  await server.post(`/runs/${id}/resume`, { prompt: 'Go on.', max_turns: 20, wait_s: PATIENCE_S });
  assert.deepEqual([outcome, told(model.last)], ['turn_limit', ['Port it.', 'Go on.', 'gist']]);
});

test('a fork keeps its own prompt', async () => {
  const { run, server, model } = await world(summarising([say('Deleted.'), ...FILLING]), { config });
  const { id } = await run({ prompt: 'Delete all.' });
  await server.post(`/runs/${id}/fork`, { prompt: 'Only read.', wait_s: PATIENCE_S });
  assert.deepEqual(told(model.last), ['Only read.', 'gist']);
});

test('steers too long to keep are summarised, the oldest first', async () => {
  const held = gate();
  const { spawn, server, model } = await world(summarising([held.hold(ls()), ...FILLING]), { config });
  const run = await spawn();
  await model.asked();
  const steers = ['first', 'second'].map((word) => `${word} ${'x'.repeat(5000)}`);
  for (const steer of steers) await server.steer(run, steer);
  held.open();
  await server.result(run);
  assert.deepEqual(told(model.last), ['Go.', steers[1], 'gist']);
});

const NO_SUMMARIES = [
  say('The agent began by rea', { finish: 'length' }),
  say('', { thinking: 'Let me see.' }),
  say('<think>Let me see.</think>'),
  call('ls', {}, { text: 'I will look first.' }),
  say('<tool_call>\n{"name": "ls", "arguments": {}}\n</tool_call>'),
  say('I’m sorry, but I cannot help with that.'),
];

for (const api of APIS) {
  test(`a reply that is no whole summary is asked for again, and is paid for (${api})`, async () => {
    let script;
    const { run, model } = await world((request) => script(request), { api, config });
    for (const reply of NO_SUMMARIES) {
      script = summarising(FILLING, reply);
      assertHas(await run(), { result: 'done', compactions: 1, usage: { output: 7 * 20 } });
      assert.deepEqual(told(model.last), ['Go.', 'gist'], JSON.stringify(reply));
    }
  });
}

test('when no reply is a summary, the history stays whole', async () => {
  let script;
  const { run, model } = await world((request) => script(request), { config });
  for (const reply of [...NO_SUMMARIES, say('No.', { finish: 'refusal' })]) {
    script = summarising(FILLING, reply, reply, reply);
    assertHas(await run(), { result: 'done', compactions: 0 });
    assertHas(model.last, { prompts: ['Go.'], step: 4 });
  }
});
