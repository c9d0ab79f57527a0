// What is kept of a run after its end, and for how long.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  agentFile,
  assertHas,
  byPrompt,
  call,
  childrenOf,
  delegate,
  LEAD,
  never,
  PATIENCE_S,
  refused,
  say,
  scratchOutsideTmp,
  script,
  test,
  until,
  world,
} from '../support/index.mjs';

const idsOf = async (server, route) => (await server.all(route, 1)).map(({ id }) => id);
const isGone = async (server, run) => (await server.call('GET', `/v1/runs/${run.id}`)).status === 404;

test('eviction takes a run out of lists and leaves a tombstone, from which it can be read and resumed', async () => {
  const { run, server, model } = await world(script(say('plum'), say('pear')));
  const [first, second] = [await run({ name: 'scout' }), await run()];
  const stream = await server.events();
  for (const name of ['@Scout', first.id])
    assertHas(await server.delete(`/runs/${name}`), { id: first.id, evicted: true });
  await stream.first('run.updated', (event) => event.run.evicted);
  assert.deepEqual(await idsOf(server, '/runs'), [second.id]);
  const { id, handle, alias, agent, description, ended_at } = first;
  assertHas((await server.all('/tombstones'))[0], { id, handle, alias, agent, description, ended_at });
  assert.deepEqual(await server.all('/tombstones?scope=other'), []);
  assertHas(await server.result(first), { result: 'plum', evicted: true });
  assert.equal((await server.transcript(first)).length, 2);
  assertHas(await run({ name: 'scout' }), { handle: 'general-purpose-3', alias: 'scout-2' });

  await server.delete(`/runs/${second.id}`);
  assert.deepEqual(await idsOf(server, '/tombstones'), [second.id, first.id]);
  assertHas(await server.resume(first), { result: 'pear', evicted: false, handle, alias });
  assert.deepEqual(model.last.prompts, ['Go.', 'Carry on.']);
  assert.deepEqual(await idsOf(server, '/tombstones'), [second.id]);
  assert.ok((await idsOf(server, '/runs')).includes(first.id));
});

test('a live run can be neither evicted nor purged', async () => {
  const { spawn, server } = await world(never, { config: { limits: { max_background: 1 } } });
  for (const { id } of [await spawn(), await spawn()])
    for (const purge of [false, true]) await refused(server.delete(`/runs/${id}?purge=${purge}`), 'still_running');
});

test('a purge deletes all that is stored of a tree and frees its names, while usage and forks stay', async () => {
  const { spawn, run, server, database } = await world(
    byPrompt({ Top: script(delegate('Child quince.'), say('Done quince.')), Child: say('Leaf quince.') }),
    { files: LEAD },
  );
  const params = { agent: 'lead', name: 'scout', metadata: { fruit: 'quince' }, idempotency_key: 'k' };
  const [top, kept] = [await spawn({ prompt: 'Top quince.', ...params }), await run()];
  await server.result(top);
  const [child] = await childrenOf(server, top);
  const fork = await server.post(`/runs/${top.id}/fork`, { prompt: 'Again.', wait_s: PATIENCE_S });
  const usage = await server.get('/usage?group_by=agent');

  await server.delete(`/runs/${top.id}?purge=true`);
  for (const name of [top.id, child.id, 'scout'])
    for (const part of ['', '/result', '/transcript']) await refused(server.get(`/runs/${name}${part}`), 'not_found');
  assert.deepEqual([await server.all('/tombstones'), await server.all('/notifications')], [[], []]);
  assert.deepEqual(await server.get('/usage?group_by=agent'), usage);
  assertHas(await server.resume(fork), { result: 'Done quince.' });
  const replay = await server.events('/events?after=0');
  await replay.first('run.finished', (event) => event.run.invocation === 2);
  assert.deepEqual([...new Set(replay.list.map(({ run_id }) => run_id))], [kept.id, fork.id, null]);
  assertHas(await replay.first('runs.purged'), { run_ids: [top.id, child.id] });

  assert.ok(await database.holds('quince'));
  await server.delete(`/runs/${fork.id}?purge=true`);
  assert.ok(!(await database.holds('quince')));
  assert.ok(!(await database.holds('"notification"')));
  assertHas(await run({ agent: 'lead', name: 'scout' }), { handle: 'lead', alias: 'scout' });
});

