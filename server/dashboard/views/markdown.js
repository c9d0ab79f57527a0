// Shows text as Markdown. The server parses it into a fixed set of nodes, so no HTML is ever handled here.
import { call } from '../data/api.js';
import { h } from '../lib/dom.js';
import { coalesced, pause } from '../lib/pace.js';
import { redraw } from '../lib/screen.js';

/** @import { Failure } from '../data/http.js' */
/** @import { Child, MarkdownNode, Tree } from '../types.js' */
/** @typedef {{ wanted: string, parsed: string, trees: Child, refused?: string, hasShown?: boolean }} Entry */

/** What fits in one call, at three bytes for a character. A longer text stays plain. */
const MAX_CHARS = 300_000;
const MAX_TEXTS = 500;
/** A text's headings rank below those of the page. */
const SELECTORS = new Map([
  ['h1', 'h3.large'],
  ['h2', 'h3'],
  ['h3', 'h4'],
]);

/** @type {Set<Entry>} */
const queue = new Set();

const parseQueued = coalesced(async () => {
  // The rest of the page that is being drawn joins the same call.
  await pause(0);
  let room = MAX_CHARS;
  const batch = [...queue].filter(({ wanted }, index) => (room -= wanted.length) >= 0 && index < MAX_TEXTS);
  if (!batch.length) return;
  for (const entry of batch) queue.delete(entry);
  try {
    await parse(batch);
  } catch (error) {
    if (/** @type {Failure} */ (error).mayPass) batch.forEach((entry) => queue.add(entry));
    await pause(2000);
  }
  if (queue.size) parseQueued();
}, 150);

/** A batch that the server refuses is sent again in halves, so only the text at fault stays plain. @param {Entry[]} batch */
async function parse(batch) {
  const texts = batch.map(({ wanted }) => wanted);
  try {
    const { documents } = await call('POST', '/markdown', { texts: texts.map((text) => text.toWellFormed()) });
    batch.forEach((entry, index) => Object.assign(entry, { parsed: texts[index], trees: build(documents[index]) }));
    redraw();
  } catch (error) {
    if (!(/** @type {Failure} */ (error).isRefusal)) throw error;
    if (batch.length === 1) return void (batch[0].refused = texts[0]);
    await parse(batch.slice(0, batch.length >> 1));
    await parse(batch.slice(batch.length >> 1));
  }
}

/** @param {MarkdownNode[]} nodes */
function build(nodes) {
  /** @type {Tree[]} */
  const parents = [h('div')];
  for (const { kind, depth, text, href, start } of nodes) {
    const link = href && { href, target: '_blank', rel: 'noopener noreferrer' };
    const scrolls = (kind === 'pre' || kind === 'table') && { tabindex: 0 };
    const node = kind === 'text' ? (text ?? '') : h(SELECTORS.get(kind) ?? kind, { start, ...link, ...scrolls }, text);
    parents[depth].children.push(node);
    if (typeof node !== 'string') parents[depth + 1] = node;
  }
  return parents[0].children;
}

/**
 * Makes a function that shows texts, each under a key of the caller's. What is not parsed yet shows as it is, and of a
 * text that is still growing only the whole lines are parsed.
 * @returns {(key: string, text: string, isGrowing?: boolean) => Tree}
 */
export function markdownViewer() {
  /** @type {Map<string, Entry>} */
  const entries = new Map();
  return (key, text, isGrowing) => {
    const entry = entries.get(key) ?? { wanted: '', parsed: '', trees: [] };
    entries.set(key, entry);
    const wanted = isGrowing ? text.slice(0, text.lastIndexOf('\n') + 1) : text;
    const isTooMuch = wanted.length > MAX_CHARS || (entry.refused && wanted.startsWith(entry.refused));
    if (wanted && wanted !== entry.wanted && !isTooMuch) {
      entry.wanted = wanted;
      queue.add(entry);
      parseQueued();
    }
    // Plain text waits a moment for its parsed form, unless some of it is on show already.
    entry.hasShown ||= isGrowing || Boolean(entry.parsed);
    const isCurrent = text.startsWith(entry.parsed);
    const rest = isCurrent ? text.slice(entry.parsed.length) : text;
    return h(
      'div.prose',
      isCurrent && entry.trees,
      rest && h('p.plain', { class: entry.hasShown ? '' : 'late' }, rest),
    );
  };
}
