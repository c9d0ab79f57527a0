// The user's own git, with their settings and filters.
import { execFile } from 'node:child_process';
import fs from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import { SubagentdError } from '../error.js';

/** No hook runs, and a copy of the index stands alone. A difference in line endings refuses no file. */
const SETTINGS = [
  'core.hooksPath=/dev/null',
  'core.fsmonitor=false',
  'core.splitIndex=false',
  'core.safecrlf=false',
  'gc.auto=0',
];

const ANONYMOUS = {
  GIT_AUTHOR_NAME: 'subagentd',
  GIT_AUTHOR_EMAIL: 'subagentd@localhost',
  GIT_COMMITTER_NAME: 'subagentd',
  GIT_COMMITTER_EMAIL: 'subagentd@localhost',
};

/** @typedef {{ input?: string | Uint8Array, maxBytes?: number, accepts?: number[] }} RunOptions */

/** @type {(code: string, detail: string) => SubagentdError} */
export const refusal = (code, detail) => new SubagentdError({ code, detail });

/** @param {string} why */
export const conflict = (why) => refusal('merge_conflict', `nothing was merged: ${why}`);

export class Git {
  /**
   * @param {string} root
   * @param {Record<string, string>} variables
   */
  constructor(root, variables = { GIT_LITERAL_PATHSPECS: '1' }) {
    this.root = root;
    this.variables = variables;
  }

  /** Git at the top of the checkout that holds `folder`. @param {string} folder */
  static async containing(folder) {
    const root = await new Git(folder).text('rev-parse', '--show-toplevel').catch((error) => {
      throw refusal('not_a_repository', `${folder} is in no git checkout: ${error.message}`);
    });
    return new Git(root);
  }

  /** @param {Record<string, string>} variables */
  with(variables) {
    return new Git(this.root, { ...this.variables, ...variables });
  }

  /** Git that commits as `subagentd`. */
  anonymous() {
    return this.with(ANONYMOUS);
  }

  /**
   * It fails with another exit status than 0 or those that it `accepts`.
   * @param {string[]} args
   * @param {RunOptions} options
   * @returns {Promise<{ status: number, stdout: Buffer }>}
   */
  run(args, { input, maxBytes = Infinity, accepts = [] } = {}) {
    const all = [...SETTINGS.flatMap((setting) => ['-c', setting]), ...args];
    const options = { cwd: this.root, env: { ...process.env, ...this.variables }, maxBuffer: maxBytes };
    return new Promise((resolve, reject) => {
      const child = execFile('git', all, { ...options, encoding: 'buffer' }, (error, stdout, stderr) => {
        if (!error || accepts.includes(Number(error.code ?? NaN)))
          return resolve({ status: Number(error?.code ?? 0), stdout });
        const code = error.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' ? 'too_large' : 'git_failed';
        reject(refusal(code, `git ${args[0]} failed: ${String(stderr).trim() || error.message}`));
      });
      // Git may end without reading its input. Its status says whether that is a failure.
      child.stdin?.on('error', () => {}).end(input);
    });
  }

  /** @param {string[]} args */
  async text(...args) {
    return String((await this.run(args)).stdout).replace(/\n$/, '');
  }

  /** The output of a command that says "no" or "none" with the status 1. @param {string[]} args */
  async answer(...args) {
    const { status, stdout } = await this.run(args, { accepts: [1] });
    return status ? undefined : String(stdout).trim();
  }

  /** The paths that `-z` asked for. @param {string[]} args */
  async paths(...args) {
    return fields((await this.run(args)).stdout);
  }

  /** The commit that `name` stands for, if it is there. @param {string} name */
  resolve(name) {
    return this.answer('rev-parse', '--verify', '--quiet', '--end-of-options', `${name}^{commit}`);
  }

  /** @param {string} name */
  treeOf(name) {
    return this.text('rev-parse', '--verify', '--end-of-options', `${name}^{tree}`);
  }

  /** False too when the repository lacks `ancestor`. @param {string} commit @param {string} ancestor */
  async contains(commit, ancestor) {
    const found = await this.resolve(ancestor);
    return !!found && (await this.answer('merge-base', '--is-ancestor', found, commit)) !== undefined;
  }

  /** @param {string} from @param {string} to */
  changed(from, to) {
    return this.paths('diff-tree', '-r', '-z', '--name-only', from, to, '--');
  }

