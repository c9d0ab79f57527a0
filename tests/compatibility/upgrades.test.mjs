// Nodes of different versions on one database. What a newer version would store is put there with SQL.
import assert from 'node:assert/strict';
import { restore } from './release.mjs';
import { DAY_S, surroundings } from './surroundings.mjs';
import { assertHas, bash, byPrompt, never, refused, say, script, test, until, world } from '../support/index.mjs';

const quoted = (text) => `'${text.replaceAll("'", "''")}'`;
const bytes = (text) => `convert_to(${quoted(text)}, 'UTF8')`;

/** Makes a change of the stored text in `column`, and returns the function that takes it back. */
async function rewrite(database, [table, column, which], from, to) {
  const replace = async (a, b) => {
    const text = `convert_from(${column}, 'UTF8')`;
    const done = await database.sql(`
      UPDATE ${table} SET ${column} = convert_to(replace(${text}, ${quoted(a)}, ${quoted(b)}), 'UTF8')
      WHERE ${which} AND strpos(${text}, ${quoted(a)}) > 0`);
    assert.notEqual(done, 'UPDATE 0', `nothing holds ${a}`);
  };
  await replace(from, to);
  return () => replace(to, from);
}

/** Posts a letter as a node would. */
const post = (database, run, mail) =>
  database.sql(`
    WITH woken AS (
      UPDATE runs SET mail = nextval('positions'), ready = node_id IS NULL WHERE id = '${run.id}' RETURNING id, mail)
    INSERT INTO letters SELECT id, mail, ${bytes(mail)} FROM woken`);

const journalOf = (run) => ['entries', 'records', `run_id = '${run.id}'`];
const documentOf = ({ id }) => ['documents', 'body', `id = '${id}'`];
const partsOf = ({ id }) => ['document_parts', 'body', `document_id = '${id}'`];

const letter =
  (mail) =>
  async ({ database, run }) => {
    await post(database, run, mail);
    return () => database.sql(`DELETE FROM letters WHERE run_id = '${run.id}' AND mail = ${bytes(mail)}`);
  };
const inJournal = (from, to) => (it) => rewrite(it.database, journalOf(it.run), from, to);
const inRow = (column, from, to) => (it) => rewrite(it.database, ['runs', column, `id = '${it.run.id}'`], from, to);

const NEWER = {
  'a letter': letter('{"rewind":{"to_turn":1}}'),
  'a field of a letter': letter('{"steer":{"message":"Hello.","interrupt":false,"urgency":3}}'),
  'a damaged letter': letter('{"steer":{"mess'),
  'a step': inJournal('"step":"waiting"', '"step":"hibernating"'),
  'a field deep in a step': inJournal('"name":"bash","args"', '"name":"bash","retries":2,"args"'),
  'a field of the setup': inJournal('"context_window"', '"forbids":["network"],"context_window"'),
  'a word in the setup': inJournal('"sandbox":"workspace"', '"sandbox":"container"'),
  'a field of the status': inRow('status', '"turns"', '"rewinds":1,"turns"'),
  'a word in the status': inRow('status', '"kind":"approval"', '"kind":"riddle"'),
  'a kind of run': inRow('head', '"kind":"agent"', '"kind":"hosted"'),
};

const unreadable = (server, run) =>
  until('the run to be left alone', async () => {
    const now = await server.refresh(run);
    return now.health === 'unreadable' && now;
  });

/** One run for each thing of NEWER, which has been approved and is left alone. */
async function withNewerRuns() {
  const base = await world(byPrompt({ Ask: script(bash('true'), say('done')) }), {
    config: { limits: { max_background: 0 } },
  });
  const { server, database, spawn } = base;
  const stream = await server.events();
  const leftAlone = async ([what, change]) => {
    const run = await spawn({ prompt: 'Ask.', ask_tools: ['bash'] });
    const { call_id } = await until('the request', async () => {
      const { phase, pending_calls } = await server.refresh(run);
      return phase === 'waiting' && pending_calls[0];
    });
    const undo = await change({ database, run });
    await post(database, run, JSON.stringify({ answer: { call_id, verdict: { allow: { remember: false } } } }));
    assert.match((await unreadable(server, run)).activity, /needs a newer subagentd|is damaged/, what);
    return { what, run, undo };
  };
  return { ...base, stream, runs: await Promise.all(Object.entries(NEWER).map(leftAlone)) };
}

