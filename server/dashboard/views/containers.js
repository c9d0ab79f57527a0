// What the pages of teams and of workflows share: both are runs that hold other runs.
import { get, getAll } from '../data/api.js';
import { adopt, fleet, loadOlder } from '../data/fleet.js';
import { resource } from '../data/resource.js';
import { forest } from '../data/tree.js';
import { h } from '../lib/dom.js';
import { cost, relative, spelled, tokens } from '../lib/format.js';
import { loaded, page, table } from './parts.js';
import { badge, elapsed, linkTo, statusOf } from './status.js';

/** @import { Child, Page } from '../types.js' */

const MAX_ROWS = 200;

/**
 * Adds a run and its children to the fleet, however old they are. Later ones come by the stream.
 * @type {(id: string, signal: AbortSignal) => unknown}
 */
export const loadTree = (id, signal) =>
  resource(signal, async () =>
    adopt([await get(`/runs/${encodeURIComponent(id)}`), ...(await getAll('/runs', { parent: id }))]),
  );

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
      .roots.filter(({ run }) => run.kind === kind)
      .slice(0, MAX_ROWS)
      .map(({ run, children, ...used }) => ({
        key: run.id,
        cells: [
          h('a', { href: linkTo(run) }, run.description),
          badge(statusOf(run)),
          children.length || '',
          tokens(used.tokens),
          cost(used.cost),
          elapsed(run),
          relative(run.created_at),
        ],
      }));
    return page(
      `${spelled(kind)}s`,
      tools?.(),
      loaded(older, () => (rows.length ? table(columns, rows) : nothing())),
    );
  };
};

/** @type {(kind: 'team' | 'workflow', name: string | undefined) => Child} */
export const breadcrumb = (kind, name) => [
  h('a', { href: `#/${kind}s` }, `${spelled(kind)}s`),
  h('span.faint', ' / '),
  name,
];

/** The live figures of a run and all under it. @type {(id: string) => [string, Child][]} */
export function spending(id) {
  const [branch, run] = [forest().branches.get(id), fleet.runs.get(id)];
  return [
    ['Tokens', branch && tokens(branch.tokens)],
    ['Cost', branch && cost(branch.cost)],
    ['Time', run && elapsed(run)],
  ];
}

/**
 * A line that leads to a run, with what the fleet knows of it.
 * @type {(id: string | null | undefined, mark: Child, title: Child, detail: Child) => Child}
 */
export function runLine(id, mark, title, detail) {
  const branch = forest().branches.get(id ?? '');
  const content = [
    mark,
    h('span.lines', h('span', title), h('small', detail)),
    branch && h('span.number', cost(branch.cost)),
  ];
  return h('li', { key: id }, id ? h('a.line', { href: `#/runs/${id}` }, content) : h('div.line', content));
}
