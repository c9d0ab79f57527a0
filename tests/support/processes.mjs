// Starting programs, and seeing whether they still run.
import { spawn, spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { afterTest } from './cleanup.mjs';

const LOG_CHARS = 200_000;

/** A program in a process group of its own, which is killed at clean-up. */
export class Program {
  /** The tail of what it has printed, on either stream. */
  log = '';
  stdout = '';
  stderr = '';
  running = true;

  /**
   * @param {string} command
   * @param {string[]} args
   * @param {import('node:child_process').SpawnOptionsWithoutStdio & { input?: string | null }} options With `input: null`, stdin stays open.
   */
  constructor(command, args, { input, ...options } = {}, defer = afterTest) {
    this.child = spawn(command, args, { detached: true, ...options });
    this.pid = this.child.pid ?? NaN;
    this.child.stdin.on('error', () => {});
    if (input !== null) this.child.stdin.end(input);
    for (const name of /** @type {const} */ (['stdout', 'stderr'])) {
      this.child[name].setEncoding('utf8').on('data', (text) => {
        this[name] = (this[name] + text).slice(-LOG_CHARS);
        this.log = (this.log + text).slice(-LOG_CHARS);
      });
    }
    this.child.on('error', (error) => (this.log += error.message));
    /** Its exit code, or the signal that ended it. */
    this.ended = this.#after('exit');
    /** The same, once all its output has been read. */
    this.finished = this.#after('close');
    defer(() => {
      this.child.stdout.destroy();
      this.child.stderr.destroy();
      if (this.running) process.kill(-this.pid, 'SIGKILL');
    });
  }

  /** @param {NodeJS.Signals} signal */
  signal(signal) {
    this.child.kill(signal);
  }

  /**
   * @param {string} event
   * @returns {Promise<number | string>}
   */
  async #after(event) {
    const status = await new Promise((resolve) => {
      this.child.once(event, (code, signal) => resolve(code ?? signal)).once('error', () => resolve('not started'));
    });
    this.running = false;
    return status;
  }
}

/** @param {string[]} args */
function ps(...args) {
  const { stdout, error } = spawnSync('ps', args, { encoding: 'utf8' });
  if (error) throw error;
  return stdout.split('\n').map((line) => line.trim());
}

/** @param {number} pid */
export const alive = (pid) => /^[^Z]/.test(ps('-o', 'stat=', '-p', `${pid}`)[0]);

/** A long `sleep` whose command line no other process has, and a way to see whether it runs. */
export function sleeper() {
  const command = `sleep 300.${randomInt(1e9)}`;
  return { command, running: () => ps('-A', '-o', 'args=').includes(command) };
}
