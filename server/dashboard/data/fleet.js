// Every live run and the latest ended ones, kept current by the page's one stream of all scopes.
import { oneLine, subjectOf } from '../lib/format.js';
import { coalesced, pause } from '../lib/pace.js';
import { redraw, redrawSoon } from '../lib/screen.js';
import { get, getAll } from './api.js';
import { Failure } from './http.js';
import { follow } from './stream.js';

/** @import { Event, Run, RunLivePage } from '../types.js' */

/** Not the deltas or the messages: those of a thousand runs would swamp the page. */
const TYPES = ['created', 'started', 'recovered', 'updated', 'finished', 'tool_', 'usage', 'retrying', 'incident']
  .map((type) => `run.${type}`)
  .concat('team.', 'workflow.', 'schedule.', 'runs.purged')
  .join();
const PAGE = 200;
const MAX_RUNS = 20_000;

export const fleet = {
  /** @type {Map<string, Run>} */
  runs: new Map(),
  /** Replaced at every change, so that what is derived from the runs can be remembered under it. */
  version: {},
  /** @type {'connecting' | 'live' | 'offline'} */
  connection: 'connecting',
  isLoaded: false,
  /** The server has ended runs that are not in `runs`. */
  hasOlder: false,
};

/** @type {Set<(event?: Event) => void>} */
const listeners = new Set();

/**
 * Calls `listener` with each event, and with none when the connection is back.
 * @type {(listener: (event?: Event) => void, signal: AbortSignal) => void}
 */
export function listen(listener, signal) {
  listeners.add(listener);
  signal.addEventListener('abort', () => listeners.delete(listener));
}

export async function connect() {
  await follow(
    '/events',
    { after: await load(), types: TYPES },
    {
      onEvent(event) {
        apply(event);
        for (const listener of listeners) listener(event);
        redrawSoon();
      },
      onOpen() {
        const wasOffline = fleet.connection === 'offline';
        setConnection('live');
        if (wasOffline) for (const listener of listeners) listener();
      },
      onClose(error) {
        // The database is another one, as after a restore.
        if (error instanceof Failure && error.status === 400) location.reload();
        setConnection('offline');
      },
    },
  );
}

/** @param {typeof fleet.connection} state */
function setConnection(state) {
  fleet.connection = state;
  redraw();
}

/** The stream continues from the first list, so it repairs whatever changed while the others were read. */
async function load() {
  for (; ; await pause(2000)) {
    try {
      /** @type {RunLivePage} */
      const latest = await get('/runs', { nested: true, limit: PAGE });
      const phases = latest.next_cursor ? ['queued', 'running', 'waiting'] : [];
      const live = await Promise.all(phases.map((phase) => getAll('/runs', { nested: true, phase })));
      adopt([...latest.items, ...live.flat()]);
      Object.assign(fleet, { isLoaded: true, hasOlder: Boolean(latest.next_cursor) });
      return latest.event_cursor;
    } catch {
      setConnection('offline');
    }
  }
}

/**
 * Takes in runs that a call returned. A run that is known is left alone, since the stream may be ahead of the call.
 * @param {Run[]} runs
 */
export function adopt(runs) {
  for (const run of runs) if (!fleet.runs.has(run.id)) put(run);
  redraw();
}

/**
 * Reads a page of runs from further back.
 * @param {Record<string, unknown>} query
 * @returns {Promise<RunLivePage>}
 */
export async function loadOlder(query) {
  const page = await get('/runs', { nested: true, limit: PAGE, ...query });
  adopt(page.items);
  return page;
}

/** @param {Run} run */
function put(run) {
  fleet.runs.set(run.id, run);
  fleet.version = {};
  if (fleet.runs.size > MAX_RUNS) forgetOldest();
}

function forgetOldest() {
  const ended = [...fleet.runs.values()].filter((run) => run.ended_at);
  ended.sort((a, b) => Date.parse(a.ended_at ?? '') - Date.parse(b.ended_at ?? ''));
  forget(ended.slice(0, ended.length / 2).map(({ id }) => id));
  fleet.hasOlder = true;
}

/** Whether the event says that the run is gone. @type {(event: Event, id: string) => boolean} */
export const purges = (event, id) => event.type === 'runs.purged' && event.run_ids.includes(id);

/** @param {string[]} ids */
function forget(ids) {
  for (const id of ids) fleet.runs.delete(id);
  fleet.version = {};
}

/** @param {Event} event */
function apply(event) {
  if (event.type === 'runs.purged') return forget(event.run_ids);
  // An answer may be long, and only the transcript shows it.
  if ('run' in event) return put(Object.assign(event.run, { result: null, structured: null }));
  const run = fleet.runs.get(event.run_id ?? '');
  if (!run) return;
  switch (event.type) {
    case 'run.tool_started':
      return put({ ...run, activity: oneLine(`${event.tool} ${subjectOf(event.args)}`), tool_uses: run.tool_uses + 1 });
    case 'run.tool_finished':
      return put({ ...run, activity: 'thinking' });
    case 'run.retrying':
      return put({ ...run, activity: oneLine(`retrying: ${event.error}`) });
    case 'run.usage': {
      const { usage, turns, tool_uses, context_percent } = event;
      return put({ ...run, usage, turns, tool_uses, context_percent });
    }
    case 'run.incident':
      miscounted.add(run.id);
      return void recountIncidents();
  }
}

/** An incident's event does not say how many are active now. @type {Set<string>} */
const miscounted = new Set();

const recountIncidents = coalesced(async () => {
  for (const id of [...miscounted]) {
    miscounted.delete(id);
    const [fresh, run] = [await get(`/runs/${id}`).catch(() => {}), fleet.runs.get(id)];
    if (fresh && run && !run.ended_at) put({ ...run, incidents: fresh.incidents });
    redrawSoon();
  }
}, 1000);
