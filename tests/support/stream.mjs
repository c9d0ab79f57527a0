// Reads a Server-Sent Events stream.
import { afterTest } from './cleanup.mjs';
import { until } from './wait.mjs';

/** @import { Json } from './types.js' */

export class EventStream {
  /** @type {Json[]} The data of each event so far. */
  list = [];
  /** @type {{ id?: string, event?: string, data: string }[]} The same events as they were framed. */
  frames = [];
  comments = 0;
  open = true;

  /**
   * @param {Response} response
   * @param {AbortController} abort
   */
  constructor(response, abort) {
    this.status = response.status;
    this.headers = response.headers;
    this.close = () => abort.abort();
    afterTest(this.close);
    /** Resolves when the stream closes, for whatever reason. */
    this.ended = this.#read(response)
      .catch((error) => {
        if (error instanceof SyntaxError) throw error;
      })
      .finally(() => (this.open = false));
  }

  /** The events that have an id, which is all but the deltas. */
  get stored() {
    return this.list.filter((event) => event.id);
  }

  /** @param {string} type */
  of(type) {
    return this.list.filter((event) => event.type === type);
  }

  /**
   * Waits for an event of this type, and returns the first.
   * @param {string} type
   * @param {(event: Json) => unknown} where
   */
  first(type, where = () => true) {
    return until(`a ${type} event`, () => this.of(type).find(where));
  }

  /** The deltas of one kind so far, joined. */
  deltas(kind = 'text') {
    return this.of('run.delta')
      .filter((delta) => delta.kind === kind)
      .map((delta) => delta.text)
      .join('');
  }

  /** @param {Response} response */
  async #read(response) {
    let rest = '';
    for await (const text of response.body?.pipeThrough(new TextDecoderStream('utf-8', { fatal: true })) ?? []) {
      const frames = (rest + text).split('\n\n');
      rest = frames.pop() ?? '';
      for (const frame of frames) this.#take(frame.split('\n'));
    }
  }

  /** @param {string[]} lines */
  #take(lines) {
    /** @param {string} name */
    const field = (name) =>
      lines.filter((line) => line.startsWith(`${name}:`)).map((line) => line.slice(name.length + 1).replace(/^ /, ''));
    this.comments += field('').length;
    const data = field('data').join('\n');
    if (!data) return;
    this.frames.push({ id: field('id')[0], event: field('event')[0], data });
    this.list.push(JSON.parse(data));
  }
}
