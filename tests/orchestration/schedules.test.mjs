// Schedules: their times, their runs, their tokens and their events.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { printed, runExample } from '../support/docs.mjs';
import { assertHas, byPrompt, gate, never, refused, say, test, until, world } from '../support/index.mjs';

/** A world in which `create` makes a schedule, and `events` holds those of the default scope. */
async function withSchedules(script = byPrompt({ Hang: never }), options) {
  const base = await world(script, options);
  const { server, cwd } = base;
  const work = (prompt = 'Tick.', more) => ({ spawn: { prompt, cwd, ...more } });
  return {
    ...base,
    work,
    events: await server.events('/events?types=schedule.'),
    create: (schedule, params, client = server) => client.post('/schedules', { schedule, ...work(), ...params }),
    get: ({ id }) => server.get(`/schedules/${id}?all=true`),
    change: ({ id }, params, client = server) => client.patch(`/schedules/${id}`, params),
    trigger: ({ id }, params) => server.post(`/schedules/${id}/trigger`, params),
    runsOf: async ({ id }) => (await server.all(`/runs?all=true&schedule=${id}`)).reverse(),
  };
}

const msBetween = (earlier, later) => Date.parse(later) - Date.parse(earlier);

test('the example in the docs prints what they say', async () => {
  const { server, cwd } = await withSchedules();
  assert.equal(await runExample('schedules', server, cwd), printed('schedules', 'text'));
});

test('a schedule is made, found by id or name, listed, changed and deleted, with an event for each', async () => {
  const { server, create, change, events, work, cwd } = await withSchedules();
  const made = await create('1h', work('Tidy\nthe\u0000logs.'));
  assertHas(made, { name: 'Tidy the logs.', kind: 'interval', timezone: 'UTC', overlap: 'skip', enabled: true });
  assertHas(made, { last_run: null, last_status: null, run_count: 0, notify: null, spawn: { cwd } });
  assert.equal(msBetween(made.created_at, made.next_run), 3_600_000);
  assert.deepEqual(await server.get(`/schedules/${encodeURIComponent(made.name)}`), made);

  const twin = await create('@daily', work('Tidy the logs.'));
  assert.match(twin.name, /^Tidy the logs\. \w+$/);
  assert.deepEqual(await server.all('/schedules', 1), [twin, made]);
  await refused(create('1h', { name: made.name }), 'duplicate_name');
  await refused(create('1h', { name: made.name.toUpperCase() }), 'duplicate_name');
  assert.equal((await server.get(`/schedules/${encodeURIComponent(made.name.toUpperCase())}`)).id, made.id);
  await refused(change(twin, { name: made.name }), 'duplicate_name');
  await create('1h', { name: made.name, scope: 'other' });

  assertHas(await change(made, { schedule: '1h', name: 'tidy' }), { name: 'tidy', next_run: made.next_run });
  assertHas(await change(made, { enabled: false }), { next_run: null });
  assertHas(await change(made, { enabled: true }), { next_run: made.next_run });
  const moved = await change(made, { schedule: '2090-01-01T09:00', timezone: 'asia/tokyo' });
  assertHas(moved, { kind: 'once', timezone: 'Asia/Tokyo', next_run: '2090-01-01T00:00:00.000Z' });
  assertHas(await change(made, { timezone: 'UTC' }), { next_run: '2090-01-01T09:00:00.000Z' });

  await server.rpc('schedules.delete', { schedule_id: 'tidy' });
  await refused(server.get(`/schedules/${made.id}`), 'not_found');
  await events.first('schedule.deleted');
  assert.deepEqual(
    events.list.filter(({ schedule }) => schedule.id === made.id).map(({ type }) => type),
    ['schedule.created', ...Array(5).fill('schedule.updated'), 'schedule.deleted'],
  );
});

test('a bad time or bad work is refused, and changes nothing', async () => {
  const { server, create, change, get, work } = await withSchedules();
  const made = await create('1h');
  const deep = JSON.parse(`${'{"a":'.repeat(120)}1${'}'.repeat(120)}`);
  for (const [params, code, detail] of [
    [{ schedule: 'soonish' }, 'invalid_schedule', /cron pattern/],
    [{ schedule: '0 0 31 4 *' }, 'invalid_schedule', /never fires/],
    [{ schedule: '2001-01-01', enabled: false }, 'invalid_schedule', /in the past/],
    [{ timezone: 'Mars/Olympus' }, 'invalid_schedule', /IANA/],
    [{ name: ' ' }, 'invalid_request', /`name`/],
    [{ notify: 'nobody' }, 'invalid_request', /`notify`/],
    [work('Go.', { agent: 'nobody' }), 'unknown_agent'],
    [work('Go.', { cwd: '/nowhere' }), 'invalid_cwd'],
    [work('Go.', { wait_s: 1 }), 'invalid_request', /`wait_s`/],
    [work('x'.repeat(2 << 20)), 'too_large'],
    [work('Go.', { metadata: deep }), 'too_large'],
  ]) {
    await refused(create('1h', params), code, detail);
    await refused(change(made, params), code, detail);
  }
  await refused(create('1h', { spawn: null }), 'invalid_request', /`spawn`/);
  await refused(server.get('/schedules/preview?schedule=1h&count=0'), 'invalid_request', /`count`/);
  assert.deepEqual(await server.all('/schedules'), [await get(made)]);
  assert.deepEqual(await get(made), made);
  assert.deepEqual(await server.all('/runs'), []);
});

