// Tokens and cost over a period, and by agent, model, scope, owner and schedule.
import { getAll } from '../data/api.js';
import { resource } from '../data/resource.js';
import { sum } from '../data/tree.js';
import { h } from '../lib/dom.js';
import { spelled, tokens } from '../lib/format.js';
import { route } from '../lib/route.js';
import { slot } from '../lib/screen.js';
import { chart, measure, since, totalCost } from './chart.js';
import { empty, figure, loaded, meter, page, placeTag, table } from './parts.js';

/** @import { Child, Page, Render, Schedule, UsageRow } from '../types.js' */
/** @import { Period } from './chart.js' */
/** @typedef {UsageRow & { schedule?: Schedule }} NamedRow */

/** @type {(Period & { id: string, label: string })[]} */
const PERIODS = [
  { id: 'day', label: '24 hours', unit: 'hour', count: 24 },
  { id: 'week', label: '7 days', unit: 'day', count: 7 },
  { id: 'month', label: '30 days', unit: 'day', count: 30 },
];
const GROUPS = ['agent', 'model', 'scope', 'owner', 'schedule'];
const KINDS = /** @type {const} */ (['input', 'output', 'cache_read', 'cache_write']);

/** @type {Page} */
export function usagePage(signal) {
  const body = slot(signal);
  return () => {
    const period = PERIODS.find(({ id }) => id === route().id) ?? PERIODS[0];
    const links = PERIODS.map(({ id, label }) =>
      h('a', { href: `#/usage/${id}`, 'aria-current': id === period.id }, label),
    );
    return page(
      'Usage',
      h('nav.segments', { 'aria-label': 'Period' }, links),
      body(period.id, (signal) => report(period, signal)),
    );
  };
}

/** @type {(period: Period, signal: AbortSignal) => Render} */
function report(period, signal) {
  /** @type {() => Promise<NamedRow[][]>} */
  const read = () => Promise.all([period.unit, ...GROUPS].map((group) => rowsBy(group, period)));
  const usage = resource(signal, read, ({ type }) => type === 'run.usage', 3000);
  return () =>
    loaded(usage, ([overTime, ...groups]) => {
      if (!overTime.length)
        return empty(
          'usage',
          'Nothing was used in this period',
          h('p', 'Every model call counts here, also after its run is deleted.'),
        );
      const totals = KINDS.map((kind) =>
        figure(
          spelled(kind),
          tokens(sum(overTime.map(({ usage }) => usage[kind]))),
          kind.startsWith('cache') ? 'optional' : '',
        ),
      );
      return [
        h(
          'div.card',
          h('div.summary', figure('Spend', totalCost(groups[1])), totals),
          h('div.card-body', chart(overTime, period)),
        ),
        overTime.some(({ usage }) => usage.cost_usd === null) &&
          h('p.muted', 'A + or a – marks a cost that leaves out calls with no known price.'),
        groups.map((rows, index) => rows.length > 0 && breakdown(GROUPS[index], rows)),
      ];
    });
}

/** A schedule that still exists is shown by its name. @type {(group_by: string, period: Period) => Promise<NamedRow[]>} */
async function rowsBy(group_by, period) {
  /** @type {UsageRow[]} */
  const rows = await getAll('/usage', { group_by, since: since(period) });
  /** @type {Schedule[]} */
  const schedules = group_by === 'schedule' && rows.length ? await getAll('/schedules') : [];
  return rows.map((row) => ({ ...row, schedule: schedules.find(({ id }) => id === row.key) }));
}

/** @type {(group: string, rows: NamedRow[]) => Child} */
function breakdown(group, rows) {
  const { of } = measure(rows);
  const whole = sum(rows.map(of)) || 1;
  const columns = [
    `${spelled(group)}.main`,
    'Share.share.optional',
    ...KINDS.map((kind) => `${spelled(kind)}.number.optional`),
    'Tokens.number',
    'Cost.number',
  ];
  const cells = (/** @type {NamedRow} */ row) => [
    row.schedule ? [row.schedule.name, ' ', placeTag(row.schedule)] : row.key,
    meter(of(row) / whole),
    ...KINDS.map((kind) => tokens(row.usage[kind])),
    tokens(row.usage.total, row.usage.estimated),
    totalCost([row]),
  ];
  return table(
    columns,
    rows.toSorted((a, b) => of(b) - of(a)).map((row) => ({ key: row.key, cells: cells(row) })),
  );
}
