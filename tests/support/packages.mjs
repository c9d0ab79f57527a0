// The clients as their users get them: packed by npm, and installed from the tarball.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { scratch } from './files.mjs';
import { root } from './server.mjs';

/** A copy of `clients/` with nothing installed around it, as in a fresh checkout. */
export function freshClients() {
  const folder = scratch();
  fs.cpSync(path.join(root, 'clients'), folder, { recursive: true });
  return folder;
}

/**
 * Packs a client, and installs it into an empty folder. Resolves to that folder.
 * @param {'typescript' | 'pi'} name
 */
export async function installPacked(name) {
  const [cwd, cache] = [scratch(), scratch()];
  const env = { ...process.env, npm_config_cache: cache, npm_config_offline: 'true' };
  const npm = async (/** @type {string[]} */ ...args) => (await promisify(execFile)('npm', args, { cwd, env })).stdout;
  const tarball = await npm('pack', '--silent', path.join(freshClients(), name));
  await npm('install', '--prefix', cwd, '--no-audit', '--no-fund', `./${tarball.trim()}`);
  return cwd;
}
