// The preset of pi, with real pi and its adapter.
import assert from 'node:assert/strict';
import path from 'node:path';
import {
  LEAD,
  assertHas,
  bash,
  byPrompt,
  call,
  pendingCall,
  root,
  say,
  script,
  test,
  world,
} from '../support/index.mjs';
import { NODE_22 } from '../support/pi.mjs';

test('pi asks, works, delegates and is resumed, and every call of its model is counted', async () => {
  const PATH = [path.dirname(NODE_22), `${root}/node_modules/.bin`, process.env.PATH].join(':');
  const env = { npm_config_registry: 'http://127.0.0.1:9' };
  const delegation = call('mcp__subagentd__Agent', {
    subagent_type: 'general-purpose',
    description: 'A',
    prompt: 'Name a fruit.',
  });
  const { server, spawn, read, model } = await world(
    byPrompt(
      { 'Name a fruit.': say('medlar') },
      script(bash('echo made | tee a.txt'), delegation, ({ results }) => say(results.join()), say('Resumed.')),
    ),
    { files: LEAD, env: { PATH }, config: { runners: { pi: { env } } } },
  );
  const run = await spawn({ runner: 'pi', agent: 'lead', ask_tools: ['bash'] });
  const { call_id, args } = await pendingCall(server, run);
  assert.equal(args.command, 'echo made | tee a.txt');
  await server.rpc('runs.approve', { run: run.id, call_id, allow: true });
  const done = await server.result(run);
  assertHas(done, { outcome: 'completed', turns: 3, tool_uses: 2, tree_usage: { total: 120 * model.requests.length } });
  assert.match(done.result, /made[^]*medlar/);
  assert.equal(read('a.txt'), 'made\n');
  assertHas(await server.resume(done), { result: 'Resumed.' });
});
