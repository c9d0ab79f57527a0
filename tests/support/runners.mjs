// The settings with which a server runs the scripted agent in acp-agent.mjs.
import { fileURLToPath } from 'node:url';

/** @import { Json } from './types.js' */

/** The program alone, which is to be told of a model in its `env`. */
export const ACP_AGENT = {
  command: process.execPath,
  args: [fileURLToPath(new URL('acp-agent.mjs', import.meta.url))],
  memory_mib: 50,
};

/** @type {(more?: Json) => Json} A table of `[runners]` for it, with the run's model through the gateway. */
export const scriptedRunner = (more) => ({
  ...ACP_AGENT,
  asks: ['bash', 'read', 'write', 'edit', 'grep', 'find', 'ls', 'web_fetch'],
  gateway: {
    protocols: { 'openai-chat': 'chat' },
    env: { MODEL_URL: '{url}/v1', MODEL_KEY: '{token}', MODEL: '{model}' },
  },
  ...more,
});

/** Gives a server the runner `scripted`. */
export const SCRIPTED_RUNNER = { runners: { scripted: scriptedRunner() } };
