// What happens when nothing happens. These intervals are fixed, so this file takes a minute.
import assert from 'node:assert/strict';
import { assertHas, AWAIT_GO, bash, never, PATIENCE_S, script, test, until, world } from '../support/index.mjs';

test('a silent run keeps its stream open with comments, turns quiet, and is ok again when it speaks', async () => {
  const { spawn, server, write } = await world(script(bash(AWAIT_GO), never));
  const run = await spawn();
  const stream = await server.events(`/runs/${run.id}/events`);
  assert.match(stream.headers.get('cache-control'), /no-cache|no-store/);
  assert.equal(stream.headers.get('x-accel-buffering'), 'no');

  const updated = (health) => stream.of('run.updated').some(({ run }) => run.health === health);
  await until('the run to turn quiet', () => updated('quiet'), 60 + PATIENCE_S);
  assertHas(await server.refresh(run), { health: 'quiet', phase: 'running' });
  assert.ok(stream.open && stream.comments >= 3, `${stream.comments} comments`);

  write({ go: '' });
  await until('the run to be ok', async () => (await server.refresh(run)).health === 'ok');
});
