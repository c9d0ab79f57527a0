// A model that does as its prompt says, at once. Unlike that of the tests it keeps and checks little, to stay cheap.
import http from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import { afterTest } from '../../tests/support/cleanup.mjs';
import { listen } from '../../tests/support/ports.mjs';
import { latch } from '../../tests/support/wait.mjs';
import { bodyOf } from './http.mjs';
import { workOn } from './repository.mjs';

/** @import { Json } from '../../tests/support/types.js' */

/** Ends the answer, which the model gives only when the work was done. */
export const LAST_WORD = 'fin.';

/** @type {(file: number, line: number) => string} */
const lineOf = (file, line) => `file-${file}-line-${line} `.padEnd(49, 'x');

/** What the model reads: 100 files of 2 KB. */
export const FILES = Object.fromEntries(
  Array.from({ length: 100 }, (_, file) => [
    `f${file}.txt`,
    Array.from({ length: 40 }, (_, line) => lineOf(file, line)).join('\n'),
  ]),
);

export const prompts = {
  read: (files = 4) => `Read ${files} files.`,
  /** @type {(tool: string, times: number, args: Json) => string} */
  call: (tool, times, args) => `Call ${tool} ${times} times with ${JSON.stringify(args)}`,
  /** @param {number} task */
  work: (task) => `Work on task ${task}.`,
  /** @type {(turns: number, name: string) => string} Each name is for one run. */
  wander: (turns, name) => `Wander for ${turns} turns as ${name}.`,
  /** @param {number} kib */
  write: (kib) => `Write ${kib} KiB.`,
  answer: 'Answer now.',
  refuse: 'Refuse this.',
};

/** Stands for a reply's id, which must be its own: some peers merge the messages that share one. */
const ID = '<id>';

/** @param {Json} fields */
const frame = (fields) =>
  `data: ${JSON.stringify({ id: `chatcmpl-${ID}`, object: 'chat.completion.chunk', created: 1, model: 'scripted', ...fields })}\n\n`;

/** @type {(delta: Json, finish_reason?: string | null) => string} */
const choice = (delta, finish_reason = null) => frame({ choices: [{ index: 0, delta, finish_reason }] });

const OPENING = choice({ role: 'assistant', content: '' });
/** @param {number} input */
const usage = (input) =>
  frame({ choices: [], usage: { prompt_tokens: input, completion_tokens: 20, total_tokens: input + 20 } });
const USAGE = usage(100);

/** @type {(deltas: Json[], finish: string) => string} */
const stream = (deltas, finish) =>
  `${OPENING}${deltas.map((delta) => choice(delta)).join('')}${choice({}, finish)}${USAGE}data: [DONE]\n\n`;

/** @param {string[]} pieces */
const saying = (pieces) =>
  stream(
    pieces.map((content) => ({ content })),
    'stop',
  );

const ANSWER = saying([...Array(99).fill('word '), LAST_WORD]);

/** @type {(name: string, args: string) => string} */
function calling(name, args) {
  const third = Math.ceil(args.length / 3);
  const parts = [
    { id: `call_${ID}`, type: 'function', function: { name, arguments: '' } },
    ...[0, 1, 2].map((n) => ({ function: { arguments: args.slice(n * third, (n + 1) * third) } })),
  ];
  return stream(
    parts.map((part) => ({ tool_calls: [{ index: 0, ...part }] })),
    'tool_calls',
  );
}

/** @type {(message: Json) => string} */
const textOf = ({ content }) => (Array.isArray(content) ? content.map((part) => part.text).join('') : (content ?? ''));

export class Model {
  url = '';
  /** The time between the frames of an answer. */
  paceMs = 0;
  /** When a run last made its first call, by `performance.now()`. */
  firstCallAt = 0;
  /** How many answers are being held back. */
  held = 0;
  #cwd;
  #replies = 0;
  /** @type {Map<string, number>} The turns of each run that wanders, which its compacted history no longer tells. */
  #wandered = new Map();
  /** @type {Promise<void> | undefined} */
  #gate;

