// Scenarios about a node's memory: with many runs at once, and after many in a row.
import { Cluster } from '../support/cluster.mjs';
import { repeat, whileHeld } from '../support/load.mjs';
import { counted } from '../support/numbers.mjs';
import { memoryMib } from '../support/proc.mjs';

/** @import { Scenario } from './scenario.mjs' */

const WITH_FEW_FILES = ['sh', '-c', 'ulimit -Sn 1024 && exec "$@"', 'sh'];

/** @type {Scenario} */
export async function held({ held: count }) {
  const { node, model, postgres } = await Cluster.start({ launcher: WITH_FEW_FILES });
  await repeat(5, () => node.run(), 1);
  const idle = node.memoryMib();
  const look = () => [node.memoryMib(), memoryMib(postgres.pid)];
  const [server, database] = await whileHeld({ model, count, run: () => node.run() }, look);
  return [
    { measure: `Memory with ${counted(count)} runs held`, value: server, unit: 'MiB', target: 500 },
    { measure: 'For each run, above idle', value: ((server - idle) * 1024) / count, unit: 'KiB' },
    { measure: "Postgres's memory", value: database, unit: 'MiB' },
  ];
}

/** @type {Scenario} */
export async function soak({ soak: count }) {
  const cluster = await Cluster.start();
  const [parts, runs] = [10, Math.ceil(count / 10)];
  const samples = [];
  while (samples.length < parts) {
    const { cpuMs } = await cluster.costOf(() => repeat(runs, () => cluster.node.run()));
    samples.push({ cpuMs, mib: cluster.node.memoryMib() });
  }
  const [first, last] = [samples[0], samples[parts - 1]];
  return [
    ...samples.slice(1).map((sample, index) => ({
      measure: `Memory after ${counted((index + 2) * runs)} runs, against ${counted(runs)}`,
      value: sample.mib,
      baseline: first.mib,
      unit: 'MiB',
      target: sample === last ? 1.1 : undefined,
    })),
    {
      measure: 'CPU for a run in the last tenth, against the first',
      value: last.cpuMs,
      baseline: first.cpuMs,
      unit: 'ms',
    },
  ];
}
