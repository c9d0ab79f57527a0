// The list of prices and windows is fetched anew, and what it says bears on a run.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import {
  afterTest,
  assertHas,
  call,
  latch,
  listen,
  refused,
  rewritten,
  say,
  script,
  startModel,
  test,
  until,
  world,
} from '../support/index.mjs';

const listed = (id, prices, context_window = 1_050_000) => ({ id, match: { equals: id }, context_window, prices });
const LIST = JSON.stringify([
  {
    id: 'openai',
    name: 'OpenAI',
    api_pattern: 'https://api\\.openai\\.com',
    models: [
      listed('nova-1', { input_mtok: 1000, output_mtok: 0 }),
      listed('gpt-5-nova', { input_mtok: 2000, output_mtok: 0 }),
      { ...listed('gpt-5-odd', {}), match: { sounds_like: 'odd' } },
    ],
  },
]);

/** It is never called. Its address only makes the server one with a hosted provider. */
const HOSTED = { far: { api: 'openai-chat', base_url: 'http://models.invalid/v1' } };

/** A world whose scripted model is at the provider `openai`, and whose price list is on loopback. */
async function withList(answer, providers = HOSTED) {
  const fetches = [];
  const lists = http.createServer(async (_, response) => response.end(await answer(fetches.push(1))));
  const catalog_url = `http://127.0.0.1:${await listen(lists)}/data.json`;
  afterTest(() => lists.close().closeAllConnections());
  const { baseUrl } = await startModel(() => say('ok'));
  const config = { catalog_url, providers: { openai: { api: 'openai-chat', base_url: baseUrl }, ...providers } };
  return { fetches, ...(await world(() => say('ok'), { config, env: { SUBAGENTD_CATALOG_REFRESH: 'true' } })) };
}

test('a model that only the fetched list has is found and priced, and the list is cached for a day', async () => {
  const { open, opened } = latch();
  const { run, server, fetches } = await withList((number) => (number === 1 ? opened.then(() => LIST) : '<html>'));
  const nova = () => run({ model: 'gpt-5-nova', max_cost_usd: 1 });
  assertHas(await run({ model: 'openai/gpt-5.5', max_cost_usd: 1 }), { result: 'ok' });
  open();
  await until('the refresh', () => server.log.includes('has been refreshed'));
  assertHas(await nova(), { model: 'openai/gpt-5-nova', usage: { cost_usd: 0.2 } });
  assertHas(await run({ model: 'openai/nova-1' }), { usage: { cost_usd: 0.1 } });
  assertHas(await run({ model: 'gpt-5.5', max_cost_usd: 1 }), { result: 'ok' });

  await server.restart();
  assertHas(await nova(), { usage: { cost_usd: 0.2 } });
  assert.equal(fetches.length, 1);

  fs.utimesSync(path.join(server.home, 'prices.json'), 0, 0);
  await server.restart();
  await until('the second fetch', () => server.log.includes('cannot be refreshed'));
  assertHas(await nova(), { usage: { cost_usd: 0.2 } });

  server.env.SUBAGENTD_CATALOG_REFRESH = 'false';
  await server.restart();
  await refused(nova(), 'unknown_model');
  assert.equal(fetches.length, 2);
});

test('nothing is fetched while every provider is on loopback', async () => {
  const { run, fetches } = await withList(() => LIST, {});
  await refused(run({ model: 'gpt-5-nova' }), 'unknown_model');
  assert.equal(fetches.length, 0);
});

test('a run says why its cost is unknown when OpenRouter sends no bill for an unlisted model', async () => {
  const billed = (reply) => rewritten(reply, (stream) => stream.replace('"usage":{', '"usage":{"cost":0.25,'));
  const { baseUrl: base_url } = await startModel(script(call('ls'), billed(call('ls')), billed(say('ok'))));
  const { run, server } = await world(() => say('ok'), {
    config: { providers: { openrouter: { api: 'openai-chat', base_url } } },
  });
  const done = await run({ model: 'openrouter/x/y' });
  assertHas(done, { usage: { cost_usd: null }, warnings: { length: 1 } });
  assert.match(done.warnings[0], /openrouter\/x\/y sent no bill/);
  assertHas((await server.all('/usage?group_by=model'))[0], { usage: { cost_usd: null }, known_cost_usd: 0.5 });
});

test('a run is compacted before its rates double, unless its window is configured or its prompt is too long', async () => {
  const turns = script(call('ls'), call('ls', { path: '.' }, { usage: { input: 260_000 } }), say('done'));
  const replies = (request) => (request.tools.length ? turns(request) : say('A summary.'));
  const finishing = (request) => (request.userText.includes('A summary.') ? say('done') : replies(request));
  const { run } = await world(finishing, { config: { models: { 'local/gpt-6-sol': { context_window: 1_050_000 } } } });
  assertHas(await run({ model: 'local/gpt-6.1-sol' }), { result: 'done', compactions: 1 });
  assertHas(await run({ model: 'local/gpt-6-sol' }), { result: 'done', compactions: 0 });
  assertHas(await run({ model: 'local/gpt-6.1-sol', prompt: 'Go on. '.repeat(60_000) }), { compactions: 0 });
});
