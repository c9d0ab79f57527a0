// What the nodes around a release's dump are connected to, both when it is made and when it is opened.
import http from 'node:http';
import { json } from 'node:stream/consumers';
import { PRICED, Server, afterTest, freshDatabase, httpMcp, listen, scratch, startModel } from '../support/index.mjs';
import { startOllama } from '../support/ollama.mjs';
import { scriptedRunner } from '../support/runners.mjs';

/** @import { Json, Script } from '../support/types.js' */

export const DAY_S = 86_400;
/** Longer than any test lets a dump age. */
export const MONTH_S = 30 * DAY_S;

/** @param {number} status What it answers. */
async function receiver(status) {
  /** @type {Json[]} */
  const posts = [];
  const server = http.createServer(async (request, response) => {
    posts.push(await json(request).catch(() => ({ runs: [] })));
    response.writeHead(status).end();
  });
  afterTest(() => server.close().closeAllConnections());
  return { posts, url: `http://127.0.0.1:${await listen(server)}` };
}

/**
 * No node is started yet. `server` is of the site that the dump's runs belong to. An `onlooker` is of another, so it
 * answers calls and leaves the work alone.
 * @param {Script} script
 */
export async function surroundings(script, { webhookStatus = 200 } = {}) {
  const [model, database, mcp] = [await startModel(script), await freshDatabase(), await httpMcp()];
  const [{ posts, url }, collector] = [await receiver(webhookStatus), await receiver(200)];
  const provider = (/** @type {string} */ api) => ({ api, base_url: model.baseUrl });
  const config = {
    ...PRICED,
    default_model: 'local/scripted',
    providers: {
      local: provider('openai-chat'),
      responses: provider('openai-responses'),
      messages: provider('anthropic'),
      ollama: { api: 'openai-chat', base_url: await startOllama(() => model.url, { window: 30_000 }) },
    },
    runners: { scripted: scriptedRunner() },
    mcp: { docs: mcp.table },
    secrets: { DEPLOY_KEY: { env: 'THE_SECRET' } },
    limits: {
      max_background: 0,
      max_foreground: 1,
      max_runner_memory_mib: 60,
      max_duration_s: MONTH_S,
      queue_timeout_s: MONTH_S,
      approval_timeout_s: MONTH_S,
    },
    retry: { base_s: 0.01 },
    join: { partial_s: DAY_S },
    retention: { evict_after_s: MONTH_S },
  };
  const env = {
    DATABASE_URL: database.url,
    THE_SECRET: 'a-secret-0123456789',
    HOOK_URL: url,
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
  };
  const server = await Server.prepare({
    config: { ...config, cluster: { site: 'here' }, webhooks: { chat: { url_env: 'HOOK_URL' } } },
    env,
  });
  const onlooker = await Server.prepare({ config: { ...config, cluster: { site: 'elsewhere' } }, env });
  return { model, database, server, onlooker, posts, cwd: scratch() };
}

/** @typedef {Awaited<ReturnType<typeof surroundings>>} Surroundings */
