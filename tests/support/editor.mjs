// An editor: the official SDK of the Agent Client Protocol, talking to `subagentd acp`.
import { PassThrough, Readable, Writable } from 'node:stream';
import { client, ndJsonStream } from '@agentclientprotocol/sdk';
import { Program } from './processes.mjs';
import { binary } from './server.mjs';
import { witness } from './test.mjs';
import { until } from './wait.mjs';

/** @import { Server } from './server.mjs' */
/** @import { Env, Json } from './types.js' */

/**
 * @param {Server} server
 * @param {{ flags?: string[], env?: Env, capabilities?: Json }} options
 */
export async function editor(server, { flags = [], env, capabilities = {} } = {}) {
  const options = { cwd: server.userHome, input: null, env: { ...server.env, SUBAGENTD_URL: server.url, ...env } };
  const program = new Program(binary, ['acp', ...flags], options);
  witness({ evidence: () => program.log.slice(-6000), faults: () => program.log.match(/panicked at.*\n.*/g) ?? [] });
  /** @type {Json[]} */
  const updates = [];
  /** @type {Json[]} Requests for permission, each with its `signal` and functions to `choose` an option or `dismiss` it. */
  const requests = [];
  const output = /** @type {Json} */ (Readable.toWeb(program.child.stdout.pipe(new PassThrough())));
  /** @type {{ agent: Json }} */
  const { agent } = client({ name: 'test' })
    .onNotification('session/update', ({ params }) => void updates.push(params.update))
    .onRequest(
      'session/request_permission',
      ({ params, signal }) =>
        new Promise((resolve) => {
          const choose = (/** @type {string} */ optionId) => resolve({ outcome: { outcome: 'selected', optionId } });
          requests.push({ ...params, signal, choose, dismiss: () => resolve({ outcome: { outcome: 'cancelled' } }) });
        }),
    )
    .connect(ndJsonStream(Writable.toWeb(program.child.stdin), output));
  await agent.request('initialize', { protocolVersion: 1, clientCapabilities: capabilities });

  /** @param {string} kind */
  const all = (kind) => updates.filter((update) => update.sessionUpdate === kind);
  return {
    program,
    agent,
    all,
    /** The text of all the chunks of one kind. */
    said: (kind = 'agent_message_chunk') =>
      all(kind)
        .map(({ content }) => content.text)
        .join(''),
    /** @returns {Json[]} The tool calls, each with its updates applied. */
    calls: () =>
      all('tool_call').map((call) =>
        Object.assign({}, call, ...all('tool_call_update').filter((it) => it.toolCallId === call.toolCallId)),
      ),
    nextRequest: () => until('a request for permission', () => requests.shift()),
    /**
     * @param {string} cwd
     * @param {'new' | 'load' | 'resume'} how
     * @param {string} [id]
     */
    async open(cwd, how = 'new', id = undefined) {
      const opened = await agent.request(`session/${how}`, { cwd, mcpServers: [], sessionId: id });
      const sessionId = id ?? opened.sessionId;
      return {
        ...opened,
        id: sessionId,
        /** Resolves to the stop reason. @param {Json[]} blocks */
        prompt: async (...blocks) => {
          const prompt = blocks.map((text) => (typeof text === 'string' ? { type: 'text', text } : text));
          return (await agent.request('session/prompt', { sessionId, prompt })).stopReason;
        },
        cancel: () => agent.notify('session/cancel', { sessionId }),
        /** @type {(configId: string, value: string) => Promise<Json>} */
        set: (configId, value) => agent.request('session/set_config_option', { sessionId, configId, value }),
      };
    },
  };
}
