// Describes elements, and changes the document to match. A string can only ever become a text node.

/** @import { Child, Tree } from '../types.js' */

const SVG = 'http://www.w3.org/2000/svg';
/** The user changes these, so they are compared with the element and not with its last description. */
const LIVE = new Set(['value', 'checked']);

/** @type {WeakMap<Node, { key: string, tree: Tree | string }>} */
const drawn = new WeakMap();

/**
 * Props are attributes, but for `key` (identity among siblings), `on…` (a handler), `style` (properties by name) and
 * `mounted` (called with the new element).
 * @param {string} selector
 * @param {Record<string, any> | Child} [first]
 * @param {Child[]} rest
 * @returns {Tree}
 */
export function h(selector, first, ...rest) {
  const hasProps = first instanceof Object && !Array.isArray(first) && !('selector' in first);
  const props = hasProps ? /** @type {Record<string, any>} */ (first) : {};
  return { selector, props, children: flatten(hasProps ? rest : [/** @type {Child} */ (first), rest]) };
}

/** @type {(child: Child, into?: (Tree | string)[]) => (Tree | string)[]} */
function flatten(child, into = []) {
  if (Array.isArray(child)) for (const one of child) flatten(one, into);
  else if (typeof child === 'number') into.push(String(child));
  else if (child) into.push(child);
  return into;
}

/**
 * Makes `content` the children of `parent`. Elements that stay keep their focus, selection and scroll position.
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  /** @type {Map<string, number>} */
  const seen = new Map();
  const nodes = flatten(content).map((tree) => {
    const kind = typeof tree === 'string' ? '' : `${tree.selector} ${tree.props.key ?? ''}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    const key = `${kind} ${seen.get(kind)}`;
    const node = old.get(key) ?? create(parent, tree);
    old.delete(key);
    update(node, drawn.get(node)?.tree, tree);
    drawn.set(node, { key, tree });
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @type {(parent: Element, tree: Tree | string) => ChildNode} */
function create(parent, tree) {
  if (typeof tree === 'string') return new Text();
  const [tag] = tree.selector.split('.');
  const isDrawing = tag === 'svg' || parent.namespaceURI === SVG;
  const element = isDrawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (tree.props.mounted) queueMicrotask(() => tree.props.mounted(element));
  return element;
}

/** @type {(node: any, before: any, tree: Tree | string) => void} */
function update(node, before, tree) {
  if (tree === before) return;
  if (typeof tree === 'string') return void (node.data = tree);
  const classes = [...tree.selector.split('.').slice(1), tree.props.class ?? ''].join(' ').trim();
  if (classes !== (node.getAttribute('class') ?? '')) node.setAttribute('class', classes);
  // A select can only take the value of an option that it has.
  patch(node, tree.children);
  for (const name of Object.keys({ ...before?.props, ...tree.props })) {
    const value = tree.props[name];
    if (value !== (LIVE.has(name) ? node[name] : before?.props[name])) setProp(node, name, value);
  }
}

/** @type {(element: any, name: string, value: any) => void} */
function setProp(element, name, value) {
  if (name === 'key' || name === 'class' || name === 'mounted') return;
  if (name === 'style') for (const key in value) element.style.setProperty(key, value[key]);
  else if (name.startsWith('on') || LIVE.has(name)) element[name] = value ?? null;
  else if (typeof value === 'boolean' && !name.startsWith('aria-')) element.toggleAttribute(name, value);
  else if (value === null || value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, value);
}
