// Throwaway Postgres servers.
import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { afterTest, atExit } from './cleanup.mjs';
import { scratch, writeFiles } from './files.mjs';
import { freePort } from './ports.mjs';
import { Program } from './processes.mjs';
import { until } from './wait.mjs';

const run = promisify(execFile);

/** Postgres refuses to run as root. */
const USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

const FINDER = new URL('../../scripts/postgres-bin', import.meta.url);

/** One database, empty when a test gets it. */
export class Database {
  /**
   * @param {Postgres} postgres
   * @param {string} name
   */
  constructor(postgres, name) {
    this.postgres = postgres;
    this.name = name;
    this.url = this.urlThrough(postgres.port);
  }

  /** @param {number} port */
  urlThrough(port) {
    return `postgres://postgres:${this.postgres.password}@127.0.0.1:${port}/${this.name}`;
  }

  /**
   * The rows as psql prints them: one a line, with `|` between columns.
   * @param {string} query
   */
  async sql(query) {
    const { stdout } = await run(this.postgres.program('psql'), [this.url, '-XAtc', query], { maxBuffer: 1 << 28 });
    return stdout.trim();
  }

  /**
   * Whether any table holds `text`, as text or as bytes.
   * @param {string} text
   */
  async holds(text) {
    const { stdout } = await run(this.postgres.program('pg_dump'), [this.url], { maxBuffer: 1 << 28 });
    return stdout.includes(text) || stdout.includes(Buffer.from(text).toString('hex'));
  }
}

export class Postgres {
  #bin = execFileSync('sh', [fs.realpathSync(FINDER)], { encoding: 'utf8' }).trim();
  #databases = 0;
  #defer;
  #options;
  #settings;
  /** @type {Program | undefined} */
  #server;

  /**
   * A `folder` outlives it, and the data that is already there is used.
   * @param {{ port: number, settings: string[], defer: typeof afterTest, folder?: string }} options
   */
  constructor({ port, settings, defer, folder }) {
    const cwd = folder ?? scratch({}, '/tmp', defer);
    const fresh = !fs.existsSync(`${cwd}/data`);
    if (fresh) writeFiles(cwd, { password: randomUUID() });
    this.password = fs.readFileSync(`${cwd}/password`, 'utf8');
    if (USER) for (const file of [cwd, `${cwd}/password`]) fs.chownSync(file, USER.uid, USER.gid);
    this.port = port;
    this.#defer = defer;
    this.#options = { ...USER, cwd, env: { LC_ALL: 'C' } };
    this.#settings = [`port=${port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories=', ...settings];
    // The password is random, so a slow hash would protect nothing, and would double the cost of a connection.
    const access = ['-U', 'postgres', '-A', 'md5', '--pwfile', 'password'];
    if (fresh)
      execFileSync(this.program('initdb'), ['-D', 'data', '-E', 'UTF8', '--no-sync', ...access], this.#options);
  }

  /** @param {string} name */
  program(name) {
    return path.join(this.#bin, name);
  }

  get pid() {
    return this.#server?.pid ?? NaN;
  }

  get log() {
    return this.#server?.log ?? '';
  }

  async start() {
    const args = ['-D', 'data', ...this.#settings.flatMap((setting) => ['-c', setting])];
    const server = (this.#server = new Program(this.program('postgres'), args, this.#options, this.#defer));
    this.#defer(() => server.running && this.#halt(server));
    await until('Postgres to start', () => !server.running || server.log.includes('ready to accept connections'));
    if (!server.running) throw new Error(`Postgres did not start:\n${server.log}`);
    // It must not keep the test process alive.
    for (const handle of [server.child, server.child.stdout, server.child.stderr]) /** @type {any} */ (handle).unref();
    return this;
  }

  /** Ends it with no checkpoint, so that the next start has to recover. */
  async crash() {
    this.#server?.child.ref();
    this.#server?.signal('SIGQUIT');
    await this.#server?.ended;
  }

  /**
   * Unlike a kill, this lets it free its shared memory, which it has done when its lock file goes.
   * @param {Program} server
   */
  #halt(server) {
    server.signal('SIGQUIT');
    const wait = 'while [ -e data/postmaster.pid ]; do sleep 0.01; done';
    execFileSync('sh', ['-c', wait], { cwd: this.#options.cwd, timeout: 10_000 });
  }

  async createDatabase() {
    const name = `test_${++this.#databases}`;
    await new Database(this, 'postgres').sql(`create database ${name}`);
    return new Database(this, name);
  }
}

/** A Postgres that the test may crash. It has the stock durability settings. */
export const startPostgres = async () =>
  new Postgres({ port: await freePort(), settings: [], defer: afterTest }).start();

/** @type {Promise<Postgres> | undefined} */
let shared;

/** A new database in the Postgres that the tests of one file share. */
export async function freshDatabase() {
  shared ??= freePort().then((port) => new Postgres({ port, settings: ['fsync=off'], defer: atExit }).start());
  return (await shared).createDatabase();
}
