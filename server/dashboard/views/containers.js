// What the pages of teams and of workflows share: both are runs that hold other runs.
import { get, getAll } from '../data/api.js';
import { adopt, fleet, loadOlder, purges } from '../data/fleet.js';
import { resource } from '../data/resource.js';
import { tallyOf } from '../data/steps.js';
import { forest } from '../data/tree.js';
import { h } from '../lib/dom.js';
import { cost, relative, spelled } from '../lib/format.js';
import { loaded, page, placeTag, table } from './parts.js';
import { badge, elapsed, linkTo, runnerTag, statusOf, tokensOf } from './status.js';

/** @import { Child, Event, Page } from '../types.js' */

const MAX_ROWS = 200;

/**
 * Adds a run and its children to the fleet, however old they are. Later ones come by the stream.
 * @type {(id: string, signal: AbortSignal) => unknown}
 */
export const loadTree = (id, signal) =>
  resource(signal, async () =>
    adopt([await get(`/runs/${encodeURIComponent(id)}`), ...(await getAll('/runs', { parent: id }))]),
  );

/** @param {import('../data/tree.js').Branch} branch */
function row(branch) {
  const { run, children } = branch;
  return {
    key: run.id,
    cells: [
      h('a', { href: linkTo(run) }, run.description, ' ', placeTag(run)),
      badge(statusOf(run)),
      (tallyOf(run)?.runs ?? children.length) || '',
      tokensOf(branch),
      cost(branch.cost),
      elapsed(run),
      relative(run.created_at),
    ],
  };
}

/** @type {(kind: 'team' | 'workflow', nothing: () => Child, tools?: () => Child) => Page} */
export const listPage = (kind, nothing, tools) => (signal) => {
  const older = resource(signal, () => loadOlder({ kind, limit: MAX_ROWS }));
  const columns = [
    'Name.main',
    'Status',
    'Runs.number.optional',
    'Tokens.number.optional',
    'Cost.number',
    'Time.number.optional',
    'Started.number.optional',
  ];
  return () => {
    const rows = forest()
      .roots.filter(({ run }) => run.kind === kind && !run.evicted)
      .slice(0, MAX_ROWS)
      .map(row);
    return page(
      `${spelled(kind)}s`,
      tools?.(),
      loaded(older, () => (rows.length ? table(columns, rows) : nothing())),
    );
  };
};

/** @type {(kind: 'team' | 'workflow', name: string | undefined, place?: { scope: string, owner: string }) => Child} */
export const breadcrumb = (kind, name, place) => [
  h('a', { href: `#/${kind}s` }, `${spelled(kind)}s`),
  h('span.faint', ' / '),
  name,
  place && [' ', placeTag(place)],
];

/** Whether an event bears on the team or the workflow. @type {(id: string) => (event: Event) => boolean} */
export const concerning = (id) => (event) => event.run_id === id || purges(event, id);

/** The live figures of a run and all under it. @type {(id: string) => [string, Child][]} */
export function spending(id) {
  const [branch, run] = [forest().branches.get(id), fleet.runs.get(id)];
  return [
    ['Tokens', branch && tokensOf(branch)],
    ['Cost', branch && cost(branch.cost)],
    ['Time', run && elapsed(run)],
  ];
}

/**
 * A line that leads to a run, with what the fleet knows of it.
 * @type {(id: string | null | undefined, mark: Child, title: Child, detail: Child, hasCost?: boolean) => Child}
 */
export function runLine(id, mark, title, detail, hasCost = true) {
  const branch = forest().branches.get(id ?? '');
  const content = [
    mark,
    h('span.lines', h('span', title, branch && runnerTag(branch.run)), h('small', detail)),
    branch && hasCost && h('span.number', cost(branch.cost)),
  ];
  return h('li', { key: id }, id ? h('a.line', { href: `#/runs/${id}` }, content) : h('div.line', content));
}
