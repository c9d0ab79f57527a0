// Finds the server by the command line's rules, and has the command line start it.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

const LOOPBACK = /^(https?:\/\/)?(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(\/|$)/i;

const variable = (/** @type {string} */ name) => process.env[name]?.trim() || undefined;

export function findServer() {
  const chosen = variable('SUBAGENTD_URL');
  // The home's token is not for other machines to see.
  const isHere = !chosen || LOOPBACK.test(chosen);
  const token = variable('SUBAGENTD_TOKEN') ?? (isHere ? readFromHome('token') : undefined);
  if (token) return { url: chosen ?? announcedAddress(), token };
  throw new Error(
    chosen
      ? 'Set SUBAGENTD_TOKEN to a token of the server at SUBAGENTD_URL'
      : `No subagentd server has run in ${home()}. \`subagentd start\` starts one`,
  );
}

/**
 * Starts the home's server unless one answers, or another was chosen. Resolves to what went wrong, if anything did.
 * @param {AbortSignal} signal
 * @returns {Promise<string | undefined>}
 */
export async function startServer(signal) {
  if (variable('SUBAGENTD_URL')) return;
  return new Promise((resolve) => {
    execFile('subagentd', ['start'], { signal }, (error, _, stderr) => {
      const isMissing = error?.code === 'ENOENT';
      const missing =
        'No subagentd server answers, and `subagentd` is not on the PATH. Install it, or set SUBAGENTD_URL';
      resolve(isMissing ? missing : error ? stderr.trim() || error.message : undefined);
    });
  });
}

/** Where the home's latest server listened. One that listens on every address is reached on loopback. */
function announcedAddress() {
  /** @type {string | undefined} */
  const address = JSON.parse(readFromHome('server.json') ?? '{}').listen;
  return address?.replace(/^0\.0\.0\.0:/, '127.0.0.1:').replace(/^\[::\]:/, '[::1]:');
}

/** @param {string} name */
function readFromHome(name) {
  try {
    return readFileSync(join(home(), name), 'utf8').trim() || undefined;
  } catch {
    return undefined;
  }
}

function home() {
  const data =
    process.platform === 'darwin'
      ? join(homedir(), 'Library/Application Support')
      : (variable('XDG_DATA_HOME') ?? join(homedir(), '.local/share'));
  return variable('SUBAGENTD_HOME') ?? join(process.geteuid?.() === 0 ? '/var/lib' : data, 'subagentd');
}
