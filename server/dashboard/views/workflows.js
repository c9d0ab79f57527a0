// Workflows: each one's phases and steps, its log and its result.
import { act, get } from '../data/api.js';
import { fleet } from '../data/fleet.js';
import { resource } from '../data/resource.js';
import { mayAct } from '../data/session.js';
import { h } from '../lib/dom.js';
import { oneLine } from '../lib/format.js';
import { bestOfForm } from './best-of.js';
import { breadcrumb, listPage, loadTree, runLine, spending } from './containers.js';
import { action } from './feedback.js';
import { markdownViewer } from './markdown.js';
import { callout, card, empty, facts, loaded, meter, page } from './parts.js';
import { stopButton } from './run/controls.js';
import { RUNNING, activityOf, badge, outcomeStatus, sign, statusOf } from './status.js';

/** @import { Child, Render, Run, Workflow, WorkflowStep } from '../types.js' */

export const workflowsPage = listPage(
  'workflow',
  () =>
    empty(
      'workflows',
      'No workflows yet',
      h('p', 'A workflow is a script that runs agents in phases. To start one:'),
      h('pre', 'subagentd workflow --help'),
    ),
  () => mayAct() && h('a.button', { href: '#/workflows/best-of' }, 'Best of N…'),
);

/** @type {(id: string, signal: AbortSignal) => Render} */
export function workflowPage(id, signal) {
  if (id === 'best-of') {
    const form = bestOfForm(signal);
    return () => page(breadcrumb('workflow', 'Best of N'), [], form());
  }
  /** @type {() => Promise<Workflow>} */
  const read = () => get(`/workflows/${encodeURIComponent(id)}`);
  const workflow = resource(signal, read, ({ run_id }) => run_id === id);
  const markdown = markdownViewer();
  loadTree(id, signal);
  return () =>
    page(
      breadcrumb('workflow', workflow.value?.description),
      workflow.value && mayAct() && [stopButton(workflow.value), retryButton(workflow.value)],
      loaded(workflow, ({ outcome, error, steps, current_phase, result, log }) => [
        h(
          'div.toolbar',
          badge(outcome ? outcomeStatus(outcome) : RUNNING),
          facts([['Phase', !outcome && current_phase], ['Steps', progress(steps)], ...spending(id)]),
        ),
        error && outcome !== 'cancelled' && callout('bad', error.message),
        h('div.phases', [...Map.groupBy(steps, (step) => step.phase ?? 'Steps')].map(phase)),
        result !== null &&
          card(
            'Result',
            h(
              'div.card-body',
              typeof result === 'string' ? markdown('result', result) : h('pre', JSON.stringify(result, null, 2)),
            ),
          ),
        log.length > 0 && card('Log', h('div.card-body', h('pre', log.join('\n')))),
      ]),
    );
}

/** @param {Workflow} workflow */
function retryButton({ id, outcome, steps }) {
  const hasFailures = [{ outcome }, ...steps].some((one) => one.outcome !== 'completed');
  return (
    outcome && hasFailures && h('button', { onclick: action(() => act(`/workflows/${id}/retry`)) }, 'Retry what failed')
  );
}

/** @param {WorkflowStep[]} steps */
const ended = (steps) => steps.filter(({ outcome }) => outcome).length;

/** @param {WorkflowStep[]} steps */
const progress = (steps) => steps.length > 0 && [meter(ended(steps) / steps.length), `${ended(steps)}/${steps.length}`];

/** @type {(phase: [string, WorkflowStep[]], index: number) => Child} */
const phase = ([title, steps], index) =>
  card(
    [h('span.tag', index + 1), title, h('span.spacer'), h('span.number', progress(steps))],
    h('ul', steps.map(step)),
  );

/** @param {WorkflowStep} step */
function step({ run_id, label, description, outcome, error, result_preview }) {
  const run = fleet.runs.get(run_id ?? '');
  const live = run ? statusOf(run) : RUNNING;
  const detail = outcome ? oneLine(error?.message ?? result_preview ?? '') : (run && activityOf(run)) || live.label;
  return runLine(
    run_id,
    sign(outcome ? outcomeStatus(outcome) : live),
    [label ?? description, run && tags(run)],
    detail,
  );
}

/** What has become of a step's changes. @param {Run} run */
function tags({ outcome, gate, worktree, published }) {
  const words = [
    gate && (gate.passed ? 'gate passed' : 'gate not passed'),
    worktree?.merged ? 'merged' : worktree?.branch && 'has a branch',
    published && 'published',
  ];
  return outcome && words.map((word) => word && [' ', h('span.tag', word)]);
}
