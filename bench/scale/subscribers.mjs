// The scenarios about event streams: those that read, and those that do not.
import { afterTest } from '../../tests/support/cleanup.mjs';
import { times, until } from '../../tests/support/wait.mjs';
import { Cluster } from '../support/cluster.mjs';
import { repeat } from '../support/load.mjs';
import { prompts } from '../support/model.mjs';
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

/** @type {Scenario} */
export async function unread({ streams }) {
  const { node, cwd } = await Cluster.start();
  const prompt = prompts.write(3 << 10);
  const latest = async () => (await node.server.get('/runs?limit=1')).items[0];
  /** @type {(route: string, body?: object) => Promise<void>} */
  const leaveUnread = async (route, body) => {
    const stream = await node.open(route, body);
    afterTest(() => stream.destroy());
  };

  await repeat(5, () => node.run(prompt), 1);
  const read = node.memoryMib();
  const follow = async () => {
    await leaveUnread('/runs', { prompt, cwd });
    await until('a run to end', async () => (await latest()).outcome === 'completed');
  };
  await repeat(streams, follow, 1);
  const live = node.memoryMib();
  const { id } = await latest();
  await times(streams, () => leaveUnread(`/runs/${id}/events`));
  // This stream takes its turns at the database behind all of those.
  await node.get(`/runs/${id}/events`);
  const late = node.memoryMib();

  const [count, target] = [counted(streams), 128];
  return [
    {
      measure: `Memory with ${count} unread streams of answers of 3 MiB, against none`,
      value: live,
      baseline: read,
      unit: 'MiB',
    },
    { measure: 'Added by them', value: live - read, unit: 'MiB', target: target + streams / 4 },
    {
      measure: `With ${count} more, of a run that has ended`,
      value: late - read,
      unit: 'MiB',
      target: target + streams / 2,
    },
  ];
}
