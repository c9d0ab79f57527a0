// Gives subagentd and its peers the same work, and prints what it cost each. README.md has the method.
import { CONTENDERS } from './compare/contenders.mjs';
import { trial, WORKLOADS } from './compare/trial.mjs';
import { attempt, readArguments, refuse } from './support/command.mjs';
import { CLIENTS } from './support/load.mjs';
import { median, rounded, table } from './support/numbers.mjs';
import { WORK_TURNS } from './support/repository.mjs';

/** @import { Figures } from './compare/trial.mjs' */

const FLAGS = /** @satisfies {import('./support/command.mjs').Flags} */ ({
  trials: [3, 'Trials of each contender'],
  seconds: [10, 'How long the load lasts'],
  held: [200, 'Runs that wait on the model at once'],
  files: [10_000, 'Files in the repository of the workload `work`'],
  only: ['', `Some of ${Object.keys(WORKLOADS)}`],
  json: [false, 'Print JSON, with every trial, in place of a table'],
});

const { names, options } = readArguments(
  'scripts/bench compare [CONTENDER…] [OPTION…]',
  Object.keys(CONTENDERS),
  FLAGS,
);

const MEASURES = {
  cpu_ms_per_run: `CPU for a run, with ${CLIENTS} clients (ms)`,
  runs_per_s: 'Runs a second, in that load',
  cpu_ms_per_long_run: 'CPU for a run of 100 reads (ms)',
  cpu_ms_per_paced_run: 'CPU for a run with a paced answer (ms)',
  cpu_ms_per_task: `CPU for ${WORK_TURNS} turns of real work (ms)`,
  cpu_ms_of_first_task: 'The same, the first time after a start (ms)',
  run_ms: 'A whole run, for one client (ms)',
  start_ms: 'Until its first model call (ms)',
  idle_mib: 'Memory when idle, with Postgres (MiB)',
  kib_per_held_run: 'Memory for each held run, with Postgres (KiB)',
  held_mib: `Memory with ${options.held} runs held, with Postgres (MiB)`,
  postgres_mib: "Postgres's part of that (MiB)",
};

function chosenWorkloads() {
  const all = Object.keys(WORKLOADS);
  const chosen = options.only ? options.only.split(',') : all;
  if (!chosen.every((name) => all.includes(name))) refuse(`--only takes some of ${all}`);
  return all.filter((name) => chosen.includes(name));
}

/** @type {(trials: Figures[]) => Figures} */
const mediansOf = (trials) =>
  Object.fromEntries(
    Object.keys(MEASURES).flatMap((key) => {
      const values = trials.flatMap((figures) => figures[key] ?? []);
      return values.length ? [[key, median(values)]] : [];
    }),
  );

/**
 * How many times better subagentd is at each measure.
 * @type {(ours: Figures, theirs: Figures) => Figures}
 */
const ratiosOf = (ours, theirs) =>
  Object.fromEntries(
    Object.entries(theirs).flatMap(([key, value]) => {
      const ratio = Number(value) / Number(ours[key]);
      return Number.isFinite(ratio) ? [[key, key === 'runs_per_s' ? 1 / ratio : ratio]] : [];
    }),
  );

/** @param {{ name: string, medians: Figures, ratios: Figures }[]} results */
function report(results) {
  const rows = Object.entries(MEASURES).map(([key, measure]) => [
    measure,
    ...results.map(({ medians: { [key]: value }, ratios: { [key]: ratio } }) =>
      value === undefined ? '' : `${rounded(value)}${ratio === undefined ? '' : ` (${ratio.toFixed(1)}×)`}`,
    ),
  ]);
  return table([['Measure', ...results.map(({ name }) => name)], ...rows.filter((row) => row.slice(1).some(Boolean))]);
}

const workloads = chosenWorkloads();
const entrants = (names.length ? names : ['subagentd', 'pi']).map((name) => ({
  name,
  trials: /** @type {Figures[]} */ ([]),
}));
// The contenders take turns, so that a slow spell of the machine does not fall on one alone.
for (let round = 1; round <= options.trials; round += 1) {
  for (const { name, trials } of entrants) {
    const figures = await attempt(`Trial ${round} of ${name}`, () => trial(CONTENDERS[name], workloads, options));
    if (figures) trials.push(figures);
  }
}

const ours = mediansOf(entrants.find(({ name }) => name === 'subagentd')?.trials ?? []);
const results = entrants.map(({ name, trials }) => {
  const medians = mediansOf(trials);
  return { name, medians, ratios: name === 'subagentd' ? {} : ratiosOf(ours, medians), trials };
});
console.log(options.json ? JSON.stringify(results) : report(results));
