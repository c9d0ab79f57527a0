// A stand-in for Ollama.
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { afterTest } from './cleanup.mjs';
import { listen } from './ports.mjs';

/**
 * Puts the pages of Ollama's own API, as version 0.24 answers them, in front of a scripted model, and returns the base
 * URL. `ollama.window` is what a model gets when it is loaded, and at first another program has loaded it with a larger one.
 * @param {() => string} modelUrl
 * @param {{ window: number, parameters?: string }} ollama
 */
export async function startOllama(modelUrl, ollama) {
  let loaded = 999_999;
  /** @type {Record<string, () => object>} */
  const pages = {
    '/api/generate': () => ((loaded = ollama.window), { done: true, done_reason: 'load' }),
    '/api/ps': () => ({ models: [{ name: 'Scripted:latest', context_length: loaded }] }),
    '/api/show': () => ({ parameters: ollama.parameters, model_info: { 'llama.context_length': 131_072 } }),
  };
  const front = http.createServer(async (incoming, response) => {
    const [body, page] = [await text(incoming), pages[`${incoming.url}`]];
    if (page) return void response.end(JSON.stringify(page()));
    const answer = await fetch(modelUrl() + incoming.url, { method: 'POST', body });
    response.writeHead(answer.status).end(await answer.text());
  });
  afterTest(() => front.close().closeAllConnections());
  return `http://127.0.0.1:${await listen(front)}/v1`;
}