test('on two nodes each time fires once, never early, and without drift', async () => {
  const { create, change, runsOf, events, addNode } = await withSchedules();
  await addNode();
  const made = await create('1s', { overlap: 'allow' });
  await until('four runs', () => events.of('schedule.fired').length >= 4);
  const { run_count } = await change(made, { enabled: false });
  await events.first('schedule.updated');

  const [runs, fired] = [await runsOf(made), events.of('schedule.fired').map(({ schedule }) => schedule)];
  assert.deepEqual([runs.length, fired.length], [run_count, run_count]);
  for (const [at, run] of runs.entries()) {
    const due = (fired[at - 1] ?? made).next_run;
    assertHas(run, { id: fired[at].last_run_id, schedule_id: made.id, background: true });
    assert.ok(msBetween(due, run.created_at) >= 0 && msBetween(due, fired[at].next_run) >= 1000);
    assert.equal(msBetween(made.created_at, due) % 1000, 0);
  }
});

test('the times that pass while no node of its site is up fire as one', async () => {
  const { server, create, addNode } = await withSchedules();
  const elsewhere = await addNode({ config: { cluster: { site: 'there' } } });
  const events = await elsewhere.events('/events?types=schedule.fired');
  const made = await create('2s', { overlap: 'allow' });
  await refused(elsewhere.post(`/schedules/${made.id}/trigger`), 'wrong_site');
  await server.kill();
  const left = await elsewhere.get(`/schedules/${made.id}`);
  await until('two times to pass', () => Date.now() > Date.parse(left.next_run) + 2000);
  assertHas(await elsewhere.get(`/schedules/${made.id}`), { next_run: left.next_run });

  const backAt = Date.now();
  await server.start();
  const { schedule } = await events.first('schedule.fired', (it) => it.schedule.run_count === left.run_count + 1);
  assert.ok(Date.parse(schedule.next_run) > backAt);
});

test('a time is skipped while the last run is live, unless overlap is allowed', async () => {
  const held = gate();
  const { create, change, events } = await withSchedules(held.hold(say('ok')));
  const made = await create('1s');
  assertHas((await events.first('schedule.skipped')).schedule, { run_count: 1, last_status: 'running' });
  await change(made, { overlap: 'allow' });
  await events.first('schedule.fired', ({ schedule }) => schedule.run_count === 2);
  const { run_count } = await change(made, { overlap: 'skip' });
  held.open();
  await events.first('schedule.fired', ({ schedule }) => schedule.run_count > run_count);
});

test('a single time fires once, and can be armed again', async () => {
  const { create, change, events, runsOf } = await withSchedules();
  const made = await create('+1s');
  const { schedule } = await events.first('schedule.finished');
  assertHas(schedule, { kind: 'once', next_run: null, run_count: 1, last_status: 'success' });
  assertHas(await change(made, { name: 'again' }), { next_run: null });
  await change(made, { schedule: '+1s' });
  await events.first('schedule.finished', ({ schedule }) => schedule.run_count === 2);
  assert.equal((await runsOf(made)).length, 2);
});

test('last_status follows the last run, and outlasts its purge', async () => {
  const { server, create, change, get, trigger, work, events } = await withSchedules();
  const made = await create('1h', work('Hang.'));
  const hung = await trigger(made);
  assertHas(await get(made), { last_status: 'running', last_run: hung.created_at, next_run: made.next_run });
  await server.stop(hung);
  assertHas(await get(made), { last_status: 'error', last_error: { code: 'cancelled' } });

  await change(made, { ...work(), enabled: false });
  const run = await server.result(await trigger(made));
  assertHas(await get(made), { last_status: 'success', last_error: null, run_count: 2 });
  await events.first('schedule.finished', ({ schedule }) => schedule.last_run_id === run.id);
  await server.delete(`/runs/${run.id}?purge=true`);
  assertHas(await get(made), { last_status: 'success' });
});

