// A small agent that speaks the Agent Client Protocol, and does what its Chat Completions model says.
//
// MODEL_URL, MODEL_KEY and MODEL name the model. With UNASKED it asks no permission, with FORGETFUL it cannot load a
// session, and with MCP_OVER_STDIO it has no MCP over HTTP. With WARM_UP it calls its model before it has a
// session, and with FRAGILE it exits when it is to load one. The tool `misbehave` is for the tests of faults, and
// `perform` ends the turn with the very messages that it is given. The argument `shown` replaces the report of a call.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { createInterface } from 'node:readline';

/** @import { Readable, Writable } from 'node:stream' */
/** @import { Json } from './types.js' */

const { HOME, MODEL_URL, MODEL_KEY, MODEL, UNASKED, FORGETFUL, FRAGILE, MCP_OVER_STDIO, WARM_UP } = process.env;

/**
 * JSON-RPC over two streams.
 * @param {Readable} input
 * @param {Writable} output
 * @param {Record<string, (params: Json) => Json>} methods
 */
function connect(input, output, methods = {}) {
  /** @type {Map<string, (result: Json) => void>} */
  const waiting = new Map();
  const send = (/** @type {Json} */ message) => output.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  createInterface(input).on('line', async (line) => {
    const { id, method, params, result } = JSON.parse(line);
    if (!method) return waiting.get(id)?.(result);
    try {
      const result = await methods[method]?.(params);
      if (id !== undefined) send({ id, result });
    } catch (error) {
      send({ id, error: { code: -32603, message: `${error}` } });
    }
  });
  /** @type {(method: string, params?: Json) => Promise<Json>} */
  const ask = (method, params) =>
    new Promise((resolve) => {
      const id = randomUUID();
      waiting.set(id, resolve);
      send({ id, method, params });
    });
  return { send, ask };
}

/** @type {(pairs: Json[]) => Json} */
const objectOf = (pairs) => Object.fromEntries(pairs.map(({ name, value }) => [name, value]));

/** @type {(url: string, headers: Json, body: Json) => Promise<Json[]>} The events of the answer. */
async function post(url, headers, body) {
  headers = { 'content-type': 'application/json', accept: 'application/json, text/event-stream', ...headers };
  const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify(body), signal: turn.signal });
  const text = await response.text();
  if (!response.ok) throw new Error(`HTTP ${response.status}: ${text}`);
  return [...text.matchAll(/^data: ?(\{.*)$/gm)].map(([, event]) => JSON.parse(event));
}

