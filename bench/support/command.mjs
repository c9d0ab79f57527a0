// What the two commands share: reading their arguments, and surviving a part that fails.
import { parseArgs } from 'node:util';
import { cleanUpTest } from '../../tests/support/cleanup.mjs';

/** @typedef {Record<string, [initial: number | string | boolean, meaning: string]>} Flags */

/**
 * @template {Flags} F
 * @typedef {{ [Name in keyof F]: F[Name][0] }} Values
 */

/**
 * Ends the command over a mistake in its arguments.
 * @param {string} message
 * @returns {never}
 */
export function refuse(message) {
  console.error(message);
  process.exit(2);
}

/**
 * @param {string} flag
 * @param {Flags[string][0]} initial
 * @param {unknown} given
 */
function valueOf(flag, initial, given) {
  if (given === undefined || typeof initial !== 'number') return given ?? initial;
  if (!/^[1-9]\d*$/.test(`${given}`)) throw new Error(`--${flag} takes a whole number above 0`);
  return Number(given);
}

/**
 * The names that the command line chose, and the value of each flag. On a mistake it prints the usage and exits.
 * @template {Flags} F
 * @param {string} synopsis
 * @param {string[]} choices
 * @param {F} flags
 */
export function readArguments(synopsis, choices, flags) {
  const entries = Object.entries(flags);
  const lines = entries.map(([flag, [initial, meaning]]) => `  ${`--${flag} ${initial || ''}`.padEnd(24)}${meaning}`);
  const usage = [`Usage: ${synopsis}`, `Choose from: ${choices.join(' ')}`, ...lines].join('\n');
  if (process.argv.includes('--help')) {
    console.log(usage);
    process.exit();
  }
  try {
    const types = entries.map(([flag, [initial]]) => [flag, { type: initial === false ? 'boolean' : 'string' }]);
    const { values, positionals } = parseArgs({ allowPositionals: true, options: Object.fromEntries(types) });
    const given = new Map(Object.entries(values));
    const unknown = positionals.find((name) => !choices.includes(name));
    if (unknown) throw new Error(`there is no ${unknown}`);
    const options = entries.map(([flag, [initial]]) => [flag, valueOf(flag, initial, given.get(flag))]);
    return { names: [...new Set(positionals)], options: /** @type {Values<F>} */ (Object.fromEntries(options)) };
  } catch (error) {
    refuse(`${error}\n${usage}`);
  }
}

/**
 * Runs one part, and ends whatever it started. A failure is reported and fails the command, but the other parts go on.
 * @template T
 * @param {string} name
 * @param {() => Promise<T>} part
 */
export async function attempt(name, part) {
  const began = performance.now();
  try {
    const result = await part();
    console.error(`${name} took ${Math.round((performance.now() - began) / 1000)} s`);
    return result;
  } catch (error) {
    console.error(`${name} failed:`, error);
    process.exitCode = 1;
  } finally {
    cleanUpTest();
  }
}
