// Three nodes on one Postgres, each behind a proxy of its own, and a client that outlasts their faults.
import fs from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import {
  afterTest,
  APIS,
  LEAD,
  PRICED,
  Refusal,
  scratch,
  Server,
  startPostgres,
  TcpProxy,
  times,
} from '../support/index.mjs';
import { SCRIPTED_RUNNER } from '../support/runners.mjs';
import { startRemote } from './remote.mjs';

/** @import { Dice } from './random.mjs' */

export const LEASE_S = 2;

/** @param {string} base_url */
const configFor = (base_url) => ({
  providers: Object.fromEntries(APIS.map((api) => [api, { api, base_url }])),
  models: Object.fromEntries(APIS.map((api) => [`${api}/scripted`, PRICED.models['local/scripted']])),
  ...SCRIPTED_RUNNER,
  limits: { max_background: 12 },
  retry: { base_s: 0.05 },
  cluster: { site: 'here', lease_s: LEASE_S, drain_s: 1 },
});

/**
 * Whether a call may or may not have happened: its node was away, or could not reach Postgres.
 * @param {unknown} error
 */
export const isUnanswered = (error) =>
  error instanceof Refusal ? error.code === 'unavailable' : error instanceof TypeError && error.cause !== undefined;

/** @param {string} modelUrl */
export async function startCluster(modelUrl) {
  const postgres = await startPostgres();
  const database = await postgres.createDatabase();
  const cwd = scratch({ ...LEAD, log: '', note: 'Something to read.' });
  const checkpoints = scratch({}, '/var/tmp');
  const remote = await startRemote();
  const config = { ...configFor(modelUrl), remotes: { work: remote.settings } };
  const nodes = await times(3, async () => {
    const proxy = await TcpProxy.start(postgres.port);
    const env = { ...remote.env, DATABASE_URL: database.urlThrough(proxy.port) };
    const server = await Server.prepare({ config, env });
    // The nodes of a site must see the same checkpoints, since any of them may drive or rewind a run.
    fs.symlinkSync(checkpoints, `${server.home}/checkpoints`);
    return { proxy, server: await server.start() };
  });
  const apart = await Server.prepare({
    config: { ...config, cluster: { ...config.cluster, site: undefined } },
    env: { ...remote.env, DATABASE_URL: database.url },
  });
  const over = new AbortController();
  afterTest(() => over.abort());

  return {
    postgres,
    nodes,
    /** A fourth, which shares no disk with them, and so drives only runs that start from a URL. */
    apart: await apart.start(),
    cwd,
    remote,
    /** Waits a moment, or throws when the test is over, which ends every loop that is still going. */
    pause: (ms = 25) => delay(ms).then(() => over.signal.throwIfAborted()),

    /**
     * Makes a call on one node after another, until one answers.
     * @template T
     * @param {Dice} dice
     * @param {(server: Server) => Promise<T>} request
     */
    async insist(dice, request) {
      for (let at = dice.below(nodes.length); ; at += 1) {
        try {
          return await request(nodes[at % nodes.length].server);
        } catch (error) {
          if (!isUnanswered(error)) throw error;
          await this.pause();
        }
      }
    },
  };
}

/** @typedef {Awaited<ReturnType<typeof startCluster>>} Cluster */

/**
 * Users who work beside the jobs until `goesOn` says no, and then tell what they did and what was wrong.
 * @typedef {(cluster: Cluster, seed: number, goesOn: () => boolean) => Promise<{ did: string, problems: string[] }>} Users
 */
