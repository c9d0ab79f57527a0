// The form for writing to a teammate. It sends to the one who was chosen, or to nobody.
import { act } from '../data/api.js';
import { h } from '../lib/dom.js';
import { unsent } from '../lib/text.js';
import { action } from './feedback.js';
import { select, sendOnEnter, typed } from './parts.js';

/** @import { Child, Member, Team } from '../types.js' */

/** By team. It outlasts a visit to another page. @type {Map<string, { text: string, to: Member }>} */
const drafts = new Map();

/** @type {(team: Team) => Child} */
export function messageForm({ id, members }) {
  if (!members.length && !drafts.get(id)?.text) return void drafts.delete(id);
  const draft = drafts.get(id) ?? { text: '', to: members[0] };
  drafts.set(id, draft);
  // A newcomer may take the name of one who has left, so a teammate is known by its run.
  const memberWith = (/** @type {string} */ runId) => members.find(({ run_id }) => run_id === runId);
  /** @type {[string, string][]} */
  const choices = members.map(({ run_id, name }) => [run_id, name]);
  if (!memberWith(draft.to.run_id)) choices.unshift([draft.to.run_id, `${draft.to.name} (has left)`]);

  async function send() {
    const { text, to } = draft;
    if (!memberWith(to.run_id)) throw new Error(`Not sent, since ${to.name} has left the team. Choose another.`);
    await act(`/teams/${id}/messages`, { to: to.run_id, message: text });
    draft.text = unsent(draft.text, text);
  }
  return h(
    'form.box',
    { onsubmit: action(send) },
    h('textarea', {
      id: 'message',
      rows: 1,
      required: true,
      'aria-label': 'Message',
      placeholder: 'Write as the leader…',
      value: draft.text,
      oninput: typed((text) => (draft.text = text)),
      onkeydown: sendOnEnter,
    }),
    h(
      'div.box-foot',
      h(
        'label.check.intent',
        'To',
        select(choices, draft.to.run_id, (runId) => (draft.to = memberWith(runId) ?? draft.to)),
      ),
      h('button.primary', 'Send'),
    ),
  );
}
