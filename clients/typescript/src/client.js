// The client: calls, lists, and streams that carry on where they were cut.
import { call } from './call.js';
import { backOff, Connection } from './connection.js';
import { hasCode } from './error.js';
import { stream } from './stream.js';

/** @import { CallOptions, Client, EventQuery, Params } from './index.js' */

const RUN_CHANGES = ['run.created', 'run.started', 'run.recovered', 'run.updated', 'run.finished'];

/** @type {typeof import('./index.js').createClient} */
export function createClient({ scope, patienceMs = 30_000, ...server }) {
  const connection = new Connection(server);

  /** @type {<T extends { scope?: unknown }>(params: T) => T} */
  const scoped = (params) => ({ ...params, scope: params.scope ?? scope });

  /** @type {Client} */
  const client = {
    call: (method, ...[params, options]) =>
      call(connection, method, scoped(params ?? {}), { ...options, patienceMs: options?.patienceMs ?? patienceMs }),
    list: (method, ...[params, options]) => list(client, method, params, options),
    events: (query = {}, { signal } = {}) => untilAborted(events(client, connection, scoped(query), signal), signal),
    watch: (filter = {}, { signal } = {}) => untilAborted(watch(client, filter, signal), signal),
  };
  return client;
}

/**
 * @param {Client} client
 * @param {any} method
 * @param {object} [params]
 * @param {CallOptions} [options]
 */
async function* list(client, method, params, options) {
  for (let next = params; ;) {
    const page = await client.call(method, next, options);
    yield* page.items;
    if (!page.next_cursor) return;
    next = { ...params, cursor: page.next_cursor };
  }
}

/**
 * @param {Client} client
 * @param {Connection} connection
 * @param {EventQuery} query
 * @param {AbortSignal} [signal]
 */
async function* events(client, connection, query, signal) {
  const { run, scope, all, owner } = query;
  const [reach, patiently] = [
    { scope, all, owner },
    { signal, patienceMs: Infinity },
  ];
  let { after } = query;
  // "From now" gets a name, or a stream that breaks before its first event would have no place to go on from.
  if (!run) after ??= (await client.call('runs.list', { ...reach, limit: 1 }, patiently)).event_cursor;

  for (let failures = 0, hadEnded = false; ;) {
    const before = after;
    try {
      for await (const event of stream(connection, { ...query, after }, signal)) {
        [after, failures] = [event.id ?? after, 0];
        yield event;
      }
      // A node that shuts down closes streams too. A run's is complete when it brings nothing new after the end.
      if (hadEnded && after === before) return;
      hadEnded = !!run && (await client.call('runs.get', { ...reach, run }, patiently)).phase === 'terminal';
      if (hadEnded) continue;
    } catch (error) {
      if (!hasCode(error, 'unavailable')) throw error;
    }
    await backOff(failures++, signal);
  }
}

/**
 * @param {Client} client
 * @param {Params<'runs.list'>} filter
 * @param {AbortSignal} [signal]
 */
async function* watch(client, filter, signal) {
  const { scope, all, owner, cwd } = filter;
  const patiently = { signal, patienceMs: Infinity };
  const { items, next_cursor: cursor, event_cursor: after } = await client.call('runs.list', filter, patiently);
  yield* items;
  if (cursor) yield* client.list('runs.list', { ...filter, cursor }, patiently);
  for await (const event of client.events({ scope, all, owner, cwd, after, types: RUN_CHANGES }, { signal })) {
    if ('run' in event && (filter.nested || !event.run.parent_id)) yield event.run;
  }
}

/**
 * @template T
 * @param {AsyncGenerator<T, void>} items
 * @param {AbortSignal} [signal]
 */
async function* untilAborted(items, signal) {
  try {
    yield* items;
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}
