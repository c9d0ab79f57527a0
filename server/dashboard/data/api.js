// Calls the API as the signed-in browser.
import { Failure, send } from './http.js';
import { leave, session } from './session.js';

/** @typedef {Record<string, unknown>} Params */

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

/** Every page of a list, from its start or from a `cursor`. @type {(path: string, params?: Params) => Promise<any[]>} */
export async function getAll(path, params) {
  const items = [];
  let cursor = params?.cursor;
  do {
    const page = await get(path, { ...params, limit: 500, cursor });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/** @typedef {{ path: string, params?: Params, key: string }} Attempt */

/** The calls that have not been seen to succeed, by what the user meant. @type {Map<string, Attempt>} */
const unconfirmed = new Map();

/** @param {Attempt} attempt */
const make = ({ path, params, key }) => call('POST', path, params, { headers: { 'idempotency-key': key } });

/**
 * A call that got no answer may have acted, so when the user repeats it, it goes as it did, with the same idempotency
 * key. Where one `intent` can lead to different calls, the new one is made only once the server has refused the old.
 * @type {(path: string, params?: Params, intent?: unknown) => Promise<any>}
 */
export async function post(path, params, intent = [path, params]) {
  const name = JSON.stringify(intent);
  const attempt = unconfirmed.get(name) ?? { path, params, key: crypto.getRandomValues(new Uint32Array(4)).join('-') };
  unconfirmed.set(name, attempt);
  try {
    const answer = await make(attempt);
    unconfirmed.delete(name);
    return answer;
  } catch (error) {
    if (attempt.path === path || !(error instanceof Failure && error.isRefusal)) throw error;
    unconfirmed.delete(name);
    return post(path, params, intent);
  }
}

/** Acts on an object that is named by its id, in whichever scope. @type {typeof post} */
export const act = (path, params, intent) => post(path, { all: true, ...params }, intent);
