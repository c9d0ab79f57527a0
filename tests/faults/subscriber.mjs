// Subscribers that keep reading through every fault.
import { createHash } from 'node:crypto';
import { isUnanswered } from './cluster.mjs';

/** @import { Server } from '../support/index.mjs' */
/** @import { Json } from '../support/types.js' */
/** @import { Cluster } from './cluster.mjs' */

/** @typedef {{ id: string, type: string, run_id: string, digest: string }} Seen An event, without its bulk. */

export class Subscriber {
  /** @type {Seen[]} */
  seen = [];
  /** @type {string | undefined} */
  #lastId;

  /**
   * Reads from the start. Whenever its stream breaks, or after `hopMs`, it goes on with the next of `servers`.
   * @param {string} name
   * @param {Cluster} cluster
   * @param {Server[]} servers
   */
  constructor(name, cluster, servers, hopMs = Infinity) {
    this.name = name;
    /** Resolves once it has seen the event that `stopAt` names. */
    this.done = this.#follow(cluster, servers, hopMs);
  }

  /** @param {string} id */
  stopAt(id) {
    this.#lastId = id;
  }

  get #finished() {
    return this.#lastId !== undefined && this.seen.findLastIndex(({ id }) => id === this.#lastId) >= 0;
  }

  /**
   * @param {Cluster} cluster
   * @param {Server[]} servers
   * @param {number} hopMs
   */
  async #follow(cluster, servers, hopMs) {
    for (let hop = 0; !this.#finished; hop += 1) {
      const stream = await servers[hop % servers.length]
        .events('/events', { 'last-event-id': this.seen.at(-1)?.id ?? '0' })
        .catch((error) => (isUnanswered(error) ? undefined : Promise.reject(error)));
      const leaveAt = performance.now() + hopMs;
      do {
        await cluster.pause();
        if (stream) this.#note(stream.list.splice(0), stream.frames.splice(0));
      } while (stream?.open && !this.#finished && performance.now() < leaveAt);
      stream?.close();
    }
  }

  /**
   * @param {Json[]} events
   * @param {{ data: string }[]} frames
   */
  #note(events, frames) {
    for (const [at, { id, type, run_id }] of events.entries()) {
      if (id) this.seen.push({ id, type, run_id, digest: createHash('sha1').update(frames[at].data).digest('base64') });
    }
  }
}
