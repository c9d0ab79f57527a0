// Runs that start from a URL and are published, for as long as the faults last. No fault may take back their files.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { APIS, bash, say, times } from '../support/index.mjs';
import { violations } from './checks.mjs';
import { isUnanswered } from './cluster.mjs';
import { Dice } from './random.mjs';

/** @import { Json, ModelRequest } from '../support/types.js' */
/** @import { Cluster, Users } from './cluster.mjs' */

/** The prompt of every such run starts with this. */
export const REPOSITORY_MARK = 'repository-';
const EDITS = 6;
const COMMIT = 'git -c user.name=Agent -c user.email=agent@example.com commit -qam Edit';

/** Each command adds a line of its own to the log, and some commit. @param {ModelRequest} request */
export async function serveRepository({ prompts, results }) {
  const dice = new Dice(prompts[0], results.length);
  await delay(dice.below(120));
  if (results.length >= EDITS) return say('Done.');
  const line = `edit-${results.length}`;
  return bash(`echo ${line} >> log; ${dice.chance(30) ? COMMIT : 'true'}; echo added ${line}`);
}

/**
 * @typedef {object} Evidence
 * @property {string[]} lines Those that the run's diff adds.
 * @property {string[]} results What its commands answered.
 * @property {string[]} published The lines on the remote's branch.
 * @property {string[]} pushes The commits to which that branch has been set.
 * @property {Json[]} pulls The pull requests for that branch.
 */

/** @type {Record<string, (evidence: Evidence) => void>} */
const CHECKS = {
  'no edit that the model was told of is lost'({ lines, results }) {
    const told = results.flatMap((text) => /^added (\S+)/.exec(text)?.[1] ?? []);
    assert.deepEqual(
      lines.filter((line) => told.includes(line)),
      told,
    );
  },

  'no edit was made twice, or out of order'({ lines }) {
    assert.deepEqual(lines, [...new Set(lines)].sort());
  },

  'all of it was published'({ lines, published }) {
    assert.deepEqual(published, lines);
  },

  'it was published once'({ pushes, pulls }) {
    assert.deepEqual([pushes.length, pulls.length], [1, 1]);
  },
};

/** @type {Users} Their runs begin on the node that gets wiped, or on any other. */
export async function useRepositories(cluster, seed, goesOn) {
  const [{ url, evidenceOf }, scope] = [cluster.remote, 'repositories'];
  let runs = 0;

  /** @type {(dice: Dice, startsApart: boolean) => Promise<string[]>} */
  async function round(dice, startsApart) {
    const name = `${REPOSITORY_MARK}${runs++}`;
    /** @type {(route: string, params: Json) => Promise<Json>} */
    const post = (route, params) => cluster.insist(dice, (server) => server.post(route, { scope, ...params }));
    const [model, publication] = [`${dice.pick(APIS)}/scripted`, { branch: name, pull_request: {} }];
    const publish = dice.chance(50) ? publication : undefined;
    const spawn = { scope, prompt: name, idempotency_key: name, repo: { url }, model, publish };
    if (startsApart) await cluster.apart.post('/runs', spawn).catch((error) => assert.ok(isUnanswered(error), error));
    let run = await post('/runs', spawn);
    for (;;) {
      while (!run.outcome) run = await cluster.insist(dice, (server) => server.result(run));
      if (run.outcome === 'completed') break;
      assert.equal(run.outcome, 'lost', `${name} failed: ${JSON.stringify(run.error)}`);
      if (!run.worktree) return [];
      run = await post(`/runs/${run.id}/resume`, { prompt: 'Go on.', idempotency_key: `${name} ${run.invocation}` });
    }
    if (!publish) await post(`/runs/${run.id}/publish`, publication);
    const transcript = await cluster.insist(dice, (server) => server.transcript(run));
    const { patch } = await cluster.insist(dice, (server) => server.get(`/runs/${run.id}/diff?scope=${scope}`));
    const results = transcript.filter(({ role }) => role === 'tool').map(({ text }) => text);
    const lines = patch.match(/(?<=^\+)edit-\d+$/gm) ?? [];
    return violations(CHECKS, { lines, results, ...evidenceOf(name) }).map(
      (problem) => `${name} (${run.id}): ${problem}`,
    );
  }

  const found = await times(2, async (number) => {
    const [dice, problems] = [new Dice(seed, 'repositories', number), /** @type {string[]} */ ([])];
    while (goesOn()) problems.push(...(await round(dice, number === 0)));
    return problems;
  });
  return { did: `${runs} runs from a URL, each published`, problems: found.flat() };
}