  /** @param {string} cwd The folder that holds `FILES`. */
  constructor(cwd) {
    this.#cwd = cwd;
  }

  async start() {
    const server = http.createServer({ requestTimeout: 0, keepAliveTimeout: 120_000 }, (request, response) => {
      this.#serve(request, response).catch((error) => {
        response.writeHead(400).end(JSON.stringify({ error: { message: error.message } }));
      });
    });
    this.url = `http://127.0.0.1:${await listen(server)}/v1`;
    afterTest(() => server.close().closeAllConnections());
    return this;
  }

  /** Holds back every run's answer until the function that it returns is called. */
  hold() {
    const { open, opened } = latch();
    this.#gate = opened;
    return () => {
      [this.#gate, this.held] = [undefined, 0];
      open();
    };
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  async #serve(request, response) {
    const body = await bodyOf(request);
    const reply = this.#replyTo(JSON.parse(body), body.length);
    if (reply === ANSWER && this.#gate) {
      this.held += 1;
      await this.#gate;
    }
    const frames = reply.replaceAll(ID, `${++this.#replies}`);
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    if (reply !== ANSWER || !this.paceMs) return void response.end(frames);
    for (const one of frames.split(/(?<=\n\n)/)) {
      response.write(one);
      await delay(this.paceMs);
    }
    response.end();
  }

  /**
   * @param {{ messages: Json[], tools: Json[] }} request
   * @param {number} bytes
   */
  #replyTo({ messages, tools }, bytes) {
    if (!tools?.length) return saying(['The summary: files were read, and there are more to read.']);
    if (textOf(messages.at(-1)) === prompts.answer) return ANSWER;
    const prompt = textOf(messages.find(({ role }) => role === 'user'));
    const step = messages.filter(({ role }) => role === 'assistant').length;
    if (step === 0) this.firstCallAt = performance.now();

    const [, tool, times, args] = /^Call (\w+) (\d+) times with (.*)/.exec(prompt) ?? [];
    if (tool) return step < Number(times) ? calling(tool, args) : ANSWER;

    const [, kib] = /^Write (\d+) KiB/.exec(prompt) ?? [];
    if (kib) return saying([...Array(Number(kib)).fill('word'.padEnd(1024)), LAST_WORD]);

    const [, turns] = /^Wander for (\d+) turns/.exec(prompt) ?? [];
    if (turns) return this.#wander(prompt, Number(turns), bytes);

    const [, task] = /Work on task (\d+)/.exec(prompt) ?? [];
    if (task) {
      const call = workOn({ cwd: this.#cwd, task, step, result: textOf(messages.at(-1)), tools });
      return call ? calling(call.name, JSON.stringify(call.args)) : ANSWER;
    }

    const [, files] = /Read (\d+) files/.exec(prompt) ?? [];
    if (!files) throw new Error(`no script for: ${prompt}`);
    if (step > 0 && !textOf(messages.at(-1)).includes(lineOf(step - 1, 39))) return saying(['The file was not read.']);
    if (step === Number(files)) return ANSWER;
    const [path] = tools.find((one) => one.function.name === 'read').function.parameters.required;
    return calling('read', JSON.stringify({ [path]: `${this.#cwd}/f${step}.txt` }));
  }

  /**
   * Reads file after file, now and then one that is missing. It counts its input, so that the history is compacted.
   * @param {string} prompt
   * @param {number} turns
   * @param {number} bytes
   */
  #wander(prompt, turns, bytes) {
    const turn = (this.#wandered.get(prompt) ?? 0) + 1;
    this.#wandered.set(prompt, turn);
    if (turn >= turns) return ANSWER;
    const path = turn % 20 ? `f${turn % 100}.txt` : `missing-${turn % 100}.txt`;
    return calling('read', JSON.stringify({ path })).replace(USAGE, usage(bytes >> 2));
  }
}
