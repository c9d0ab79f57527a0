// Runs whose files are taken or taken back for as long as the faults last: isolated ones are merged, plain ones rewound.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { APIS, bash, call, commitAll, git, say, scratch, times, writeFiles } from '../support/index.mjs';
import { violations } from './checks.mjs';
import { Dice } from './random.mjs';

/** @import { Json, ModelRequest } from '../support/types.js' */
/** @import { Cluster, Users } from './cluster.mjs' */

/** @typedef {Record<string, string>} Contents The text of each file, by its name. */

/**
 * @typedef {object} MergeEvidence
 * @property {string} cwd
 * @property {string} name That of the run, and of the files that it adds.
 * @property {Contents} expected
 * @property {string} before The branch's commit before the merge.
 * @property {string} commit The one that the merge answered with.
 * @property {boolean} squash
 */

/** @typedef {Record<'rewound' | 'undone', { found: Contents, expected: Contents }>} RewindEvidence */

/** The prompt of every such run starts with this. */
export const FILES_MARK = 'files-';
const SUCCESS = /^(Wrote|changed)/;

/** What a run does, in order. Each step can be repeated, and comes with what it makes of the files. @param {string} name */
const stepsOf = (name) => [
  {
    reply: call('write', { path: `${name}.written`, content: name }),
    apply: (/** @type {Contents} */ files) => ({ ...files, [`${name}.written`]: name }),
  },
  {
    reply: bash(`rm -f *.latest; for f in ${name}.latest first last; do printf ${name} > $f; done; echo changed`),
    apply: (/** @type {Contents} */ files) => ({
      ...Object.fromEntries(Object.entries(files).filter(([file]) => !file.endsWith('.latest'))),
      ...Object.fromEntries([`${name}.latest`, 'first', 'last'].map((file) => [file, name])),
    }),
  },
];

/** @type {(files: Contents, name: string, steps?: number) => Contents} */
const afterSteps = (files, name, steps) =>
  stepsOf(name)
    .slice(0, steps)
    .reduce((files, { apply }) => apply(files), files);

/** Repeats each step until it has succeeded. @param {ModelRequest} request */
export async function serveFiles({ prompts, results }) {
  await delay(new Dice(prompts[0], results.length).below(60));
  return stepsOf(prompts[0])[results.filter((text) => SUCCESS.test(text)).length]?.reply ?? say('Done.');
}

/** @type {(cwd: string) => Contents} */
const contentsOf = (cwd) =>
  Object.fromEntries(
    fs
      .readdirSync(cwd)
      .filter((file) => file !== '.git')
      .map((file) => [file, fs.readFileSync(`${cwd}/${file}`, 'utf8')]),
  );

/** @type {Record<string, (evidence: MergeEvidence) => void>} */
const MERGE_CHECKS = {
  'an acknowledged merge is whole'({ cwd, expected, commit }) {
    assert.deepEqual(contentsOf(cwd), expected);
    assert.equal(git(cwd, 'rev-parse', 'main'), commit);
  },

  'it happened once'({ cwd, name, before, squash }) {
    /** @param {string[]} args */
    const commits = (...args) => Number(git(cwd, 'rev-list', '--count', '--full-history', `${before}..main`, ...args));
    assert.equal(commits('--no-merges', '--', `${name}.written`), 1);
    assert.ok(commits('--merges') <= 1);
    if (squash) assert.equal(commits(), 1);
  },

  'the checkout is not left half merged'({ cwd }) {
    assert.equal(git(cwd, 'status', '--porcelain', '--branch'), '## main');
    assert.deepEqual(
      fs.readdirSync(`${cwd}/.git`).filter((file) => /^MERGE_|\.lock$/.test(file)),
      [],
    );
  },
};

/** @type {Record<string, (evidence: RewindEvidence) => void>} */
const REWIND_CHECKS = {
  "a rewind took back the run's later changes, and no others"({ rewound }) {
    assert.deepEqual(rewound.found, rewound.expected);
  },

  'undoing it brought them back'({ undone }) {
    assert.deepEqual(undone.found, undone.expected);
  },
};

