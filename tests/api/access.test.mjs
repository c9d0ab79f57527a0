// Tokens, owners, roles and roots.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { assertHas, byPrompt, never, refused, scratch, test, until, world } from '../support/index.mjs';

/** A world in which `issue` makes a token, and returns a client that has it. */
async function withTokens(options) {
  const base = await world(byPrompt({ Hang: never }), options);
  async function issue(owner, role = 'member', roots = [base.cwd]) {
    const { id, token } = await base.server.post('/tokens', { owner, role, roots });
    const client = base.server.as(token);
    return Object.assign(client, {
      id,
      spawn: (params) => client.post('/runs', { prompt: 'Go.', cwd: base.cwd, ...params }),
    });
  }
  return { ...base, issue };
}

const READS = ['', '/result', '/transcript', '/events'];

test('a token is shown once, and is neither stored nor logged', async () => {
  const { issue, server, database, cwd } = await withTokens();
  const ada = await issue('ada');
  await ada.result(await ada.spawn());
  const listed = await server.all('/tokens');
  assertHas(
    listed.find(({ id }) => id === ada.id),
    { owner: 'ada', role: 'member', roots: [cwd], revoked_at: null },
  );
  for (const token of [ada.token, server.token]) {
    assert.ok(!(JSON.stringify(listed) + server.log).includes(token));
    assert.ok(!(await database.holds(token)));
  }
  await refused(server.as(`${ada.token}x`).get('/runs'), 'unauthenticated');
});

test("to a member, another owner's run does not exist", async () => {
  const { issue } = await withTokens();
  const [ada, bob] = [await issue('ada'), await issue('bob')];
  const live = await bob.events('/events?all=true');
  const hers = await ada.result(await ada.spawn());
  for (const route of [hers.id, hers.handle]) {
    for (const part of READS) await refused(bob.get(`/runs/${route}${part}?all=true`), 'not_found');
  }
  for (const act of [() => bob.steer(hers, 'left'), () => bob.stop(hers), () => bob.resume(hers)])
    await refused(act(), 'not_found');
  for (const list of ['/runs?all=true', '/usage?all=true']) assert.deepEqual((await bob.get(list)).items, []);
  await refused(bob.get('/runs?owner=ada'), 'forbidden');
  await refused(bob.spawn({ owner: 'ada' }), 'forbidden');

  const his = await bob.spawn();
  assert.equal(his.handle, hers.handle);
  for (const stream of [live, await bob.events('/events?all=true&after=0')]) {
    await stream.first('run.finished');
    const about = stream.list.flatMap(({ run_id, notification }) => notification?.runs.map(({ id }) => id) ?? run_id);
    assert.deepEqual([...new Set(about)], [his.id]);
  }
});

test("a viewer reads its owner's runs and changes nothing", async () => {
  const { issue } = await withTokens();
  const [ada, viewer] = [await issue('ada'), await issue('ada', 'viewer')];
  const run = await ada.result(await ada.spawn());
  assert.deepEqual([await viewer.result(run), await viewer.history(run)], [run, await ada.history(run)]);
  for (const act of [
    () => viewer.spawn(),
    () => viewer.steer(run, 'left'),
    () => viewer.stop(run),
    () => viewer.resume(run),
  ])
    await refused(act(), 'forbidden');
  await refused(viewer.events('/runs', {}, { prompt: 'Go.' }), 'forbidden');
  assertHas(await viewer.rpc('runs.stop', { run: run.id }), { error: { data: { code: 'forbidden' } } });
});

test("an admin sees every owner's runs, may act for an owner, and alone manages tokens", async () => {
  const { issue, server, run } = await withTokens();
  const ada = await issue('ada');
  const [hers, forHer] = [await ada.spawn({ prompt: 'Hang.' }), await run({ owner: 'ada' })];
  for (const runs of [
    await ada.all('/runs'),
    await server.all('/runs?owner=ada'),
    await server.all('/runs?all=true'),
  ]) {
    assert.deepEqual(
      runs.map(({ id }) => id),
      [forHer.id, hers.id],
    );
  }
  assertHas(await server.post(`/runs/${hers.id}/stop`, { all: true }), { outcome: 'cancelled' });
  await refused(ada.post('/tokens', { role: 'admin' }), 'forbidden');
  await refused(ada.get('/tokens'), 'forbidden');
  await refused(ada.delete(`/tokens/${ada.id}`), 'forbidden');
});

