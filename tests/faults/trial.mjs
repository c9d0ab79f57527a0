// One trial: a load and a series of faults side by side, and then the checks.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { startModel, times, until } from '../support/index.mjs';
import { CLUSTER_CHECKS, RUN_CHECKS, violations } from './checks.mjs';
import { startCluster } from './cluster.mjs';
import { dealFaults, FAULTS, healed } from './faults.mjs';
import { FILES_MARK, serveFiles, useFiles } from './files.mjs';
import { Job, JOB_MARK } from './load.mjs';
import { REPLY_MARK, serve } from './model.mjs';
import { CHILD_MARK, NESTED_CHECKS, serveChild } from './nesting.mjs';
import { Dice } from './random.mjs';
import { REPOSITORY_MARK, serveRepository, useRepositories } from './repositories.mjs';
import { RUNNER_MARK, serveRunner, useRunners } from './runners.mjs';
import { startSchedules } from './schedules.mjs';
import { Subscriber } from './subscriber.mjs';
import { serveStep, STEP_MARK, useWorkflows } from './workflows.mjs';
import { serveMember, TEAM_MARK, useTeams } from './teams.mjs';

/** @import { Cluster } from './cluster.mjs' */

/** The number of jobs under way at once. */
const LANES = 24;

const USERS = [useWorkflows, useTeams, useFiles, useRepositories, useRunners];

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 */
function groupBy(items, keyOf) {
  /** @type {Record<string, T[]>} */
  const groups = {};
  for (const item of items) (groups[keyOf(item)] ??= []).push(item);
  return groups;
}

/** @param {string[]} words */
const tally = (words) =>
  Object.entries(groupBy(words, String))
    .map(([word, all]) => `${all.length} ${word}`)
    .join(', ');

/**
 * Each fault has a share of the jobs, and strikes when a third of them have reached the model; the last third starts
 * then. The next share waits for the cluster to heal, so the load lasts as long as the faults do on any machine.
 * @param {Cluster} cluster
 * @param {Job[]} jobs
 * @param {string[]} faults
 * @param {number} seed
 */
async function play(cluster, jobs, faults, seed) {
  const share = jobs.length / Math.max(1, faults.length);
  const begun = () => jobs.filter(({ served }) => served.length).length;
  let [next, released] = [0, 0];

  const load = times(LANES, async () => {
    for (let job; (job = jobs[next++]);) {
      while (job.number >= released) await cluster.pause();
      await job.play(cluster);
    }
  });

  async function strike() {
    for (const [at, name] of faults.entries()) {
      released = (at + 2 / 3) * share;
      // A slow machine may take long over a share. Only a load that stands still is a failure.
      for (let seen; (seen = begun()) < (at + 1 / 3) * share;)
        await until(`the load before fault ${at}`, () => begun() > seen);
      released = (at + 1) * share;
      await FAULTS[name](cluster, new Dice(seed, 'fault', at));
      await healed(cluster);
    }
    released = Infinity;
  }

  await Promise.all([load, strike()]);
}

/**
 * Has every subscriber read to the end, and returns the stream as a newcomer gets it.
 * @param {Cluster} cluster
 * @param {Subscriber[]} subscribers
 */
async function catchUp(cluster, subscribers) {
  const { server } = cluster.nodes[0];
  const stream = await server.events();
  const last = await server.post('/runs', {
    prompt: 'The end.',
    cwd: cluster.cwd,
    model: 'anthropic/scripted',
    max_turns: 1,
  });
  const { id } = await stream.first('notification', ({ notification }) => notification.runs[0].id === last.id);
  const newcomer = new Subscriber('the newcomer', cluster, [server]);
  for (const subscriber of [newcomer, ...subscribers]) subscriber.stopAt(id);
  await Promise.all([newcomer, ...subscribers].map(({ done }) => done));
  return newcomer.seen;
}

/**
 * @param {Cluster} cluster
 * @param {Job[]} jobs
 * @param {Subscriber[]} subscribers
 */
