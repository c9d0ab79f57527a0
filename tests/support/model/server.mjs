// A model on loopback that answers from a script, in whichever protocol it is asked.
import http from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { afterTest } from '../cleanup.mjs';
import { listen } from '../ports.mjs';
import { witness } from '../test.mjs';
import { until } from '../wait.mjs';
import { chat } from './chat.mjs';
import { google } from './google.mjs';
import { messages } from './messages.mjs';
import { responses } from './responses.mjs';
import { checkRequest } from './rules.mjs';

/** @import { Json, ModelRequest, Protocol, Reply, Script, Wire } from '../types.js' */

const PROTOCOLS = [chat, responses, messages, google];

/** Those that the server speaks. */
export const APIS = [chat.api, responses.api, messages.api];

/** What a reply reports unless it says otherwise. */
export const USAGE = { input: 100, output: 20, cacheRead: 0, cacheWrite: 0 };

/**
 * @param {Protocol} protocol
 * @param {http.IncomingMessage} incoming
 * @param {Json} body
 * @returns {ModelRequest}
 */
function understand(protocol, { url = '', headers }, body) {
  const conversation = protocol.read(body);
  /** @param {string} role */
  const texts = (role) => conversation.messages.filter((message) => message.role === role).map(({ text }) => text);
  return {
    ...conversation,
    api: protocol.api,
    path: url,
    headers,
    body,
    at: performance.now(),
    step: texts('assistant').length,
    prompts: texts('user'),
    userText: texts('user').join('\n'),
    results: texts('tool'),
    toolNames: conversation.tools.map(({ name }) => name),
    abandoned: false,
  };
}

/**
 * @param {http.ServerResponse} response
 * @returns {Wire}
 */
const wireOf = (response) => ({
  write: (data) => new Promise((resolve) => response.write(data, () => resolve())),
  end: (data) => response.end(data),
  cut: () => response.destroy(),
  get open() {
    return !response.destroyed;
  },
});

/**
 * @param {http.ServerResponse} response
 * @param {Reply} reply
 */
function refuse(response, { status = 400, headers, body = { error: { message: 'a scripted failure' } } }) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(typeof body === 'string' ? body : JSON.stringify(body));
}

/**
 * @param {http.ServerResponse} response
 * @param {Protocol} protocol
 * @param {Reply} reply
 */
async function stream(response, protocol, reply) {
  const usage = reply.usage === null ? null : { ...USAGE, ...reply.usage };
  const frames =
    reply.raw === undefined
      ? protocol.frames({ text: '', calls: [], finish: 'done', chunks: 3, ...reply, usage })
      : { content: reply.raw, ending: '' };
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  if (!reply.deliver) return void response.end(frames.content + frames.ending);
  response.flushHeaders();
  await reply.deliver(frames, wireOf(response));
}

/**
 * A request that a real provider would refuse gets 400 and fails the test, as does a script that throws.
 * Other people's programs use more of a protocol than is known here, so their requests need `strict: false`.
 * @param {Script} script
 */
export async function startModel(script, { record = true, strict = true } = {}) {
  /** @type {ModelRequest[]} */
  const requests = [];
  /** @type {string[]} */
  const faults = [];

  const server = http.createServer(
    { noDelay: true, requestTimeout: 0, keepAliveTimeout: 0 },
    async (incoming, response) => {
      const protocol = PROTOCOLS.find(({ path }) => incoming.url?.split('?')[0].endsWith(path));
      if (!protocol) return refuse(response, { status: 404 });
      const text = await readText(incoming).catch(() => undefined);
      if (text === undefined) return; // The caller died while it was sending.
      try {
        const request = understand(protocol, incoming, JSON.parse(text));
        if (strict) checkRequest(request.body, request, protocol.fields(request.body));
        response.on('close', () => (request.abandoned = !response.writableEnded));
        if (record) requests.push(request);
        const reply = await script(request);
        await (reply.status ? refuse(response, reply) : stream(response, protocol, reply));
      } catch (error) {
        faults.push(`${error}, in a request that ends ${text.slice(-1000)}`);
        if (!response.headersSent)
          refuse(response, { body: { error: { type: 'invalid_request_error', message: `${error}` } } });
      }
    },
  );
  const url = `http://127.0.0.1:${await listen(server)}`;
  afterTest(() => server.close().closeAllConnections());
  witness({
    faults: () => faults,
    evidence: () => [`The model got ${requests.length} requests.`, ...faults].join('\n'),
  });

  return {
    url,
    baseUrl: `${url}/v1`,
    requests,
    faults,
    get last() {
      return requests[requests.length - 1];
    },
    /** Waits for request number `count`, from 1, and returns it. */
    asked: (count = 1) => until(`model call ${count}`, () => requests[count - 1]),
  };
}
