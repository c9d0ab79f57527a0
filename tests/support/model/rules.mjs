// What every provider refuses, whatever its protocol.
import { demand } from './wire.mjs';

/** @import { Conversation, Json, Message } from '../types.js' */

/** @param {Message[]} messages */
function checkHistory(messages) {
  /** @type {string[]} */
  let unanswered = [];
  for (const { role, text, calls = [], answers = '' } of messages) {
    if (role === 'tool') {
      demand(unanswered.includes(answers), `a result answers no open call: ${answers}`);
      unanswered = unanswered.filter((id) => id !== answers);
      continue;
    }
    demand(!unanswered.length, `the call ${unanswered[0]} has no result`);
    demand(role === 'user' || text || calls.length, 'an assistant message is empty');
    demand(
      calls.every(({ id, args }) => id && args?.constructor === Object),
      'a call lacks an id, or an object of arguments',
    );
    unanswered = calls.map(({ id }) => id);
    demand(new Set(unanswered).size === calls.length, 'two calls of one message share an id');
  }
  demand(!unanswered.length, `the call ${unanswered[0]} has no result`);
  demand(messages.length && messages.at(-1)?.role !== 'assistant', 'the history leaves the model nothing to answer');
}

/** @type {(schema: Json) => boolean} */
const hasBareArray = (schema) =>
  typeof schema === 'object' &&
  schema !== null &&
  ((schema.type === 'array' && !schema.items) || Object.values(schema).some(hasBareArray));

/**
 * @param {string} model
 * @param {Json} schema
 */
function checkSchema(model, schema) {
  demand(schema.type === 'object', "a tool's parameters are no object");
  demand(!(schema.anyOf || schema.oneOf || schema.allOf), "a tool's parameters have alternatives at the top");
  if (!/gpt-|gemini-/.test(model)) return;
  demand(schema.properties, 'an object schema lacks its properties');
  demand(!hasBareArray(schema), 'an array schema lacks its items');
}

/**
 * Throws on a request that a provider would answer with 400.
 * @param {Json} body
 * @param {Conversation} conversation
 * @param {string[]} fields Those that the provider knows.
 */
export function checkRequest(body, { tools, messages }, fields) {
  for (const field of Object.keys(body)) demand(fields.includes(field), `${field} is an unknown field`);
  demand(body.stream === true && body.model, 'the request names no model, or does not stream');
  for (const [field, value] of Object.entries(body)) demand(value !== null, `${field} is null`);
  demand(tools.length || !(body.tools || body.tool_choice), 'tools or tool_choice is sent with no tool');
  const names = tools.map(({ name }) => name);
  demand(
    new Set(names).size === names.length && names.every((name) => /^[\w-]{1,64}$/.test(name)),
    `bad tool names: ${names}`,
  );
  for (const { schema } of tools) checkSchema(body.model, schema);
  checkHistory(messages);
}