/** One user, who has a folder and starts one run at a time in it. */
class User {
  cwd = scratch({ first: '', last: '', own: '' });

  /**
   * @param {Cluster} cluster
   * @param {string} scope
   * @param {Dice} dice
   */
  constructor(cluster, scope, dice) {
    this.cluster = cluster;
    this.scope = scope;
    this.dice = dice;
  }

  /** @type {(route: string, params: Json) => Promise<Json>} */
  post = (route, params) =>
    this.cluster.insist(this.dice, (server) => server.post(route, { scope: this.scope, ...params }));

  /**
   * Starts a run, and resumes it until it has completed.
   * @param {string} name
   * @param {Json} [params]
   */
  async complete(name, params) {
    const model = `${this.dice.pick(APIS)}/scripted`;
    let run = await this.post('/runs', { prompt: name, idempotency_key: name, cwd: this.cwd, model, ...params });
    for (;;) {
      while (!run.outcome) run = await this.cluster.insist(this.dice, (server) => server.result(run));
      if (run.outcome === 'completed') return run;
      assert.equal(run.outcome, 'lost', `${name} failed: ${JSON.stringify(run.error)}`);
      const idempotency_key = `${name} resume ${run.invocation}`;
      run = await this.post(`/runs/${run.id}/resume`, { prompt: 'Go on.', idempotency_key });
    }
  }

  /** @param {string} name */
  async merge(name) {
    const { cwd, dice } = this;
    const run = await this.complete(name, { isolation: 'worktree' });
    if (dice.chance(50)) {
      writeFiles(cwd, { own: name });
      git(cwd, 'commit', '-qam', 'Move on, so that the merge is no fast-forward');
    }
    const [before, expected, squash] = [
      git(cwd, 'rev-parse', 'main'),
      afterSteps(contentsOf(cwd), name),
      dice.chance(50),
    ];
    const { commit } = await this.post(`/runs/${run.id}/merge`, { squash }).catch((error) => {
      // This answers the repeat of a merge whose own answer was lost.
      if (error.code !== 'no_worktree' || !/have been merged/.test(error.message)) throw error;
      return { commit: git(cwd, 'rev-parse', 'main') };
    });
    return violations(MERGE_CHECKS, { cwd, name, expected, before, commit, squash });
  }

  /** @param {string} name */
  async rewind(name) {
    const { cwd, dice } = this;
    const start = { ...contentsOf(cwd), own: name };
    const run = await this.complete(name);
    writeFiles(cwd, { own: name });
    const transcript = await this.cluster.insist(dice, (server) => server.transcript(run));
    const kept = dice.below(2);
    const to_turn = kept && transcript.find(({ role, text }) => role === 'tool' && SUCCESS.test(text)).turn;

    await this.post(`/runs/${run.id}/rewind`, { to_turn });
    const rewound = { found: contentsOf(cwd), expected: afterSteps(start, name, kept) };
    await this.post(`/runs/${run.id}/rewind`, { to_turn: run.lifetime_turns });
    const undone = { found: contentsOf(cwd), expected: afterSteps(start, name) };
    return violations(REWIND_CHECKS, { rewound, undone });
  }
}

/** @type {Users} Some merge, and some rewind. */
export async function useFiles(cluster, seed, goesOn) {
  const counts = { merge: 0, rewind: 0 };
  /** @type {(act: keyof typeof counts, number: number) => Promise<string[]>} */
  async function play(act, number) {
    const user = new User(cluster, act, new Dice(seed, act, number));
    if (act === 'merge') commitAll(user.cwd);
    do {
      const name = `${FILES_MARK}${act}-${counts[act]++}`;
      const problems = await user[act](name);
      // A folder that has gone wrong would fail every later round too.
      if (problems.length) return problems.map((problem) => `${name}: ${problem}`);
    } while (goesOn());
    return [];
  }
  const found = await times(4, (number) => play(number % 2 ? 'merge' : 'rewind', number));
  return { did: `${counts.merge} merges, ${counts.rewind} rewinds`, problems: found.flat() };
}
