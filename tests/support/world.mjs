// What a test starts from: a scripted model, a database, a server and a project folder.
import fs from 'node:fs';
import path from 'node:path';
import { scratch, writeFiles } from './files.mjs';
import { startModel } from './model/server.mjs';
import { freshDatabase, startPostgres } from './postgres.mjs';
import { TcpProxy } from './proxy.mjs';
import { Server } from './server.mjs';
import { PATIENCE_S } from './wait.mjs';

/** @import { Api, Env, Json, Script } from './types.js' */

export const PROVIDER_KEY = 'provider-key-0123456789';

/** Gives the scripted model a price, in dollars per million tokens. */
export const PRICED = {
  models: { 'local/scripted': { price: { input: 3, output: 15, cache_read: 0.3, cache_write: 3.75 } } },
};

/** For tests in which a node's runs are taken over. */
export const SHORT_LEASE = { cluster: { lease_s: 3 } };

/** @typedef {{ config?: Json, env?: Env }} NodeOptions A table is merged into its default; `undefined` removes it. */

/**
 * @typedef {object} WorldOptions
 * @property {Api} [api] The protocol of the provider `local`.
 * @property {import('./files.mjs').Files} [files] What the project folder holds.
 * @property {'shared' | 'own' | 'private'} [postgres] A test may crash its `own`. A server runs its `private` one.
 * @property {boolean} [proxied] Nodes reach Postgres through `proxy`.
 * @property {boolean} [strict] Whether the model checks its requests, as `startModel` says.
 */

/** @type {(base: Json, over: Json) => Json} */
const merge = (base, over) =>
  base?.constructor === Object && over?.constructor === Object
    ? { ...base, ...Object.fromEntries(Object.entries(over).map(([key, value]) => [key, merge(base[key], value)])) }
    : over;

/** @param {WorldOptions['postgres']} postgres */
async function databaseIn(postgres) {
  if (postgres === 'private') return undefined;
  return postgres === 'own' ? (await startPostgres()).createDatabase() : freshDatabase();
}

/**
 * @param {Script} script
 * @param {WorldOptions & NodeOptions} options
 */
export async function world(script, { api = 'openai-chat', files, postgres, proxied, strict, ...common } = {}) {
  const model = await startModel(script, { strict });
  const database = await databaseIn(postgres);
  const proxy = database && proxied ? await TcpProxy.start(database.postgres.port) : undefined;
  const defaults = {
    config: {
      default_model: 'local/scripted',
      providers: { local: { api, base_url: model.baseUrl, api_key_env: 'LOCAL_KEY' } },
      retry: { base_s: 0.01 },
      cluster: { site: 'here' },
    },
    env: { LOCAL_KEY: PROVIDER_KEY, DATABASE_URL: proxy ? database?.urlThrough(proxy.port) : database?.url },
  };
  /** @param {NodeOptions} options */
  const addNode = async (options = {}) => (await Server.prepare([defaults, common, options].reduce(merge))).start();
  const cwd = scratch(files);
  const server = await addNode();

  /** @param {Json} [params] */
  const spawn = (params) => server.post('/runs', { prompt: 'Go.', cwd, ...params });
  return {
    model,
    database,
    postgres: database?.postgres,
    proxy,
    server,
    cwd,
    addNode,
    /** Starts a background run. */
    spawn,
    /** Starts a run and waits for its end. */
    run: (/** @type {Json} */ params = {}) => spawn({ wait_s: PATIENCE_S, ...params }),
    read: (/** @type {string} */ name) => fs.readFileSync(path.join(cwd, name), 'utf8'),
    write: (/** @type {import('./files.mjs').Files} */ more) => writeFiles(cwd, more),
    exists: (/** @type {string} */ name) => fs.existsSync(path.join(cwd, name)),
  };
}
