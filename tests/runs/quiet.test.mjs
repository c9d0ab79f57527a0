// What happens when nothing happens.
import assert from 'node:assert/strict';
import { assertHas, AWAIT_GO, bash, never, script, test, until, world } from '../support/index.mjs';

test('a silent run keeps its stream open with comments, turns quiet and stale, and is ok again when it speaks', async () => {
  const config = { intervals: { heartbeat_s: 0.2, quiet_s: 1 } };
  const { spawn, server, write, exists } = await world(script(bash(`touch started; ${AWAIT_GO}`), never), { config });
  const run = await spawn();
  const stream = await server.events(`/runs/${run.id}/events`);
  assert.match(stream.headers.get('cache-control'), /no-cache|no-store/);
  assert.equal(stream.headers.get('x-accel-buffering'), 'no');

  const healths = () => stream.of('run.updated').map(({ run }) => run.health);
  await until('the run to turn stale', () => exists('started') && healths().at(-1) === 'stale');
  assert.ok(healths().includes('quiet'), `${healths()}`);
  assertHas(await server.refresh(run), { health: 'stale', phase: 'running' });
  assert.ok(stream.open && stream.comments >= 3, `${stream.comments} comments`);

  const silent = healths().length;
  write({ go: '' });
  await until('the run to be ok', () => healths().slice(silent).includes('ok'));
});
