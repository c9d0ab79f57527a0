// The load's HTTP client. It shares the cores with what it measures, and `fetch` costs several times as much.
import http from 'node:http';

/** @typedef {{ method?: string, headers?: Record<string, string>, body?: string }} Request */

// It lets go of an idle connection before any of the servers does.
const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 64, timeout: 4000 });

/**
 * @param {http.IncomingMessage} message
 * @returns {Promise<string>}
 */
export const bodyOf = (message) =>
  new Promise((resolve, reject) => {
    /** @type {Buffer[]} */
    const parts = [];
    message.on('data', (part) => parts.push(part));
    message.on('end', () => resolve(Buffer.concat(parts).toString())).on('error', reject);
  });

/**
 * A successful response, as soon as its headers have come.
 * @param {string} url
 * @param {Request} request
 */
export async function open(url, { body, method = body === undefined ? 'GET' : 'POST', headers } = {}) {
  /** @type {http.IncomingMessage} */
  const response = await new Promise((resolve, reject) => {
    http.request(url, { agent, method, headers }, resolve).on('error', reject).end(body);
  });
  if (Number(response.statusCode) < 300) return response;
  throw new Error(`${method} ${url} answered ${response.statusCode}: ${(await bodyOf(response)).slice(0, 500)}`);
}

/**
 * The whole body of a successful response.
 * @param {string} url
 * @param {Request} [request]
 */
export const send = async (url, request) => bodyOf(await open(url, request));
