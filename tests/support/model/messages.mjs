// Anthropic Messages.
import { argumentText, demand, namedSse, newId, pieces, signatureOf, textOf } from './wire.mjs';

/** @import { Answer, Json, Message, Protocol } from '../types.js' */

const FIELDS = [
  'model',
  'stream',
  'max_tokens',
  'system',
  'messages',
  'tools',
  'tool_choice',
  'thinking',
  'output_config',
];

/**
 * Each content block as it starts, and its deltas.
 * @param {Answer} answer
 * @returns {[Json, Json[]][]}
 */
function blocksOf({ thinking, text, calls, chunks }) {
  /** @type {[Json, Json[]][]} */
  const blocks = [];
  if (thinking) {
    const deltas = pieces(thinking, chunks).map((piece) => ({ type: 'thinking_delta', thinking: piece }));
    blocks.push([
      { type: 'thinking', thinking: '' },
      [...deltas, { type: 'signature_delta', signature: signatureOf(thinking) }],
    ]);
  }
  if (text)
    blocks.push([
      { type: 'text', text: '' },
      pieces(text, chunks).map((piece) => ({ type: 'text_delta', text: piece })),
    ]);
  for (const call of calls) {
    const deltas = pieces(argumentText(call), 3).map((partial_json) => ({ type: 'input_json_delta', partial_json }));
    blocks.push([{ type: 'tool_use', id: call.id ?? newId('toolu'), name: call.name, input: {} }, deltas]);
  }
  return blocks;
}

/** @type {(block: Json) => Message} */
function readUserBlock(block) {
  if (block.type !== 'tool_result') return { role: 'user', text: block.text ?? '' };
  const text = textOf(block.content);
  demand(text || !block.is_error, 'an error result is empty');
  demand(!block.is_error || !JSON.stringify(block).includes('"type":"image"'), 'an error result holds an image');
  return { role: 'tool', text, answers: block.tool_use_id };
}

/** @type {(message: Json) => Message[]} */
function readMessage({ role, content }) {
  /** @type {Json[]} */
  const blocks = typeof content === 'string' ? [{ type: 'text', text: content }] : content;
  demand(blocks.length, 'a message has no content');
  demand(
    blocks.every((block) => block.type !== 'text' || block.text.trim()),
    'a text block is empty',
  );
  if (role === 'user') return blocks.filter((block) => block.type !== 'image').map(readUserBlock);
  demand(blocks.at(-1).type !== 'thinking', 'an assistant message ends on thinking');
  for (const block of blocks.filter(({ type }) => type === 'thinking')) {
    demand(block.signature === signatureOf(block.thinking), 'a thinking block does not fit its signature');
    demand(!block.cache_control, 'a thinking block has a cache mark');
  }
  const calls = blocks
    .filter(({ type }) => type === 'tool_use')
    .map(({ id, name, input }) => ({ id, name, args: input }));
  return [{ role, text: textOf(blocks), calls }];
}

/** @param {Json} body */
function checkThinking({ model, max_tokens, thinking: { type, budget_tokens = 0 } = { type: undefined } }) {
  demand(max_tokens > budget_tokens, 'max_tokens is missing, or within the thinking budget');
  demand(type !== 'enabled' || budget_tokens >= 1024, 'the thinking budget is under 1024');
  demand(type !== 'adaptive' || !/-4-[0-5]\b/.test(model), `${model} thinks only on a budget`);
  demand(type !== 'enabled' || !/^claude-[a-z]+-(4-[7-9]|5)\b/.test(model), `${model} takes no budget`);
}

/** @type {Protocol} */
export const messages = {
  api: 'anthropic',
  path: '/messages',
  fields: () => FIELDS,

  read(body) {
    /** @type {Message[]} */
    const history = body.messages.flatMap(readMessage);
    const ids = history.flatMap(({ calls = [] }) => calls.map(({ id }) => id));
    demand(
      ids.every((id) => /^[\w-]+$/.test(id)),
      `a call id has a forbidden character: ${ids}`,
    );
    demand(new Set(ids).size === ids.length, `two calls share an id: ${ids}`);
    checkThinking(body);
    demand(JSON.stringify(body).split('"cache_control":').length - 1 <= 4, 'there are more than four cache marks');
    const tools = (body.tools ?? []).map((/** @type {Json} */ tool) => ({
      name: tool.name,
      schema: tool.input_schema,
    }));
    return { system: textOf(body.system), tools, messages: history };
  },

  frames(answer) {
    const { calls, finish, error, usage } = answer;
    const input = usage && {
      input_tokens: usage.input,
      output_tokens: Math.min(1, usage.output),
      cache_read_input_tokens: usage.cacheRead,
      cache_creation_input_tokens: usage.cacheWrite,
    };
    const message = {
      id: 'msg_1',
      type: 'message',
      role: 'assistant',
      model: 'scripted',
      content: [],
      usage: input ?? undefined,
    };
    const blocks = blocksOf(answer).flatMap(([content_block, deltas], index) => [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ]);
    const content = namedSse({ type: 'message_start', message }, { type: 'ping' }, ...blocks);
    if (error) return { content, ending: namedSse({ type: 'error', error: { type: 'overloaded_error', ...error } }) };
    const stop_reason = { done: calls.length ? 'tool_use' : 'end_turn', length: 'max_tokens', refusal: 'refusal' }[
      finish
    ];
    const last = {
      type: 'message_delta',
      delta: { stop_reason },
      usage: usage ? { output_tokens: usage.output } : undefined,
    };
    return { content, ending: namedSse(last, { type: 'message_stop' }) };
  },
};