test("purging a child refunds nothing to its parent's budget", async () => {
  const { run, server } = await world(byPrompt({ Go: script(delegate('Child.'), say('done')) }), { files: LEAD });
  const parent = await run({ agent: 'lead', max_tokens: 360 });
  await server.delete(`/runs/${(await childrenOf(server, parent))[0].id}?purge=true`);
  assertHas(await server.refresh(parent), { tree_usage: { total: 360 } });
  await refused(server.resume(parent), 'budget_exhausted');
});

test('ended runs are evicted after evict_after_s, and purged only when purge_after_s is set', async () => {
  const { run, spawn, server, addNode } = await world(byPrompt({ Hang: never }), {
    config: { retention: { evict_after_s: 0.5 } },
  });
  const [live, ended] = [await spawn({ prompt: 'Hang.' }), await run()];
  await until('the eviction', async () => (await server.refresh(ended)).evicted);
  assert.deepEqual([await idsOf(server, '/runs'), await idsOf(server, '/tombstones')], [[live.id], [ended.id]]);
  await addNode({ config: { retention: { purge_after_s: 1 } } });
  await until('the purge', () => isGone(server, ended));
  assert.deepEqual([await idsOf(server, '/runs'), await idsOf(server, '/tombstones')], [[live.id], []]);
});

test('the timers leave the children of a live parent alone, and purge a tree with its root', async () => {
  const { run, spawn, server } = await world(byPrompt({ Top: script(delegate('Child.'), never) }), {
    files: LEAD,
    config: { retention: { evict_after_s: 0.2, purge_after_s: 0.4 } },
  });
  const top = await spawn({ agent: 'lead', prompt: 'Top.' });
  const child = await until('the child', async () => (await childrenOf(server, top)).find(({ outcome }) => outcome));
  const later = await run();
  await until('a later run to be purged', () => isGone(server, later));
  assert.deepEqual(await idsOf(server, `/runs?parent=${top.id}`), [child.id]);
  await server.stop(top);
  await until('the tree to be purged', async () => (await isGone(server, top)) && isGone(server, child));
});

test('with persist_session off, a run cannot be resumed or forked, and eviction purges it', async () => {
  const { run, server } = await world(script(say('plum')));
  const ended = await run({ definition: agentFile('persist_session: false') });
  await refused(server.resume(ended), 'not_resumable');
  await refused(server.post(`/runs/${ended.id}/fork`, { prompt: 'Again.' }), 'not_resumable');
  assertHas(await server.result(ended), { result: 'plum' });
  await server.delete(`/runs/${ended.id}`);
  assert.deepEqual([await isGone(server, ended), await server.all('/tombstones')], [true, []]);
});

test('with output_transcript off, the answer is served, but not the transcript or the raw view', async () => {
  const { run, server } = await world(script(say('plum')));
  const ended = await run({ definition: agentFile('output_transcript: false') });
  const fork = await server.post(`/runs/${ended.id}/fork`, { prompt: 'Again.', wait_s: PATIENCE_S });
  for (const { id } of [ended, fork]) {
    for (const part of ['transcript', 'output?view=raw'])
      await refused(server.get(`/runs/${id}/${part}`), 'forbidden', /output_transcript/);
    assertHas(await server.get(`/runs/${id}/output`), { page: 'plum' });
  }
});

test('session_dir gets the whole transcript at each end, even of an agent that may only read', async () => {
  const { run, server, read } = await world(script(call('ls'), say('né\n日本')));
  const ended = await run({ definition: agentFile('session_dir: logs/agents\nsandbox: read-only') });
  const written = () =>
    read(`logs/agents/${ended.id}.jsonl`)
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
  assert.deepEqual(written(), await server.transcript(ended));
  await server.resume(ended);
  assert.deepEqual(written(), await server.transcript(ended));
});

test('a session_dir that leads out of the workspace, or cannot be made, is a warning and gets nothing', async () => {
  const { run, cwd } = await world(script(say('ok')), { files: { taken: '' } });
  const outside = scratchOutsideTmp();
  fs.symlinkSync(outside, `${cwd}/link`);
  for (const folder of [outside, `../../${outside}`, 'link', 'taken']) {
    const ended = await run({ definition: agentFile(`session_dir: ${folder}`) });
    assertHas(ended, { outcome: 'completed' });
    assert.match(ended.warnings.join(), /session_dir/);
  }
  assert.deepEqual(fs.readdirSync(outside), []);
});
