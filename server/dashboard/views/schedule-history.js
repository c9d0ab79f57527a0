// What a schedule's runs have come to.
import { get } from '../data/api.js';
import { resource } from '../data/resource.js';
import { h } from '../lib/dom.js';
import { cost, dateAndTime } from '../lib/format.js';
import { empty, loaded, page, placeTag, table } from './parts.js';
import { publication } from './run/publish.js';
import { badge, linkTo, outcomeText, statusOf } from './status.js';

/** @import { Render, Run, Schedule } from '../types.js' */

const COLUMNS = ['Started', 'Status', 'Answer.main', 'Changes.optional', 'Cost.number'];
const SHOWN_RUNS = 100;

/** @type {(id: string, signal: AbortSignal) => Render} */
export function scheduleHistory(id, signal) {
  const path = `/schedules/${encodeURIComponent(id)}`;
  /** @type {() => Promise<[Schedule, { items: Run[] }]>} */
  const read = () => Promise.all([get(path), get(`${path}/history`, { limit: SHOWN_RUNS })]);
  const history = resource(
    signal,
    read,
    (event) => event.type === 'runs.purged' || ('run' in event && event.run.schedule_id === id),
    500,
  );
  const nothing = () => empty('schedules', 'No runs yet', h('p', 'Each run shows here with its answer and its cost.'));
  return () =>
    page(
      history.value ? [history.value[0].name, ' ', placeTag(history.value[0])] : 'Schedule',
      h('a.button', { href: '#/schedules' }, 'All schedules'),
      loaded(history, ([, { items }]) => (items.length ? table(COLUMNS, items.map(row)) : nothing())),
    );
}

/** @param {Run} run */
const row = (run) => ({
  key: run.id,
  cells: [
    h('a', { href: linkTo(run) }, dateAndTime(run.created_at)),
    badge(statusOf(run)),
    h('span.lines', h('small', { class: run.error ? 'bad' : '' }, outcomeText(run))),
    publication(run) ?? (run.worktree?.branch && h('code', run.worktree.branch)),
    cost(run.tree_usage.cost_usd),
  ],
});
