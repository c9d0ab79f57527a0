// The nested part of the load: turns that start children, what those say, and what their parents must have heard.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { call, count, delegate, inBackground, say, together } from '../support/index.mjs';
import { Dice } from './random.mjs';

/** @import { Json, ModelRequest, Reply } from '../support/types.js' */
/** @import { RunEvidence } from './checks.mjs' */

/** The prompt of every child starts with this. */
export const CHILD_MARK = 'child of ';

/** @param {string} prompt */
const answerTo = (prompt) => `<answer to ${prompt}>`;

/** @type {Record<string, (name: string) => Reply>} */
export const NESTED_TURNS = {
  child: (name) => delegate(`${CHILD_MARK}${name}`),
  children: (name) => together(inBackground(`${CHILD_MARK}${name}a`), delegate(`${CHILD_MARK}${name}b`)),
};

/**
 * @param {ModelRequest} request
 * @returns {Promise<Reply>}
 */
export async function serveChild({ prompts: [prompt], step }) {
  const dice = new Dice(prompt, step);
  await delay(dice.below(200));
  return step === 0 && dice.chance(30) ? call('ls') : say(answerTo(prompt));
}

/** @type {Record<string, (evidence: RunEvidence & { children: Json[] }) => void>} */
export const NESTED_CHECKS = {
  'each Agent call made one child, or failed and made at most one'({ transcript, children }) {
    const calls = transcript.flatMap(({ calls }) => calls).filter(({ tool }) => tool === 'Agent');
    const madeBy = children.map(({ parent_call_id }) => parent_call_id);
    const failed = (/** @type {string} */ id) => transcript.find(({ call_id }) => call_id === id).is_error;
    const expected = calls.map(({ call_id }) => call_id).filter((id) => madeBy.includes(id) || !failed(id));
    assert.deepEqual(madeBy.sort(), expected.sort());
  },

  "each child ended before its parent, which was told of that and of the child's answer once"(evidence) {
    const { job, run, transcript, children } = evidence;
    const told = transcript.map(({ text }) => text).join('\n');
    for (const { id, agent, outcome, description, ended_at } of children) {
      assert.ok(outcome && ended_at <= run.ended_at, `${id} outlived its parent`);
      assert.ok(outcome !== 'cancelled' || job.ends.length > 1, `${id} was stopped for no reason`);
      assert.equal(count(told, `${id} (${agent}) ended`), 1, `the end of ${id}, as ${outcome}`);
      if (outcome === 'completed') assert.equal(count(told, answerTo(description)), 1, `the answer of ${id}`);
    }
  },

  "a tree's usage is the sum of its runs'"({ run, children }) {
    const total = children.reduce((sum, { usage }) => sum + usage.total, run.usage.total);
    assert.equal(run.tree_usage.total, total);
  },
};
