// Taking a run's later turns back, and bringing them back again.
import { act } from '../../data/api.js';
import { fleet } from '../../data/fleet.js';
import { h } from '../../lib/dom.js';
import { counted } from '../../lib/format.js';
import { ask, notify } from '../feedback.js';

/** @import { Child, Run, Turns } from '../../types.js' */

/** @type {(run: Run, turn: number) => Turns | undefined} */
export const rewoundRange = (run, turn) => run.rewound_turns?.find(({ first, last }) => first <= turn && turn <= last);

/** The latest turn in effect, up to `turn`. A resume goes on from the latest of all. @param {Run} run */
export function latestKeptTurn(run, turn = run.lifetime_turns) {
  for (let range; (range = rewoundRange(run, turn));) turn = range.first - 1;
  return turn;
}

/** @type {(run: Run, turn: number) => void} */
export function askToRewind(run, turn) {
  const what = turn ? `everything after turn ${turn}` : 'every turn';
  askToMove(run, turn, {
    title: turn ? `Rewind to turn ${turn}?` : 'Rewind to the start?',
    body: [
      h('p', `This takes back ${what}: the run's changes to files, and that part of its conversation.`),
      h('p.muted', 'Edits that others made stay. You can undo the rewind afterwards.'),
    ],
    verb: 'Rewind',
    done: 'Rewound',
  });
}

/** @type {(run: Run, range: Turns) => void} */
export function askToUndoRewind(run, { first, last }) {
  const what = first === last ? `turn ${last}` : `turns ${first} to ${last}`;
  askToMove(run, last, {
    title: 'Undo the rewind?',
    body: [
      h('p', `This puts the files and the conversation back as they were after ${what}.`),
      latestKeptTurn(run) > last && h('p', 'The turns that the run has had since then are taken back instead.'),
    ],
    verb: 'Bring them back',
    done: 'Brought back',
  });
}

/** @type {(run: Run, to_turn: number, words: { title: string, body: Child, verb: string, done: string }) => void} */
function askToMove(run, to_turn, { done, ...question }) {
  async function submit() {
    if ((fleet.runs.get(run.id) ?? run).invocation !== run.invocation)
      throw new Error('The run has been resumed. Look at its new turns first.');
    const answer = await act(`/runs/${run.id}/rewind`, { to_turn });
    notify(`${done}, which changed ${counted(answer.files.length, 'file')}`);
    if (answer.left.length)
      notify(`These files could not be taken back, and stay as they are: ${answer.left.join(', ')}`, true);
  }
  ask({ ...question, submit });
}
