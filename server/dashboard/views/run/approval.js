// A call that waits, and the answer to it. Whoever approves sees all of it, or is told that there is more.
import { act } from '../../data/api.js';
import { mayAct } from '../../data/session.js';
import { h } from '../../lib/dom.js';
import { redraw, redrawNow } from '../../lib/screen.js';
import { spelledOut, visible } from '../../lib/visible.js';
import { action } from '../feedback.js';
import { icon } from '../icons.js';
import { patchLines } from './patch.js';

/** @import { Child, PendingCall, Render } from '../../types.js' */

/** A click that comes sooner was meant for what was there before, such as a call that somebody else has answered. */
const NOTICING_MS = 500;

/** @param {PendingCall} call */
function request({ patch, args, tool }) {
  const asJson = (/** @type {unknown} */ value) => h('pre', visible(JSON.stringify(value, null, 2)));
  if (patch) {
    // A long patch is cut, and ends with a note in brackets. Only the arguments then hold the whole change.
    const isCut = patch.startsWith('[', patch.lastIndexOf('\n') + 1);
    return [h('pre', visible(String(args.path))), patchLines(patch), isCut && asJson(args)];
  }
  const { command, ...rest } = args;
  if (tool !== 'bash' || typeof command !== 'string') return asJson(args);
  return [h('pre.command', visible(command)), Object.keys(rest).length > 0 && asJson(rest)];
}

/** @type {(runId: string, call: PendingCall) => Render} */
export function approval(runId, call) {
  const { call_id, kind } = call;
  let [isClipped, isWhole, disabled] = [false, false, true];
  const [tool, content] = [spelledOut(call.tool), request(call)];
  const hosts = call.hosts?.join(', ');
  const question = hosts ? `Allow this ${tool} call to reach ${hosts}?` : `Allow this ${tool} call?`;
  const always = `Always allow ${!call.hosts ? tool : call.hosts.length > 1 ? 'these hosts' : 'this host'}`;

  /** @param {HTMLElement} box */
  function mounted(box) {
    new ResizeObserver(() => {
      isClipped = box.scrollHeight > box.clientHeight;
      redraw();
    }).observe(box);
    setTimeout(() => {
      disabled = false;
      redraw();
    }, NOTICING_MS);
  }

  /** The buttons move to the end of the request, so the focus goes to its start. @param {Event} event */
  function showAll({ currentTarget }) {
    const box = /** @type {Element} */ (currentTarget).closest('form')?.querySelector('.request');
    [isWhole, isClipped] = [true, false];
    redrawNow();
    if (box instanceof HTMLElement) box.focus({ preventScroll: true });
  }

  /** @param {{ allow: boolean, remember?: boolean, remember_prefix?: string }} answer */
  const send = (answer) =>
    action((element) => {
      const reason = answer.allow ? '' : element.closest('form').reason.value;
      return act(`/runs/${runId}/approve`, { call_id, reason, ...answer });
    });

  /** @returns {Child} */
  const buttons = () =>
    h(
      'div.buttons',
      h('input', {
        name: 'reason',
        'aria-label': 'Reason for denying',
        placeholder: 'Reason, if you deny',
        autocomplete: 'off',
      }),
      h('button', 'Deny'),
      call.prefix &&
        h(
          'button.prefix',
          { type: 'button', disabled, onclick: send({ allow: true, remember_prefix: call.prefix }) },
          `Always allow ${spelledOut(call.prefix)} …`,
        ),
      h('button', { type: 'button', disabled, onclick: send({ allow: true, remember: true }) }, always),
      h('button.primary', { type: 'button', disabled, onclick: send({ allow: true }) }, 'Approve'),
    );

  return () =>
    h(
      'form.approval',
      { key: call_id, onsubmit: send({ allow: false }) },
      h('h3', icon('asking'), kind === 'approval' ? question : `Waiting for the client’s ${tool}`),
      h('div.request', { tabindex: 0, class: isWhole ? 'whole' : '', mounted }, content),
      isClipped &&
        h(
          'p.clipped',
          icon('warning'),
          'There is more than fits here.',
          h('button', { type: 'button', onclick: showAll }, 'Show all'),
        ),
      kind === 'approval' && mayAct() && buttons(),
    );
}
