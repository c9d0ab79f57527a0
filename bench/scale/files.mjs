// The scenario about a large repository: a checkpoint against `git status`, and `grep` against ripgrep.
import { execFileSync } from 'node:child_process';
import { Cluster, startProject } from '../support/cluster.mjs';
import { repeat } from '../support/load.mjs';
import { counted } from '../support/numbers.mjs';
import { costOf } from '../support/proc.mjs';
import { repository } from '../support/repository.mjs';

/** @import { Json } from '../../tests/support/types.js' */
/** @import { Figure, Scenario } from './scenario.mjs' */

/** @typedef {{ cpuMs: number, wallMs: number }} Cost */

const CALLS = 8;
/** One file has it, so the whole repository is searched. */
const PATTERN = 'value_7_\\d+ = compute\\(9,';

/** @type {(what: string, ours: Cost, theirs: Cost) => Figure[]} */
const compared = (what, ours, theirs) => [
  { measure: `Time for ${what}`, value: ours.wallMs, baseline: theirs.wallMs, unit: 'ms', target: 1.5 },
  { measure: 'Its CPU', value: ours.cpuMs, baseline: theirs.cpuMs, unit: 'ms' },
];

/** @type {Scenario} */
export async function files({ files: count }) {
  const cwd = repository(count);
  const cluster = await Cluster.start({ project: await startProject(cwd) });

  /** @type {(program: string, ...args: string[]) => Promise<Cost>} */
  const costOfProgram = (program, ...args) => {
    const run = async () => execFileSync(program, args, { cwd, env: { PATH: process.env.PATH } });
    // The server and Postgres are this process's children too, and idle meanwhile.
    return run().then(() => costOf([process.pid], () => repeat(CALLS, run, 1)));
  };
  /** @type {(tool: string, args: Json) => Promise<Cost>} Of each call after a run's first. */
  const costOfCall = async (tool, args) => {
    /** @param {number} times */
    const costOfRun = (times) => cluster.costOf(() => repeat(1, () => cluster.node.call(tool, times, args), 1));
    await costOfRun(1);
    const [one, many] = [await costOfRun(1), await costOfRun(1 + CALLS)];
    return { cpuMs: (many.cpuMs - one.cpuMs) / CALLS, wallMs: (many.wallMs - one.wallMs) / CALLS };
  };

  const among = `among ${counted(count)} files`;
  return [
    ...compared(
      `\`grep\` ${among}, against ripgrep`,
      await costOfCall('grep', { pattern: PATTERN }),
      await costOfProgram('rg', '--line-number', PATTERN, '.'),
    ),
    ...compared(
      `a turn that runs \`true\` and its checkpoint ${among}, against \`git status\``,
      await costOfCall('bash', { command: 'true' }),
      await costOfProgram('git', 'status'),
    ),
  ];
}
