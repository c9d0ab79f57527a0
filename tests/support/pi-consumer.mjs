// A pi extension that knows only the event bus. It writes what it hears to the file that BUS_LOG names.
import fs from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';

/** @import { Json } from './types.js' */

const EVENTS = ['created', 'started', 'completed', 'failed', 'steered', 'compacted'];

/** @type {(name: string, payload: Json) => void} */
const log = (name, payload) => fs.appendFileSync(`${process.env.BUS_LOG}`, `${JSON.stringify({ name, payload })}\n`);

/** @param {Json} pi */
export default function consumer(pi) {
  const abandoned = new AbortController();

  /** @type {(method: string, request: Json) => void} */
  function ask(method, request) {
    pi.events.on(`subagents:rpc:${method}:reply:${request.requestId}`, (/** @type {Json} */ reply) =>
      log(`reply:${request.requestId}`, reply),
    );
    pi.events.emit(`subagents:rpc:${method}`, request);
  }

  pi.events.on('subagents:ready', (/** @type {Json} */ payload) => log('ready', payload));

  pi.on('session_start', async () => {
    // A slow starter, so that an end which is told too early goes unheard.
    await delay(300);
    for (const name of EVENTS) {
      pi.events.on(`subagents:${name}`, (/** @type {Json} */ payload) => {
        log(name, payload);
        if (payload.status && payload.description === 'mine')
          ask('consume', { requestId: 'mine', agentId: payload.id });
      });
    }
  });

  pi.registerCommand('ask', {
    async handler(/** @type {string} */ text) {
      const { method, ...request } = JSON.parse(text);
      if (request.options?.signal) request.options.signal = abandoned.signal;
      ask(method, request);
    },
  });
  pi.registerCommand('abandon', { handler: async () => abandoned.abort() });
}
