// Shapes of load.
import { setTimeout as delay } from 'node:timers/promises';
import { times, until } from '../../tests/support/wait.mjs';

/** @import { Model } from './model.mjs' */

export const CLIENTS = 32;

/** How many runs that are to be held start at once. */
const WAVE = 500;

/** How long the largest loads may take before they count as stuck. */
export const PATIENCE_S = 900;

/**
 * Runs `job` `count` times, shared between clients that each do one at a time. Returns the count.
 * @param {number} count
 * @param {(index: number) => Promise<unknown>} job
 */
export async function repeat(count, job, clients = CLIENTS) {
  let next = 0;
  await times(clients, async () => {
    while (next < count) await job(next++);
  });
  return count;
}

/**
 * Keeps the clients busy with `job` for this long. Returns how often they did it.
 * @param {number} seconds
 * @param {() => Promise<unknown>} job
 */
export async function sustain(seconds, job, clients = CLIENTS) {
  const end = performance.now() + seconds * 1000;
  let done = 0;
  await times(clients, async () => {
    for (; performance.now() < end; done += 1) await job();
  });
  return done;
}

/**
 * Starts `count` runs, calls `look` while they all wait for the model's answer, and lets them end.
 * @template T
 * @param {{ model: Model, count: number, run: () => Promise<unknown> }} load
 * @param {() => T} look
 */
export async function whileHeld({ model, count, run }, look) {
  const release = model.hold();
  const runs = [];
  while (runs.length < count) {
    for (let n = 0; n < WAVE && runs.length < count; n += 1) runs.push(run());
    let over = false;
    const held = until(`${runs.length} runs to reach the model`, () => over || model.held >= runs.length, PATIENCE_S);
    await Promise.race([Promise.all(runs), held]).finally(() => (over = true));
  }
  await delay(500);
  const seen = look();
  release();
  await Promise.all(runs);
  return seen;
}
