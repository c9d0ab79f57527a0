// The CPU time and memory of a process and its descendants, from Linux's /proc.
import fs from 'node:fs';
import { sum } from './numbers.mjs';

const TICK_MS = 10;

/**
 * A process may end at any moment, and then counts as empty.
 * @template T
 * @param {() => T} read
 * @param {T} empty
 */
function unlessGone(read, empty) {
  try {
    return read();
  } catch {
    return empty;
  }
}

/** @param {string} file */
const read = (file) => unlessGone(() => fs.readFileSync(`/proc/${file}`, 'latin1'), '');

/** @param {string} folder */
const idsIn = (folder) =>
  unlessGone(() => fs.readdirSync(`/proc/${folder}`), [])
    .map(Number)
    .filter(Boolean);

/** @param {number} pid */
function stat(pid) {
  const fields = read(`${pid}/stat`)
    .replace(/^.*\) /s, '')
    .split(' ')
    .map(Number);
  return {
    parent: fields[1],
    ownMs: TICK_MS * sum(fields.slice(11, 13)),
    reapedMs: TICK_MS * sum(fields.slice(13, 15)),
  };
}

/** @param {number[]} roots */
function family(roots) {
  const everyone = idsIn('').map((pid) => ({ pid, parent: stat(pid).parent }));
  const pids = new Set(roots);
  for (const known of pids) for (const { pid, parent } of everyone) if (parent === known) pids.add(pid);
  return [...pids];
}

/**
 * The descendants of `root` whose executable is in this folder.
 * @param {string} folder
 * @param {number} root
 */
export function startedFrom(folder, root) {
  const inside = `${fs.realpathSync(folder)}/`;
  return family([root]).filter((pid) => unlessGone(() => fs.readlinkSync(`/proc/${pid}/exe`), '').startsWith(inside));
}

/**
 * That of one process and of its ended children.
 * @param {number} pid
 */
export function processCpuMs(pid) {
  const { ownMs, reapedMs } = stat(pid);
  const threadsNs = idsIn(`${pid}/task`).map((id) => parseInt(read(`${pid}/task/${id}/schedstat`)) || 0);
  // Both fall short: ticks are rounded down, and the scheduler's exact times leave out the threads that have ended.
  return Math.max(ownMs, sum(threadsNs) / 1e6) + reapedMs;
}

/**
 * User and system time, that of ended children included.
 * @param {number[]} roots
 */
export const cpuMs = (...roots) => sum(family(roots).map(processCpuMs));

/**
 * The proportional set size, which counts a shared page once.
 * @param {number} root
 */
export const memoryMib = (root) =>
  sum(family([root]).map((pid) => Number(/^Pss:\s+(\d+)/m.exec(read(`${pid}/smaps_rollup`))?.[1] ?? 0))) / 1024;

/**
 * What `work` costs these processes in CPU, and how long it takes, for each of the units that it says it did.
 * @param {number[]} roots
 * @param {() => Promise<number>} work
 */
export async function costOf(roots, work) {
  const [before, began] = [cpuMs(...roots), performance.now()];
  const units = await work();
  const wallMs = (performance.now() - began) / units;
  return { wallMs, cpuMs: (cpuMs(...roots) - before) / units };
}
