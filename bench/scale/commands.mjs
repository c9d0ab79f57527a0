// The scenario about `bash`: what a sandboxed call costs, and what a loud one does to memory.
import { execFileSync } from 'node:child_process';
import { writeFiles } from '../../tests/support/files.mjs';
import { Cluster } from '../support/cluster.mjs';
import { repeat } from '../support/load.mjs';
import { counted } from '../support/numbers.mjs';
import { costOf } from '../support/proc.mjs';

/** @import { Json } from '../../tests/support/types.js' */
/** @import { Node } from '../support/cluster.mjs' */
/** @import { Scenario } from './scenario.mjs' */

/** The server ends a run that repeats one call 20 times. */
const CALLS_PER_RUN = 19;

/** @param {number} calls */
const bareBash = (calls) =>
  costOf([process.pid], async () => {
    const loop = `for _ in $(seq ${calls}); do bash -c true; done`;
    execFileSync('sh', ['-ec', loop], { stdio: 'ignore', env: { PATH: process.env.PATH } });
    return calls;
  });

/**
 * How far the memory of the node and its commands rises during `work`.
 * @param {Node} node
 * @param {() => Promise<void>} work
 */
async function riseMib(node, work) {
  const samples = [node.memoryMib()];
  const timer = setInterval(() => samples.push(node.memoryMib()), 25);
  await work().finally(() => clearInterval(timer));
  return Math.max(...samples, node.memoryMib()) - samples[0];
}

/** @type {Scenario} */
export async function commands({ calls, megabytes }) {
  const bare = await bareBash(calls);
  const cluster = await Cluster.start();
  const { node, cwd } = cluster;
  writeFiles(cwd, { 'short.txt': 'short\n' });

  /**
   * The cost of a run with one call, and of each further call.
   * @type {(tool: string, args: Json) => Promise<{ firstCpuMs: number, cpuMs: number, wallMs: number }>}
   */
  const costOfCall = async (tool, args) => {
    const runs = Math.ceil(calls / CALLS_PER_RUN);
    /** @param {number} times */
    const costOfRun = (times) => cluster.costOf(() => repeat(runs, () => node.call(tool, times, args), 1));
    await node.call(tool, CALLS_PER_RUN, args);
    const [one, many] = [await costOfRun(1), await costOfRun(CALLS_PER_RUN)];
    /** @param {'cpuMs' | 'wallMs'} figure */
    const each = (figure) => (many[figure] - one[figure]) / (CALLS_PER_RUN - 1);
    return { firstCpuMs: one.cpuMs, cpuMs: each('cpuMs'), wallMs: each('wallMs') };
  };
  const read = await costOfCall('read', { path: 'short.txt' });
  const bash = await costOfCall('bash', { command: 'true' });
  const command = `yes 'a line of a long and tedious build log' | head -c ${megabytes}000000`;
  const rise = await riseMib(node, () => node.call('bash', 1, { command }));

  const beyond = 'beyond a `read` call, against a bare `bash -c true`';
  return [
    {
      measure: 'CPU for a sandboxed `bash` call, against a `read` call',
      value: bash.cpuMs,
      baseline: read.cpuMs,
      unit: 'ms',
    },
    { measure: `Its CPU ${beyond}`, value: bash.cpuMs - read.cpuMs, baseline: bare.cpuMs, unit: 'ms', target: 3 },
    {
      measure: 'CPU for a run whose one call is `bash`, against `read`',
      value: bash.firstCpuMs,
      baseline: read.firstCpuMs,
      unit: 'ms',
    },
    { measure: `Its time ${beyond}`, value: bash.wallMs - read.wallMs, baseline: bare.wallMs, unit: 'ms' },
    { measure: `Added memory while a command prints ${counted(megabytes)} MB`, value: rise, unit: 'MiB', target: 20 },
  ];
}
