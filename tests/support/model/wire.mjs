// What the three protocols have in common.
import { randomBytes } from 'node:crypto';

/** @import { Call, Json } from '../types.js' */

/**
 * Frames with only a `data` line, as Chat Completions sends them.
 * @param {Json[]} events
 */
export const sse = (...events) =>
  events.map((event) => `data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`).join('');

/**
 * Frames that are named after their `type`, as Responses and Messages send them.
 * @param {Json[]} events
 */
export const namedSse = (...events) => events.map((event) => `event: ${event.type}\n${sse(event)}`).join('');

/**
 * Cuts `text` between characters into at most `count` pieces.
 * @param {string} text
 * @param {number} count
 */
export function pieces(text, count) {
  const characters = [...text];
  const size = Math.max(1, Math.ceil(characters.length / count));
  return Array.from({ length: Math.ceil(characters.length / size) }, (_, at) =>
    characters.slice(at * size, (at + 1) * size).join(''),
  );
}

/** @param {string} prefix */
export const newId = (prefix) => `${prefix}_${randomBytes(8).toString('hex')}`;

/** @param {Call} call */
export const argumentText = ({ args }) => (typeof args === 'string' ? args : JSON.stringify(args));

/**
 * The seal that the model puts on its thinking.
 * @param {string} thinking
 */
export const signatureOf = (thinking) => Buffer.from(`signed: ${thinking}`).toString('base64');

/**
 * @param {Json} content A string, or a list of parts.
 * @returns {string}
 */
export const textOf = (content) =>
  typeof content === 'string' ? content : (content ?? []).map((/** @type {Json} */ part) => part.text ?? '').join('');

/**
 * @param {unknown} condition
 * @param {string} fault
 */
export function demand(condition, fault) {
  if (!condition) throw new Error(fault);
}

/**
 * A replayed call of either OpenAI protocol.
 * @param {string} id
 * @param {{ name: string, arguments: unknown }} call
 * @param {number} longestId
 */
export function openaiCall(id, call, longestId) {
  demand(id?.length <= longestId, `the call id ${id} is missing or too long`);
  demand(typeof call.arguments === 'string', 'the arguments of a call are not a string');
  return { id, name: call.name, args: JSON.parse(`${call.arguments}`) };
}
