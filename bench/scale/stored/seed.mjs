// The real runs that a filled database starts from, made through the API.
import { agentFile } from '../../../tests/support/files.mjs';
import { FILES, prompts } from '../../support/model.mjs';

/** @import { Client } from '../../../tests/support/client.mjs' */
/** @import { Json } from '../../../tests/support/types.js' */

export const PROJECT = {
  ...FILES,
  'apps/shop/.keep': '',
  'apps/blog/.keep': '',
  'attic/.keep': '',
  'unused/.keep': '',
};

/** How many runs `common` makes. */
export const BLOCK = 100;

const prompt = prompts.read(0);
const DELEGATING = {
  definition: agentFile('name: lead\nallowed_subagents: all'),
  prompt: prompts.call('Agent', 1, { subagent_type: 'Explore', description: 'Look around', prompt }),
};

export class Seeder {
  #client;
  #cwd;
  #scope;

  /**
   * @param {Client} client
   * @param {string} cwd
   * @param {string} scope
   */
  constructor(client, cwd, scope) {
    this.#client = client;
    this.#cwd = cwd;
    this.#scope = scope;
  }

  /** Runs that are like no others. They come first, so a search from the newest has the longest way to them. */
  async rare() {
    await this.#spawn({
      name: 'zebra',
      agent: 'Plan',
      description: 'Date the zebra',
      cwd: `${this.#cwd}/attic`,
      wait_s: 60,
    });
    await this.#spawn({ prompt: prompts.refuse }, 'error');
    await this.#spawn({ ...DELEGATING, name: 'elder' });
    await this.#schedule('yearly');
    await this.#run('/schedules/yearly/trigger');
  }

  /** The runs that are copied. */
  async common() {
    await this.#schedule('nightly');
    for (let round = 0; round < BLOCK / 10; round += 1) {
      for (const part of ['cart', 'search', 'login']) {
        await this.#spawn({ description: `Fix the ${part} test ${round}`, cwd: `${this.#cwd}/apps/shop` });
        await this.#spawn({
          description: `Review the ${part} page ${round}`,
          cwd: `${this.#cwd}/apps/blog`,
          agent: 'Explore',
        });
      }
      await this.#spawn(DELEGATING);
      for (let n = 0; n < 2; n += 1) await this.#run('/schedules/nightly/trigger');
    }
  }

  /** @param {string} name */
  #schedule(name) {
    const spawn = { prompt, cwd: this.#cwd };
    return this.#client.post('/schedules', { scope: this.#scope, name, schedule: '0 0 29 2 *', spawn });
  }

  /** @param {Json} params */
  #spawn(params, outcome = 'completed') {
    return this.#run('/runs', { prompt, cwd: this.#cwd, ...params }, outcome);
  }

  /**
   * @param {string} route
   * @param {Json} [params]
   */
  async #run(route, params, outcome = 'completed') {
    const run = await this.#client.result(await this.#client.post(route, { scope: this.#scope, ...params }));
    if (run.outcome !== outcome) throw new Error(`a run was to end as ${outcome}: ${JSON.stringify(run)}`);
  }
}
