// Small pieces that several pages share.
import { whose } from '../data/addresses.js';
import { h } from '../lib/dom.js';
import { icon } from './icons.js';

/** @import { Child } from '../types.js' */
/** @import { Resource } from '../data/resource.js' */
/** @import { IconName } from './icons.js' */

/** @type {(title: Child, tools: Child, ...body: Child[]) => Child} */
export const page = (title, tools, ...body) =>
  h('div.page', h('header.bar', h('h1', title), tools), h('div.page-body', { tabindex: 0 }, body));

/** @type {(title: Child, ...body: Child[]) => Child} */
export const card = (title, ...body) => h('section.card', h('h2', title), body);

/** @type {(sign: IconName, title: string, ...advice: Child[]) => Child} */
export const empty = (sign, title, ...advice) => h('div.empty', icon(sign), h('h2', title), advice);

/** @type {(tone: 'warn' | 'bad', ...content: Child[]) => Child} */
export const callout = (tone, ...content) => h('div.callout', { class: tone }, icon('warning'), h('div', content));

/** @type {(label: string, control: Child, hint?: Child) => Child} */
export const field = (label, control, hint) =>
  h('div.field', h('label', h('span', label), control), hint && h('small', hint));

/** @type {(label: string, props: Record<string, unknown>) => Child} */
export const checkbox = (label, props) => h('label.check', h('input', { type: 'checkbox', ...props }), label);

/** @type {(choices: [value: string, label: string][], value: string, choose: (value: string) => void, props?: object) => Child} */
export const select = (choices, value, choose, props) =>
  h(
    'select',
    { ...props, value, oninput: typed(choose) },
    choices.map(([value, label]) => h('option', { key: value, value }, label)),
  );

/** A handler that passes on a control's value. @type {(take: (value: string) => unknown) => (event: any) => void} */
export const typed = (take) => (event) => void take(event.target.value);

/** Enter sends a box's form, and Shift+Enter starts a line. @param {KeyboardEvent} event */
export function sendOnEnter(event) {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/** @param {[name: string, value: Child][]} pairs Those without a value are left out. */
export const facts = (pairs) =>
  h(
    'dl.facts',
    pairs.map(([name, value]) => (value || value === 0) && h('div', { key: name }, h('dt', name), h('dd', value))),
  );

/** Names the owner and the scope, unless they are the user's default. @type {(place: { scope: string, owner: string }) => Child} */
export const placeTag = (place) =>
  whose(place) && h('span.tag', { title: `The scope ${place.scope} of ${place.owner}` }, whose(place));

/** @type {(label: string, value: Child, tone?: string) => Child} */
export const figure = (label, value, tone) => h('div.figure', { class: tone }, h('span', label), h('strong', value));

/** @type {(share: number, isHigh?: boolean) => Child} */
export const meter = (share, isHigh) =>
  h('span.meter', { class: isHigh ? 'warn' : '', style: { '--share': String(Math.min(share, 1)) } });

/**
 * A column's class, such as `number`, follows its heading after a dot.
 * @type {(columns: string[], rows: { key: string, cells: Child[] }[]) => Child}
 */
export function table(columns, rows) {
  const parts = columns.map((column) => column.split('.'));
  const props = (/** @type {number} */ index) => ({ class: parts[index].slice(1).join(' ') });
  const headings = parts.map(([heading], index) => h('th', props(index), heading));
  const body = rows.map(({ key, cells }) =>
    h(
      'tr',
      { key },
      cells.map((cell, index) => h('td', props(index), cell)),
    ),
  );
  return h('div.table', h('table', h('thead', h('tr', headings)), h('tbody', body)));
}

/**
 * @template T
 * @param {Resource<T>} resource
 * @param {(value: T) => Child} show
 */
export function loaded({ value, error }, show) {
  if (value !== undefined) return show(value);
  return error ? empty('warning', 'This cannot be shown', h('p', error.message)) : h('p.loading', 'Loading…');
}
