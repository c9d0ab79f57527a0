// What comes of the less usual things that a program may report, and of a session that is not what it should be.
import assert from 'node:assert/strict';
import {
  AWAIT_GO,
  PNG,
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  never,
  say,
  script,
  startModel,
  test,
  until,
  world,
} from '../support/index.mjs';
import { ACP_AGENT, scriptedRunner } from '../support/runners.mjs';

const runner = 'scripted';
const words = (text, more) => ({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text }, ...more });
const command = (toolCallId) => ({ toolCallId, kind: 'execute', rawInput: { command: toolCallId } });
const began = (id, more) => ({ sessionUpdate: 'tool_call', ...command(id), status: 'in_progress', ...more });
const ended = (toolCallId, status = 'completed') => ({ sessionUpdate: 'tool_call_update', toolCallId, status });
const ran = (id) => [began(id), ended(id)];

/** Its `play` has the program send the same steps at each prompt. */
async function stage() {
  let steps = [];
  const replies = () => call('perform', { steps });
  const own = await startModel(replies);
  const env = { MODEL_URL: own.baseUrl, MODEL_KEY: 'its-own', MODEL: 'theirs' };
  const scene = await world(replies, {
    env: { THE_KEY: 'quince-0123456789' },
    config: {
      runners: {
        scripted: scriptedRunner(),
        own: { ...ACP_AGENT, env },
        shy: { ...ACP_AGENT, env, hides_failures: true },
      },
      sandbox: { allow_hosts: [new URL(own.url).host] },
      secrets: { KEY: { env: 'THE_KEY' } },
    },
  });
  return { ...scene, play: (its, params) => ((steps = its), scene.run({ runner, ...params })) };
}

test('its turns are those of the transcript, however it orders its words and calls', async () => {
  const { server, play } = await stage();
  const endsWithCall = [words('Done.'), ...ran('a')];
  for (const runner of ['scripted', 'own']) {
    assertHas(await play(endsWithCall, { runner }), { outcome: 'completed', result: 'Done.', tool_uses: 1 });
  }
  assertHas(await play(endsWithCall, { runner: 'shy' }), { error: { code: 'empty_reply' }, tool_uses: 2 });
  assertHas(await play(ran('a')), { error: { code: 'empty_reply' }, tool_uses: 2 });

  const serving = [began('serve'), ...['a', 'b', 'c', 'd'].flatMap((id) => [words(id), ...ran(id)]), words('Done.')];
  const served = await play(serving);
  assertHas(served, { result: 'Done.', turns: 5, incidents: 0 });
  assert.ok((await server.transcript(served)).some(({ text }) => /still running/.test(text)));
  const said = (await server.history(served)).filter(({ type }) => type === 'run.message').map(({ text }) => text);
  assert.deepEqual(said, ['', 'a', 'b', 'c', 'd', 'Done.']);
  assertHas(await play(serving, { max_turns: 3 }), { outcome: 'turn_limit' });

  const used = (used) => ({ sessionUpdate: 'usage_update', used, size: 100_000 });
  const compacted = await play([used(90_000), ...ran('a'), used(10_000), words('Done.')], { runner: 'own' });
  assertHas(compacted, { context_percent: 10 });

  const title = `${'x'.repeat(90)} quince-0123456789`;
  const titled = [{ sessionUpdate: 'tool_call', toolCallId: 'a', title, status: 'completed' }, words('Done.')];
  const masked = JSON.stringify(await server.transcript(await play(titled, { secrets: ['KEY'] })));
  assert.match(masked, /^(?!.*quince).*"tool":"x+ \*\*\*"/);
});

test('the rules bind its own agents and MCP tools, and a call that defies them ends the run', async () => {
  const { play } = await stage();
  const [agent, query] = [{ name: 'Agent', kind: 'think' }, { title: 'db_query' }];
  for (const [tool, header, result] of [
    [agent, 'description: free', 'allow_once'],
    [agent, 'max_subagent_depth: 1', 'reject_once'],
    [agent, 'tools: read, grep', 'reject_once'],
    [agent, 'tools: read, Agent', 'allow_once'],
    [query, 'description: free', 'allow_once'],
    [query, 'disallowed_tools: mcp__db', 'reject_once'],
  ]) {
    const steps = [{ ask: { toolCallId: 'a', rawInput: { a: 1 }, ...tool } }, ended('a', 'failed')];
    assert.equal((await play(steps, { definition: agentFile(header) })).result, result, header);
  }

  const definition = agentFile('permission: { bash: { "rm *": deny } }');
  const unasked = { error: { code: 'runner_unasked' } };
  assertHas(await play([{ ask: command('rm a') }, ended('rm a')], { definition }), unasked);
  assertHas(await play([began('rm a'), words('Done.')], { definition }), unasked);
  const asking = { runner: 'own', ask_tools: ['bash'] };
  assertHas(await play([began('a'), ended('a', 'failed')], asking), unasked);
});

test("an answer that is cut off is no result, and neither a steer's image nor a bad session ends a run", async () => {
  const lastPrompt = ({ prompts }) => (prompts.at(-1).endsWith('Hang.') ? never() : say(prompts.at(-1)));
  const { server, run, spawn, write, model } = await world(
    byPrompt({ 'Cut.': say('Half', { finish: 'length' }), 'Wait.': script(bash(AWAIT_GO), lastPrompt) }, lastPrompt),
    { config: { runners: { scripted: scriptedRunner(), fragile: scriptedRunner({ env: { FRAGILE: '1' } }) } } },
  );
  assertHas(await run({ runner, prompt: 'Cut.' }), { error: { code: 'output_limit' }, result: 'Half' });

  const images = [{ media_type: 'image/png', data: PNG }];
  assertHas(await run({ runner, images }), { error: { code: 'unsupported_by_runner' } });
  const waiting = await spawn({ runner, prompt: 'Wait.' });
  await until('the call', async () => (await server.refresh(waiting)).tool_uses);
  await server.steer(waiting, 'Look.', { images });
  write({ go: '' });
  const steered = await server.result(waiting);
  assert.match(`${steered.outcome} ${steered.result} ${steered.warnings}`, /^completed Look[^]*left out[^]*`images`/);

  const retold = await server.resume(await run({ runner: 'fragile', prompt: 'Quinces.' }), { prompt: 'Again.' });
  assert.match(`${retold.result} ${retold.warnings}`, /<transcript>[^]*Quinces[^]*Again[^]*loaded its session/);

  // A rewind begins a new session, which is not known to hold anything until the program replies in it.
  const rewound = await server.resume(await run({ runner, prompt: 'Medlars.' }));
  await server.post(`/runs/${rewound.id}/rewind`, { to_turn: 1 });
  const asked = model.requests.length;
  await server.resume(rewound, { prompt: 'Hang.', wait_s: null });
  await model.asked(asked + 1);
  assertHas(await server.stop(rewound), { usage: { estimated: true } });
  assert.match((await server.resume(rewound, { prompt: 'Again.' })).result, /<transcript>[^]*Medlars/);
});
