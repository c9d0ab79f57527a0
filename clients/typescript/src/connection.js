// HTTP to one server: what its failures mean, and whether it is there.
import { hasCode, SubagentdError } from './error.js';

/** @import { ClientOptions } from './index.js' */

const DEFAULT_URL = 'http://127.0.0.1:7411';
const GATEWAY_STATUSES = [502, 503, 504];
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;

export class Connection {
  #url;
  #token;
  #listener;
  #isAway = false;

  /** @param {ClientOptions} options */
  constructor({ url, token, onAway, onBack }) {
    this.#url = baseUrl(url || DEFAULT_URL);
    this.#token = token?.trim();
    this.#listener = { onAway, onBack };
    // `fetch` would quote a malformed token in its error.
    if (!/^[ -~]+$/.test(this.#token ?? '')) throw new TypeError('`token` must be a token of the subagentd server');
  }

  /**
   * Resolves only to a success.
   * @param {string} path
   * @param {RequestInit} init
   */
  async fetch(path, init) {
    const headers = { authorization: `Bearer ${this.#token}`, 'content-type': 'application/json' };
    const response = await this.over(fetch(this.#url + path, { ...init, headers }));
    if (response.ok) return response;
    throw this.refusal(await this.json(response), response.status);
  }

  /**
   * The body, or `undefined` if it is not JSON.
   * @param {Response} response
   * @returns {Promise<any>}
   */
  async json(response) {
    const text = await this.over(response.text());
    try {
      return JSON.parse(text);
    } catch {
      return undefined;
    }
  }

  /**
   * Takes any failure of this I/O to mean that the server is away.
   * @template T
   * @param {Promise<T>} io
   */
  over(io) {
    return io.catch((cause) => {
      const why = cause.cause?.code ?? cause.message;
      const detail = `No subagentd server answers at ${this.#url} (${why}). \`subagentd start\` starts one`;
      throw new SubagentdError({ code: 'unavailable', detail }, { cause });
    });
  }

  /**
   * @param {import('./api.js').Problem | undefined} problem A proxy, or another program on the port, sends none.
   * @param {number} status
   */
  refusal(problem, status) {
    if (problem?.code && problem.detail) return new SubagentdError(problem);
    const code = GATEWAY_STATUSES.includes(status) ? 'unavailable' : 'not_subagentd';
    return new SubagentdError({ code, status, detail: `${this.#url} answered ${status}, and not as subagentd does` });
  }

  /**
   * Makes one attempt, and tells the listener if that shows the server to have left or come back.
   * @template T
   * @param {() => Promise<T>} job
   * @param {AbortSignal} [signal]
   */
  async attempt(job, signal) {
    try {
      const value = await job();
      this.#note(undefined);
      return value;
    } catch (error) {
      signal?.throwIfAborted();
      this.#note(hasCode(error, 'unavailable') ? error : undefined);
      throw error;
    }
  }

  /** @param {SubagentdError | undefined} absence */
  #note(absence) {
    if (this.#isAway === Boolean(absence)) return;
    this.#isAway = Boolean(absence);
    if (absence) this.#listener.onAway?.(absence);
    else this.#listener.onBack?.();
  }
}

/**
 * Waits longer after each failure in a row, or until `signal` aborts.
 * @param {number} failures
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function backOff(failures, signal) {
  const ms = Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
  return new Promise((resolve) => {
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener('abort', wake);
    function wake() {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    }
  });
}

/**
 * Takes an address as people paste it: without the scheme, or with the `/v1`.
 * @param {string} address
 */
function baseUrl(address) {
  const url = address.trim().replace(/(\/v1)?\/*$/, '');
  const whole = url.includes('://') ? url : `http://${url}`;
  if (/^https?:\/\/[^@]+$/.test(whole) && URL.canParse(whole)) return whole;
  throw new TypeError(`The subagentd server's address must look like ${DEFAULT_URL}`);
}
