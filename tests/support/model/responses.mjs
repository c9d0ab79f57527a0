// OpenAI Responses.
import { argumentText, demand, namedSse, newId, openaiCall, pieces, signatureOf, textOf } from './wire.mjs';

/** @import { Answer, Json, Message, Protocol, Usage } from '../types.js' */

const FIELDS = [
  'model',
  'stream',
  'store',
  'include',
  'max_output_tokens',
  'instructions',
  'input',
  'tools',
  'tool_choice',
  'reasoning',
  'service_tier',
  'prompt_cache_key',
];

/**
 * The output items, each with what it lacks when it is announced and the deltas that fill it.
 * @param {Answer} answer
 * @returns {{ item: Json, blank: Json, delta: string, text: string }[]}
 */
function outputOf({ thinking, text, calls }) {
  const reasoning = (thinking ? [thinking] : []).map((text) => ({
    item: {
      type: 'reasoning',
      id: newId('rs'),
      summary: [{ type: 'summary_text', text }],
      encrypted_content: signatureOf(text),
    },
    blank: { summary: [], encrypted_content: 'partial' },
    delta: 'reasoning_summary_text',
    text,
  }));
  const message = (text ? [text] : []).map((text) => ({
    item: {
      type: 'message',
      id: newId('msg'),
      role: 'assistant',
      phase: calls.length ? 'commentary' : 'final_answer',
      content: [{ type: 'output_text', text, annotations: [] }],
    },
    blank: { content: [] },
    delta: 'output_text',
    text,
  }));
  const functionCalls = calls.map((call) => ({
    item: {
      type: 'function_call',
      id: newId('fc'),
      call_id: call.id ?? newId('call'),
      name: call.name,
      arguments: argumentText(call),
      status: 'completed',
    },
    blank: { arguments: '', status: 'in_progress' },
    delta: 'function_call_arguments',
    text: argumentText(call),
  }));
  return [...reasoning, ...message, ...functionCalls];
}

/** @param {Usage} usage */
const wireUsage = ({ input, output, cacheRead, cacheWrite }) => ({
  input_tokens: input + cacheRead + cacheWrite,
  input_tokens_details: { cached_tokens: cacheRead, cache_write_tokens: cacheWrite },
  output_tokens: output,
  total_tokens: input + cacheRead + cacheWrite + output,
});

/**
 * @param {Answer} answer
 * @param {Json[]} output
 */
function lastEvent({ finish, error, usage }, output) {
  /** @type {(status: string, fields?: Json) => Json} */
  const event = (status, fields) => ({
    type: `response.${status}`,
    response: { id: 'resp_1', status, output, ...fields },
  });
  if (error) return event('failed', { error: { code: error.type ?? 'server_error', ...error } });
  const spent = { usage: usage && wireUsage(usage) };
  if (finish === 'done') return event('completed', spent);
  const reason = finish === 'length' ? 'max_output_tokens' : 'content_filter';
  return event('incomplete', { ...spent, incomplete_details: { reason } });
}

/**
 * The items of one reply stand side by side in the input, and make one message.
 * @param {Json[]} input
 */
function readInput(input) {
  /** @type {Message[]} */
  const messages = [];
  const reply = () => {
    if (messages.at(-1)?.role !== 'assistant') messages.push({ role: 'assistant', text: '', calls: [] });
    return messages[messages.length - 1];
  };
  for (const [at, item] of input.entries()) {
    if (item.type === 'reasoning') {
      const next = input[at + 1];
      demand(item.encrypted_content && item.encrypted_content !== 'partial', 'a reasoning item lacks its content');
      demand(next?.type === 'function_call' || next?.role === 'assistant', 'a reasoning item lacks the item after it');
      demand(next.id, 'the item after a reasoning item lacks its id');
    } else if (item.type === 'function_call') {
      reply().calls?.push(openaiCall(item.call_id, item, 64));
    } else if (item.type === 'function_call_output') {
      messages.push({ role: 'tool', text: textOf(item.output), answers: item.call_id });
    } else if (item.role === 'assistant') {
      demand(item.type === 'message', 'an assistant message lacks its type');
      reply().text += textOf(item.content);
    } else {
      messages.push({ role: item.role, text: textOf(item.content) });
    }
  }
  return messages;
}

/** @type {Protocol} */
export const responses = {
  api: 'openai-responses',
  path: '/responses',
  fields: () => FIELDS,

  read(body) {
    const { instructions = '', input, tools = [], prompt_cache_key = '' } = body;
    demand(prompt_cache_key.length <= 64, 'prompt_cache_key is too long');
    return {
      system: instructions,
      tools: tools.map((/** @type {Json} */ tool) => ({ name: tool.name, schema: tool.parameters })),
      messages: readInput(input),
    };
  },

  frames(answer) {
    const output = outputOf(answer);
    const items = output.flatMap(({ item, blank, delta, text }, output_index) => [
      { type: 'response.output_item.added', output_index, item: { ...item, ...blank } },
      ...pieces(text, answer.chunks).map((piece) => ({
        type: `response.${delta}.delta`,
        output_index,
        item_id: item.id,
        delta: piece,
      })),
      { type: 'response.output_item.done', output_index, item },
    ]);
    return {
      content: namedSse(
        { type: 'response.created', response: { id: 'resp_1', status: 'in_progress', output: [] } },
        ...items,
      ),
      ending: namedSse(
        lastEvent(
          answer,
          output.map(({ item }) => item),
        ),
      ),
    };
  },
};
