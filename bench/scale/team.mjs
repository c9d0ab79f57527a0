// The scenario about a team with much unread mail: what a change to it writes.
import { randomBytes } from 'node:crypto';
import { until } from '../../tests/support/wait.mjs';
import { Cluster } from '../support/cluster.mjs';
import { repeat } from '../support/load.mjs';
import { prompts } from '../support/model.mjs';
import { counted } from '../support/numbers.mjs';

/** @import { Scenario } from './scenario.mjs' */

const [MEMBERS, MESSAGE_BYTES, NOTES] = [8, 40_000, 50];

/** @type {Scenario} */
export async function team({ messages }) {
  const { node, model, database, cwd } = await Cluster.start();
  const { server } = node;
  const route = `/teams/${(await server.post('/teams', { cwd })).id}`;
  model.hold();
  await repeat(MEMBERS, (n) => server.post(`${route}/members`, { name: `M${n}`, task: prompts.read(0) }), 1);
  await until('the members to be busy', () => model.held === MEMBERS);

  const walKb = async () => Number(await database.sql("select pg_current_wal_lsn() - '0/0'")) / 1000;
  /** @type {(count: number, change: (index: number) => Promise<unknown>) => Promise<number>} */
  const walKbOf = async (count, change) => {
    const before = await walKb();
    await repeat(count, change, 1);
    return ((await walKb()) - before) / count;
  };
  const notes = () => walKbOf(NOTES, (n) => server.put(`${route}/notes/key`, { text: `Version ${n}` }));
  // Random text does not compress.
  const text = () => randomBytes(0.75 * MESSAGE_BYTES).toString('base64');
  const mail = () =>
    walKbOf(Math.ceil(messages / 2), (n) =>
      server.post(`${route}/messages`, { to: `M${n % MEMBERS}`, message: text() }),
    );
  const [quiet, first, second, busy] = [await notes(), await mail(), await mail(), await notes()];

  const beside = `beside ${counted(messages)} unread messages, against none`;
  return [
    { measure: `WAL for a note ${beside}`, value: busy, baseline: quiet, unit: 'KB', target: 1.5 },
    {
      measure: 'WAL for a message of the second half, against the first',
      value: second,
      baseline: first,
      unit: 'KB',
      target: 1.5,
    },
    { measure: 'The same, against its own size', value: second, baseline: MESSAGE_BYTES / 1000, unit: 'KB' },
  ];
}
