// Ollama, which drops what does not fit in a window that its OpenAI endpoint does not tell.
import assert from 'node:assert/strict';
import { assertHas, call, say, test, world } from '../support/index.mjs';
import { startOllama } from '../support/ollama.mjs';

const tokensOf = ({ body }) => Math.ceil(JSON.stringify(body).length / 4);
const PAGES = Object.fromEntries(Array.from({ length: 12 }, (_, n) => [`${n}`, 'Many words on a line.\n'.repeat(130)]));

function reader() {
  let page = 0;
  return (request) => {
    const usage = { input: tokensOf(request) };
    if (!request.toolNames.length) return say('The gist.', { usage });
    return page < 12 ? call('read', { path: `${page++}` }, { usage }) : say('done', { usage });
  };
}

async function behindOllama(script, ollama, { name = 'local', ...options } = {}) {
  const provider = { api: options.api ?? 'openai-chat', base_url: await startOllama(() => made.model.url, ollama) };
  const config = { default_model: `${name}/scripted`, providers: { [name]: provider }, ...options.config };
  const made = await world(script, { files: PAGES, ...options, config });
  return made;
}

const windowOf = async (server) => (await server.get('/models')).items[0].context_window;

for (const options of [{ name: 'ollama' }, { name: 'box' }, { name: 'anthropic', api: 'anthropic' }]) {
  test(`a run stays within the window that Ollama really gives (as the provider ${options.name})`, async () => {
    const { run, server, model } = await behindOllama(reader(), { window: 6000 }, options);
    const done = await run();
    assert.deepEqual([done.result, done.compactions > 0, await windowOf(server)], ['done', true, 6000]);
    assert.ok(model.requests.every((request) => tokensOf(request) < 6000 && request.userText.includes('Go.')));
  });
}

test('a task that does not fit is not sent, and fits once Ollama gives more', async () => {
  const ollama = { window: 4096 };
  const { run, server, model } = await behindOllama(() => say('ok'), ollama);
  // Digits take a token each.
  const failed = await run({ prompt: '1234567890 '.repeat(400) });
  assert.deepEqual([failed.error.code, model.requests.length], ['context_overflow', 0]);
  assert.match(failed.error.message, /4096.*OLLAMA_CONTEXT_LENGTH/);
  ollama.window = 32_768;
  assertHas(await server.resume(failed), { result: 'ok', compactions: 0 });
});

test('a reply for which Ollama dropped the start of the conversation is no answer', async () => {
  const { run } = await behindOllama(() => say('guesswork', { usage: { input: 4096 } }), { window: 4096 });
  assertHas(await run(), { error: { code: 'context_overflow' }, result: null });
});

test('a configured window can only lower the real one', async () => {
  for (const [context_window, expected] of [
    [64_000, 8192],
    [5000, 5000],
  ]) {
    const config = { models: { 'local/scripted': { context_window } } };
    const { run, server } = await behindOllama(() => say('ok'), { window: 8192 }, { config });
    await run();
    assert.equal(await windowOf(server), expected);
  }
});

test("an Ollama that lists no window is taken to give the model's num_ctx, or else 4,096", async () => {
  const ollama = {};
  const { run, server } = await behindOllama(() => say('ok'), ollama);
  await run();
  assert.equal(await windowOf(server), 4096);
  ollama.parameters = 'stop                           "<|im_end|>"\nnum_ctx                        16384';
  await run();
  assert.equal(await windowOf(server), 16_384);
});
