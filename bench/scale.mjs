// Measures subagentd at size, and holds each figure against its target. README.md has the method.
import { commands } from './scale/commands.mjs';
import { idle, nodes, queue } from './scale/cpu.mjs';
import { files } from './scale/files.mjs';
import { history } from './scale/history.mjs';
import { held, soak } from './scale/memory.mjs';
import { runners } from './scale/runners.mjs';
import { FLAGS } from './scale/scenario.mjs';
import { stored } from './scale/stored/index.mjs';
import { subscribers, unread } from './scale/subscribers.mjs';
import { team } from './scale/team.mjs';
import { attempt, readArguments } from './support/command.mjs';
import { rounded, table } from './support/numbers.mjs';

/** @import { Figure, Scenario } from './scale/scenario.mjs' */

/** @type {Record<string, Scenario>} */
const SCENARIOS = {
  held,
  stored,
  history,
  team,
  files,
  subscribers,
  unread,
  queue,
  nodes,
  commands,
  runners,
  soak,
  idle,
};

/** @param {Figure} figure */
function judged(figure) {
  const ratio = figure.baseline === undefined ? undefined : figure.value / figure.baseline;
  return { ...figure, ratio, met: figure.target === undefined ? undefined : (ratio ?? figure.value) <= figure.target };
}

/** @param {ReturnType<typeof judged>} figure */
function row({ measure, value, baseline, unit, ratio, target, met }) {
  /** @type {(number: number | undefined, unit: string) => string} */
  const cell = (number, unit) => (number === undefined ? '' : `${rounded(number)} ${unit}`.trim());
  const verdict = met === undefined ? '' : met ? 'yes' : 'NO';
  return [
    measure,
    cell(value, unit),
    cell(baseline, unit),
    cell(ratio, ''),
    cell(target, ratio === undefined ? unit : ''),
    verdict,
  ];
}

const HEADING = ['Measure', 'Figure', 'Against', 'Ratio', 'At most', 'Met'];

const all = Object.keys(SCENARIOS);
const { names, options } = readArguments('scripts/bench scale [SCENARIO…] [OPTION…]', all, FLAGS);
/** @type {Record<string, unknown>} */
const results = {};
for (const name of names.length ? names : all) {
  const figures = (await attempt(name, () => SCENARIOS[name](options)))?.map(judged);
  results[name] = figures;
  if (figures && !options.json) console.log(`\n### ${name}\n\n${table([HEADING, ...figures.map(row)])}\n`);
}
if (options.json) console.log(JSON.stringify(results));
