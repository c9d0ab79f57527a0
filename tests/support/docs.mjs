// Runs the examples of the docs as they are printed.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { promisify } from 'node:util';
import { root } from './server.mjs';

/**
 * The first block of this language on a page.
 * @param {string} page
 * @param {string} language
 */
export const printed = (page, language) =>
  fs.readFileSync(`${root}/docs/${page}.md`, 'utf8').split(`\`\`\`${language}\n`)[1].split('```')[0];

/**
 * What a page's first shell block prints, given the `api` helper of the API's page.
 * @param {string} page
 * @param {import('./client.mjs').Client} client
 * @param {string} cwd
 */
export async function runExample(page, { url, token }, cwd) {
  const script = `${printed('api', 'sh').split('\n')[0]}\n${printed(page, 'sh')}`;
  const env = { PATH: process.env.PATH, SUBAGENTD_URL: url, SUBAGENTD_TOKEN: token };
  return (await promisify(execFile)('bash', ['-euo', 'pipefail', '-c', script], { cwd, env })).stdout;
}
