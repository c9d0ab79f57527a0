// The scenario about event streams: many that read, and one that does not.
import { afterTest } from '../../tests/support/cleanup.mjs';
import { times } from '../../tests/support/wait.mjs';
import { Cluster } from '../support/cluster.mjs';
import { repeat } from '../support/load.mjs';
import { counted, sum } from '../support/numbers.mjs';
import { Subscriber } from '../support/subscriber.mjs';

/** @import { Figure, Scenario } from './scenario.mjs' */

/**
 * @param {number} count
 * @param {number} runs
 * @returns {Promise<Figure[]>}
 */
async function crowd(count, runs) {
  const cluster = await Cluster.start();
  // One run at a time, so that few events share a write to a socket.
  const load = () => repeat(runs, () => cluster.node.run(), 1);
  await load();
  const alone = await cluster.costOf(load);
  const readers = await times(count, async () => new Subscriber(await cluster.node.open('/events')));
  const watched = await cluster.costOf(async () => {
    await load();
    for (const reader of readers) await reader.answered(runs);
    return runs;
  });
  const deliveries = sum(readers.map(({ events }) => events)) / runs;
  const value = (1000 * (watched.cpuMs - alone.cpuMs)) / deliveries;
  return [
    { measure: `CPU for an event, for each of ${counted(count)} subscribers`, value, unit: 'µs', target: 20 },
    { measure: 'Events that each got for a run', value: deliveries / count, unit: '' },
  ];
}

/**
 * @param {number} runs
 * @returns {Promise<Figure[]>}
 */
async function stalled(runs) {
  const cluster = await Cluster.start();
  const load = async () => ({
    ...(await cluster.costOf(() => repeat(runs, () => cluster.node.run()))),
    mib: cluster.node.memoryMib(),
  });
  await load();
  const before = await load();
  const unread = await cluster.node.open('/events');
  afterTest(() => unread.destroy());
  // The first load fills the socket's buffers, so the second meets a subscriber that takes nothing at all.
  await load();
  const after = await load();
  const beside = 'beside a subscriber that never reads, against none';
  // The targets leave room for noise: the aim is no change.
  return [
    { measure: `Time for a run ${beside}`, value: after.wallMs, baseline: before.wallMs, unit: 'ms', target: 1.1 },
    { measure: `CPU for a run ${beside}`, value: after.cpuMs, baseline: before.cpuMs, unit: 'ms', target: 1.1 },
    { measure: `Memory ${beside}`, value: after.mib, baseline: before.mib, unit: 'MiB', target: 1.1 },
  ];
}

/** @type {Scenario} */
export const subscribers = async ({ subscribers: count, runs }) => [
  ...(await crowd(count, Math.ceil(runs / 20))),
  ...(await stalled(runs)),
];
