// Random choices that a seed decides.
import { createHash } from 'node:crypto';

/** Each job and each fault has dice of its own, so that what one draws does not depend on when another does. */
export class Dice {
  #draws = 0;
  #name;

  /** @param {(string | number)[]} name The seed, and whose dice these are. */
  constructor(...name) {
    this.#name = name.join('/');
  }

  /**
   * A whole number from 0 up to, and without, `bound`.
   * @param {number} bound
   */
  below(bound) {
    return createHash('sha256').update(`${this.#name}/${this.#draws++}`).digest().readUInt32BE() % bound;
  }

  /** @param {number} percent */
  chance(percent) {
    return this.below(100) < percent;
  }

  /**
   * @template T
   * @param {T[]} items
   */
  pick(items) {
    return items[this.below(items.length)];
  }

  /**
   * @template T
   * @param {T[]} items
   */
  shuffled(items) {
    const rest = [...items];
    return items.map(() => rest.splice(this.below(rest.length), 1)[0]);
  }
}
