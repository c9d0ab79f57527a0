// A long run is shown and continued without reading what its compactions have dropped.
import assert from 'node:assert/strict';
import { assertHas, call, gate, PATIENCE_S, say, SHORT_LEASE, test, until, world } from '../support/index.mjs';

const WINDOW = 16_000;
const TURNS = 40;

test('a snapshot gives what the whole journal gives, and spares reading it', async () => {
  const held = gate();
  let turn = 0;
  const reply = ({ toolNames, prompts, body }) => {
    if (!toolNames.length) return say('The gist.');
    if (prompts.at(-1) === 'Wait.') return held.hold(say('waited'))();
    if (++turn > TURNS) return say('done');
    const usage = { input: JSON.stringify(body).length >> 2 };
    return call('read', { path: turn === 2 ? 'missing' : 'f', offset: turn }, { usage });
  };
  const config = { ...SHORT_LEASE, models: { 'local/scripted': { context_window: WINDOW } } };
  const files = { f: 'A line of a file that is read again and again.\n'.repeat(150) };
  const { run, server, model, database } = await world(reply, { config, files });
  const done = await run();
  const route = `/runs/${done.id}`;
  assert.ok(done.compactions > 2, `${done.compactions} compactions`);
  await until('a snapshot', () => database.sql('SELECT position FROM run_snapshots'));

  const forked = async () => {
    assertHas(await server.post(`${route}/fork`, { prompt: 'Again.', wait_s: PATIENCE_S }), { result: 'done' });
    return model.last.body.messages;
  };
  const fromSnapshot = await forked();
  const junk = "replace(encode(state, 'escape'), 'gist', 'junk')";
  const spoils = [
    "state = 'junk'",
    `version = 'another', state = ${junk}::bytea`,
    `state = replace(${junk}, '"open_calls"', '"unknown":1,"open_calls"')::bytea`,
  ];
  for (const spoil of spoils) {
    await database.sql(`UPDATE run_snapshots SET ${spoil}`);
    assert.deepEqual(await forked(), fromSnapshot);
    await until('a new snapshot', () =>
      database.sql("SELECT 1 FROM run_snapshots WHERE position('junk' IN state) = 0"),
    );
  }

  await database.sql(`
    UPDATE entries SET records = 'garbled' WHERE position =
      (SELECT position FROM entries WHERE run_id = '${done.id}' ORDER BY position OFFSET 1 LIMIT 1)`);
  assertHas((await server.get(`${route}/incidents`)).items, { length: 1, 0: { kind: 'tool_failure', count: 1 } });
  assert.match((await server.get(`${route}/output?view=status`)).text, /1 incident/);
  await server.resume(done, { prompt: 'Wait.', wait_s: null });
  await until('the resume', () => model.last.prompts.at(-1) === 'Wait.');
  await server.restart();
  held.open();
  assertHas(await server.result(done), { result: 'waited', incidents: 1, lifetime_turns: TURNS + 2 });

  await server.delete(`${route}?purge=true`);
  const left = ['run_snapshots', 'run_incidents'].map((table) => `SELECT 1 FROM ${table} WHERE run_id = '${done.id}'`);
  assert.equal(await database.sql(left.join(' UNION ')), '');
});

test('compacting a run that has ended leaves a snapshot', async () => {
  const reply = ({ toolNames, step }) =>
    !toolNames.length ? say('The gist.') : step < 8 ? call('read', { path: 'f', offset: 1 + step }) : say('done');
  const config = { models: { 'local/scripted': { context_window: 200_000 } } };
  const { run, server, database } = await world(reply, { config, files: { f: `${'word '.repeat(8)}\n`.repeat(1000) } });
  const { id } = await run();
  await server.post(`/runs/${id}/compact`);
  await until('a snapshot', () => database.sql("SELECT 1 FROM run_snapshots WHERE position('The gist.' IN state) > 0"));
});
