// The first page: every run, with the composer below it or one run beside it.
import { runSearch } from '../../data/search.js';
import { mayAct } from '../../data/session.js';
import { rows } from '../../data/tree.js';
import { h } from '../../lib/dom.js';
import { route } from '../../lib/route.js';
import { slot } from '../../lib/screen.js';
import { action } from '../feedback.js';
import { empty } from '../parts.js';
import { runPanel } from '../run/index.js';
import { composer } from './composer.js';
import { clearFilters, filterBar } from './filters.js';
import { runList } from './list.js';
import { summary } from './summary.js';

/** @type {import('../../types.js').Page} */
export function fleetPage(signal) {
  /** @type {Map<string, boolean>} */
  const opened = new Map();
  const [panel, list, search, filters] = [slot(signal), runList(opened, signal), runSearch(signal), filterBar(signal)];
  const [figures, box] = [summary(signal), mayAct() && composer(signal)];
  return () => {
    const { id, query } = route();
    const results = search(query);
    const lines = rows(results.isWanted, opened);
    const older = results.readOn && h('button.older', { onclick: action(results.readOn) }, 'Show older runs');
    return h(
      'div.fleet',
      { class: id ? 'split' : '' },
      h(
        'section.fleet-list',
        { 'aria-label': 'Fleet' },
        h('header.bar', h('h1', 'Fleet'), filters(query)),
        !id && figures(),
        lines.length ? list(lines, id, older) : [nothing(results), older],
        !id && box && box(),
      ),
      panel(id, (signal) => runPanel(id, signal)),
    );
  };
}

/** @param {ReturnType<ReturnType<typeof runSearch>>} results */
function nothing({ isWanted, isAnswered, error }) {
  if (isWanted) {
    if (error) return empty('warning', 'The search failed', h('p', error.message));
    if (!isAnswered) return empty('search', 'Searching…');
    return empty('search', 'No run matches', h('button', { onclick: clearFilters }, 'Clear the filters'));
  }
  return empty(
    'fleet',
    'No runs yet',
    h('p', mayAct() ? 'Describe a task below, or start one from a terminal:' : 'Runs show here as they start.'),
    mayAct() && h('pre', 'subagentd run "Explain this repository"'),
  );
}
