// Scratch folders, and what goes into them.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterTest } from './cleanup.mjs';

/** @typedef {Record<string, string | Uint8Array>} Files Contents by relative path. */

/**
 * @param {string} folder
 * @param {Files} files
 */
export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(folder, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, content);
  }
}

/**
 * A new folder that holds `files`. Other users may enter it, as Postgres must when root runs the tests.
 * @param {Files} files
 */
export function scratch(files = {}, parent = os.tmpdir(), defer = afterTest) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(parent, 'subagentd-test-')));
  defer(() => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  fs.chmodSync(folder, 0o755);
  writeFiles(folder, files);
  return folder;
}

/**
 * A scratch folder that a sandboxed tool may not write, which rules out the temporary folders.
 * @param {Files} files
 */
export const scratchOutsideTmp = (files = {}) => scratch(files, os.homedir());

/** A picture of one pixel, in base64. */
export const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

export const agentFile = (header = '', body = 'You help.') =>
  `---\ndescription: A test agent\n${header}\n---\n${body}\n`;

/**
 * Runs git, deaf to the settings of whoever runs the tests.
 * @param {string} cwd
 * @param {string[]} args
 */
export function git(cwd, ...args) {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  return execFileSync('git', args, { cwd, env, encoding: 'utf8', stdio: 'pipe' }).trim();
}

/**
 * Makes `cwd` a repository with one commit on `main`.
 * @param {string} cwd
 */
export function commitAll(cwd) {
  git(cwd, 'init', '-q', '-b', 'main');
  git(cwd, 'config', 'user.name', 'Test');
  git(cwd, 'config', 'user.email', 'test@example.com');
  git(cwd, 'add', '.');
  git(cwd, 'commit', '-q', '--allow-empty', '-m', 'Start');
}
