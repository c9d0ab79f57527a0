// The words of tests in which agents start others, or wait for their client.
import { agentFile } from './files.mjs';
import { call } from './model/replies.mjs';
import { until } from './wait.mjs';

/** @import { Client } from './client.mjs' */
/** @import { Json, ModelRequest, Reply } from './types.js' */

/** A project with the agent `lead`, which may start any other, and itself. */
export const LEAD = { '.pi/agents/lead.md': agentFile('allowed_subagents: all') };

/** @type {(prompt: string, more?: Json) => Reply} */
export const delegate = (prompt, more) => call('Agent', { subagent_type: 'general-purpose', prompt, ...more });

/** @type {(prompt: string, more?: Json) => Reply} */
export const inBackground = (prompt, more) => delegate(prompt, { run_in_background: true, ...more });

/**
 * The ids of the runs that a conversation's tool results name, in order.
 * @param {ModelRequest} request
 */
export const idsIn = ({ results }) => [...new Set(results.join().match(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g))];

/**
 * The requests of the conversations that opened with this prompt.
 * @param {{ requests: ModelRequest[] }} model
 * @param {string} prompt
 */
export const askedWith = ({ requests }, prompt) => requests.filter(({ prompts }) => prompts[0] === prompt);

/**
 * A run's children, oldest first.
 * @param {Client} server
 * @param {Json} run
 */
export const childrenOf = async (server, run) => (await server.all(`/runs?parent=${run.id}`)).reverse();

/**
 * Waits until a run is parked and `where` holds, and returns the run.
 * @param {Client} server
 * @param {Json} run
 * @param {(run: Json) => unknown} where
 */
export const parked = (server, run, where = () => true) =>
  until('the run to wait', async () => {
    const now = await server.refresh(run);
    return now.phase === 'waiting' && where(now) && now;
  });

/**
 * Waits until a call of the run waits for the client, and returns the call.
 * @param {Client} server
 * @param {Json} run
 */
export const pendingCall = async (server, run) =>
  (await parked(server, run, ({ pending_calls }) => pending_calls.length)).pending_calls[0];
