// The fault test at a size of one's choosing. scripts/faults runs it.
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { test } from '../support/index.mjs';
import { trial } from './trial.mjs';

const DEFAULTS = { runs: 5000, faults: 100, seed: randomInt(1e6), minutes: 30 };

/** The fewest runs that keep work in flight for one fault to strike. */
const RUNS_PER_FAULT = 20;

function readOptions() {
  const flags = Object.keys(DEFAULTS).map((name) => [name, { type: 'string' }]);
  const given = Object.entries(parseArgs({ options: Object.fromEntries(flags) }).values);
  for (const [name, value] of given) if (!/^\d+$/.test(`${value}`)) throw new Error(`--${name} takes a whole number`);
  const options = { ...DEFAULTS, ...Object.fromEntries(given.map(([name, value]) => [name, Number(value)])) };
  if (options.runs < RUNS_PER_FAULT * Math.max(1, options.faults))
    throw new Error(`each fault needs ${RUNS_PER_FAULT} runs`);
  return options;
}

try {
  const options = readOptions();
  test('the guarantees hold under faults', () => trial(options, console.log), { timeout: options.minutes * 60_000 });
} catch (error) {
  console.error(`${error}\nUsage: scripts/faults [--runs 5000] [--faults 100] [--seed N] [--minutes 30]`);
  process.exitCode = 2;
}
