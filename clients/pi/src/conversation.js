// pi's conversation, in the form that an agent with `inherit_context` starts from.

/** @import { ExtensionContext } from '@earendil-works/pi-coding-agent' */
/** @import { ContextMessage } from '../../typescript/src/index.js' */

/** More than a model's window holds, and well within what a request may. */
const MOST_CHARS = 1_000_000;

/**
 * What the user and the model said, and the summaries of it. Tool calls and their output stay behind.
 * @param {ExtensionContext} ctx
 */
export function conversation(ctx) {
  let room = MOST_CHARS;
  const said = ctx.sessionManager.buildSessionProjection().messages.flatMap(spoken);
  return said.slice(said.findLastIndex(({ text }) => (room -= text.length) < 0) + 1);
}

/**
 * @param {ReturnType<ExtensionContext['sessionManager']['buildSessionProjection']>['messages'][number]} message
 * @returns {ContextMessage[]}
 */
function spoken(message) {
  if ('summary' in message) return [{ role: 'summary', text: message.summary.toWellFormed() }];
  if (message.role !== 'user' && message.role !== 'assistant' && message.role !== 'custom') return [];
  const { content } = message;
  const parts =
    typeof content === 'string' ? [content] : content.map((part) => (part.type === 'text' ? part.text : ''));
  const text = parts.filter(Boolean).join('\n').toWellFormed();
  return text.trim() ? [{ role: message.role === 'assistant' ? 'assistant' : 'user', text }] : [];
}
