// What the user can do to a run: steer, resume, stop and fork.
import { act } from '../../data/api.js';
import { adopt } from '../../data/fleet.js';
import { tell } from '../../data/recipients.js';
import { h } from '../../lib/dom.js';
import { unsent } from '../../lib/text.js';
import { budgetFields, budgetIn, ranOutOfBudget } from '../budget.js';
import { action, ask } from '../feedback.js';
import { icon } from '../icons.js';
import { checkbox, field, sendOnEnter, typed } from '../parts.js';
import { linkTo, nameOf } from '../status.js';

/** @import { Child, Run } from '../../types.js' */

/** By run. It outlasts a look at another run. @type {Map<string, { text: string, interrupt: boolean }>} */
const drafts = new Map();

/** @type {(run: Run) => Child} */
export function messageBox(run) {
  const { id } = run;
  const hasEnded = run.phase === 'terminal';
  const current = () => drafts.get(id) ?? { text: '', interrupt: false };
  const change = (/** @type {object} */ changes) => void drafts.set(id, { ...current(), ...changes });
  /** @param {HTMLFormElement} form */
  async function send(form) {
    const sent = current();
    if (!sent.text.trim()) return;
    await tell({ id, hasEnded }, sent.text, sent.interrupt, budgetIn(new FormData(form)));
    change({ text: unsent(current().text, sent.text) });
    if (!current().text) drafts.delete(id);
  }
  const { text, interrupt } = current();
  const verb = hasEnded ? 'Resume' : 'Steer';
  const moment = interrupt ? 'Cancels its current step first' : 'It reads this after its current step';
  const box = { id: 'message', rows: 1, 'aria-label': 'Message', placeholder: `${verb} ${nameOf(run)}…` };
  return h(
    'form.box',
    { onsubmit: action(send) },
    h('textarea', {
      ...box,
      value: text,
      oninput: typed((text) => change({ text })),
      onkeydown: sendOnEnter,
    }),
    ranOutOfBudget(run) && budgetFields(run.limits),
    h(
      'div.box-foot',
      h('span.intent', hasEnded ? 'Continues this conversation' : moment),
      !hasEnded &&
        checkbox('Interrupt', { checked: interrupt, onclick: () => change({ interrupt: !current().interrupt }) }),
      h('button.primary', verb),
    ),
  );
}

/** @param {Pick<Run, 'id' | 'phase'>} run */
export const stopButton = ({ id, phase }) =>
  phase !== 'terminal' &&
  h('button', { key: 'stop', onclick: action(() => act(`/runs/${id}/stop`)) }, icon('stop'), 'Stop');

/** @param {Run} run */
export const forkButton = (run) => h('button', { onclick: () => askToFork(run) }, icon('branch'), 'Fork');

/** @type {(run: Run, turn?: number) => void} */
export function askToFork(run, turn) {
  /** @param {FormData} form */
  async function submit(form) {
    const at_turn = form.get('turn') ? Number(form.get('turn')) : undefined;
    const fork = await act(`/runs/${run.id}/fork`, { prompt: form.get('prompt'), model: form.get('model'), at_turn });
    adopt([fork]);
    location.hash = linkTo(fork);
  }
  const preset = (/** @type {HTMLInputElement} */ input) => (input.value = String(turn ?? ''));
  const body = [
    h(
      'p.muted',
      'A new run starts from a copy of this conversation.',
      !run.worktree && ' It works in the same folder, on the files as they are now.',
    ),
    field('Prompt', h('textarea', { name: 'prompt', required: true, rows: 3 })),
    h(
      'div.pair',
      field(
        'Up to turn',
        h('input', { name: 'turn', type: 'number', min: 0, placeholder: 'The latest', mounted: preset }),
      ),
      field('Model', h('input', { name: 'model', placeholder: run.model })),
    ),
  ];
  ask({ title: `Fork ${nameOf(run)}`, body, verb: 'Start the fork', submit });
}
