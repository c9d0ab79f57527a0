// All of a team's messages. The team itself has only the latest, and its log has the rest.
import { get, getAll } from './api.js';
import { resource } from './resource.js';

/** @import { Event, TeamMessage } from '../types.js' */

/** @param {Event[]} events */
const messagesIn = (events) => events.flatMap((event) => (event.type === 'team.message' ? [event.message] : []));

/** @type {(id: string) => (event: Event) => boolean} */
const isMessageOf = (id) => (event) => event.type === 'team.message' && event.run_id === id;

/** Tells whether a message has others before it. @type {(id: string, signal: AbortSignal) => (message?: TeamMessage) => boolean} */
export function hasEarlier(id, signal) {
  /** The id of the first message. It is empty if that is beyond the log's first page. @type {string | undefined} */
  let firstId;
  async function read() {
    const { items, next_cursor } = await get(`/teams/${encodeURIComponent(id)}/log`);
    firstId = messagesIn(items)[0]?.id ?? (next_cursor ? '' : undefined);
  }
  resource(signal, read, (event) => firstId === undefined && isMessageOf(id)(event));
  return (message) => message !== undefined && firstId !== undefined && message.id !== firstId;
}

/** @type {(id: string, signal: AbortSignal) => import('./resource.js').Resource<TeamMessage[]>} */
export function allMessages(id, signal) {
  /** @type {TeamMessage[]} */
  const messages = [];
  /** @type {string | null | undefined} */
  let cursor;
  async function readOn() {
    /** @type {Event[]} */
    const events = await getAll(`/teams/${id}/log`, { cursor });
    cursor = events.at(-1)?.id ?? cursor;
    for (const message of messagesIn(events)) messages.push(message);
    return messages;
  }
  return resource(signal, readOn, isMessageOf(id));
}
