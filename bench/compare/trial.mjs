// One trial: a fresh contender goes through each workload.
import { times } from '../../tests/support/wait.mjs';
import { startProject } from '../support/cluster.mjs';
import { CLIENTS, repeat, sustain, whileHeld } from '../support/load.mjs';
import { LAST_WORD, prompts } from '../support/model.mjs';
import { median, sum } from '../support/numbers.mjs';
import { costOf, memoryMib } from '../support/proc.mjs';
import { repository } from '../support/repository.mjs';

/** @import { Model } from '../support/model.mjs' */
/** @import { Contender, Start } from './contenders.mjs' */

/** @typedef {Record<string, number | undefined>} Figures */
/** @typedef {{ held: number, seconds: number, files: number }} Sizes */

/**
 * @typedef {object} Bench
 * @property {Start} start
 * @property {Model} model
 * @property {Contender} contender
 * @property {(prompt?: string) => Promise<void>} run
 * @property {(work: () => Promise<number>) => ReturnType<typeof costOf>} cost
 */

/** @type {Record<string, (bench: Bench, sizes: Sizes) => Promise<Figures>>} */
export const WORKLOADS = {
  async held({ model, run, contender: { program, postgres } }, { held: count }) {
    const totalMib = () => sum([program, postgres].map((part) => (part ? memoryMib(part.pid) : 0)));
    const idle_mib = totalMib();
    const during = await whileHeld({ model, count, run: () => run() }, () => ({
      held_mib: totalMib(),
      postgres_mib: postgres && memoryMib(postgres.pid),
    }));
    return { idle_mib, ...during, kib_per_held_run: (1024 * (during.held_mib - idle_mib)) / count };
  },

  async load({ run, cost }, { seconds }) {
    const { cpuMs, wallMs } = await cost(() => sustain(seconds, () => run()));
    return { cpu_ms_per_run: cpuMs, runs_per_s: 1000 / wallMs };
  },

  async start({ model, run }) {
    const [starts, wholes] = /** @type {number[][]} */ ([[], []]);
    while (wholes.length < 21) {
      const began = performance.now();
      await run();
      starts.push(model.firstCallAt - began);
      wholes.push(performance.now() - began);
    }
    return { start_ms: median(starts), run_ms: median(wholes) };
  },

  async long({ run, cost }) {
    return { cpu_ms_per_long_run: (await cost(() => repeat(3, () => run(prompts.read(100))))).cpuMs };
  },

  async paced({ model, run, cost }) {
    const rounds = 3;
    model.paceMs = 10;
    const { cpuMs } = await cost(async () => CLIENTS * (await repeat(rounds, () => times(CLIENTS, () => run()), 1)));
    model.paceMs = 0;
    return { cpu_ms_per_paced_run: cpuMs };
  },

  // opencode takes snapshots only in a repository, and the Python peers can only read.
  async work({ start }, { files }) {
    const { run, cost } = await setUp(start, await startProject(repository(files)));
    let tasks = 0;
    /** @param {number} count */
    const cpuMsOf = async (count) => (await cost(() => repeat(count, () => run(prompts.work(++tasks)), 1))).cpuMs;
    return { cpu_ms_of_first_task: await cpuMsOf(1), cpu_ms_per_task: await cpuMsOf(3) };
  },
};

/**
 * @param {Start} start
 * @param {import('../support/cluster.mjs').Project} project
 * @returns {Promise<Bench>}
 */
async function setUp(start, project) {
  const contender = await start(project);
  const { program, postgres } = contender;
  return {
    start,
    model: project.model,
    contender,
    async run(prompt = prompts.read()) {
      const received = await contender.run(prompt);
      if (!received.includes(LAST_WORD))
        throw new Error(`a run did not finish: ${received.slice(-400)}\n${program.log.slice(-1500)}`);
    },
    cost: (work) => costOf(postgres ? [program.pid, postgres.pid] : [program.pid], work),
  };
}

/**
 * @param {Start} start
 * @param {string[]} workloads
 * @param {Sizes} sizes
 */
export async function trial(start, workloads, sizes) {
  const bench = await setUp(start, await startProject());
  await repeat(5, () => bench.run(), 1);
  /** @type {Figures} */
  const figures = {};
  for (const name of workloads) Object.assign(figures, await WORKLOADS[name](bench, sizes));
  return figures;
}
