// The TypeScript client. A checkout has it next door, so pi needs no install step, and a tarball holds a copy.
import { existsSync } from 'node:fs';

const nextDoor = new URL('../../typescript/src/index.js', import.meta.url);
const packed = new URL('../packed-client/index.js', import.meta.url);

/** @type {typeof import('../../typescript/src/index.js')} */
const client = await import((existsSync(nextDoor) ? nextDoor : packed).href);

export const { createClient, serveApprovals } = client;

/** @typedef {import('../../typescript/src/index.js').Client} Client */

/**
 * @param {unknown} error
 * @param {import('../../typescript/src/index.js').Code[]} codes
 */
export const hasCode = (error, ...codes) =>
  error instanceof client.SubagentdError && codes.some((code) => code === error.code);

/**
 * For `catch`: a run that was purged meanwhile needs nothing more.
 * @param {unknown} error
 */
export function unlessGone(error) {
  if (!hasCode(error, 'not_found')) throw error;
}
