// One JSON-RPC call, made again while the server is away if that cannot do its work twice.
import { backOff } from './connection.js';
import { hasCode } from './error.js';
import { KEYED, READS } from './repeats.js';

/** @import { Connection } from './connection.js' */

const REPEATABLE = [...READS, ...KEYED, 'runs.stop', 'runs.consume', 'notifications.ack', 'uploads.create'];

/** An attempt that lasted this long was a wait that got cut, so the server has only just left. */
const LONG_ATTEMPT_MS = 20_000;

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join('-');

/**
 * @param {Connection} connection
 * @param {string} method
 * @param {Record<string, any>} given
 * @param {{ patienceMs: number, signal?: AbortSignal }} options
 */
export async function call(connection, method, given, { patienceMs, signal }) {
  const params = { ...given };
  if (KEYED.includes(method)) params.idempotency_key ??= newKey();
  const waitEndsAt = Date.now() + (given.wait_s ?? 0) * 1000;
  const secondsLeft = () => Math.max(0, (waitEndsAt - Date.now()) / 1000);
  for (let failures = 0, giveUpAt = 0; ; await backOff(failures++, signal)) {
    const sent = Date.now();
    if (failures > 0 && given.wait_s) params.wait_s = secondsLeft();
    try {
      const result = await connection.attempt(() => send(connection, method, params, signal), signal);
      // A node that shuts down answers its waiters early.
      if (!(secondsLeft() > 1 && isAwaited(method, result))) return result;
      giveUpAt = Date.now() + patienceMs;
    } catch (error) {
      if (!hasCode(error, 'unavailable') || !REPEATABLE.includes(method)) throw error;
      if (failures === 0 || Date.now() - sent > LONG_ATTEMPT_MS) giveUpAt = Date.now() + patienceMs;
      if (Date.now() >= giveUpAt) throw Object.assign(error, { idempotencyKey: params.idempotency_key });
    }
  }
}

/**
 * Whether `result` is a run that `wait_s` would wait for.
 * @param {string} method
 * @param {{ phase?: string, background?: boolean }} result
 */
const isAwaited = (method, { phase = 'terminal', background }) =>
  phase !== 'terminal' && (READS.includes(method) || !background);

/**
 * @param {Connection} connection
 * @param {string} method
 * @param {object} params
 * @param {AbortSignal} [signal]
 */
async function send(connection, method, params, signal) {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
  const response = await connection.fetch('/rpc', { method: 'POST', body, signal });
  const answer = await connection.json(response);
  if (answer?.result === undefined) throw connection.refusal(answer?.error?.data, response.status);
  return answer.result;
}
