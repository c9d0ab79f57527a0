// Working from a checkout on another machine than the server's. It needs Node, and git 2.38 or later.
import type { Abortable, Client, Commit, Repo } from '../index.js';

export interface SendOptions extends Abortable {
  /** Send all of the history, for a server that cannot fetch the checkout's remote. */
  noRemote?: boolean;
}

/**
 * Uploads the commits that are not pushed and the work that is not committed, and changes nothing in the checkout.
 * Spread the result into a spawn, a team or a workflow within an hour.
 */
export function sendCheckout(
  client: Client,
  folder: string,
  options?: SendOptions,
): Promise<{ repo: Repo; cwd: string }>;

export interface MergeOptions extends Abortable {
  /** The branch that is checked out now, if that is not the one that was sent. */
  into?: string;
  /** Make one commit of all the changes. */
  squash?: boolean;
  /** For that commit, or else for a merge commit. */
  message?: string;
}

/** `commit` is `null` if the changes touch uncommitted work, and so went only into the files. */
export interface Merged extends Commit {
  /** The files that have changed, from the top of the checkout. */
  files: string[];
  /** Files that the run has removed, and that stay since no commit has them. */
  kept: string[];
}

/** Brings the changes of an ended run to the checkout that it started from. On `merge_conflict`, nothing has changed. */
export function mergeIntoCheckout(client: Client, run: string, folder: string, options?: MergeOptions): Promise<Merged>;
