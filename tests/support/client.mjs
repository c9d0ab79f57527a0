// Talks to a server through its public API, with one token.
import { EventStream } from './stream.mjs';
import { PATIENCE_S } from './wait.mjs';

/** @import { HeaderMap, Json } from './types.js' */

/** An answer that is not a success. */
export class Refusal extends Error {
  /**
   * @param {string} request
   * @param {{ status: number, headers: Headers, body: Json }} answer
   */
  constructor(request, { status, headers, body }) {
    super(`${request} answered ${status}: ${JSON.stringify(body)}`);
    this.status = status;
    this.code = body?.code;
    this.detail = body?.detail;
    this.retryAfter = headers.get('retry-after');
  }
}

/** @param {Response} response */
async function read(response) {
  const text = await response.text();
  /** @type {Json} */
  const body = text && response.headers.get('content-type')?.includes('json') ? JSON.parse(text) : text;
  return { status: response.status, headers: response.headers, body };
}

/** @typedef {(route: string, body?: Json, headers?: HeaderMap) => Promise<Json>} Verb */

export class Client {
  /**
   * @param {string} url
   * @param {string} token
   */
  constructor(url, token) {
    this.url = url;
    this.token = token;
  }

  /** @param {string} token */
  as(token) {
    return new Client(this.url, token);
  }

  /**
   * Any request, whatever its answer. A body that is a string is sent as it is.
   * @param {string} method
   * @param {string} path
   * @param {Json} [body]
   * @param {HeaderMap} [headers]
   */
  async call(method, path, body, headers) {
    return read(await this.#fetch(method, path, body, headers));
  }

  // These take a route under /v1, return the body, and throw a Refusal.
  get = this.#verb('GET');
  post = this.#verb('POST');
  put = this.#verb('PUT');
  patch = this.#verb('PATCH');
  delete = this.#verb('DELETE');

  /**
   * The whole JSON-RPC response.
   * @param {string} method
   * @param {Json} [params]
   */
  async rpc(method, params) {
    return (await this.call('POST', '/rpc', { jsonrpc: '2.0', id: 1, method, params })).body;
  }

  /**
   * Opens an event stream. With a body, the request is a POST.
   * @param {string} route
   * @param {HeaderMap} [headers]
   * @param {Json} [body]
   */
  async events(route = '/events', headers, body) {
    const [method, abort] = [body ? 'POST' : 'GET', new AbortController()];
    const response = await this.#fetch(method, `/v1${route}`, body, { accept: 'text/event-stream', ...headers }, abort);
    if (!response.ok) throw new Refusal(`${method} ${route}`, await read(response));
    return new EventStream(response, abort);
  }

  /**
   * Every item of a list, over all its pages.
   * @param {string} route
   */
  async all(route, limit = 500) {
    const first = `${route}${route.includes('?') ? '&' : '?'}limit=${limit}`;
    /** @type {Json[]} */
    const items = [];
    for (let next = first; next;) {
      const page = await this.get(next);
      items.push(...page.items);
      next = page.next_cursor && `${first}&cursor=${encodeURIComponent(page.next_cursor)}`;
    }
    return items;
  }

  /**
   * Waits for the run's end.
   * @param {Json} run
   */
  result(run) {
    return this.get(`${routeOf(run, 'result')}&wait_s=${PATIENCE_S}`);
  }

  /**
   * The run as it is now.
   * @param {Json} run
   */
  refresh(run) {
    return this.get(routeOf(run));
  }

  /** @param {Json} run */
  transcript(run) {
    return this.all(routeOf(run, 'transcript'));
  }

  /**
   * The stored events of a run, once it has ended.
   * @param {Json} run
   */
  async history(run) {
    const stream = await this.events(routeOf(run, 'events'));
    await stream.ended;
    return stream.stored;
  }

  /**
   * @param {Json} run
   * @param {string} message
   * @param {Json} [params]
   */
  steer(run, message, params) {
    return this.post(`/runs/${run.id}/steer`, { scope: run.scope, message, ...params });
  }

  /** @param {Json} run */
  stop(run) {
    return this.post(`/runs/${run.id}/stop`, { scope: run.scope });
  }

  /**
   * Resumes a run and, unless `wait_s` is null, waits for its end.
   * @param {Json} run
   * @param {Json} [params]
   */
  resume(run, params) {
    return this.post(`/runs/${run.id}/resume`, {
      scope: run.scope,
      prompt: 'Carry on.',
      wait_s: PATIENCE_S,
      ...params,
    });
  }

  /**
   * @param {string} method
   * @returns {Verb}
   */
  #verb(method) {
    return async (route, body, headers) => {
      const answer = await this.call(method, `/v1${route}`, body, headers);
      if (answer.status >= 300) throw new Refusal(`${method} ${route}`, answer);
      return answer.body;
    };
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {Json} [body]
   * @param {HeaderMap} [headers]
   * @param {AbortController} [abort]
   */
  #fetch(method, path, body, headers, abort) {
    return fetch(this.url + path, {
      method,
      headers: { authorization: `Bearer ${this.token}`, 'content-type': 'application/json', ...headers },
      body: typeof body === 'object' ? JSON.stringify(body) : body,
      signal: abort?.signal,
    });
  }
}

/**
 * @param {Json} run
 * @param {string} [part]
 */
const routeOf = (run, part) =>
  `/runs/${run.id}${part ? `/${part}` : ''}?scope=${encodeURIComponent(run.scope ?? 'default')}`;
