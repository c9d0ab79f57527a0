// The line under each turn of a transcript: its number, its changes, and the ways to go back to it.
import { get } from '../../data/api.js';
import { resource } from '../../data/resource.js';
import { mayAct } from '../../data/session.js';
import { h } from '../../lib/dom.js';
import { slot } from '../../lib/screen.js';
import { icon } from '../icons.js';
import { loaded } from '../parts.js';
import { askToFork } from './controls.js';
import { filesViewer } from './files.js';
import { askToRewind, askToUndoRewind, latestKeptTurn, rewoundRange } from './rewind.js';

/** @import { Conversation } from '../../data/conversation.js' */
/** @import { Child, Diff, Render, Run, Turns } from '../../types.js' */

/** @type {(conversation: Conversation, signal: AbortSignal) => (run: Run, turn: number) => Child} Turn 0 is the start. */
export function turnLines(conversation, signal) {
  /** The turns whose changes are shown. @type {Map<number, ReturnType<typeof slot>>} */
  const opened = new Map();

  /** @param {number} turn */
  function toggle(turn) {
    opened.get(turn)?.();
    if (!opened.delete(turn)) opened.set(turn, slot(signal));
  }

  /** @type {(run: Run, turn: number) => Child} */
  function line(run, turn) {
    const name = turn ? `End of turn ${turn}` : 'Start';
    const changes = { 'aria-expanded': opened.has(turn), onclick: () => toggle(turn) };
    return h(
      'div.turn',
      { key: turn, role: 'group', 'aria-label': name },
      h(
        'div.turn-line',
        h('b', name),
        conversation.changedTurns.has(turn) && h('button.bare', changes, icon('chevron'), 'Changes'),
        h('span.rule'),
        mayAct() && [
          run.outcome && turn < latestKeptTurn(run) && button('Rewind here', () => askToRewind(run, turn)),
          button('Fork here', () => askToFork(run, turn)),
        ],
      ),
      opened.get(turn)?.('diff', (signal) => turnDiff(run, turn, signal)),
    );
  }

  /** @type {(run: Run, range: Turns) => Child} */
  function takenBack(run, range) {
    const { first, last } = range;
    const turns = Array.from({ length: last - first + 1 }, (_, index) => first + index);
    return h(
      'div.rewound',
      { key: first, role: 'group', 'aria-label': 'Turns taken back' },
      h(
        'div.turn-line',
        h('b', 'Taken back'),
        h('span.rule'),
        mayAct() && run.outcome && button('Undo the rewind', () => askToUndoRewind(run, range)),
      ),
      turns.map((turn) => h('p', h('span', `Turn ${turn}`), h('s', conversation.outline.get(turn)))),
    );
  }

  return (run, turn) => {
    const range = rewoundRange(run, turn + 1);
    return [line(run, turn), range?.first === turn + 1 && takenBack(run, range)];
  };
}

/** @type {(label: string, onclick: () => void) => Child} */
const button = (label, onclick) => h('button.bare', { key: label, onclick }, label);

/** @type {(run: Run, turn: number, signal: AbortSignal) => Render} */
function turnDiff(run, turn, signal) {
  const { id } = run;
  /** @type {() => Promise<Diff>} */
  const read = () => get(`/runs/${id}/diff`, { from_turn: latestKeptTurn(run, turn - 1), to_turn: turn });
  const diff = resource(
    signal,
    read,
    (event) => event.type === 'run.files_changed' && event.run_id === id && event.turn === turn,
  );
  const changedFiles = filesViewer();
  return () => loaded(diff, (value) => (value.files.length ? changedFiles(value) : h('p.muted', 'No file differs.')));
}
