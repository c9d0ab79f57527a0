// Runs the real binary: SUBAGENTD, else the debug build.
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from './client.mjs';
import { scratch } from './files.mjs';
import { freePort } from './ports.mjs';
import { Program } from './processes.mjs';
import { witness } from './test.mjs';
import { until } from './wait.mjs';

/** @import { Env, Json } from './types.js' */

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const binary = path.resolve(process.env.SUBAGENTD ?? path.join(root, 'target/debug/subagentd'));
export const TOKEN = 'first-token-0123456789abcdef';

/** @type {(table: Json) => string[]} */
const tomlPairs = (table) =>
  Object.entries(table)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => {
      const isTable = typeof value === 'object' && !Array.isArray(value);
      return `${JSON.stringify(key)} = ${isTable ? `{ ${tomlPairs(value).join(', ')} }` : JSON.stringify(value)}`;
    });

/** @param {Json} config */
const toToml = (config) => `${tomlPairs(config).join('\n')}\n`;

/** With NO_NAMESPACES=1, every server does as on a machine that refuses them. */
const withMechanism = (/** @type {Json} */ config) =>
  process.env.NO_NAMESPACES === '1' ? { ...config, sandbox: { namespaces: false, ...config.sandbox } } : config;

/** One node, with a home of its own, and a client of it that has the first token. */
export class Server extends Client {
  /** @type {Program[]} One for each start. */
  #lives = [];

  /**
   * A server that is not started yet. Of the tests' environment it gets only PATH, so it never meets a real key.
   * @param {{ config?: Json, env?: Env }} options
   */
  static async prepare({ config = {}, env = {} } = {}) {
    return new Server(await freePort(), config, env);
  }

  /**
   * @param {number} port
   * @param {Json} config
   * @param {Env} env
   */
  constructor(port, config, env) {
    super(`http://127.0.0.1:${port}`, TOKEN);
    this.port = port;
    const settings = toToml({ listen: `127.0.0.1:${port}`, ...withMechanism(config) });
    this.home = scratch({ 'config.toml': settings }, '/var/tmp');
    this.userHome = scratch({}, '/var/tmp');
    /** @type {Env} */
    this.env = {
      PATH: process.env.PATH,
      HOME: this.userHome,
      SUBAGENTD_HOME: this.home,
      SUBAGENTD_TOKEN: TOKEN,
      // Even with a hosted provider, no server asks the internet for prices.
      SUBAGENTD_CATALOG_REFRESH: 'false',
      ...env,
    };
    witness({
      evidence: () => `The log of ${this.url}:\n${this.log.slice(-6000)}`,
      faults: () => this.log.match(/panicked at.*\n.*/g) ?? [],
    });
  }

  /** The process of the latest start. */
  get program() {
    return this.#lives[this.#lives.length - 1];
  }

  get log() {
    return this.#lives.map((life) => life.log).join('');
  }

  /**
   * Starts it, or starts it again, and waits until it is ready.
   * @param {string[]} launcher A command that ends by executing its further arguments.
   */
  async start(launcher = []) {
    if (!fs.existsSync(binary)) throw new Error(`${binary} is not built: run cargo build`);
    const [command, ...args] = [...launcher, binary, 'serve'];
    const program = new Program(command, args, { env: this.env, cwd: this.userHome });
    this.#lives.push(program);
    await until('the server to start', () => !program.running || this.ready());
    if (!program.running) throw new Error(`the server ended at its start (${await program.finished}):\n${program.log}`);
    return this;
  }

  async ready() {
    return (await this.call('GET', '/readyz')).status === 200;
  }

  /**
   * Resolves to its exit code, or to the signal that ended it.
   * @param {NodeJS.Signals} signal
   */
  kill(signal = 'SIGKILL') {
    this.program.signal(signal);
    return this.program.ended;
  }

  /** Kills it and starts it again. */
  async restart() {
    await this.kill();
    await this.start();
  }

  freeze() {
    this.program.signal('SIGSTOP');
  }

  thaw() {
    this.program.signal('SIGCONT');
  }

  /**
   * Starts a command of the binary that is aimed at this server.
   * @param {string[]} args
   * @param {{ cwd?: string, env?: Env, input?: string }} options
   */
  cli(args, { cwd = this.userHome, env, input } = {}) {
    return new Program(binary, args, { cwd, input, env: { ...this.env, SUBAGENTD_URL: this.url, ...env } });
  }
}