test('a member works only under its roots, however the path is written', async () => {
  const { issue, cwd } = await withTokens({ files: { 'app/src/keep': '', 'apple/keep': '' } });
  fs.symlinkSync(`${cwd}/apple`, `${cwd}/app/link`);
  const ada = await issue('ada', 'member', [`${cwd}/app`]);
  assertHas(await ada.spawn({ cwd: `${cwd}/app/src/` }), { cwd: `${cwd}/app/src` });
  for (const folder of [cwd, `${cwd}/apple`, `${cwd}/app/../apple`, `${cwd}/app/link`, null])
    await refused(ada.spawn({ cwd: folder }), 'forbidden');
  await refused(ada.get(`/agents?cwd=${cwd}/apple`), 'forbidden');
});

test("a token cannot resume its owner's run outside its own roots", async () => {
  const { issue, cwd } = await withTokens({ files: { 'app/keep': '' } });
  const [wide, narrow] = [await issue('ada'), await issue('ada', 'member', [`${cwd}/app`])];
  await refused(narrow.resume(await wide.result(await wide.spawn())), 'forbidden');
});

test("a member's token needs roots and an owner, and any other is by default its maker's", async () => {
  const { issue, server, cwd } = await withTokens();
  await refused(server.post('/tokens', { roots: [cwd] }), 'invalid_request', /owner/);
  assertHas(await server.post('/tokens', { role: 'viewer' }), { owner: 'admin' });
  await refused(issue('ada', 'member', []), 'forbidden', /roots/);
});

test("the server's roots bind admins too", async () => {
  const allowed = scratch();
  const { run } = await withTokens({ config: { roots: [allowed] } });
  assertHas(await run({ cwd: allowed }), { outcome: 'completed' });
  await refused(run(), 'invalid_cwd', /roots/);
});

test('revoking a token ends its streams and stops its runs on every node, and no others', async () => {
  const { issue, server, addNode, model } = await withTokens({ config: { limits: { max_background: 2 } } });
  const [leaked, kept, other] = [await issue('ada'), await issue('ada'), await addNode()];
  const hang = { prompt: 'Hang.' };
  const [spared, running, queued] = [await kept.spawn(hang), await leaked.spawn(hang), await leaked.spawn(hang)];
  await model.asked(2);
  const streams = [await leaked.events(), await other.as(leaked.token).events(`/runs/${spared.id}/events`)];

  await other.delete(`/tokens/${leaked.id}`);
  await Promise.all(streams.map(({ ended }) => ended));
  for (const node of [server, other]) await refused(node.as(leaked.token).get('/runs'), 'unauthenticated');
  for (const run of [running, queued]) assertHas(await kept.result(run), { outcome: 'cancelled' });
  assertHas(await kept.refresh(spared), { phase: 'running' });
  assert.equal(model.requests.length, 2);
});

test('a token that expires is refused, and its runs and schedules end', async () => {
  const { server, cwd, database } = await world(never);
  for (const bad of [{ expires_at: '2001-01-01T00:00:00Z' }, { expires_at: '2999-01-01T00:00:00Z', expires_in_s: 1 }]) {
    await refused(server.post('/tokens', { role: 'admin', ...bad }), 'invalid_request');
  }
  const { token, expires_at } = await server.post('/tokens', { role: 'admin', expires_in_s: 3600 });
  const headers = { authorization: `Bearer ${token}` };
  assert.equal((await server.post('/tokens', { role: 'admin' }, headers)).expires_at, expires_at);
  const run = await server.post('/runs', { prompt: 'Go.', cwd }, headers);
  const { id } = await server.post('/schedules', { schedule: '1d', spawn: { prompt: 'Go.', cwd } }, headers);
  await database.sql('UPDATE tokens SET expires_at = now()');
  await refused(server.get('/runs', undefined, headers), 'unauthenticated', /has expired/);
  assertHas(await server.result(run), { outcome: 'cancelled', error: { message: 'its token expired' } });
  await until('the schedule to be disabled', async () => !(await server.get(`/schedules/${id}`)).enabled);
});
