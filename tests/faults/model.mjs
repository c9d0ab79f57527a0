// The model's side of the load. Every reply is one of a kind, so that it can be followed wherever it turns up.
import { setTimeout as delay } from 'node:timers/promises';
import { bash, call, say, together } from '../support/index.mjs';
import { NESTED_TURNS } from './nesting.mjs';
import { Dice } from './random.mjs';

/** @import { ModelRequest, Reply, Usage } from '../support/types.js' */
/** @import { Job } from './load.mjs' */

/**
 * @typedef {object} Served A reply that the model gave, whether or not it arrived.
 * @property {string} name Its text, and the line that its command adds to the log.
 * @property {string[]} history The replies that its request held.
 * @property {string[]} prompts The user messages that its request held.
 * @property {Usage} usage
 */

/** The text of every reply starts with this. */
export const REPLY_MARK = 'reply-';

/** @param {string} name */
const logging = (name, then = 'true') => bash(`echo ${name} >> log; ${then}`);

/** @type {Record<string, (name: string) => Reply>} */
export const TURNS = {
  read: () => call('read', { path: 'note' }),
  command: (name) => logging(name),
  slowCommand: (name) => logging(name, 'sleep 0.1'),
  both: (name) => together(call('ls'), logging(name)),
  ...NESTED_TURNS,
};

/**
 * Notes that a job is being given its next reply.
 * @param {Job} job
 * @param {ModelRequest} request
 * @returns {Served}
 */
export function noteReply(job, { messages, prompts }) {
  const name = `${REPLY_MARK}${job.number}.${job.served.length}`;
  const dice = new Dice(name);
  const usage = {
    input: 1 + dice.below(900),
    output: 1 + dice.below(90),
    cacheRead: 1 + dice.below(900),
    cacheWrite: dice.below(90),
  };
  const history = messages.filter(({ role }) => role === 'assistant').map(({ text }) => text);
  const served = { name, history, prompts, usage };
  job.served.push(served);
  return served;
}

/**
 * @param {Job} job
 * @param {ModelRequest} request
 * @returns {Promise<Reply>}
 */
export async function serve(job, request) {
  const { name, usage } = noteReply(job, request);
  // A model that takes a moment leaves calls in flight for the faults to hit.
  await delay(new Dice(name, 'delay').below(120));
  return say(name, { ...TURNS[job.turns[request.step]]?.(name), usage });
}
