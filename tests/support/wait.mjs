// Waiting for conditions.
import { setTimeout as delay } from 'node:timers/promises';

/** Long enough for a busy machine: only a failing test ever waits it out. */
export const PATIENCE_S = 40;

/** Many probes start a program, so the pause between them grows. */
const PAUSE_MS = { first: 10, longest: 100, growth: 1.2 };

/**
 * Polls until `probe` gives something truthy, and returns that. A probe that throws is tried again.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} probe
 * @returns {Promise<NonNullable<T>>}
 */
export async function until(what, probe, seconds = PATIENCE_S) {
  const deadline = performance.now() + seconds * 1000;
  for (let cause, pause = PAUSE_MS.first; ; pause = Math.min(pause * PAUSE_MS.growth, PAUSE_MS.longest)) {
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${what}`, { cause });
    await delay(pause);
  }
}

/** A promise, and the function that fulfils it. */
export function latch() {
  let open = () => {};
  /** @type {Promise<void>} */
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

/**
 * Runs `job` for 0 to `count` - 1, side by side.
 * @template T
 * @param {number} count
 * @param {(index: number) => T} job
 */
export const times = (count, job) => Promise.all(Array.from({ length: count }, (_, index) => job(index)));
