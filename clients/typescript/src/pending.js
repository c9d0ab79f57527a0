// Answers the calls that wait for the client: its own tools, and approvals.
import { hasCode } from './error.js';

/** @import { Asker, Client, PendingCall, ToolFunction } from './index.js' */

/** The server keeps less than this of a result, and refuses a request that is very much larger. */
const LONGEST_RESULT = 100_000;

/** @type {typeof import('./index.js').toolSpecs} */
export const toolSpecs = (tools) =>
  Object.entries(tools).map(([name, tool]) =>
    typeof tool === 'function'
      ? { name }
      : { name, description: tool.description, parameters: tool.parameters, timeout_s: tool.timeout_s },
  );

/** @type {typeof import('./index.js').serveTools} */
export function serveTools(client, tools, { signal } = {}) {
  return eachPendingCall(client, signal, async ({ kind, tool: name, args, call_id }, asker) => {
    if (kind !== 'client' || !Object.hasOwn(tools, name)) return;
    const tool = tools[name];
    const result = await resultOf(typeof tool === 'function' ? tool : tool.execute.bind(tool), args, asker);
    await client.call('runs.tool_result', { run: asker.run.id, call_id, ...result }, whileAsked(asker));
  });
}

/** @type {typeof import('./index.js').serveApprovals} */
export function serveApprovals(client, decide, { signal } = {}) {
  return eachPendingCall(client, signal, async (call, asker) => {
    const decision = call.kind === 'approval' ? await decide(call, asker) : undefined;
    if (decision === undefined) return;
    const answer = typeof decision === 'boolean' ? { allow: decision } : decision;
    await client.call('runs.approve', { run: asker.run.id, call_id: call.call_id, ...answer }, whileAsked(asker));
  });
}

/** @param {Asker} asker */
const whileAsked = ({ signal }) => ({ signal, patienceMs: Infinity });

/**
 * @param {ToolFunction} execute
 * @param {object} args
 * @param {Asker} asker
 */
async function resultOf(execute, args, asker) {
  const fit = (/** @type {string} */ text) => text.slice(0, LONGEST_RESULT).toWellFormed();
  try {
    const value = await execute(args, asker);
    return { text: fit(typeof value === 'string' ? value : (JSON.stringify(value) ?? 'Done.')) };
  } catch (error) {
    return { text: fit(error instanceof Error ? error.message : String(error)), is_error: true };
  }
}

/**
 * Calls `answer` once for each pending call, side by side. The first failure ends the serving.
 * @param {Client} client
 * @param {AbortSignal | undefined} until
 * @param {(call: PendingCall, asker: Asker) => Promise<void>} answer
 */
async function eachPendingCall(client, until, answer) {
  const failure = new AbortController();
  const signal = AbortSignal.any(until ? [until, failure.signal] : [failure.signal]);
  /** @type {Map<string, { callId: string, asked: AbortController }>} A run waits for one call at a time. */
  const waiting = new Map();
  const withdrawAll = () => waiting.forEach(({ asked }) => asked.abort());
  signal.addEventListener('abort', withdrawAll);
  try {
    for await (const run of client.watch({ phase: 'waiting', nested: true, limit: 500 }, { signal })) {
      const [call] = run.pending_calls;
      if (waiting.get(run.id)?.callId === call?.call_id || signal.aborted) continue;
      waiting.get(run.id)?.asked.abort();
      waiting.delete(run.id);
      if (!call) continue;
      const asked = new AbortController();
      waiting.set(run.id, { callId: call.call_id, asked });
      answer(call, { run, signal: asked.signal }).catch((error) => {
        if (!asked.signal.aborted && !hasCode(error, 'not_pending', 'not_found')) failure.abort(error);
      });
    }
  } finally {
    signal.removeEventListener('abort', withdrawAll);
    withdrawAll();
  }
  failure.signal.throwIfAborted();
}
