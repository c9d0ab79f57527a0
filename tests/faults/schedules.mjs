// Schedules that fire all through the faults, in a scope of their own, and what must be true of them afterwards.
import assert from 'node:assert/strict';
import { times, until } from '../support/index.mjs';
import { violations } from './checks.mjs';
import { Dice } from './random.mjs';

/** @import { Json } from '../support/types.js' */
/** @import { Cluster } from './cluster.mjs' */

const scope = 'clock';
const EVERY_MS = 2000;
const SINGLE_TIMES = 4;

/**
 * @typedef {object} Evidence
 * @property {Json} schedule As it is at the end.
 * @property {Json[]} events Its own, oldest first.
 * @property {Json[]} runs Oldest first.
 */

/** @type {Record<string, (evidence: Evidence) => void>} */
const CHECKS = {
  'each firing made one run, and there are no others'({ schedule, events, runs }) {
    assert.deepEqual(
      runs.map(({ id }) => id),
      events.filter(({ type }) => type === 'schedule.fired').map((event) => event.schedule.last_run_id),
    );
    assert.equal(schedule.run_count, runs.length);
    assert.ok(schedule.kind === 'once' ? runs.length === 1 : runs.length > 0, `it fired ${runs.length} times`);
  },

  'each due time fired once, and not early'({ schedule, events }) {
    let due = Date.parse(events[0].schedule.next_run);
    for (const { type, at, schedule: then } of events) {
      assert.notEqual(type, 'schedule.failed', JSON.stringify(then.last_error));
      if (type !== 'schedule.fired' && type !== 'schedule.skipped') continue;
      assert.ok(type === 'schedule.fired' || schedule.overlap === 'skip', 'a time was skipped');
      assert.ok(Date.parse(at) >= due, `it fired at ${at}, before its time`);
      if (schedule.kind === 'once') continue;
      // Only times that had passed as well may have been merged with this one.
      const next = Date.parse(then.next_run);
      assert.ok(next > due && (next - due) % EVERY_MS === 0 && next - EVERY_MS <= Date.parse(at), then.next_run);
      due = next;
    }
  },
};

/**
 * Makes the schedules, and returns the function that ends and examines them.
 * @param {Cluster} cluster
 * @param {number} seed
 */
export async function startSchedules(cluster, seed) {
  const dice = new Dice(seed, 'schedules');
  const { server } = cluster.nodes[0];
  const spawn = { prompt: 'The clock struck.', cwd: cluster.cwd, model: 'anthropic/scripted' };
  /** @type {(schedule: string, overlap?: string) => Promise<Json>} */
  const create = (schedule, overlap) => server.post('/schedules', { scope, schedule, overlap, spawn });
  const repeating = [await create('2s', 'allow'), await create('*/2 * * * * *', 'allow'), await create('2s', 'skip')];
  await times(SINGLE_TIMES, () => create(`+${1 + dice.below(15)}s`));

  return async () => {
    const list = () => server.all(`/schedules?scope=${scope}`);
    await until('the single times', async () => (await list()).every((it) => it.kind !== 'once' || !it.next_run));
    for (const { id } of repeating) await server.patch(`/schedules/${id}`, { scope, enabled: false });
    const stream = await server.events(`/events?scope=${scope}&types=schedule.&after=0`);
    await until('their events', () => stream.of('schedule.updated').length === repeating.length);

    const problems = [];
    for (const schedule of await list()) {
      const runs = (await server.all(`/runs?scope=${scope}&schedule=${schedule.id}`)).reverse();
      const events = stream.list.filter((event) => event.schedule.id === schedule.id);
      problems.push(...violations(CHECKS, { schedule, events, runs }).map((it) => `${schedule.schedule}: ${it}`));
    }
    return { did: `${stream.of('schedule.fired').length} scheduled runs`, problems };
  };
}
