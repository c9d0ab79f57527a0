// The one error that the client throws.

export class SubagentdError extends Error {
  name = 'SubagentdError';
  /** @type {string | undefined} */
  idempotencyKey;

  /**
   * @param {{ code: string, detail: string, status?: number }} problem
   * @param {ErrorOptions} [options]
   */
  constructor({ code, detail, status }, options) {
    super(detail, options);
    this.code = code;
    this.status = status;
  }
}

/**
 * @param {unknown} error
 * @param {import('./api.js').Code[]} codes
 * @returns {error is SubagentdError}
 */
export const hasCode = (error, ...codes) =>
  error instanceof SubagentdError && codes.some((code) => code === error.code);
