// Where a run's time went: one bar for each model call, tool call and wait.
import { sum } from '../../data/tree.js';
import { h } from '../../lib/dom.js';
import { counted, preciseDuration } from '../../lib/format.js';
import { empty } from '../parts.js';

/** @import { Span, Timeline } from '../../data/timeline.js' */

const MAX_SPANS = 500;
const KINDS = { model: 'Model', tool: 'Tools', wait: 'Approvals' };

/** @param {Timeline} timeline */
export function timeline({ spans, now }) {
  if (!spans.length) return empty('schedules', 'Nothing yet', h('p', 'Model and tool calls show here once it starts.'));
  const length = (/** @type {Span} */ { start, end = now }) => Math.max(0, end - start);
  const shown = spans.slice(-MAX_SPANS);
  const origin = shown[0].start;
  const whole = Math.max(1, ...shown.map((span) => span.start + length(span) - origin));
  const legend = Object.entries(KINDS).map(([kind, label]) => {
    const own = spans.filter((span) => span.kind === kind);
    return own.length > 0 && h('span.key', { class: kind }, label, h('b', preciseDuration(sum(own.map(length)))));
  });
  const rows = shown.map((span) => {
    const style = { '--start': String((span.start - origin) / whole), '--share': String(length(span) / whole) };
    return h(
      'li',
      { class: span.failed ? 'bad' : span.kind },
      h('span.label', h('b', span.name), ` ${span.detail}`, span.failed && ' (failed)'),
      h('span.track', h('span', { style, class: span.end === undefined ? 'open' : '' })),
      h('span.number', preciseDuration(length(span))),
    );
  });
  const earlier = spans.length - shown.length;
  return h(
    'div.stack',
    h('div.toolbar', legend),
    earlier > 0 && h('p.muted', `After ${counted(earlier, 'earlier step')}:`),
    h('ol.spans', rows),
  );
}
