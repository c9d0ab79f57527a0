// What must be true when the faults are over, judged only by what clients, the model and the workspace saw.
import assert from 'node:assert/strict';

/** @import { Json } from '../support/types.js' */
/** @import { Job } from './load.mjs' */
/** @import { Served } from './model.mjs' */
/** @import { Seen, Subscriber } from './subscriber.mjs' */

/**
 * @typedef {object} RunEvidence
 * @property {Job} job
 * @property {Json} run As it is listed at the end.
 * @property {Json[]} transcript
 * @property {Seen[]} events
 * @property {string[]} logged The lines that its commands added to the log.
 */

/**
 * @typedef {object} ClusterEvidence
 * @property {Job[]} jobs
 * @property {Json[]} runs
 * @property {Json} usage The report of `GET /usage`.
 * @property {Seen[]} replay
 * @property {Subscriber[]} subscribers
 */

const TOKENS = /** @type {const} */ ({
  input: 'input',
  output: 'output',
  cache_read: 'cacheRead',
  cache_write: 'cacheWrite',
});

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @type {(transcript: Json[], role: string) => string[]} */
export const textsOf = (transcript, role) => transcript.filter((item) => item.role === role).map(({ text }) => text);

/** @type {(evidence: RunEvidence) => Served[]} The replies that the journal kept. */
const keptReplies = ({ job, transcript }) =>
  textsOf(transcript, 'assistant').map(
    (text) => job.served.find(({ name }) => name === text) ?? assert.fail(`the model never said ${text}`),
  );

/** @type {Record<string, (evidence: RunEvidence) => void>} */
export const RUN_CHECKS = {
  'each invocation ended once'({ job, run, events }) {
    const types = events.map(({ type }) => type).filter((type) => type.startsWith('run.'));
    /** @param {string} wanted */
    const count = (wanted) => types.filter((type) => type === wanted).length;
    assert.deepEqual([count('run.created'), count('run.finished'), types.at(-1)], [1, job.ends.length, 'run.finished']);
    assert.deepEqual([run.invocation, run.outcome, run.ended_at], [job.ends.length, 'completed', job.run.ended_at]);
    /** @type {Record<string, boolean>} */
    const explained = { completed: true, cancelled: job.stopped, lost: count('run.recovered') >= 2 };
    for (const { outcome, error } of job.ends) {
      assert.ok(explained[outcome], `it ended as ${outcome}: ${JSON.stringify(error)}`);
    }
  },

  'the journal is one conversation, and a crash cost one step'(evidence) {
    const kept = keptReplies(evidence);
    const names = kept.map(({ name }) => name);
    for (const [turn, { history }] of kept.entries()) assert.deepEqual(history, names.slice(0, turn));
    for (const { history } of evidence.job.served) assert.deepEqual(history, names.slice(0, history.length));
    assert.deepEqual([evidence.run.lifetime_turns, evidence.job.run.result], [names.length, names.at(-1)]);
  },

  'each accepted steer was seen once, in order, and no refused one'(evidence) {
    const accepted = evidence.job.steers.filter((steer) => steer.accepted).map(({ message }) => message);
    for (const prompts of [keptReplies(evidence).at(-1)?.prompts ?? [], textsOf(evidence.transcript, 'user')]) {
      assert.deepEqual(
        prompts.filter((text) => text.includes('steer')),
        accepted,
      );
    }
  },

  'no command started twice, or without being stored first'({ transcript, events, logged }) {
    assert.deepEqual(logged, [...new Set(logged)]);
    const commands = transcript.flatMap(({ text, calls }) =>
      calls
        .filter((/** @type {Json} */ { tool }) => tool === 'bash')
        .map((/** @type {Json} */ { call_id }) => ({ text, call_id })),
    );
    assert.deepEqual(
      logged.filter((line) => !commands.some(({ text }) => text === line)),
      [],
    );
    assert.ok(logged.length <= events.filter(({ type }) => type === 'run.tool_started').length);
    for (const { text, call_id } of commands) {
      const results = transcript.filter((item) => item.call_id === call_id);
      assert.equal(results.length, 1, `${text} has ${results.length} results`);
      assert.ok(results[0].is_error || logged.includes(text), `${text} succeeded without running`);
    }
  },

  'a model call that no reply was kept of is charged'(evidence) {
    const { job, run } = evidence;
    const kept = keptReplies(evidence);
    // The answer to a call that a stop or a steer dropped may have come too late to cost anything.
    if (job.served.length === kept.length || job.stopped || job.interrupted) return;
    assert.ok(run.usage.input > sum(kept.map(({ usage }) => usage.input)), `${job.served.length} calls were served`);
  },

  "its usage is that of its journal's replies, and no more than the model served"(evidence) {
    const { job, run, events } = evidence;
    // A call that is dropped half read is paid for too, at an estimate if its usage had not come yet.
    // So is one that a crash may have cut off, even if it never reached the model.
    const crashed = events.some(({ type }) => type === 'run.recovered') || job.stopped;
    const mayHaveDropped =
      (crashed && run.usage.estimated) ||
      (job.served.length > keptReplies(evidence).length && (job.stopped || job.interrupted || run.usage.estimated));
    for (const [field, key] of Object.entries(TOKENS)) {
      const [kept, served] = [keptReplies(evidence), job.served].map((replies) =>
        sum(replies.map(({ usage }) => usage[key])),
      );
      const most = !mayHaveDropped ? kept : run.usage.estimated && !field.startsWith('cache') ? Infinity : served;
      assert.ok(
        kept <= run.usage[field] && run.usage[field] <= most,
        `${field} is ${run.usage[field]}, of ${kept} kept and ${served} served`,
      );
    }
  },
};

/** @type {Record<string, (evidence: ClusterEvidence) => void>} */
export const CLUSTER_CHECKS = {
  'each acknowledged spawn made one run, and there are no others'({ jobs, runs }) {
    assert.deepEqual(runs.map(({ id }) => id).sort(), jobs.map(({ run }) => run.id).sort());
  },

  'the usage report is the sum of the runs'({ runs, usage }) {
    for (const field of [...Object.keys(TOKENS), 'total'])
      assert.equal(usage[field], sum(runs.map((run) => run.tree_usage[field])), field);
    const cost = sum(runs.map((run) => run.tree_usage.cost_usd));
    assert.ok(Math.abs(usage.cost_usd - cost) < 1e-6, `$${usage.cost_usd} against $${cost}`);
  },

  'every subscriber saw the same events'({ replay, subscribers }) {
    assert.equal(new Set(replay.map(({ id }) => id)).size, replay.length, 'an id is repeated');
    for (const { name, seen } of subscribers) {
      for (const [at, event] of replay.entries()) {
        if (seen[at]?.digest !== event.digest)
          assert.fail(`${name} saw ${JSON.stringify(seen[at])} for ${JSON.stringify(event)}`);
      }
    }
  },
};

/**
 * What is wrong, a line for each check that fails.
 * @template E
 * @param {Record<string, (evidence: E) => void>} checks
 * @param {E} evidence
 */
export const violations = (checks, evidence) =>
  Object.entries(checks).flatMap(([promise, check]) => {
    try {
      check(evidence);
      return [];
    } catch (error) {
      return [`"${promise}" is broken: ${error instanceof Error ? error.message : error}`];
    }
  });