test('a run with anything unknown is left as it is, harms no other, and goes on where it can be read', async () => {
  const { server, database, addNode, run, runs, stream } = await withNewerRuns();
  const ids = runs.map(({ run }) => `'${run.id}'`).join();
  const stored = () =>
    database.sql(`
      SELECT md5(head || status), (SELECT count(*) FROM entries WHERE run_id = runs.id),
        (SELECT count(*) FROM letters WHERE run_id = runs.id)
      FROM runs WHERE id IN (${ids}) ORDER BY id`);
  const claims = async () => Number(await database.sql(`SELECT max(epoch) FROM runs WHERE id IN (${ids})`));
  const [before, claimsBefore, replay] = [await stored(), await claims(), await server.events('/events?after=0')];

  for (let count = 0; count < 20; count += 1) assertHas(await run(), { outcome: 'completed' });
  const last = await run();
  for (const events of [stream, replay]) await events.first('run.finished', ({ run_id }) => run_id === last.id);
  assert.equal((await server.all('/runs')).filter(({ health }) => health === 'unreadable').length, runs.length);
  await server.all('/notifications');
  assert.equal(await stored(), before);
  assert.ok((await claims()) - claimsBefore < 20, 'a run is claimed with every commit');

  for (const { undo } of runs) await undo();
  await addNode();
  for (const { what, run } of runs) {
    assertHas({ [what]: await server.result(run) }, { [what]: { result: 'done', health: 'ok' } });
  }
});

test('a run with anything unknown can be stopped and purged', async () => {
  const { server, runs } = await withNewerRuns();
  for (const { what, run } of runs) {
    assertHas({ [what]: await server.stop(run) }, { [what]: { outcome: 'cancelled', health: 'ok' } });
    await server.delete(`/runs/${run.id}?purge=true`);
  }
});

test('a run at work that gets an unknown letter shows it, and can be stopped and resumed', async () => {
  const { server, database, spawn, model } = await world(({ prompts }) => (prompts.length > 1 ? say('back') : never()));
  const run = await spawn();
  await model.asked();
  await post(database, run, '"pause"');
  assert.match((await unreadable(server, run)).activity, /a letter to the run .*`pause`/);
  await server.steer(run, 'Still heard.');
  assertHas(await server.stop(run), { outcome: 'cancelled' });
  assertHas(await server.resume(run), { result: 'back' });
  assert.match(model.last.userText, /Still heard\./);
});

test('an ended run with an unknown field can be read, but is not resumed, forked or compacted', async () => {
  const { server, database, run } = await world(script(say('done')));
  const done = await run();
  await rewrite(database, journalOf(done), '"finish"', '"signed":true,"finish"');
  assertHas(await server.result(done), { result: 'done' });
  assert.equal((await server.transcript(done)).length, 2);
  for (const [verb, params] of Object.entries({ resume: { prompt: 'On.' }, fork: { prompt: 'On.' }, compact: {} })) {
    await refused(server.post(`/runs/${done.id}/${verb}`, params), 'unreadable', /step\.replied\.signed/);
  }
});

test('a live run whose journal is damaged ends as lost, since no version could read it', async () => {
  const { server, database, spawn } = await world(script(bash('true')));
  const run = await spawn({ ask_tools: ['bash'] });
  await until('the wait', async () => (await server.refresh(run)).phase === 'waiting');
  await rewrite(database, journalOf(run), '"step":"waiting"', '"step":');
  await server.steer(run, 'Wake up.');
  assertHas(await server.result(run), { outcome: 'lost' });
});