test('work that cannot start at its time is an error with an event, and the schedule goes on', async () => {
  const files = { '.agents/agents/sweeper.md': '---\ndescription: Sweeps\n---\nSweep.' };
  const { create, change, events, work, write, cwd } = await withSchedules(undefined, { files });
  const made = await create('1s', { ...work('Go.', { agent: 'sweeper' }), enabled: false });
  fs.rmSync(`${cwd}/.agents`, { recursive: true });
  await change(made, { enabled: true });
  const { schedule } = await events.first('schedule.failed');
  assertHas(schedule, { last_status: 'error', last_error: { code: 'unknown_agent' }, run_count: 0, enabled: true });
  write(files);
  assertHas((await events.first('schedule.finished')).schedule, { last_status: 'success', last_error: null });
});

test('a repeated create or trigger takes effect once', async () => {
  const { create, trigger, get } = await withSchedules();
  const key = { idempotency_key: 'k' };
  const [made, again] = await Promise.all([create('1h', key), create('1h', key)]);
  assert.equal(again.id, made.id);
  await refused(create('2h', key), 'idempotency_conflict');
  const [run, repeat] = await Promise.all([trigger(made, key), trigger(made, key)]);
  assert.deepEqual([repeat.id, (await get(made)).run_count], [run.id, 1]);
});

test('a schedule belongs to its owner, acts with the token that last changed it, and is disabled with it', async () => {
  const { server, create, change, get, runsOf, work, cwd } = await withSchedules();
  const issue = async (owner, role = 'member') => {
    const { id, token } = await server.post('/tokens', { owner, role, roots: [cwd] });
    return Object.assign(server.as(token), { revoke: () => server.delete(`/tokens/${id}`) });
  };
  const [first, second, bob] = [await issue('ada'), await issue('ada'), await issue('bob')];
  await refused(create('1h', work('Go.', { cwd: '/' }), first), 'forbidden');
  await refused(create('1h', {}, await issue('ada', 'viewer')), 'forbidden');
  const [kept, handedOver] = [await create('1h', {}, first), await create('1s', work('Hang.'), first)];
  await refused(bob.get(`/schedules/${kept.id}?all=true`), 'not_found');
  await refused(second.get(`/schedules/${kept.id}?scope=other`), 'foreign_scope');
  await refused(second.get(`/runs?schedule=${kept.id}&scope=other`), 'foreign_scope');
  assert.deepEqual(await bob.all('/schedules?all=true'), []);

  await change(handedOver, { name: 'taken over' }, second);
  await first.revoke();
  assertHas(await get(kept), { enabled: false, next_run: null });
  const { run_count } = await get(handedOver);
  const run = await until('a run', async () =>
    (await runsOf(handedOver)).find((it, at) => !it.outcome && at >= run_count - 1),
  );
  assert.equal(run.owner, 'ada');
  await second.revoke();
  assertHas(await get(handedOver), { enabled: false, next_run: null });
  assertHas(await server.result(run), { outcome: 'cancelled' });
});

test("an admin who changes or triggers a member's schedule lends it no rights, until its token is revoked", async () => {
  const { server, create, change, trigger, get, work, cwd } = await withSchedules();
  const { id, token } = await server.post('/tokens', { owner: 'ada', roots: [cwd] });
  const made = await create('1h', work('Hang.'), server.as(token));
  await refused(change(made, work('Go.', { cwd: '/' })), 'forbidden');
  await change(made, { name: 'renamed' });
  const run = await trigger(made);
  await server.delete(`/tokens/${id}`);
  assertHas(await get(made), { name: 'renamed', enabled: false });
  assertHas(await server.result(run), { outcome: 'cancelled' });
  assertHas(await change(made, { enabled: true, ...work('Go.', { cwd: '/' }) }), { enabled: true });
});

test('a time has three decimals, even when it is a whole second', async () => {
  const { server, create } = await withSchedules();
  const time = '2099-01-01T00:00:00';
  assertHas(await create(time), { next_run: `${time}.000Z` });
  assertHas(await server.get(`/schedules/preview?schedule=${time}`), { times: [`${time}.000Z`] });
  assert.match((await server.get('/nodes')).items[0].seen_at, /:\d\d\.\d{3}Z$/);
});

test('a schedule starts a workflow, which is checked when it is given', async () => {
  const { server, create, change, get, work, cwd } = await withSchedules();
  const workflow = { script: 'return [args, await agent("Tick.")]', args: 7, cwd };
  await refused(create('1h', { workflow }), 'invalid_request', /either/);
  await refused(create('1h', { spawn: null, workflow: { script: 'return (', cwd } }), 'invalid_script');
  await refused(create('1h', { spawn: null, workflow: { ...workflow, wait_s: 1 } }), 'invalid_request', /wait_s/);

  const made = await create('+1s', { spawn: null, workflow });
  await until('the workflow to end', async () => (await get(made)).last_status === 'success');
  assert.deepEqual((await server.get(`/workflows/${(await get(made)).last_run_id}`)).result, [7, 'ok']);
  assertHas(await change(made, work()), { workflow: null, spawn: { prompt: 'Tick.' } });
});
