// subagentd as it is measured: nodes with their default settings, on a Postgres that flushes every commit.
import { scratch } from '../../tests/support/files.mjs';
import { Database, startPostgres } from '../../tests/support/postgres.mjs';
import { Server } from '../../tests/support/server.mjs';
import { open, send } from './http.mjs';
import { FILES, LAST_WORD, Model, prompts } from './model.mjs';
import { costOf, memoryMib } from './proc.mjs';

/** @import { Postgres } from '../../tests/support/postgres.mjs' */
/** @import { Json } from '../../tests/support/types.js' */

/** @typedef {{ model: Model, cwd: string }} Project A folder of files, and the model that asks for them. */

/** @returns {Promise<Project>} */
export async function startProject(cwd = scratch(FILES)) {
  return { cwd, model: await new Model(cwd).start() };
}

export class Node {
  #cwd;
  #headers;

  /**
   * @param {Server} server
   * @param {string} cwd
   */
  constructor(server, cwd) {
    this.server = server;
    this.pid = server.program.pid;
    this.#cwd = cwd;
    this.#headers = { authorization: `Bearer ${server.token}`, 'content-type': 'application/json' };
  }

  memoryMib() {
    return memoryMib(this.pid);
  }

  /** @param {string} route */
  get(route) {
    return send(`${this.server.url}/v1${route}`, { headers: this.#headers });
  }

  /**
   * Opens an event stream. With a body, the request is a POST.
   * @param {string} route
   * @param {Json} [body]
   */
  open(route, body) {
    const headers = { ...this.#headers, accept: 'text/event-stream' };
    return open(`${this.server.url}/v1${route}`, { headers, body: body && JSON.stringify(body) });
  }

  /**
   * Starts a run, in the background unless `params` say otherwise.
   * @param {Json} [params]
   */
  spawn(params, accept = 'application/json') {
    const body = JSON.stringify({ prompt: prompts.read(), cwd: this.#cwd, ...params });
    return send(`${this.server.url}/v1/runs`, { body, headers: { ...this.#headers, accept } });
  }

  /** Follows a new run's stream to its end, and returns it. The answer counts only once it is stored. */
  async run(prompt = prompts.read()) {
    const events = await this.spawn({ prompt }, 'text/event-stream');
    const end = events.lastIndexOf('event: run.finished');
    if (end >= 0 && events.includes(LAST_WORD, end)) return events;
    throw new Error(`a run did not finish: ${events.slice(-2000)}\n${this.server.log.slice(-2000)}`);
  }

  /**
   * Does a run that makes one call `times` times, each of which must succeed.
   * @param {string} tool
   * @param {number} times
   * @param {Json} args
   */
  async call(tool, times, args) {
    const [failure] = /.*"is_error":true.*/.exec(await this.run(prompts.call(tool, times, args))) ?? [];
    if (failure) throw new Error(`${tool} failed: ${failure}`);
  }
}

export class Cluster {
  /** @type {Node[]} */
  nodes = [];

  /**
   * A cluster of one node.
   * @param {{ project?: Project, postgres?: Postgres, launcher?: string[], config?: Json }} options
   */
  static async start({ project, postgres, launcher, config } = {}) {
    const cluster = new Cluster(project ?? (await startProject()), postgres ?? (await startPostgres()), config);
    await cluster.addNode(launcher);
    return cluster;
  }

  /**
   * @param {Project} project
   * @param {Postgres} postgres
   * @param {Json} [config] More settings for its nodes.
   */
  constructor({ model, cwd }, postgres, config) {
    this.config = config;
    this.model = model;
    this.cwd = cwd;
    this.postgres = postgres;
    this.database = new Database(postgres, 'postgres');
  }

  get node() {
    return this.nodes[0];
  }

  /** @param {string[]} [launcher] */
  async addNode(launcher) {
    const config = {
      default_model: 'local/scripted',
      providers: { local: { api: 'openai-chat', base_url: this.model.url } },
      cluster: { site: 'bench' },
      ...this.config,
    };
    const server = await Server.prepare({ config, env: { DATABASE_URL: this.database.url } });
    this.nodes.push(new Node(await server.start(launcher), this.cwd));
  }

  /**
   * What each unit of `work` costs the nodes, their children and Postgres together.
   * @param {() => Promise<number>} work
   */
  costOf(work) {
    return costOf([this.postgres.pid, ...this.nodes.map(({ pid }) => pid)], work);
  }
}
