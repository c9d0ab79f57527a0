// A run's conversation, as it streams.
import { forest } from '../../data/tree.js';
import { h } from '../../lib/dom.js';
import { clock, counted, preciseDuration, subjectOf } from '../../lib/format.js';
import { keepingQuery } from '../../lib/route.js';
import { remember, setting } from '../../lib/settings.js';
import { errorText } from '../../lib/wording.js';
import { markdownViewer } from '../markdown.js';
import { callout, select } from '../parts.js';
import { RUNNING, activityOf, badge, linkTo, sign, status, statusOf } from '../status.js';
import { rewoundRange } from './rewind.js';
import { turnLines } from './turns.js';

/** @import { Conversation } from '../../data/conversation.js' */
/** @import { Call, Child, Run, TranscriptItem } from '../../types.js' */

const PAGE = 200;
const PREVIEW_LINES = 6;
const PREVIEW_CHARS = 1000;
const PROMPT_LINES = 24;

/** @type {[string, string][]} */
const MODES = [
  ['', 'Markdown'],
  ['all', 'Markdown, tools too'],
  ['none', 'Plain text'],
];

export const markdownSwitch = () =>
  select(MODES, setting('markdown'), (mode) => remember('markdown', mode), {
    'aria-label': 'Text format',
    class: 'bare',
  });

/** @type {(conversation: Conversation, signal: AbortSignal) => (run: Run) => Child} */
export function transcript(conversation, signal) {
  const [markdown, expanded, turnLine] = [markdownViewer(), new Set(), turnLines(conversation, signal)];
  let limit = PAGE;

  /** Shows the start of a long text, and a button for the rest. @type {(key: string, text: string, show: (text: string) => Child, lines?: number) => Child} */
  function folded(key, text, show, lines = PREVIEW_LINES) {
    const start = text
      .slice(0, (PREVIEW_CHARS * lines) / PREVIEW_LINES)
      .split('\n', lines)
      .join('\n');
    if (start.length >= text.trimEnd().length) return show(text);
    const isOpen = expanded.has(key);
    const onclick = () => expanded.delete(key) || expanded.add(key);
    return [
      show(isOpen ? text : start),
      h('button.more', { onclick, 'aria-expanded': isOpen }, isOpen ? 'Show less' : 'Show all'),
    ];
  }

  /** A reply keeps its key from draft to record, and so what has been parsed of it. @type {(key: number, text: string, isGrowing?: boolean) => Child} */
  const reply = (key, text, isGrowing) =>
    text &&
    h(
      'div.reply',
      { key },
      setting('markdown') === 'none' ? h('p.plain', text) : markdown(`reply ${key}`, text, isGrowing),
    );

  /** @type {(item: TranscriptItem, index: number) => Child} */
  const told = ({ role, text, at }, index) =>
    h(
      'div.told',
      { key: index },
      h('header', role === 'summary' ? 'Summary of earlier turns' : index ? 'Message' : 'Task', h('time', clock(at))),
      folded(`told ${index}`, text, (text) => h('p.plain', text), PROMPT_LINES),
    );

  /** @type {(run: Run, call: Call, result?: TranscriptItem) => Child} */
  function toolCall(run, { call_id, tool, args }, result) {
    const span = conversation.timeline.calls.get(call_id);
    const isRunning = !result && !run.outcome && span?.kind === 'tool';
    const child = forest()
      .branches.get(run.id)
      ?.children.find(({ run }) => run.parent_call_id === call_id)?.run;
    const output = (/** @type {string} */ text) =>
      setting('markdown') === 'all' ? markdown(`${call_id} ${text.length}`, text) : h('pre', text);
    const live = isRunning && conversation.draft('tool_output').trimEnd().split('\n').slice(-PREVIEW_LINES).join('\n');
    const time = span?.kind === 'tool' && preciseDuration((span.end ?? conversation.timeline.now) - span.start);
    const key = `${call_id} args`;
    const head = {
      'aria-expanded': expanded.has(key),
      title: 'Show the arguments',
      onclick: () => expanded.delete(key) || expanded.add(key),
    };
    return h(
      'div.call',
      { key: call_id },
      h(
        'button.call-head',
        head,
        sign(callStatus(result, isRunning)),
        h('b', tool),
        h('code', subjectOf(args)),
        h('time', time),
      ),
      expanded.has(key) && h('div.output', h('pre', spellOut(args))),
      child && h('a.child', { href: linkTo(child) }, badge(statusOf(child)), child.description),
      result
        ? result.text && h('div.output', folded(call_id, result.text, output))
        : live && h('div.output', h('pre', live)),
    );
  }

  return (run) => {
    const { items, transcript } = conversation;
    const results = new Map(items.filter(({ call_id }) => call_id).map((item) => [item.call_id, item]));
    const first = Math.max(0, items.length - limit);
    // A fork's transcript begins with the conversation that it inherited, all of which is at turn 0.
    const prompt = items.findIndex(({ turn }) => turn > 0);
    let replies = 0;
    const entries = items.map((item, index) => {
      if (item.role === 'assistant') replies++;
      if (index < first || item.role === 'tool') return undefined;
      if (index === prompt) return [told(item, index), turnLine(run, 0)];
      if (item.role !== 'assistant') return told(item, index);
      return [
        reply(replies, item.text),
        item.calls.map((call) => toolCall(run, call, results.get(call.call_id))),
        item.turn > 0 && turnLine(run, item.turn),
      ];
    });
    const [draft, thinking] = [conversation.draft('text'), conversation.draft('thinking')];
    const isWithheld = transcript.error?.status === 403;
    return h(
      'div.transcript',
      isWithheld && [callout('warn', transcript.error?.message), !draft && reply(0, run.result_preview ?? '')],
      first > 0 &&
        h(
          'button.older',
          { onclick: () => (limit += PAGE) },
          `Show ${counted(Math.min(first, PAGE), 'earlier message')}`,
        ),
      entries,
      thinking && !draft && h('p.plain.thinking', thinking.slice(-PREVIEW_CHARS)),
      reply(replies + 1, draft, true),
      transcript.value &&
        conversation.waitingSteers.map((text) =>
          h('div.told.unread', h('header', 'Message, not read yet'), h('p.plain', text)),
        ),
      ending(run, Boolean(draft) || items.at(-1)?.role === 'assistant', conversation.changedTurns),
    );
  };
}

