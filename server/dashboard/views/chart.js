// Spend over time, as bars.
import { sum } from '../data/tree.js';
import { h } from '../lib/dom.js';
import { clock, cost, tokens } from '../lib/format.js';

/** @import { UsageRow } from '../types.js' */
/** @typedef {{ unit: 'hour' | 'day', count: number }} Period */

const UNIT_MS = { hour: 3_600_000, day: 86_400_000 };
const day = new Intl.DateTimeFormat(undefined, { day: 'numeric', month: 'short', timeZone: 'UTC' });

/** When each bar begins. @param {Period} period */
const starts = ({ unit, count }) =>
  Array.from(
    { length: count },
    (_, index) => (Math.floor(Date.now() / UNIT_MS[unit]) - count + 1 + index) * UNIT_MS[unit],
  );

/** @param {Period} period */
export const since = (period) => new Date(starts(period)[0]).toISOString();

/** @param {UsageRow} row */
const isPriced = ({ usage }) => typeof usage.cost_usd === 'number';

/** The cost of some rows. A `+` says that some of their calls have no known price. @param {UsageRow[]} rows */
export function totalCost(rows) {
  const known = sum(rows.map(({ known_cost_usd }) => known_cost_usd));
  if (rows.every(isPriced)) return cost(known);
  return known ? `${cost(known)}+` : cost(null);
}

/** What to compare rows by: their cost, or their tokens when a price is unknown. @param {UsageRow[]} rows */
export function measure(rows) {
  const byCost = rows.every(isPriced);
  const of = (/** @type {UsageRow} */ { usage }) => (byCost ? (usage.cost_usd ?? 0) : usage.total);
  return { of, show: byCost ? cost : (/** @type {number} */ count) => `${tokens(count)} tokens` };
}

/** @type {(rows: UsageRow[], period: Period) => import('../types.js').Child} */
export function chart(rows, period) {
  const { of, show } = measure(rows);
  const amounts = new Map(rows.map((row) => [Date.parse(row.key), of(row)]));
  const peak = Math.max(0, ...amounts.values());
  const label = (/** @type {number} */ start) => (period.unit === 'day' ? day.format(start) : clock(start));
  const times = starts(period);
  const bars = times.map((start) => {
    const amount = amounts.get(start) ?? 0;
    const style = { '--share': String(peak && amount / peak) };
    return h('span', { class: amount ? 'spent' : '', title: `${label(start)}: ${show(amount)}`, style });
  });
  const marks = [times[0], times[times.length >> 1], times[times.length - 1]];
  return h(
    'div.chart',
    { role: 'img', 'aria-label': `Spend by ${period.unit}, at most ${show(peak)}` },
    h('div.peak', show(peak)),
    h('div.bars', bars),
    h(
      'div.axis',
      marks.map((start) => h('span', label(start))),
    ),
  );
}
