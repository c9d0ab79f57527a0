// Works out from a run's events where its time went.
import { oneLine, subjectOf } from '../lib/format.js';

/** @import { Event, Run } from '../types.js' */

/**
 * @typedef {object} Span Its times leave out the pauses between invocations.
 * @property {'model' | 'tool' | 'wait'} kind
 * @property {string} name
 * @property {string} detail
 * @property {number} start
 * @property {number} [end]
 * @property {boolean} [failed]
 */

export class Timeline {
  /** @type {Span[]} */
  #spans = [];
  /** The latest span of each tool call. @type {Map<string, Span>} */
  calls = new Map();
  /** The calls of the latest reply that have no result yet. @type {Set<string>} */
  #unanswered = new Set();
  /** When the model was last asked, while it has not replied. @type {number | undefined} */
  #askedAt;
  /** @type {number | undefined} */
  #endedAt;
  #pausedMs = 0;

  get now() {
    return this.#endedAt ?? Date.now() - this.#pausedMs;
  }

  /** @returns {Span[]} */
  get spans() {
    if (this.#askedAt === undefined) return this.#spans;
    return [...this.#spans, { kind: 'model', name: 'Model', detail: 'answering', start: this.#askedAt }];
  }

  /** @param {Event} event */
  hear(event) {
    if (this.#endedAt !== undefined) {
      if (event.type !== 'run.started') return;
      [this.#pausedMs, this.#endedAt] = [Date.parse(event.at) - this.#endedAt, undefined];
    }
    const at = Date.parse(event.at) - this.#pausedMs;
    switch (event.type) {
      case 'run.message':
        this.#unanswered = new Set(event.calls.map(({ call_id }) => call_id));
        return this.#replied(at, `turn ${event.turn}`, this.#unanswered.size ? undefined : at);
      case 'run.retrying':
        return this.#replied(at, oneLine(event.error), at + event.delay_s * 1000, true);
      case 'run.tool_started':
        return this.#begin(event.call_id, 'tool', event.tool, oneLine(subjectOf(event.args)), at);
      case 'run.tool_finished':
        Object.assign(this.calls.get(event.call_id) ?? {}, { end: at, failed: event.is_error });
        this.#unanswered.delete(event.call_id);
        if (!this.#unanswered.size) this.#askedAt = at;
        return;
      case 'run.finished':
        for (const span of this.#spans) span.end ??= at;
        [this.#endedAt, this.#askedAt] = [at, undefined];
        return this.#unanswered.clear();
      default:
        if ('run' in event) this.#changed(event.run, at);
    }
  }

  /** @type {(run: Run, at: number) => void} */
  #changed({ phase, pending_calls }, at) {
    if (phase !== 'running') this.#askedAt = undefined;
    else if (!this.#unanswered.size) this.#askedAt ??= at;
    for (const { call_id, kind, tool } of pending_calls) {
      if (kind === 'approval' && !this.calls.has(call_id)) this.#begin(call_id, 'wait', 'Approval', tool, at);
    }
  }

  /** @type {(at: number, detail: string, askedAgainAt?: number, failed?: boolean) => void} */
  #replied(at, detail, askedAgainAt, failed) {
    const start = Math.min(this.#askedAt ?? at, at);
    this.#spans.push({ kind: 'model', name: 'Model', detail, start, end: at, failed });
    this.#askedAt = askedAgainAt;
  }

  /** @type {(id: string, kind: Span['kind'], name: string, detail: string, start: number) => void} */
  #begin(id, kind, name, detail, start) {
    const [earlier, span] = [this.calls.get(id), { kind, name, detail, start }];
    if (earlier) earlier.end ??= start;
    this.calls.set(id, span);
    this.#spans.push(span);
  }
}
