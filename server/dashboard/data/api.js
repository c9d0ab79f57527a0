// Calls the API as the signed-in browser. Addresses are relative, so they hold behind a proxy that adds a prefix.
import { remember, setting } from '../lib/settings.js';

/** @import { Role } from '../types.js' */
/** @typedef {Record<string, unknown>} Params */

/** A call that did not succeed. Its status is 0 when no answer came. */
export class Failure extends Error {
  constructor(/** @type {number} */ status, /** @type {string} */ detail) {
    super(detail);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status >= 502;
  }
}

/** @returns {{ token: string, owner: string, role: Role } | undefined} */
export function session() {
  try {
    return JSON.parse(setting('session'));
  } catch {
    return undefined;
  }
}

export const mayAct = () => session()?.role !== 'viewer';

/** @type {(address: string, token: string, init: RequestInit) => Promise<Response>} */
async function send(address, token, init) {
  const headers = { ...init.headers, authorization: `Bearer ${token}` };
  const response = await fetch(address, { ...init, headers, cache: 'no-store' }).catch(() => {
    throw new Failure(0, 'The server does not answer. Try again when it is back.');
  });
  if (response.ok) return response;
  const { detail = `the server answered ${response.status}` } = await response.json().catch(() => ({}));
  throw new Failure(response.status, detail.charAt(0).toUpperCase() + detail.slice(1));
}

/** @param {string} code */
export async function signInWithCode(code) {
  remember('session', await (await send('session', code, { method: 'POST' })).text());
}

/** @param {string} token It is traded for a session, so the browser never stores it. */
export async function signInWithToken(token) {
  if (!/^[!-~]+$/.test(token)) throw new Failure(401, 'A token is one word of ASCII. Check what was pasted.');
  const { code } = await (await send('v1/sign_ins', token, { method: 'POST' })).json();
  await signInWithCode(code);
}

export async function signOut() {
  await send('session', session()?.token ?? '', { method: 'DELETE' }).catch(() => {});
  leave();
}

/** Loading the page again drops everything that the session has read. */
function leave() {
  remember('session', '');
  location.reload();
}

/** @type {(method: string, path: string, params: Params, init?: RequestInit) => Promise<Response>} */
export async function request(method, path, params, init) {
  const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== null && value !== '');
  const hasBody = method !== 'GET' && method !== 'DELETE';
  const query = hasBody ? '' : `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
  const body = hasBody ? JSON.stringify(Object.fromEntries(given)) : undefined;
  try {
    return await send(`v1${path}${query}`, session()?.token ?? '', { ...init, method, body });
  } catch (error) {
    if (error instanceof Failure && error.status === 401) leave();
    throw error;
  }
}

/** @type {(method: string, path: string, params?: Params, init?: RequestInit) => Promise<any>} */
export async function call(method, path, params = {}, init) {
  return (await request(method, path, params, init)).json().catch(() => {
    throw new Failure(0, 'The answer was cut off. Try again.');
  });
}

/** Reads across every scope. @type {(path: string, params?: Params) => Promise<any>} */
export const get = (path, params) => call('GET', path, { all: true, ...params });

/** Every page of a list. @type {(path: string, params?: Params) => Promise<any[]>} */
export async function getAll(path, params) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...params, limit: 500, cursor });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

let unanswered = { request: '', key: '' };

/**
 * A call that got no answer may have acted, so when the user repeats it, it goes with the same idempotency key.
 * @type {(path: string, params?: Params) => Promise<any>}
 */
export async function post(path, params) {
  const request = JSON.stringify([path, params]);
  const key = unanswered.request === request ? unanswered.key : crypto.getRandomValues(new Uint32Array(4)).join('-');
  unanswered = { request: '', key: '' };
  return call('POST', path, params, { headers: { 'idempotency-key': key } }).catch((error) => {
    if (error.mayPass) unanswered = { request, key };
    throw error;
  });
}

/** Acts on an object that is named by its id, in whichever scope. @type {typeof post} */
export const act = (path, params) => post(path, { all: true, ...params });
