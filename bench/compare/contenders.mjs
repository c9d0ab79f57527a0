// How to start each contender on loopback, and how to have it do one run.
import fs from 'node:fs';
import path from 'node:path';
import { afterTest } from '../../tests/support/cleanup.mjs';
import { scratch } from '../../tests/support/files.mjs';
import { freePort } from '../../tests/support/ports.mjs';
import { Database, Postgres } from '../../tests/support/postgres.mjs';
import { Program } from '../../tests/support/processes.mjs';
import { root } from '../../tests/support/server.mjs';
import { until } from '../../tests/support/wait.mjs';
import { Cluster } from '../support/cluster.mjs';
import { send } from '../support/http.mjs';

/** @import { Env, Json } from '../../tests/support/types.js' */
/** @import { Project } from '../support/cluster.mjs' */

/**
 * @typedef {object} Contender
 * @property {Program} program
 * @property {Postgres} [postgres]
 * @property {(prompt: string) => Promise<string>} run Resolves to all that the client received.
 */

/** @typedef {(project: Project) => Promise<Contender>} Start */

const PEERS = path.resolve(process.env.PEERS ?? path.join(root, 'target/peers'));
const HOSTS = path.join(root, 'bench/peers');

/** @type {(url: string, body: Json) => Promise<string>} */
const postJson = (url, body) =>
  send(url, { body: JSON.stringify(body), headers: { 'content-type': 'application/json' } });

/**
 * Starts a peer, and waits until `probe` answers.
 * @param {string} command Its path under `PEERS`.
 * @param {(port: string) => string[]} args
 * @param {{ cwd: string, env: Env, probe: string }} options
 */
async function boot(command, args, { cwd, env, probe }) {
  const file = path.join(PEERS, command);
  if (!fs.existsSync(file)) throw new Error(`${file} is missing: run scripts/bench install-peers`);
  const port = `${await freePort()}`;
  const url = `http://127.0.0.1:${port}`;
  const base = { PATH: process.env.PATH, HOME: scratch(), PORT: port, PYTHONDONTWRITEBYTECODE: '1' };
  const program = new Program(file, args(port), { cwd, env: { ...base, ...env } });
  // A peer that is still starting may take a request and never answer it.
  const ready = async () => (await fetch(url + probe, { signal: AbortSignal.timeout(3000) })).ok;
  await until(`${command} to start`, () => !program.running || ready(), 120);
  if (!program.running) throw new Error(`${command} ended at its start:\n${program.log}`);
  return { program, url };
}

/**
 * Starts a Python peer under uvicorn, on a Postgres of its own.
 * @param {string} name
 * @param {string} app
 * @param {Project} project
 * @param {Env} env
 */
async function bootPython(name, app, { cwd, model }, env) {
  const settings = ['max_connections=200'];
  const postgres = await new Postgres({ port: await freePort(), settings, defer: afterTest }).start();
  const DATABASE_URL = new Database(postgres, 'postgres').url.replace('postgres:', 'postgresql:');
  const flags = ['--host', '127.0.0.1', '--log-level', 'warning', '--timeout-keep-alive', '120'];
  const options = { cwd, probe: '/health', env: { DATABASE_URL, MODEL_URL: model.url, PYTHONPATH: HOSTS, ...env } };
  return { postgres, ...(await boot(`${name}/bin/uvicorn`, (port) => [app, '--port', port, ...flags], options)) };
}

/** @type {Start} */
async function subagentd(project) {
  const { node, postgres } = await Cluster.start({ project });
  return { program: node.server.program, postgres, run: (prompt) => node.run(prompt) };
}

/** @type {Start} */
async function pi({ cwd, model }) {
  const scripted = { baseUrl: model.url, api: 'openai-completions', apiKey: 'none', models: [{ id: 'scripted' }] };
  const HOME = scratch({ 'models.json': JSON.stringify({ providers: { scripted } }) });
  const options = { cwd, probe: '/', env: { HOME, PEERS, PI_OFFLINE: '1' } };
  const { program, url } = await boot('node/node_modules/.bin/node', () => [`${HOSTS}/pi_host.mjs`], options);
  return { program, run: (body) => send(url, { body }) };
}

/** @type {(durable: boolean) => Start} */
const agno = (durable) => async (project) => {
  const env = { DURABLE: durable ? '1' : '0', AGNO_TELEMETRY: 'false' };
  const { url, ...peer } = await bootPython('agno', 'agno_app:app', project, env);
  const headers = { 'content-type': 'application/x-www-form-urlencoded' };
  return {
    ...peer,
    run(message) {
      const body = `${new URLSearchParams({ message, stream: 'true', background: `${durable}` })}`;
      return send(`${url}/agents/reader/runs`, { body, headers });
    },
  };
};

/** @type {Start} */
async function aegra(project) {
  const folder = scratch({ 'aegra.json': JSON.stringify({ graphs: { reader: `${HOSTS}/aegra_graph.py:graph` } }) });
  const env = { AEGRA_CONFIG: `${folder}/aegra.json`, LOG_LEVEL: 'WARNING', LANGSMITH_TRACING: 'false' };
  const { url, ...peer } = await bootPython('aegra', 'aegra_api.main:app', project, env);
  return {
    ...peer,
    async run(content) {
      const { thread_id } = JSON.parse(await postJson(`${url}/threads`, {}));
      const input = { messages: [{ role: 'user', content }] };
      return postJson(`${url}/threads/${thread_id}/runs/stream`, {
        assistant_id: 'reader',
        input,
        stream_mode: ['messages-tuple'],
      });
    },
  };
}

/** @type {Start} */
async function opencode({ cwd, model }) {
  const scripted = {
    npm: '@ai-sdk/openai-compatible',
    options: { baseURL: model.url, apiKey: 'none' },
    models: { scripted: {} },
  };
  const config = {
    model: 'scripted/scripted',
    provider: { scripted },
    enabled_providers: ['scripted'],
    permission: 'allow',
    snapshot: fs.existsSync(path.join(cwd, '.git')),
    autoupdate: false,
    share: 'disabled',
    lsp: false,
    formatter: false,
  };
  const unused = ['MODELS_FETCH', 'AUTOUPDATE', 'DEFAULT_PLUGINS', 'LSP_DOWNLOAD'];
  const env = {
    ...Object.fromEntries(unused.map((feature) => [`OPENCODE_DISABLE_${feature}`, '1'])),
    OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
    npm_config_offline: 'true',
  };
  const options = { cwd, env, probe: '/global/health' };
  const { program, url } = await boot(
    'node/node_modules/.bin/opencode',
    (port) => ['serve', '--pure', '--port', port],
    options,
  );
  return {
    program,
    async run(text) {
      const { id } = JSON.parse(await postJson(`${url}/session`, { title: 'bench' }));
      return postJson(`${url}/session/${id}/message`, { parts: [{ type: 'text', text }] });
    },
  };
}

/** @type {Record<string, Start>} */
export const CONTENDERS = { subagentd, pi, agno: agno(false), 'agno-durable': agno(true), aegra, opencode };