/** @type {(server: Json) => Promise<(method: string, params?: Json) => Promise<Json>>} */
async function connectToMcp({ url, headers, command, args, env }) {
  if (url) {
    return async (method, params) =>
      (await post(url, objectOf(headers), { jsonrpc: '2.0', id: 1, method, params })).at(-1).result;
  }
  const child = spawn(command, args, { env: { ...process.env, ...objectOf(env) } });
  const { ask, send } = connect(child.stdout, child.stdin);
  await ask('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'a', version: '1' } });
  send({ method: 'notifications/initialized' });
  return ask;
}

let sessionId = '';
let turn = new AbortController();
/** @type {Json[]} */
let messages = [];
/** @type {Awaited<ReturnType<typeof connectToMcp>> | undefined} */
let mcp;
/** @type {Json[]} */
let mcpTools = [];

const update = (/** @type {Json} */ update) => client.send({ method: 'session/update', params: { sessionId, update } });
const say = (/** @type {string} */ text) =>
  update({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });

/** @type {(message: Json) => void} */
function remember(message) {
  messages.push(message);
  fs.writeFileSync(`${HOME}/${sessionId}.draft`, JSON.stringify(messages));
  fs.renameSync(`${HOME}/${sessionId}.draft`, `${HOME}/${sessionId}.json`);
}

/** @type {Record<string, { kind: string, run: (args: Json) => Promise<Json> }>} */
const TOOLS = {
  bash: {
    kind: 'execute',
    async run({ command }) {
      const child = spawn('bash', ['-c', `exec 2>&1; ${command}`], { signal: turn.signal });
      let text = '';
      child.stdout.on('data', (data) => (text += data));
      return { failed: (await once(child, 'close'))[0] !== 0, text };
    },
  },
  write: {
    kind: 'edit',
    async run({ path, content }) {
      fs.writeFileSync(path, content);
      return { text: 'Written.', more: [{ type: 'diff', path: fs.realpathSync(path), newText: content }] };
    },
  },
  todo_write: {
    kind: 'think',
    async run({ todos }) {
      update({ sessionUpdate: 'plan', entries: todos.map((/** @type {Json} */ it) => ({ priority: 'low', ...it })) });
      return { text: 'Planned.' };
    },
  },
};

/** @type {(how: string) => Promise<never>} */
async function misbehave(how) {
  console.error(`about to ${how}`);
  if (how === 'exit') process.exit(3);
  if (how === 'babble') console.log('Loading...');
  /** @type {Record<string, () => unknown>} */
  const floods = {
    'flood a line': () => process.stdout.write('x'.repeat(1 << 20)),
    'flood text': () => say('x'.repeat(1 << 20)),
    'flood updates': () => update({ sessionUpdate: 'tool_call_update', toolCallId: 'a', title: 'x'.repeat(1 << 20) }),
    'flood errors': () => process.stderr.write('x'.repeat(1 << 20)),
  };
  if (floods[how]) setInterval(floods[how], 5);
  return new Promise(() => {});
}

/** @type {(toolCallId: string, name: string, rawInput: Json) => Promise<string>} */
async function use(toolCallId, name, rawInput) {
  if (name === 'misbehave' && rawInput.how === 'ask vaguely') {
    const toolCall = { toolCallId, title: 'Terminal', kind: 'execute' };
    const options = ['allow_once', 'reject_once'].map((kind) => ({ optionId: kind, kind, name: kind }));
    return (await client.ask('session/request_permission', { sessionId, toolCall, options })).outcome.optionId;
  }
  if (name === 'misbehave') return misbehave(rawInput.how);
  const own = TOOLS[name];
  const toolCall = { toolCallId, title: own ? name : `mcp__subagentd__${name}`, kind: own?.kind, rawInput };
  Object.assign(toolCall, rawInput.shown);
  update({ sessionUpdate: 'tool_call', ...toolCall, status: UNASKED ? 'in_progress' : 'pending' });
  const options = ['allow_always', 'allow_once', 'reject_once'].map((kind) => ({ optionId: kind, kind, name: kind }));
  const asking = () => client.ask('session/request_permission', { sessionId, toolCall, options });
  const served = async () => {
    const { content, isError } = (await mcp?.('tools/call', { name, arguments: rawInput })) ?? {};
    return { failed: isError, text: content[0].text };
  };
  const isAllowed = UNASKED || (await asking()).outcome.optionId === 'allow_once';
  const result = isAllowed ? await (own ? own.run(rawInput) : served()) : { failed: true, text: 'Refused.' };
  const content = [{ type: 'content', content: { type: 'text', text: result.text } }, ...(result.more ?? [])];
  update({ sessionUpdate: 'tool_call_update', toolCallId, status: result.failed ? 'failed' : 'completed', content });
  return result.text;
}

/** @param {Json[]} steps Each is an update, or a call to `ask` about, whose answer it then says. */
async function perform(steps) {
  const options = ['allow_once', 'reject_once'].map((kind) => ({ optionId: kind, kind, name: kind }));
  for (const { ask: toolCall, ...step } of steps) {
    if (!toolCall) update(step);
    else say((await client.ask('session/request_permission', { sessionId, toolCall, options })).outcome.optionId);
  }
  return { stopReason: 'end_turn' };
}

async function askModel() {
  const names = [...Object.keys(TOOLS), ...mcpTools.map(({ name }) => name)];
  const tools = names.map((name) => ({ type: 'function', function: { name, parameters: { type: 'object' } } }));
  const body = { model: MODEL, stream: true, messages, tools };
  const events = await post(`${MODEL_URL}/chat/completions`, { authorization: `Bearer ${MODEL_KEY}` }, body);
  const deltas = events.flatMap(({ choices }) => choices).map(({ delta }) => delta);
  /** @type {Json[]} */
  const calls = [];
  for (const { index, id, function: part } of deltas.flatMap(({ tool_calls }) => tool_calls ?? [])) {
    calls[index] ??= { id, type: 'function', function: { name: part.name, arguments: '' } };
    calls[index].function.arguments += part.arguments ?? '';
  }
  return { content: deltas.map(({ content }) => content ?? '').join(''), calls };
}

/** A call that was cut off needs a result too. */
function closeCalls() {
  for (const { id } of messages.findLast(({ role }) => role === 'assistant')?.tool_calls ?? []) {
    const hasResult = messages.some(({ tool_call_id }) => tool_call_id === id);
    if (!hasResult) remember({ role: 'tool', tool_call_id: id, content: 'Interrupted.' });
  }
}

async function work() {
  for (;;) {
    const { content, calls } = await askModel();
    remember({ role: 'assistant', content: content || ' ', tool_calls: calls.length ? calls : undefined });
    if (content) say(content);
    if (!calls.length) return { stopReason: 'end_turn' };
    if (calls[0].function.name === 'perform') return perform(JSON.parse(calls[0].function.arguments).steps);
    const results = await Promise.all(calls.map(({ id, function: it }) => use(id, it.name, JSON.parse(it.arguments))));
    calls.forEach(({ id }, at) => remember({ role: 'tool', tool_call_id: id, content: results[at] || '(nothing)' }));
  }
}

/** @type {(id: string, params: Json) => Promise<Json>} */
async function open(id, { mcpServers: [server] }) {
  sessionId = id;
  const hello = { model: MODEL, stream: true, messages: [{ role: 'user', content: 'Hello.' }] };
  if (WARM_UP) await post(`${MODEL_URL}/chat/completions`, { authorization: `Bearer ${MODEL_KEY}` }, hello);
  mcp = server && (await connectToMcp(server));
  mcpTools = (await mcp?.('tools/list'))?.tools ?? [];
  return { sessionId };
}

const client = connect(process.stdin, process.stdout, {
  initialize: () => ({
    protocolVersion: 1,
    agentCapabilities: { loadSession: !FORGETFUL, mcpCapabilities: { http: !MCP_OVER_STDIO } },
  }),
  'session/new': (params) => open(randomUUID(), params),
  'session/load'(params) {
    if (FRAGILE) process.exit(1);
    messages = JSON.parse(fs.readFileSync(`${HOME}/${params.sessionId}.json`, 'utf8'));
    say('A replay.');
    return open(params.sessionId, params);
  },
  'session/prompt'({ prompt }) {
    turn = new AbortController();
    closeCalls();
    remember({ role: 'user', content: prompt[0].text });
    return work().catch((error) => (turn.signal.aborted ? { stopReason: 'cancelled' } : Promise.reject(error)));
  },
  'session/cancel': () => turn.abort(),
});
process.stdin.on('end', () => process.exit());
