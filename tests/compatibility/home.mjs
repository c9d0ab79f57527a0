// What a node's home holds of its runs, as a list that can be stored as text.
import { isUtf8 } from 'node:buffer';
import fs from 'node:fs';
import path from 'node:path';

/** @typedef {{ name: string, mode: number, text?: string, base64?: string }} Item A folder has no content. */

/** The rest is settings, and caches that a node fills again. */
const KEPT = ['checkpoints', 'worktrees', 'homes'];

/** @type {(home: string, name: string) => Item[]} */
function itemsAt(home, name) {
  const file = path.join(home, name);
  const stats = fs.lstatSync(file);
  const item = { name, mode: stats.mode & 0o777 };
  if (stats.isDirectory()) return [item, ...fs.readdirSync(file).flatMap((it) => itemsAt(home, path.join(name, it)))];
  // They lead from a run's own home to caches.
  if (stats.isSymbolicLink()) return [];
  const content = fs.readFileSync(file);
  return [{ ...item, ...(isUtf8(content) ? { text: String(content) } : { base64: content.toString('base64') }) }];
}

/** @param {string} home */
export const readHome = (home) => KEPT.flatMap((name) => itemsAt(home, name));

/** @type {(home: string, items: Item[]) => void} */
export function fillHome(home, items) {
  for (const { name, mode, text, base64 } of items) {
    const [file, content] = [path.join(home, name), base64 ? Buffer.from(base64, 'base64') : text];
    if (content === undefined) fs.mkdirSync(file, { mode });
    else fs.writeFileSync(file, content, { mode });
  }
}
