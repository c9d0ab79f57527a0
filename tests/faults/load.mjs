// The clients' side of the load: what each job does, and a record of what it was told.
import { APIS, Refusal } from '../support/index.mjs';
import { TURNS } from './model.mjs';
import { Dice } from './random.mjs';

/** @import { Json } from '../support/types.js' */
/** @import { Cluster } from './cluster.mjs' */

/** The prompt, and each steer, of an ordinary job starts with this. */
export const JOB_MARK = 'job-';

/** One run, from its spawn until it has completed. */
export class Job {
  /** @type {Json} The run, as it was last acknowledged. */
  run;
  /** @type {Json[]} The end of each invocation, as the client saw it. */
  ends = [];
  /** @type {{ message: string, accepted: boolean }[]} */
  steers = [];
  /** @type {import('./model.mjs').Served[]} */
  served = [];
  stopped = false;
  interrupted = false;
  /** The number of calls that had to be made again. */
  repeats = 0;
  #dice;
  #scope;

  /**
   * @param {number} seed
   * @param {number} number
   * @param {string} mark What its prompt and its steers start with.
   */
  constructor(seed, number, mark = JOB_MARK, scope = 'default') {
    this.#scope = scope;
    const dice = (this.#dice = new Dice(seed, 'job', number));
    this.number = number;
    this.name = `${mark}${number}`;
    this.turns = Array.from({ length: 1 + dice.below(5) }, () => dice.pick(Object.keys(TURNS)));
  }

  /**
   * @param {Cluster} cluster
   * @param {Json} [params] More for its spawn.
   */
  async play(cluster, params) {
    const dice = this.#dice;
    const model = `${dice.pick(APIS)}/scripted`;
    this.run = await this.#post(cluster, '/runs', 'spawn', {
      prompt: this.name,
      agent: 'lead',
      cwd: cluster.cwd,
      model,
      ...params,
      ...this.#kind(),
    });
    for (let steers = dice.pick([0, 0, 1, 3]); steers > 0; steers -= 1) await this.#steer(cluster);
    if (dice.chance(15)) await this.#stop(cluster);
    await this.#end(cluster);
    // A job always finishes its work, so every steer that was accepted has had its turn.
    for (let again = dice.chance(20); again || this.ends.at(-1).outcome !== 'completed'; again = false) {
      const prompt = `resume ${this.ends.length}`;
      this.run = await this.#post(cluster, `/runs/${this.run.id}/resume`, prompt, { prompt, ...this.#kind() });
      await this.#end(cluster);
    }
  }

  /** In the background, or in the foreground with a wait that may end before the run does. */
  #kind() {
    return { wait_s: this.#dice.pick([null, null, 0.05, 30]) };
  }

  /** @param {Cluster} cluster */
  async #steer(cluster) {
    const [message, interrupt] = [`${this.name} steer ${this.steers.length}`, this.#dice.chance(25)];
    this.interrupted ||= interrupt;
    await cluster.pause(this.#dice.below(200));
    try {
      await this.#post(cluster, `/runs/${this.run.id}/steer`, message, { message, interrupt });
      this.steers.push({ message, accepted: true });
    } catch (error) {
      if (!(error instanceof Refusal && error.code === 'not_running')) throw error;
      this.steers.push({ message, accepted: false });
    }
  }

  /** @param {Cluster} cluster */
  async #stop(cluster) {
    this.stopped = true;
    await cluster.pause(this.#dice.below(200));
    await cluster.insist(this.#dice, (server) => server.stop(this.run));
  }

  /** @param {Cluster} cluster */
  async #end(cluster) {
    const dice = new Dice(this.name, this.ends.length);
    while (!this.run.outcome) this.run = await cluster.insist(dice, (server) => server.result(this.run));
    this.ends.push(this.run);
  }

  /**
   * Repeats a call under one idempotency key until it is answered.
   * @param {Cluster} cluster
   * @param {string} route
   * @param {string} key
   * @param {Json} params
   */
  #post(cluster, route, key, params) {
    let tries = 0;
    return cluster.insist(this.#dice, (server) => {
      if (tries++) this.repeats += 1;
      return server.post(route, { ...params, scope: this.#scope, idempotency_key: `${this.name} ${key}` });
    });
  }
}