  /** The files that `to` has and `from` lacks. @param {string} from @param {string} to */
  added(from, to) {
    return this.paths('diff-tree', '-r', '-z', '--name-only', '--diff-filter=A', from, to, '--');
  }

  /** Where git keeps `name`, such as `index`. @param {string} name */
  pathOf(name) {
    return this.text('rev-parse', '--path-format=absolute', '--git-path', name);
  }

  async head() {
    const head = await this.resolve('HEAD');
    if (!head) throw refusal('not_a_repository', 'the repository has no commit yet; make one');
    return head;
  }

  async branch() {
    return (await this.text('branch', '--show-current')) || undefined;
  }

  /**
   * Commits the tree of `files`, and moves no ref.
   * @param {string} files
   * @param {string[]} parents
   * @param {string} message
   */
  async commit(files, parents, message) {
    const args = ['commit-tree', '--no-gpg-sign', await this.treeOf(files), ...parents.flatMap((id) => ['-p', id])];
    return String((await this.run(args, { input: `${message}\n` })).stdout).trim();
  }

  /**
   * Makes in `onto` the changes from `base` to `changed`. The tree has conflict markers unless it `isClean`.
   * @param {string} base
   * @param {string} changed
   * @param {string} onto
   */
  async apply(base, changed, onto) {
    // Git before 2.40 cannot be told the merge base, so both sides are made children of it.
    const git = this.anonymous();
    const parents = [await git.commit(base, [], 'base')];
    const sides = [await git.commit(onto, parents, 'ours'), await git.commit(changed, parents, 'theirs')];
    const args = ['merge-tree', '--write-tree', '-z', '--name-only', '--no-messages', ...sides];
    const { status, stdout } = await this.run(args, { accepts: [1] });
    const [tree, ...conflicts] = fields(stdout);
    return { tree, isClean: !status, conflicts };
  }

  /**
   * Gives `use` the files as they are now, with the untracked ones and without the ignored. The index is only read, and
   * new objects go to a temporary folder, so the repository stays as it is.
   * @template T
   * @param {(snapshot: Snapshot) => Promise<T>} use
   */
  async withSnapshot(use) {
    const scratch = await fs.mkdtemp(path.join(os.tmpdir(), 'subagentd-'));
    try {
      const [own, index, objects] = [await this.pathOf('index'), `${scratch}/index`, `${scratch}/objects`];
      await fs.mkdir(`${objects}/info`, { recursive: true });
      await fs.writeFile(`${objects}/info/alternates`, await this.pathOf('objects'));
      // Git reads a file again if it is no older than the index, since its times then prove nothing.
      if (await entryAt(own)) await fs.cp(own, index, { preserveTimestamps: true });
      const git = this.with({ GIT_INDEX_FILE: index, GIT_OBJECT_DIRECTORY: objects });
      // Git lists an untracked repository as a folder. It would add none of its files, and fail if it has no commit.
      const untracked = await git.paths('ls-files', '-z', '--others', '--exclude-standard');
      const excluded = untracked.filter((it) => it.endsWith('/')).map((it) => `:(exclude,literal)${it}`);
      await git.with({ GIT_LITERAL_PATHSPECS: '0' }).text('add', '--all', '--sparse', '--', '.', ...excluded);
      return await use({ git, tree: await git.text('write-tree'), scratch });
    } finally {
      await fs.rm(scratch, { recursive: true, force: true });
    }
  }
}

/** @typedef {{ git: Git, tree: string, scratch: string }} Snapshot Its git has a copy of the index, with that tree. */

/** @param {string} file */
export const entryAt = (file) => fs.lstat(file).catch(() => undefined);

/** The input that `-z --stdin` takes. @param {string[]} paths */
export const pathList = (paths) => paths.map((it) => `${it}\0`).join('');

/** @type {(paths: string[], others: string[]) => string[]} */
export function among(paths, others) {
  const known = new Set(others);
  return paths.filter((it) => known.has(it));
}

/** @type {(paths: string[], others: string[]) => string[]} */
export function without(paths, others) {
  const known = new Set(others);
  return paths.filter((it) => !known.has(it));
}

/** @param {Buffer} output */
const fields = (output) => String(output).split('\0').filter(Boolean);
