// The fleet in a few figures, and what it has spent.
import { get } from '../../data/api.js';
import { resource } from '../../data/resource.js';
import { GROUPS, forest, sum } from '../../data/tree.js';
import { h } from '../../lib/dom.js';
import { tokens } from '../../lib/format.js';
import { chart, since, totalCost } from '../chart.js';
import { figure } from '../parts.js';

/** @import { Page, UsageRowPage } from '../../types.js' */

/** @type {import('../chart.js').Period} */
const PERIOD = { unit: 'hour', count: 24 };

/** @type {Page} */
export function summary(signal) {
  /** @type {() => Promise<UsageRowPage>} */
  const read = () => get('/usage', { group_by: PERIOD.unit, since: since(PERIOD) });
  const spend = resource(signal, read, ({ type }) => type === 'run.usage', 3000);
  return () => {
    const [{ counts }, rows] = [forest(), spend.value?.items ?? []];
    const isEstimated = rows.some(({ usage }) => usage.estimated);
    const used = tokens(sum(rows.map(({ usage }) => usage.total)), isEstimated);
    return h(
      'div.summary',
      figure(GROUPS[0], counts[0], counts[0] ? 'warn' : ''),
      figure(GROUPS[1], counts[1]),
      figure(GROUPS[2], counts[2], 'optional'),
      figure('Tokens, 24 h', spend.value ? used : '–', 'optional'),
      figure('Spend, 24 h', spend.value ? totalCost(rows) : '–'),
      h('a.trend', { href: '#/usage' }, chart(rows, PERIOD)),
    );
  };
}
