// OpenAI Chat Completions.
import { argumentText, demand, newId, openaiCall, pieces, sse, textOf } from './wire.mjs';

/** @import { Call, Json, Message, Protocol, Usage } from '../types.js' */

const ENVELOPE = { id: 'chatcmpl-1', object: 'chat.completion.chunk', created: 1, model: 'scripted' };
/** What Gemini, the strictest, takes. */
const FIELDS = [
  'model',
  'stream',
  'stream_options',
  'messages',
  'tools',
  'tool_choice',
  'max_tokens',
  'reasoning_effort',
];
const VENDOR_FIELDS = ['max_completion_tokens', 'prompt_cache_key', 'service_tier', 'session_id', 'thinking'];

/**
 * @param {Json} delta
 * @param {string | null} finish_reason
 */
export const chunk = (delta, finish_reason = null) => ({ ...ENVELOPE, choices: [{ index: 0, delta, finish_reason }] });

/** @type {(call: Call, index: number) => Json[]} */
const callChunks = (call, index) => [
  chunk({
    tool_calls: [
      { index, id: call.id ?? newId('call'), type: 'function', function: { name: call.name, arguments: '' } },
    ],
  }),
  ...pieces(argumentText(call), 3).map((part) => chunk({ tool_calls: [{ index, function: { arguments: part } }] })),
];

/** @param {Usage} usage */
function usageChunk({ input, output, cacheRead, cacheWrite }) {
  const prompt = input + cacheRead + cacheWrite;
  const usage = {
    prompt_tokens: prompt,
    completion_tokens: output,
    total_tokens: prompt + output,
    prompt_tokens_details: { cached_tokens: cacheRead, cache_write_tokens: cacheWrite },
  };
  return { ...ENVELOPE, choices: [], usage };
}

/** @type {(message: Json) => Message} */
function readMessage({ role, content, tool_calls, tool_call_id }) {
  demand(tool_calls?.length !== 0, 'tool_calls is empty');
  const hasImage = Array.isArray(content) && content.some(({ type }) => type === 'image_url');
  demand(role === 'user' || !hasImage, 'only a user message may hold an image');
  const calls = (tool_calls ?? []).map((/** @type {Json} */ call) => openaiCall(call.id, call.function, 40));
  return { role, text: textOf(content), calls, answers: tool_call_id };
}

/** @type {Protocol} */
export const chat = {
  api: 'openai-chat',
  path: '/chat/completions',
  fields: ({ model }) => (model.startsWith('gemini-') ? FIELDS : [...FIELDS, ...VENDOR_FIELDS]),

  read(body) {
    const { model, messages, tools = [] } = body;
    demand(!(model.startsWith('gpt-') && body.max_tokens), 'OpenAI wants max_completion_tokens');
    const hasSystem = messages[0].role === 'system';
    return {
      system: hasSystem ? textOf(messages[0].content) : '',
      tools: tools.map((/** @type {Json} */ tool) => ({ name: tool.function.name, schema: tool.function.parameters })),
      messages: messages.slice(hasSystem ? 1 : 0).map(readMessage),
    };
  },

  frames({ text, thinking = '', calls, finish, error, usage, chunks }) {
    const content = sse(
      chunk({ role: 'assistant', content: '' }),
      ...pieces(thinking, chunks).map((reasoning_content) => chunk({ reasoning_content })),
      ...pieces(text, chunks).map((piece) => chunk({ content: piece })),
      ...calls.flatMap(callChunks),
    );
    if (error) return { content, ending: sse({ error: { type: 'server_error', ...error } }) };
    const reason = { done: calls.length ? 'tool_calls' : 'stop', length: 'length', refusal: 'content_filter' }[finish];
    return { content, ending: sse(chunk({}, reason), ...(usage ? [usageChunk(usage)] : []), '[DONE]') };
  },
};
