// Workflows: each one's phases and steps, its log and its result.
import { act, get } from '../data/api.js';
import { fleet } from '../data/fleet.js';
import { resource } from '../data/resource.js';
import { mayAct } from '../data/session.js';
import { tally } from '../data/steps.js';
import { h } from '../lib/dom.js';
import { errorText } from '../lib/wording.js';
import { bestOfForm } from './best-of.js';
import { budgetFields, budgetIn, ranOutOfBudget } from './budget.js';
import { breadcrumb, concerning, listPage, loadTree, runLine, spending } from './containers.js';
import { action, ask } from './feedback.js';
import { markdownViewer } from './markdown.js';
import { callout, card, empty, facts, loaded, meter, page } from './parts.js';
import { stopButton } from './run/controls.js';
import { RUNNING, activityOf, badge, endStatus, outcomeStatus, outcomeText, sign, statusOf } from './status.js';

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
  const workflow = resource(signal, read, concerning(id));
  const markdown = markdownViewer();
  loadTree(id, signal);
  return () =>
    page(
      breadcrumb('workflow', workflow.value?.description, workflow.value),
      workflow.value && mayAct() && [stopButton(workflow.value), retryButton(workflow.value)],
      loaded(workflow, ({ outcome, error, steps, current_phase, result, log }) => [
        h(
          'div.toolbar',
          badge(outcome ? endStatus(outcome, tally(steps)) : RUNNING),
          facts([['Phase', !outcome && current_phase], ['Steps', progress(steps)], ...spending(id)]),
        ),
        error && outcome !== 'cancelled' && callout('bad', errorText(error)),
        phases(steps),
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
function retryButton(workflow) {
  const { id, outcome, steps } = workflow;
  if (!outcome || (outcome === 'completed' && !tally(steps).failed)) return undefined;
  const retry = (/** @type {Record<string, unknown>} */ budget = {}) => act(`/workflows/${id}/retry`, budget);
  const askForBudget = () =>
    ask({
      title: 'Retry with a new budget',
      body: [
        h('p.muted', 'What it has spent counts against the new budget too.'),
        budgetFields(fleet.runs.get(id)?.limits),
      ],
      verb: 'Retry',
      submit: (form) => retry(budgetIn(form)),
    });
  const onclick = [workflow, ...steps].some(ranOutOfBudget) ? askForBudget : action(() => retry());
  return h('button', { onclick }, 'Retry what failed');
}

/** @param {WorkflowStep[]} steps */
function progress(steps) {
  const { completed, failed } = tally(steps);
  return (
    steps.length > 0 && [
      meter(completed / steps.length),
      `${completed}/${steps.length}`,
      failed > 0 && h('span.bad.failures', `${failed} failed`),
    ]
  );
}

/** @param {WorkflowStep[]} steps */
function phases(steps) {
  // A step that resumes another has the same run, whose cost covers both.
  const firstOfRun = new Map(steps.toReversed().map((step) => [step.run_id, step]));
  const line = (/** @type {WorkflowStep} */ one) =>
    step(one, Boolean(one.run_id) && firstOfRun.get(one.run_id) !== one);
  const cards = [...Map.groupBy(steps, ({ phase }) => phase ?? 'Steps')].map(([title, steps], index) =>
    card(
      [h('span.tag', index + 1), title, h('span.spacer'), h('span.number', progress(steps))],
      h('ul', steps.map(line)),
    ),
  );
  return h('div.phases', cards);
}

/** @type {(step: WorkflowStep, isResumed: boolean) => Child} */
function step({ run_id, label, description, outcome, ...end }, isResumed) {
  const run = fleet.runs.get(run_id ?? '');
  const live = run ? statusOf(run) : RUNNING;
  return runLine(
    run_id,
    sign(outcome ? outcomeStatus(outcome) : live),
    [label ?? description, isResumed ? h('span.tag', 'resumed') : run && tags(run)],
    outcome ? outcomeText(end) : (run && activityOf(run)) || live.label,
    !isResumed,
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
