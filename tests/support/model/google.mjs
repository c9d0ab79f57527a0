// Google's own protocol, as far as the Gemini CLI needs it. The server does not speak it.
import { sse, textOf } from './wire.mjs';

/** @import { Json, Message, Protocol } from '../types.js' */

/** @type {(content: { role: string, parts: Json[] }) => Message[]} */
function readContent({ role, parts }) {
  if (role === 'model') {
    return [{ role: 'assistant', text: textOf(parts), calls: parts.flatMap((part) => part.functionCall ?? []) }];
  }
  return parts.map(({ text = '', functionResponse: result }) =>
    result ? { role: 'tool', text: JSON.stringify(result.response), answers: result.id } : { role: 'user', text },
  );
}

/** @type {Protocol} */
export const google = {
  api: 'google',
  path: ':streamGenerateContent',
  fields: () => ['contents', 'systemInstruction', 'tools', 'generationConfig'],

  read: ({ contents, systemInstruction, tools = [] }) => ({
    system: textOf(systemInstruction?.parts),
    tools: tools
      .flatMap((/** @type {Json} */ tool) => tool.functionDeclarations ?? [])
      .map((/** @type {Json} */ tool) => ({ name: tool.name, schema: tool.parametersJsonSchema })),
    messages: contents.flatMap(readContent),
  }),

  frames({ text, calls, usage }) {
    const parts = [...(text ? [{ text }] : []), ...calls.map((functionCall) => ({ functionCall }))];
    const usageMetadata = usage && {
      promptTokenCount: usage.input,
      candidatesTokenCount: usage.output,
      totalTokenCount: usage.input + usage.output,
    };
    const candidates = [{ content: { role: 'model', parts }, finishReason: 'STOP' }];
    return { content: '', ending: sse({ candidates, usageMetadata }) };
  },
};
