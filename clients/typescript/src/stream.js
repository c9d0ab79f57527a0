// One connection's worth of Server-Sent Events.

/** @import { Connection } from './connection.js' */

/** The server sends a comment every 15 s, so this much silence is a dead connection. */
const SILENCE_MS = 45_000;

/**
 * @param {Connection} connection
 * @param {Record<string, unknown>} query
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<import('./api.js').Event, void>}
 */
export async function* stream(connection, query, signal) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const path = `/v1/events?${new URLSearchParams(Object.fromEntries(given.map(([name, value]) => [name, `${value}`])))}`;
  const line = new AbortController();
  const hangUp = () => line.abort();
  /** @type {<T>(io: Promise<T>) => Promise<T>} */
  const unlessSilent = (io) => {
    const timer = setTimeout(() => line.abort(new Error('it has gone silent')), SILENCE_MS);
    return io.finally(() => clearTimeout(timer));
  };

  signal?.throwIfAborted();
  signal?.addEventListener('abort', hangUp);
  try {
    const reader = await connection.attempt(() => unlessSilent(open(connection, path, line.signal)), signal);
    const split = splitter();
    for (;;) {
      const { done, value } = await connection.over(unlessSilent(reader.read()));
      if (done) return;
      for (const data of split(value)) {
        signal?.throwIfAborted();
        yield JSON.parse(data);
      }
    }
  } finally {
    signal?.removeEventListener('abort', hangUp);
    hangUp();
  }
}

/**
 * @param {Connection} connection
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function open(connection, path, signal) {
  const { body, headers, status } = await connection.fetch(path, { signal });
  if (body && headers.get('content-type')?.startsWith('text/event-stream')) return body.getReader();
  throw connection.refusal(undefined, status);
}

/**
 * Makes a function that takes a stream's bytes, cut anywhere, and returns each `data` line that they complete. The
 * server puts an event on one line, with its id inside, so the other lines add nothing.
 */
export function splitter() {
  const decoder = new TextDecoder();
  let unfinished = '';
  return (/** @type {Uint8Array} */ bytes) => {
    const lines = decoder.decode(bytes, { stream: true }).split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? '';
    return lines.filter((line) => line.startsWith('data:')).map((line) => line.slice('data:'.length));
  };
}
