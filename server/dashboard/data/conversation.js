// One run's conversation. The transcript is the record, and events only say when to read on, so nothing shows twice.
import { oneLine, subjectOf } from '../lib/format.js';
import { redrawSoon } from '../lib/screen.js';
import { get } from './api.js';
import { listen } from './fleet.js';
import { resource } from './resource.js';
import { follow } from './stream.js';
import { Timeline } from './timeline.js';

/** @import { Call, DeltaKind, Draft, Event, Run, RunDeltaEvent, RunMessageEvent, TranscriptItem } from '../types.js' */

/** Of a command's output that is still arriving, only the end is kept. */
const LIVE_OUTPUT_CHARS = 20_000;

/** @param {{ text: string, calls: Call[] }} reply */
const outlineOf = ({ text, calls }) =>
  oneLine(calls.map(({ tool, args }) => `${tool} ${subjectOf(args)}`).join(', ') || text);

export class Conversation {
  /** @type {TranscriptItem[]} */
  items = [];
  timeline = new Timeline();
  /** The turns that changed files. @type {Set<number>} */
  changedTurns = new Set();
  /** Every reply in a line, by turn. The transcript leaves out those that were taken back. @type {Map<number, string>} */
  outline = new Map();
  /** The run's `rewound_turns` as JSON: by the latest event, and when `items` were begun. */
  #rewound = { latest: '[]', read: '[]' };
  /** @type {string | undefined} */
  #cursor;
  /** The latest deltas that follow each other. @type {Map<DeltaKind, { turn: number, text: string, start: number, end: number }>} */
  #drafts = new Map();
  /** The start of the reply, as the server last gave it. Deltas are never sent again. @type {Draft | undefined} */
  #opening;
  /** @type {string[]} */
  #steers = [];
  /** The latest turn whose reply has come whole. */
  #repliedTurn = 0;
  /** A message has come during the model's current call. */
  #isSteered = false;
  #hasEnded = false;

  constructor(/** @type {string} */ id, /** @type {AbortSignal} */ signal) {
    this.transcript = resource(signal, () => this.#readOn(id), undefined, 50);
    // The run's stream closes at its end, and the fleet's tells when there is more.
    let wake = () => {};
    const nextNews = () => new Promise((resolve) => (wake = () => resolve(undefined)));
    let news = nextNews();
    listen((event) => event?.run_id === id && wake(), signal);
    const onEvent = (/** @type {Event} */ event) => this.#hear(event);
    const onClose = async (/** @type {unknown} */ error) => {
      if (!error && this.#hasEnded) await news;
      news = nextNews();
    };
    follow(`/runs/${id}/events`, {}, { signal, onEvent, onClose });
  }

  /**
   * What has arrived of a reply, or of a command's output, that the transcript does not have yet.
   * @param {DeltaKind} kind
   */
  draft(kind) {
    const replied = this.items.findLast(({ role }) => role === 'assistant')?.turn ?? 0;
    const opening = kind === 'text' && this.#opening && this.#opening.turn > replied ? this.#opening : undefined;
    const draft = this.#drafts.get(kind);
    if (!draft || (kind !== 'tool_output' && draft.turn <= replied)) return opening?.text ?? '';
    const missed = draft.start > 0 && opening?.turn === draft.turn ? [...opening.text].slice(0, draft.start) : [];
    return `${missed.join('')}${missed.length < draft.start ? '…' : ''}${draft.text}`;
  }

  /** The messages that were accepted, and that the model has yet to be given. */
  get waitingSteers() {
    const told = this.items.filter(({ role }) => role === 'user').slice(1);
    let next = 0;
    return this.#steers.filter((message) => {
      const at = told.findIndex(({ text }, index) => index >= next && text === message);
      if (at >= 0) next = at + 1;
      return at < 0;
    });
  }

  /** @param {string} id */
  async #readOn(id) {
    // It is read first, since the server drops it once the reply is in the transcript.
    const opening = this.#hasEnded ? undefined : await get(`/runs/${id}/draft`);
    // A rewind changes what has been read already.
    const { latest, read } = this.#rewound;
    const items = latest === read ? this.items : [];
    let cursor = latest === read ? this.#cursor : undefined;
    for (let hasMore = true; hasMore;) {
      const page = await get(`/runs/${id}/transcript`, { limit: 500, cursor });
      items.push(...page.items);
      cursor = page.next_cursor ?? page.event_cursor;
      [this.items, this.#cursor, this.#rewound.read] = [items, cursor, latest];
      hasMore = Boolean(page.next_cursor);
    }
    this.#opening = opening;
    return this.items;
  }

  /** @param {Event} event */
  #hear(event) {
    redrawSoon();
    if (event.type === 'run.delta') return this.#extendDraft(event);
    this.timeline.hear(event);
    if ('run' in event) this.#follow(event.run);
    if (event.type === 'run.message') this.#completeDraft(event);
    if (event.type === 'run.files_changed') this.changedTurns.add(event.turn);
    if (event.type === 'run.steered') this.#steers.push(event.message);
    // A call's usage follows its reply. When it comes after a steer and no reply, the steer has cancelled the call.
    const isCancelled = event.type === 'run.usage' && this.#isSteered;
    if (['run.steered', 'run.message', 'run.usage'].includes(event.type))
      this.#isSteered = event.type === 'run.steered';
    if (['run.tool_finished', 'run.gate'].includes(event.type)) this.#drafts.delete('tool_output');
    if (isCancelled || ['run.retrying', 'run.recovered', 'run.finished'].includes(event.type)) this.#dropUnfinished();
    if (this.transcript.error?.status !== 403) this.transcript.reload();
  }

  /** @param {Run} run */
  #follow({ phase, rewound_turns = [] }) {
    this.#hasEnded = phase === 'terminal';
    const rewound = JSON.stringify(rewound_turns);
    // A steer that has left the transcript must not look as if it were still to be read.
    if (rewound !== this.#rewound.latest) [this.#steers, this.#drafts] = [[], new Map()];
    this.#rewound.latest = rewound;
  }

  /** A reply that was seen growing stays on show, whole, until the transcript has it. @param {RunMessageEvent} reply */
  #completeDraft(reply) {
    const { turn, text } = reply;
    this.outline.set(turn, outlineOf(reply));
    this.#repliedTurn = turn;
    const wasShown = this.#drafts.get('text')?.turn === turn || this.#opening?.turn === turn;
    if (wasShown) this.#drafts.set('text', { turn, text, start: 0, end: Infinity });
  }

  #dropUnfinished() {
    this.#opening = undefined;
    for (const [kind, { turn }] of this.#drafts) {
      if (kind !== 'text' || turn > this.#repliedTurn) this.#drafts.delete(kind);
    }
  }

  /** @param {RunDeltaEvent} delta */
  #extendDraft({ kind, turn, text, offset }) {
    const before = this.#drafts.get(kind);
    const follows = before?.turn === turn && offset === before.end;
    const kept = follows ? before : { text: '', start: offset };
    const shown = kind === 'tool_output' ? (kept.text + text).slice(-LIVE_OUTPUT_CHARS) : kept.text + text;
    this.#drafts.set(kind, { turn, text: shown, start: kept.start, end: offset + [...text].length });
    // This fills a gap, and finds a message that the model was given, which has no event of its own.
    if (!follows && (kind !== 'tool_output' || !before)) this.transcript.reload();
  }
}
