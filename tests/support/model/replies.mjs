// The words that scripts are written in.
import { setImmediate as nextTick, setTimeout as delay } from 'node:timers/promises';
import { latch } from '../wait.mjs';

/** @import { Json, Reply, Script } from '../types.js' */

/** @type {(text: string, more?: Reply) => Reply} */
export const say = (text, more) => ({ text, ...more });

/** @type {(name: string, args?: Json, more?: Reply) => Reply} */
export const call = (name, args = {}, more) => ({ calls: [{ name, args }], ...more });

/** @type {(command: string, more?: Reply) => Reply} */
export const bash = (command, more) => call('bash', { command }, more);

/** A command that goes on until the file `go` appears in the workspace. */
export const AWAIT_GO = 'until [ -e go ]; do sleep 0.05; done';

/**
 * One turn that makes the calls of several replies.
 * @type {(...replies: Reply[]) => Reply}
 */
export const together = (...replies) => ({ calls: replies.flatMap(({ calls = [] }) => calls) });

/** @type {(status: number, error?: Json, headers?: Reply['headers']) => Reply} */
export const httpError = (status, error, headers) => ({ status, headers, body: error && { error } });

/** @type {(replies: (Reply | Script)[], index: number, request: Parameters<Script>[0]) => ReturnType<Script>} */
function pick(replies, index, request) {
  const reply = replies[Math.min(index, replies.length - 1)];
  return typeof reply === 'function' ? reply(request) : reply;
}

/**
 * One reply for each turn of a conversation. The last one repeats.
 * @type {(...replies: (Reply | Script)[]) => Script}
 */
export const script =
  (...replies) =>
  (request) =>
    pick(replies, request.step, request);

/**
 * One reply for each request, whichever conversation and turn it belongs to. The last one repeats.
 * @type {(...replies: (Reply | Script)[]) => Script}
 */
export function inOrder(...replies) {
  let asked = 0;
  return (request) => pick(replies, asked++, request);
}

/**
 * Gives a conversation the script whose key its first prompt holds.
 * @type {(scripts: Record<string, Reply | Script>, otherwise?: Reply | Script) => Script}
 */
export const byPrompt =
  (scripts, otherwise = say('ok')) =>
  (request) => {
    const key = Object.keys(scripts).find((word) => request.prompts[0].includes(word));
    return pick([key === undefined ? otherwise : scripts[key]], 0, request);
  };

/** Holds replies back until `open` is called. */
export function gate() {
  const { open, opened } = latch();
  return {
    open,
    /** @type {(reply: Reply) => Script} Nothing is sent before, not even the headers. */
    hold: (reply) => () => opened.then(() => reply),
    /** @type {(reply: Reply) => Reply} The content is sent at once, and only the ending waits. */
    holdEnding: (reply) => ({
      ...reply,
      async deliver({ content, ending }, wire) {
        await Promise.all([wire.write(content), opened]);
        wire.end(ending);
      },
    }),
  };
}

/** @type {Script} Never answers. */
export const never = () => new Promise(() => {});

/** @type {(reply: Reply) => Reply} Sends the content, and then nothing. */
export const stalled = (reply) => gate().holdEnding(reply);

/** @type {(reply: Reply) => Reply} Closes the body in good order before the finish reason. */
export const endedEarly = (reply) => ({ ...reply, deliver: ({ content }, wire) => wire.end(content) });

/** @type {(reply: Reply) => Reply} Drops the connection before the finish reason. */
export const cutOff = (reply) => ({ ...reply, deliver: ({ content }, wire) => wire.write(content).then(wire.cut) });

/** @type {(reply: Reply, edit: (stream: string) => string) => Reply} Edits the stream's text before it is sent. */
export const rewritten = (reply, edit) => ({
  ...reply,
  deliver: ({ content, ending }, wire) => wire.end(edit(content + ending)),
});

/** @type {(reply: Reply, split: (stream: string) => (string | Uint8Array)[], pause: () => Promise<unknown>) => Reply} */
const inParts = (reply, split, pause) => ({
  ...reply,
  async deliver({ content, ending }, wire) {
    for (const part of split(content + ending)) {
      if (!wire.open) return;
      await wire.write(part);
      await pause();
    }
    wire.end();
  },
});

/** @type {(reply: Reply) => Reply} */
export const byteByByte = (reply) =>
  inParts(reply, (stream) => [...Buffer.from(stream)].map((byte) => Uint8Array.of(byte)), nextTick);

/** @type {(reply: Reply, ms: number) => Reply} A slow model: its frames come `ms` apart. */
export const paced = (reply, ms) =>
  inParts(
    reply,
    (stream) => stream.split(/(?<=\n\n)/),
    () => delay(ms),
  );