test('a team with an unknown field is shown and not changed, and can be ended', async () => {
  const { server, database, cwd } = await world(byPrompt({}));
  const team = await server.post('/teams', { cwd });
  const route = `/teams/${team.id}`;
  await server.put(`${route}/notes/plan`, { text: 'Think.' });
  await until('the team to rest', async () => (await server.refresh(team)).phase === 'waiting');
  await rewrite(database, partsOf(team), '"key":"plan"', '"key":"plan","pinned":true');

  await refused(server.post(`${route}/tasks`, { title: 'Do it.' }), 'unreadable', /board\.pinned/);
  await refused(server.post(`${route}/members`, { name: 'ann', task: 'Go.' }), 'unreadable');
  await post(database, team, '"nudge"');
  await unreadable(server, team);
  assertHas(await server.all('/teams'), { 0: { active: true, board: { 0: { key: 'plan' } } } });
  assertHas(await server.delete(route), { active: false });
  assert.ok(await database.holds('"pinned":true'));
});

test('a schedule with anything unknown is shown and not fired, holds up no other, and can be deleted', async () => {
  const { server, database, cwd } = await world(byPrompt({}));
  const create = (schedule) => server.post('/schedules', { schedule, spawn: { prompt: 'Tick.', cwd } });
  const changes = [
    ['"since"', '"jitter_s":5,"since"'],
    ['"prompt"', '"source":{"url":"x"},"prompt"'],
    ['"overlap":"skip"', '"overlap":"replace"'],
  ];
  const newer = [];
  for (const [from, to] of changes) {
    const made = await create('1h');
    await rewrite(database, documentOf(made), from, to);
    await rewrite(database, documentOf(made), made.next_run, '2000-01-01T00:00:00.000Z');
    newer.push(made);
  }
  await database.sql('UPDATE documents SET wake_at = now()');
  const plain = await create('+1s');
  await until('the other to fire', async () => (await server.get(`/schedules/${plain.id}`)).last_status === 'success');

  assert.equal((await server.all('/schedules')).length, 4);
  for (const { id } of newer) {
    assertHas(await server.get(`/schedules/${id}`), { run_count: 0, last_error: { code: 'unreadable' } });
    await refused(server.patch(`/schedules/${id}`, { name: 'renamed' }), 'unreadable');
    await refused(server.post(`/schedules/${id}/trigger`), 'unreadable');
    await server.delete(`/schedules/${id}`);
  }
});

/** A database of 0.1.0, and the statement with which one of its nodes renews a lease. */
async function firstRelease() {
  const around = await surroundings(() => say('After.'));
  restore('0.1.0', around, 2 * DAY_S);
  const renew = () =>
    around.database.sql(`
      UPDATE nodes SET seen_at = now(), lease_until = now() + interval '3 s', reaped = false WHERE site = 'elsewhere'
      RETURNING lease_until`);
  return { ...around, renew };
}

test('a database is upgraded only once the leases of 0.1.0 have run out, and then shuts such nodes out', async () => {
  const { server, database, renew } = await firstRelease();
  const [lease] = (await renew()).split('\n');
  await server.start();
  assert.equal(await database.sql(`SELECT installed_on >= '${lease}' FROM _sqlx_migrations WHERE version = 2`), 't');
  await assert.rejects(renew(), /too_old/);
});

test('while a node of 0.1.0 renews its lease, a newer one refuses to start, and says what to do', async () => {
  const { server, database, renew } = await firstRelease();
  await renew();
  const refusal = assert.rejects(server.start(), /Stop every 0\.1\.0 node/);
  await until('the refusal', async () => (await renew()) && !server.program.running);
  await refusal;
  assert.equal(await database.sql('SELECT max(version) FROM _sqlx_migrations'), '1');
});

test('a backup of 0.1.0 can be restored over the database that was upgraded since', async () => {
  const { server, renew } = await firstRelease();
  const exitOf = (...args) => server.cli(args).finished;
  await renew();
  assert.equal(await exitOf('backup', 'old.tar'), 0);
  await server.start();
  await server.delete('/runs/completed?purge=true');
  await server.kill('SIGTERM');
  assert.equal(await exitOf('restore', '--force', 'old.tar'), 0);
  await server.start();
  assertHas(await server.result({ id: 'completed' }), { outcome: 'completed' });
  assertHas(await server.result({ id: 'awaits-approval' }), { outcome: 'lost' });
});
