// A question that the run has asked, and the answer to it.
import { act } from '../../data/api.js';
import { mayAct } from '../../data/session.js';
import { h } from '../../lib/dom.js';
import { spelledOut, visible } from '../../lib/visible.js';
import { action } from '../feedback.js';
import { icon } from '../icons.js';

/** @import { PendingCall, Render } from '../../types.js' */

/** @type {(runId: string, call: PendingCall) => Render} */
export function question(runId, { call_id, args }) {
  const options = /** @type {string[]} */ (args.options);
  const answer = (/** @type {string} */ text) => act(`/runs/${runId}/tool_result`, { call_id, text });
  const choice = (/** @type {string} */ option) =>
    h('button', { type: 'button', disabled: !mayAct(), onclick: action(() => answer(option)) }, spelledOut(option));
  const onsubmit = action((form) => answer(form.answer.value));

  return () =>
    h(
      'form.approval.question',
      { key: call_id, onsubmit },
      h('h3', icon('asking'), 'The agent asks'),
      h('div.request', { tabindex: 0 }, h('pre', visible(String(args.question)))),
      options.length > 0 && h('div.buttons', options.map(choice)),
      mayAct() &&
        h(
          'div.buttons',
          h('input', {
            name: 'answer',
            'aria-label': 'Your answer',
            placeholder: options.length ? 'Or write your own answer' : 'Your answer',
            autocomplete: 'off',
            required: true,
          }),
          h('button.primary', 'Answer'),
        ),
    );
}
