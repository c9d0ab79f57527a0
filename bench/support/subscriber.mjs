// A reader of an event stream that only counts, so that a thousand fit in one process.
import { afterTest } from '../../tests/support/cleanup.mjs';
import { until } from '../../tests/support/wait.mjs';
import { PATIENCE_S } from './load.mjs';
import { LAST_WORD } from './model.mjs';

export class Subscriber {
  events = 0;
  #ends = 0;
  #answers = 0;
  #closed = false;

  /** @param {import('node:http').IncomingMessage} stream */
  constructor(stream) {
    let rest = '';
    stream.setEncoding('latin1').on('data', (text) => {
      const frames = (rest + text).split('\n\n');
      rest = frames.pop() ?? '';
      for (const frame of frames) this.#count(frame);
    });
    stream.on('close', () => (this.#closed = true));
    afterTest(() => stream.destroy());
  }

  /** @param {string} frame */
  #count(frame) {
    const [, type] = /^event: (.*)/m.exec(frame) ?? [];
    if (type) this.events += 1;
    if (type !== 'run.finished') return;
    this.#ends += 1;
    if (frame.includes(LAST_WORD)) this.#answers += 1;
  }

  /**
   * Waits until it has seen this many runs end, all of them with their answer.
   * @param {number} count
   */
  async answered(count) {
    await until(`${count} runs to end`, () => this.#closed || this.#ends >= count, PATIENCE_S);
    if (this.#answers !== count) throw new Error(`a subscriber saw ${this.#answers} answers of ${count}`);
  }
}
