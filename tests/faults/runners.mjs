// Jobs that the scripted ACP agent drives, for as long as the faults last. A crash may cost a runner more than a step,
// and its program may hear a message twice, so these are held to less than the other jobs.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { bash, delegate, LEAD, say, scratch, times } from '../support/index.mjs';
import { RUN_CHECKS, sum, textsOf, violations } from './checks.mjs';
import { LEASE_S } from './cluster.mjs';
import { Job } from './load.mjs';
import { noteReply } from './model.mjs';
import { CHILD_MARK, NESTED_CHECKS } from './nesting.mjs';
import { Dice } from './random.mjs';

/** @import { ModelRequest, Reply } from '../support/types.js' */
/** @import { RunEvidence } from './checks.mjs' */
/** @import { Users } from './cluster.mjs' */

/** The first prompt of every such job holds this, after its agent's instructions. */
export const RUNNER_MARK = 'runner-';
const LANES = 3;
const scope = 'runners';

/** @type {Job[]} */
const jobs = [];

/** @type {(seconds: number) => (name: string) => Reply} */
const logging = (seconds) => (name) => bash(`echo ${name} >> log; sleep ${seconds}; echo ${name} ended >> log`);

/** The slow command outlasts a lease, so it would still be running when the next owner starts. */
const TURNS = [
  logging(0),
  logging(0),
  logging(0.1),
  logging(2 * LEASE_S),
  (/** @type {string} */ name) => delegate(CHILD_MARK + name),
];

/** @param {ModelRequest} request */
export async function serveRunner(request) {
  const job = jobs[parseInt(request.prompts[0].split(RUNNER_MARK)[1])];
  const { name, usage } = noteReply(job, request);
  const [dice, isDone] = [new Dice(job.name, name), job.served.length > job.turns.length];
  await delay(dice.below(120));
  return say(name, { ...(isDone ? {} : dice.pick(TURNS)(name)), usage });
}

/** @type {Record<string, (evidence: RunEvidence) => void>} */
const CHECKS = {
  'each invocation ended once': RUN_CHECKS['each invocation ended once'],

  "its result is the model's last word"({ job }) {
    assert.equal(job.run.result, job.served.at(-1)?.name);
  },

  'each accepted steer is in the transcript once, in order, and reached the model'({ job, transcript }) {
    const accepted = job.steers.filter((steer) => steer.accepted).map(({ message }) => message);
    assert.deepEqual(
      textsOf(transcript, 'user').filter((text) => text.includes('steer')),
      accepted,
    );
    const heard = new Set(
      job.served
        .at(-1)
        ?.prompts.join('\n')
        .match(/\S+ steer \d+/g),
    );
    assert.deepEqual([...heard], accepted);
  },

  'no command started twice, or without being stored first'(evidence) {
    const logged = evidence.logged.filter((line) => !line.endsWith(' ended'));
    RUN_CHECKS['no command started twice, or without being stored first']({ ...evidence, logged });
  },

  'no command went on once a later one had started'({ logged }) {
    for (const [at, line] of logged.entries())
      if (line.endsWith(' ended')) assert.equal(line, `${logged[at - 1]} ended`);
  },

  'its usage is exact unless it was disturbed, and then covers the replies that were kept'({ job, run, transcript }) {
    const said = textsOf(transcript, 'assistant').flatMap((text) => text.split('\n'));
    const [kept, served] = [job.served.filter(({ name }) => said.includes(name)), job.served].map((replies) =>
      sum(replies.map(({ usage }) => usage.output)),
    );
    const { output, estimated } = run.usage;
    const wasDisturbed = estimated || textsOf(transcript, 'user').length > 1;
    const [least, most] = [wasDisturbed ? kept : served, estimated ? Infinity : served];
    assert.ok(least <= output && output <= most, `its output is ${output}, of ${kept} kept and ${served} served`);
  },
};

/** @type {Users} Each plays one job after another, in a folder of its own. */
export async function useRunners(cluster, seed, goesOn) {
  /** @type {Map<Job, string>} */
  const folders = new Map();
  await times(LANES, async () => {
    const cwd = scratch({ ...LEAD, log: '' });
    do {
      const job = new Job(seed, jobs.length, RUNNER_MARK, scope);
      jobs.push(job);
      folders.set(job, cwd);
      await job.play(cluster, { runner: 'scripted', model: 'openai-chat/scripted', cwd });
    } while (goesOn());
  });

  const { server } = cluster.nodes[0];
  const problems = [];
  let recoveries = 0;
  for (const [job, cwd] of folders) {
    const log = fs.readFileSync(`${cwd}/log`, 'utf8').split('\n');
    const evidence = {
      job,
      run: await server.refresh(job.run),
      transcript: await server.transcript(job.run),
      children: await server.all(`/runs?scope=${scope}&parent=${job.run.id}`),
      events: await server.history(job.run),
      logged: log.filter((line) => job.served.some(({ name }) => line.split(' ')[0] === name)),
    };
    recoveries += evidence.events.filter(({ type }) => type === 'run.recovered').length;
    const broken = violations({ ...CHECKS, ...NESTED_CHECKS }, evidence);
    problems.push(...broken.map((problem) => `${job.name} (${job.run.id}): ${problem}`));
  }
  return { did: `${jobs.length} runs of a runner, with ${recoveries} recoveries`, problems };
}
