// The scenario about runners: the CPU that the server adds to a real agent's task of ten commands.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { drivenBy, FOLDER, PATH, PROGRAMS, settingsFor, working } from '../../tests/real-runners/programs.mjs';
import {
  commitAll,
  PROVIDER_KEY,
  root,
  say,
  scratch,
  Server,
  startModel,
  startPostgres,
} from '../../tests/support/index.mjs';
import { driveDirectly } from '../support/direct.mjs';
import { FILES } from '../support/model.mjs';
import { median } from '../support/numbers.mjs';
import { cpuMs, processCpuMs, startedFrom } from '../support/proc.mjs';

/** @import { Program } from '../../tests/real-runners/programs.mjs' */
/** @import { Figure, Scenario } from './scenario.mjs' */

const PROMPT = 'Run ten commands.';
const COMMANDS = Array.from({ length: 10 }, (_, number) => `echo ${number} | tee -a log`);
const TRIALS = 5;

/** Time for what follows a run's end, such as taking down its sandbox. */
const AFTERMATH_MS = 500;

function project() {
  const cwd = scratch(FILES);
  commitAll(cwd);
  return cwd;
}

/**
 * The kernel drops the times of some processes that are killed with their sandbox. So the program and the sandbox's
 * helpers are read when the model is asked for the last answer, and the server and Postgres after the run's end.
 * @param {Program} program
 * @returns {Promise<Figure>}
 */
async function measure(program) {
  let atLastAnswer = { programMs: 0, helpersMs: 0 };
  const script = working(program, COMMANDS, () => {
    const programMs = cpuMs(...startedFrom(FOLDER, process.pid));
    atLastAnswer = { programMs, helpersMs: belowServerMs() - programMs };
    return say('Finished.');
  });
  const model = await startModel(script, { record: false, strict: false });
  const postgres = await startPostgres();
  const env = { PATH, LOCAL_KEY: PROVIDER_KEY, DATABASE_URL: (await postgres.createDatabase()).url };
  const server = await (await Server.prepare({ config: settingsFor(model.url), env })).start();
  const { pid } = server.program;
  const serverMs = () => processCpuMs(pid) + cpuMs(postgres.pid);
  const belowServerMs = () => cpuMs(pid) - processCpuMs(pid);

  async function ours() {
    const spawn = { prompt: PROMPT, cwd: project(), wait_s: 120, ...drivenBy(program, model.url) };
    const before = serverMs() + belowServerMs();
    const { outcome, tool_uses, error } = await server.post('/runs', spawn);
    assert.deepEqual({ outcome, tool_uses, error }, { outcome: 'completed', tool_uses: COMMANDS.length, error: null });
    await delay(AFTERMATH_MS);
    return serverMs() + atLastAnswer.helpersMs - before;
  }

  async function its() {
    atLastAnswer.programMs = 0;
    await driveDirectly(program, model.url, project(), PROMPT);
    assert.ok(atLastAnswer.programMs, `${program.runner} did not finish its commands`);
    return atLastAnswer.programMs;
  }

  await ours();
  /** @type {{ its: number, ours: number }[]} */
  const trials = [];
  while (trials.length < TRIALS) trials.push({ its: await its(), ours: await ours() });
  return {
    measure: `Our CPU for ten commands, against \`${program.runner}\` driven directly`,
    value: median(trials.map((trial) => trial.ours)),
    baseline: median(trials.map((trial) => trial.its)),
    unit: 'ms',
    target: 0.1,
  };
}

/** @type {Scenario} */
export async function runners({ runner }) {
  const names = runner ? [runner] : Object.keys(PROGRAMS);
  assert.ok(
    names.every((name) => Object.hasOwn(PROGRAMS, name)),
    `--runner takes one of ${Object.keys(PROGRAMS)}`,
  );
  execFileSync(`${root}scripts/runners`, ['install'], { stdio: 'inherit' });
  const figures = [];
  for (const name of names) figures.push(await measure(PROGRAMS[name]));
  return figures;
}
