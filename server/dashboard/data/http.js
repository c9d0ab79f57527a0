// One request to the server. Addresses are relative, so they hold behind a proxy that adds a prefix.
import { inFormWords } from '../lib/wording.js';

/** A call that did not succeed. Its status is 0 when no answer came, and only the server's own answers have a code. */
export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   * @param {string} [code]
   */
  constructor(status, detail, code) {
    super(inFormWords(detail));
    this.detail = detail;
    this.status = status;
    this.code = code;
  }

  /** The server has said that the call did nothing. */
  get isRefusal() {
    return this.code !== undefined && this.status < 500;
  }

  get mayPass() {
    return this.status === 0 || this.status >= 502;
  }
}

/** @type {(address: string, token: string, init: RequestInit) => Promise<Response>} */
export async function send(address, token, init) {
  const headers = { ...init.headers, authorization: `Bearer ${token}` };
  const response = await fetch(address, { ...init, headers, cache: 'no-store' }).catch(() => {
    throw new Failure(0, 'The server does not answer. Try again when it is back.');
  });
  if (response.ok) return response;
  const { code, detail = `The server answered ${response.status}` } = await response.json().catch(() => ({}));
  throw new Failure(response.status, detail, code);
}
