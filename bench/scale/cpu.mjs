// Scenarios about a cluster's CPU: with a long queue, with two nodes, and with nothing to do.
import { setTimeout as delay } from 'node:timers/promises';
import { times, until } from '../../tests/support/wait.mjs';
import { Cluster } from '../support/cluster.mjs';
import { repeat } from '../support/load.mjs';
import { prompts } from '../support/model.mjs';
import { counted, sum } from '../support/numbers.mjs';
import { costOf } from '../support/proc.mjs';
import { Subscriber } from '../support/subscriber.mjs';

/** @import { Scenario } from './scenario.mjs' */

/** The default of `limits.max_background`. */
const POOL = 10;
const SHORT_QUEUE = 100;

/**
 * The CPU for each run while a queue of this length drains.
 * @param {Cluster} cluster
 * @param {number} length
 * @param {string} scope
 */
async function drain(cluster, length, scope) {
  const { node, model } = cluster;
  const ends = new Subscriber(await node.open(`/events?scope=${scope}&types=run.finished`));
  const release = model.hold();
  await times(POOL, () => node.spawn({ scope, prompt: prompts.read(0) }));
  await until('the pool to fill', () => model.held === POOL);
  await repeat(length, () => node.spawn({ scope }));
  const { cpuMs } = await cluster.costOf(async () => {
    release();
    await ends.answered(POOL + length);
    return length;
  });
  return cpuMs;
}

/** @type {Scenario} */
export async function queue({ queue: length, runs }) {
  const cluster = await Cluster.start();
  await drain(cluster, SHORT_QUEUE, 'warm-up');
  const short = [];
  while (short.length * SHORT_QUEUE < runs) short.push(await drain(cluster, SHORT_QUEUE, `short-${short.length}`));
  const measure = `CPU for a run from a queue of ${counted(length)}, against ${SHORT_QUEUE}`;
  const value = await drain(cluster, length, 'long');
  return [{ measure, value, baseline: sum(short) / short.length, unit: 'ms', target: 1.5 }];
}

/**
 * The cost of a run when the same clients take turns between this many nodes.
 * @param {number} size
 * @param {number} runs
 */
async function spreadOver(size, runs) {
  const cluster = await Cluster.start();
  while (cluster.nodes.length < size) await cluster.addNode();
  const load = (/** @type {number} */ count) => repeat(count, (index) => cluster.nodes[index % size].run());
  await load(Math.ceil(runs / 10));
  return cluster.costOf(() => load(runs));
}

/** @type {Scenario} */
export async function nodes({ runs }) {
  const [one, two] = [await spreadOver(1, runs), await spreadOver(2, runs)];
  return [
    {
      measure: 'CPU for a run on two nodes, against one',
      value: two.cpuMs,
      baseline: one.cpuMs,
      unit: 'ms',
      target: 1.3,
    },
    { measure: 'Runs a second', value: 1000 / two.wallMs, baseline: 1000 / one.wallMs, unit: '' },
  ];
}

/** @type {Scenario} */
export async function idle({ seconds }) {
  const { node, postgres } = await Cluster.start();
  await repeat(5, () => node.run(), 1);
  await delay(1000);
  const costs = await Promise.all([node, postgres].map(({ pid }) => costOf([pid], () => delay(seconds * 1000, 1))));
  const [server, database] = costs.map(({ cpuMs, wallMs }) => (100 * cpuMs) / wallMs);
  const unit = '% of a core';
  return [
    { measure: 'An idle node', value: server, unit },
    { measure: 'Its Postgres', value: database, unit },
    { measure: 'Both', value: server + database, unit, target: 0.5 },
  ];
}
