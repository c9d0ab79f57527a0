// A node keeps its lease while something holds up its writes.
import assert from 'node:assert/strict';
import { assertHas, AWAIT_GO, bash, Program, say, script, SHORT_LEASE, test, until, world } from '../support/index.mjs';

const LOCK = "SELECT pg_advisory_lock(hashtext('subagentd'), 'runs'::regclass::integer), 'locked';\n";

test("a write that holds the cluster's lock for longer than the lease kills no command and moves no run", async () => {
  const replies = script(bash(`touch started; ${AWAIT_GO}; echo survived`), ({ results }) => say(results[0]));
  const { spawn, server, addNode, database, write, exists } = await world(replies, { config: SHORT_LEASE });
  const run = await spawn();
  await until('the command', () => exists('started'));
  await addNode();

  const holder = new Program(database.postgres.program('psql'), [database.url, '-X'], { input: null, env: {} });
  holder.child.stdin.write(LOCK);
  await until('the lock', () => holder.stdout.includes('locked'));
  const HELD_UP = "SELECT bool_and(seen_at < now() - interval '4 s' AND lease_until > now()) FROM nodes";
  await until('a whole lease without a batch', async () => (await database.sql(HELD_UP)) === 't');
  holder.child.stdin.end();

  write({ go: '' });
  assertHas(await server.result(run), { result: 'survived\n' });
  assert.ok(!(await server.history(run)).some(({ type }) => type === 'run.recovered'));
});
