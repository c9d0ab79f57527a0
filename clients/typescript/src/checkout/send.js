// Sending what a checkout has beyond its remote.
import fs from 'node:fs/promises';
import path from 'node:path';
import { hasCode } from '../error.js';
import { Git, refusal } from './git.js';

/** @import { Client } from '../index.js' */

const MAX_UPLOAD_BYTES = 4 << 20;
const MAX_PACK_BYTES = 64 << 20;
const SHA1_DIGITS = 40;

/** @type {typeof import('./index.js').sendCheckout} */
export async function sendCheckout(client, folder, { noRemote, signal } = {}) {
  const git = await Git.containing(folder);
  const cwd = (await new Git(folder).text('rev-parse', '--show-prefix')).replace(/\/$/, '');
  const [head, branch] = [await git.head(), await git.branch()];
  if (head.length !== SHA1_DIGITS) throw refusal('invalid_request', 'a repository with SHA-256 ids cannot be sent');
  const remote = noRemote ? undefined : await remoteOf(git, branch);
  const url =
    remote &&
    (await usableUrl(client, await urlOf(await git.text('remote', 'get-url', '--', remote), git.root), signal));
  const listed = await git.text(
    'rev-list',
    '--boundary',
    head,
    '--not',
    ...(remote ? [`--remotes=${remote}`] : []),
    '--',
  );
  // The latest commits that the remote has, as of the last fetch.
  const pushed = listed ? [...(listed.match(/(?<=^-).*/gm) ?? [])] : [head];
  if (!pushed.length && (await git.text('rev-parse', '--is-shallow-repository')) === 'true') {
    throw refusal(
      'invalid_request',
      'all of the history must be sent, and this clone is shallow; run `git fetch --unshallow`',
    );
  }

  const { uncommitted, pack } = await git.withSnapshot(async (now) => {
    const isClean = now.tree === (await git.treeOf(head));
    const uncommitted = isClean
      ? undefined
      : await now.git.anonymous().commit(now.tree, [head], "The user's uncommitted work");
    return { uncommitted, pack: isClean && !listed ? Buffer.of() : await packOf(now.git, uncommitted ?? head, pushed) };
  });
  const uploads = [];
  for (let at = 0; at < pack.length; at += MAX_UPLOAD_BYTES) {
    const data = pack.toString('base64', at, at + MAX_UPLOAD_BYTES);
    uploads.push((await client.call('uploads.create', { data }, { signal })).id);
  }
  return { repo: { url, ref: pushed[0], sent: { head, branch, uncommitted, uploads } }, cwd };
}

/**
 * The name of the remote that `git push` would use, or else of the first.
 * @param {Git} git
 * @param {string | undefined} branch
 */
async function remoteOf(git, branch) {
  const known = (await git.text('remote')).split('\n').filter(Boolean);
  const keys = [branch && `branch.${branch}.pushRemote`, 'remote.pushDefault', branch && `branch.${branch}.remote`];
  const chosen = await Promise.all(keys.map((key) => key && git.answer('config', '--get', key)));
  return [...chosen, 'origin', ...known].find((name) => name && known.includes(name));
}

/**
 * Git also takes a path, a host with no user, and a credential, which is the checkout's own and is left out.
 * @param {string} written
 * @param {string} root
 */
async function urlOf(written, root) {
  const [, scheme, login, rest] = written.match(/^([\w+.-]+):\/\/(?:([^/]*)@)?([^?#]*)/) ?? [];
  if (scheme) return `${scheme}://${scheme === 'ssh' && login ? `${login.split(':')[0]}@` : ''}${rest}`;
  if (!written.split('/')[0].includes(':')) {
    const folder = path.resolve(root, written);
    return `file://${(await fs.realpath(folder).catch(() => folder)).replaceAll(' ', '%20')}`;
  }
  const [, user, host, repository] = written.match(/^([\w.-]+@)?([\w.-]+):([^:]*)$/) ?? [];
  if (!host) throw refusal('invalid_request', "the URL of the checkout's remote cannot be used; pass `noRemote`");
  return user ? written : `ssh://${host}/${repository.replace(/^\/+/, '')}`;
}

/** @type {(client: Client, url: string, signal?: AbortSignal) => Promise<string>} */
async function usableUrl(client, url, signal) {
  const located = await client.call('checkouts.locate', { url }, { signal });
  if (located.url) return located.url;
  throw refusal(
    'forbidden',
    `${url} is under no remote that is shared with this token; \`noRemote\` sends the checkout without it`,
  );
}

/** @type {(git: Git, start: string, pushed: string[]) => Promise<Buffer>} */
async function packOf(git, start, pushed) {
  const input = [start, ...pushed.map((id) => `^${id}`), ''].join('\n');
  try {
    return (await git.run(['pack-objects', '--quiet', '--revs', '--stdout'], { input, maxBytes: MAX_PACK_BYTES }))
      .stdout;
  } catch (error) {
    if (!hasCode(error, 'too_large')) throw error;
    const detail = `the work that is not on a remote takes over ${MAX_PACK_BYTES >> 20} MiB`;
    throw refusal('too_large', `${detail}; push your commits, or have git ignore large files`);
  }
}