/** Text stays as it is, since a file's content is unreadable as JSON. @param {Call['args']} args */
const spellOut = (args) =>
  Object.entries(args)
    .map(([name, value]) => `${name}: ${typeof value === 'string' ? value : JSON.stringify(value, null, 2)}`)
    .join('\n');

/** @type {(result: TranscriptItem | undefined, isRunning: boolean) => import('../status.js').Status} */
function callStatus(result, isRunning) {
  if (result) return result.is_error ? status('Failed', 'bad', 'failed') : status('Done', 'idle', 'done');
  return isRunning ? RUNNING : status('Not started', 'idle', 'queued');
}

/** The last line says how it stands, unless a growing reply or an open call already does. @type {(run: Run, isEvident: boolean, changedTurns: Set<number>) => Child} */
function ending(run, isEvident, changedTurns) {
  const state = statusOf(run);
  if (isEvident && !run.outcome && run.health === 'ok' && state.label !== 'Retrying') return undefined;
  if (state.tone === 'bad' && run.error) return callout('bad', h('b', `${state.label}: `), errorText(run.error));
  const hasChanges =
    run.outcome && (run.worktree ? run.worktree.branch : [...changedTurns].some((turn) => !rewoundRange(run, turn)));
  return h(
    'p.ending',
    sign(state),
    h('span', state.label, !run.outcome && activityOf(run) && ` · ${activityOf(run)}`),
    hasChanges && h('a', { href: keepingQuery(`/runs/${run.id}/diff`) }, 'Review the changes'),
  );
}
