// Several nodes on one Postgres.
import assert from 'node:assert/strict';
import {
  assertHas,
  bash,
  byPrompt,
  call,
  freshDatabase,
  gate,
  inOrder,
  never,
  PATIENCE_S,
  say,
  script,
  Server,
  SHORT_LEASE,
  sleeper,
  stalled,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

const ELSEWHERE = { config: { cluster: { site: 'elsewhere' } } };
const nodesOf = async (server) => (await server.get('/nodes')).items;

test('nodes that start at once on an empty database all come up', async () => {
  const env = { DATABASE_URL: (await freshDatabase()).url };
  const nodes = await times(4, async () => (await Server.prepare({ env })).start());
  assert.equal((await nodesOf(nodes[0])).length, 4);
});

test('the list of nodes says what each one drives, and drops those that leave or die', async () => {
  const { spawn, server, addNode, model } = await world(never, { config: SHORT_LEASE });
  const run = await spawn();
  await model.asked();
  const [leaving, dying] = await times(2, () => addNode(ELSEWHERE));
  const nodes = await nodesOf(server);
  assert.deepEqual(nodes.map(({ site, running }) => `${site}: ${running}`).sort(), [
    'elsewhere: 0',
    'elsewhere: 0',
    'here: 1',
  ]);
  assert.equal(nodes.find(({ running }) => running).id, (await server.refresh(run)).node);
  assert.ok(nodes.every(({ version, seen_at }) => /^\d+\./.test(version) && Date.parse(seen_at)));
  await leaving.kill('SIGTERM');
  assert.equal((await nodesOf(server)).length, 2);
  await dying.kill();
  await until('the dead node to go', async () => (await nodesOf(server)).length === 1);
});

test('any node can watch, steer, interrupt and stop a run, even from another site', async () => {
  const [nap, first] = [sleeper(), gate()];
  const { spawn, addNode, model } = await world(inOrder(first.hold(stalled(say('thinking aloud'))), bash(nap.command)));
  const [run, other] = [await spawn(), await addNode(ELSEWHERE)];
  const stream = await other.events(`/runs/${run.id}/events`);
  await model.asked();
  first.open();
  await until('the deltas', () => stream.deltas() === 'thinking aloud');
  await other.steer(run, 'left');
  await other.steer(run, 'now', { interrupt: true });
  await until('the command', nap.running);
  assert.deepEqual(model.last.prompts, ['Go.', 'left', 'now']);
  assertHas(await other.stop(run), { outcome: 'cancelled' });
  await stream.ended;
  await until('the command to die', () => !nap.running());
});

test('a pool is exact across nodes', async () => {
  const { server, addNode, cwd } = await world(script(call('ls'), say('done')), {
    config: { limits: { max_background: 3 } },
  });
  const nodes = [server, ...(await times(2, () => addNode()))];
  const stream = await server.events('/events?types=run');
  await times(60, (n) => nodes[n % 3].post('/runs', { prompt: 'Go.', cwd }));
  await until('every end', () => stream.of('run.finished').length === 60);
  let [working, most] = [0, 0];
  for (const { type } of stream.stored) {
    working += { 'run.started': 1, 'run.finished': -1 }[type] ?? 0;
    most = Math.max(most, working);
  }
  assert.equal(most, 3);
});

test('work that a full node accepts goes to a node that has room', async () => {
  const { spawn, server, addNode, model } = await world(never, { config: { limits: { max_running: 1 } } });
  await addNode();
  await times(3, () => spawn());
  await model.asked(2);
  assert.deepEqual(
    (await nodesOf(server)).map(({ running }) => running),
    [1, 1],
  );
});

test('only the site that accepted a run drives it, wherever it is resumed', async () => {
  const { run, spawn, server, addNode, cwd } = await world(byPrompt({ Hang: never }), {
    config: { limits: { max_running: 1 } },
  });
  const other = await addNode(ELSEWHERE);
  const done = await run();
  const blocker = await spawn({ prompt: 'Hang.' });
  await other.resume(done, { wait_s: null });
  assertHas(await other.post('/runs', { prompt: 'Go.', cwd, wait_s: PATIENCE_S }), {
    site: 'elsewhere',
    outcome: 'completed',
  });
  assertHas(await other.refresh(done), { phase: 'queued', site: 'here' });
  await server.stop(blocker);
  assertHas(await other.result(done), { invocation: 2, outcome: 'completed', site: 'here' });
});

test('by default each home is a site of its own, across restarts', async () => {
  const { run, server, addNode, cwd } = await world(script(say('ok')), { config: { cluster: undefined } });
  const { site } = await run();
  await server.restart();
  assertHas(await run(), { site });
  assert.notEqual((await (await addNode()).post('/runs', { prompt: 'Go.', cwd })).site, site);
});

test('the lists of nodes, models and usage page like any other', async () => {
  const { run, server, addNode } = await world(script(say('ok')), { config: { models: { 'local/other': {} } } });
  await Promise.all([addNode(), run(), run({ agent: 'Plan' })]);
  const keys = (items) => items.map(({ id, key }) => id ?? key);
  for (const list of ['/nodes', '/models', '/usage?group_by=agent']) {
    const { items } = await server.get(list);
    assert.equal(items.length, 2, list);
    assert.deepEqual(keys(await server.all(list, 1)), keys(items));
  }
});