async function examine(cluster, jobs, subscribers) {
  const { server } = cluster.nodes[0];
  const runs = await server.all('/runs');
  const { usage } = (await server.all('/usage?group_by=scope')).find(({ key }) => key === 'default');
  const replay = await catchUp(cluster, subscribers);
  const log = fs.readFileSync(`${cluster.cwd}/log`, 'utf8').split('\n').filter(Boolean);

  const problems = violations(CLUSTER_CHECKS, { jobs, runs, usage, replay, subscribers });
  const runsById = groupBy(runs, ({ id }) => id);
  const childrenByRun = groupBy(await server.all('/runs?nested=true'), ({ parent_id }) => parent_id);
  const eventsByRun = groupBy(replay, ({ run_id }) => run_id);
  const logByJob = groupBy(log, (line) => line.slice(REPLY_MARK.length).split('.')[0]);
  for (const job of jobs) {
    const { id } = job.run;
    const transcript = await server.transcript(job.run);
    const evidence = {
      job,
      run: runsById[id]?.[0],
      transcript,
      children: childrenByRun[id] ?? [],
      events: eventsByRun[id],
      logged: logByJob[job.number] ?? [],
    };
    problems.push(
      ...violations({ ...RUN_CHECKS, ...NESTED_CHECKS }, evidence).map((problem) => `${job.name} (${id}): ${problem}`),
    );
  }
  return { problems, replay, log };
}

/**
 * The seed decides what each job does and which faults strike where. Their timing is the machine's.
 * @param {{ runs: number, faults: number, seed: number }} options
 * @param {(line: string) => void} report
 */
export async function trial({ runs, faults, seed }, report) {
  const jobs = Array.from({ length: runs }, (_, number) => new Job(seed, number));
  const model = await startModel(
    (request) => {
      if (request.prompts[0].startsWith(CHILD_MARK)) return serveChild(request);
      if (request.prompts[0].startsWith(STEP_MARK)) return serveStep(request);
      if (request.prompts[0].startsWith(TEAM_MARK)) return serveMember(request);
      if (request.prompts[0].startsWith(FILES_MARK)) return serveFiles(request);
      if (request.prompts[0].startsWith(REPOSITORY_MARK)) return serveRepository(request);
      if (request.prompts[0].includes(RUNNER_MARK)) return serveRunner(request);
      const job = jobs[Number(request.prompts[0].slice(JOB_MARK.length))];
      return job ? serve(job, request) : { text: 'The end.' };
    },
    { record: false },
  );
  const cluster = await startCluster(model.baseUrl);
  const servers = cluster.nodes.map(({ server }) => server);
  const subscribers = [
    ...servers.map((server) => new Subscriber(`the subscriber of ${server.url}`, cluster, [server])),
    new Subscriber('the roaming subscriber', cluster, servers, 300),
  ];
  const dealt = dealFaults(faults, new Dice(seed, 'faults'));
  report(`seed ${seed}: ${runs} runs, ${faults} faults (${tally(dealt)})`);

  const examineSchedules = await startSchedules(cluster, seed);
  let goesOn = true;
  const load = Promise.race([play(cluster, jobs, dealt, seed), ...subscribers.map(({ done }) => done)]);
  // Awaited together, so that a user who fails ends the trial at once: a fault may be waiting for that user's runs.
  const [, ...findings] = await Promise.all([
    load.finally(() => (goesOn = false)),
    ...USERS.map((use) => use(cluster, seed, () => goesOn)),
  ]);
  const { problems, replay, log } = await examine(cluster, jobs, subscribers);
  for (const finding of [...findings, await examineSchedules()]) {
    report(finding.did);
    problems.push(...finding.problems);
  }

  report(`ends: ${tally(jobs.flatMap(({ ends }) => ends.map(({ outcome }) => outcome)))}`);
  report(
    `steers: ${tally(jobs.flatMap(({ steers }) => steers.map(({ accepted }) => (accepted ? 'accepted' : 'refused'))))}`,
  );
  report(`${jobs.flatMap(({ served }) => served).length} model calls, ${log.length} commands, ${replay.length} events`);
  const recoveries = replay.filter(({ type }) => type === 'run.recovered').length;
  report(`${recoveries} recoveries, ${jobs.filter(({ repeats }) => repeats).length} jobs repeated a call`);
  assert.ok(!problems.length, [`${problems.length} problems with seed ${seed}:`, ...problems.slice(0, 20)].join('\n'));
  assert.ok(recoveries || faults < Object.keys(FAULTS).length, 'no fault hit a live run, so the trial shows nothing');
}
