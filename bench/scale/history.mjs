// The scenario about long runs: what it costs to look at one, to resume it and to recover it.
import { times, until } from '../../tests/support/wait.mjs';
import { Cluster } from '../support/cluster.mjs';
import { PATIENCE_S, repeat } from '../support/load.mjs';
import { LAST_WORD, prompts } from '../support/model.mjs';
import { counted } from '../support/numbers.mjs';
import { costOf } from '../support/proc.mjs';

/** @import { Json } from '../../tests/support/types.js' */
/** @import { Scenario } from './scenario.mjs' */

/** Their lengths differ a little, so that they end at different points between two compactions. */
const RUNS = 8;
const POLLS = 200;
const VIEWS = {
  'the status': 'output?view=status',
  'the answer': 'output?view=answer',
  'the log': 'output?view=log',
  'the raw journal': 'output?view=raw',
  'the incidents': 'incidents',
};

/** @param {Json} run */
function answered(run) {
  if (!run.result?.includes(LAST_WORD)) throw new Error(`a run did not finish: ${JSON.stringify(run)}`);
  return run;
}

/**
 * The CPU for each operation on a run of about this many turns.
 * @param {number} turns
 */
async function cpuMsAt(turns) {
  const config = {
    limits: { max_turns: turns + 100 },
    models: { 'local/scripted': { context_window: 32_000 } },
    cluster: { site: 'bench', lease_s: 3 },
  };
  const cluster = await Cluster.start({ config });
  const { node, model, postgres } = cluster;
  const runs = await times(RUNS, async (n) => {
    const { id } = JSON.parse(await node.spawn({ prompt: prompts.wander(turns + 3 * n, `number ${n}`) }));
    await until('a long run', async () => (await node.server.refresh({ id })).outcome, PATIENCE_S);
    return answered(await node.server.result({ id })).id;
  });
  /** @type {(count: number, job: (run: string) => Promise<unknown>) => Promise<number>} */
  const cpuMsOf = async (count, job) =>
    (await cluster.costOf(() => repeat(count, (n) => job(runs[n % RUNS]), 1))).cpuMs;
  /** @type {(verb: string, wait_s?: number) => (run: string) => Promise<Json>} */
  const goOn = (verb, wait_s) => (run) => node.server.post(`/runs/${run}/${verb}`, { prompt: prompts.answer, wait_s });

  /** @type {Record<string, number>} */
  const costs = {};
  for (const [view, route] of Object.entries(VIEWS)) {
    costs[`show ${view}`] = await cpuMsOf(POLLS, (run) => node.get(`/runs/${run}/${route}`));
  }
  for (const verb of ['resume', 'fork']) costs[verb] = await cpuMsOf(RUNS, (run) => goOn(verb, 60)(run).then(answered));

  const release = model.hold();
  await Promise.all(runs.map(goOn('resume')));
  await until('the runs to reach the model', () => model.held === RUNS);
  await cluster.addNode();
  await node.server.kill();
  const takeOver = () => until('the runs to be recovered', () => model.held === 2 * RUNS).then(() => RUNS);
  costs.recover = (await costOf([postgres.pid, cluster.nodes[1].pid], takeOver)).cpuMs;
  release();
  return costs;
}

/** @type {Scenario} */
export async function history({ turns }) {
  const fewer = Math.ceil(turns / 10);
  const [short, long] = [await cpuMsAt(fewer), await cpuMsAt(turns)];
  return Object.keys(long).map((what) => ({
    measure: `CPU to ${what} at ${counted(turns)} turns, against ${counted(fewer)}`,
    value: long[what],
    baseline: short[what],
    unit: 'ms',
    target: what.startsWith('show') ? 1.5 : 2,
  }));
}
