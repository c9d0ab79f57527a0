// Output for models: views, budgets, cursors and incidents.
import assert from 'node:assert/strict';
import {
  agentFile,
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  gate,
  httpError,
  inOrder,
  never,
  refused,
  say,
  script,
  test,
  until,
  world,
} from '../support/index.mjs';

const LONG = Array.from({ length: 2000 }, (_, n) => `${n} né 日本語 🙂\0`).join('\n');
const FAIL = bash('echo broken; exit 9');
const bytes = (text) => Buffer.byteLength(text);
const joined = (pages) => pages.map(({ page }) => page).join('');
const parsed = (lines) =>
  lines
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

/** A world with ways to read a run. */
async function reading(replies, options) {
  const base = await world(replies, options);
  const output = (run, query = {}) => base.server.get(`/runs/${run.id}/output?${new URLSearchParams(query)}`);

  /** Follows `next_cursor` to the end, and checks each page against its budget. */
  async function pages(run, query, budgets = [512, 4000, 701]) {
    const all = [];
    for (let cursor = query.cursor ?? ''; cursor !== null; cursor = all.at(-1).next_cursor) {
      const max_bytes = budgets[all.length % budgets.length];
      const read = await output(run, { ...query, max_bytes, cursor });
      assert.ok(bytes(read.text) <= max_bytes && read.text.includes(read.page), read.text);
      if (read.next_cursor) assert.ok(2 * bytes(read.page) >= max_bytes && read.text.includes(read.next_cursor));
      all.push(read);
    }
    return all;
  }

  async function incidents(run) {
    const items = await base.server.all(`/runs/${run.id}/incidents`, 1);
    return items.map(({ kind, count, active, action_required }) => [kind, count, active, action_required]);
  }
  const reach = (run, activity) =>
    until(activity, async () => (await base.server.refresh(run)).activity?.includes(activity));
  return { ...base, output, pages, incidents, reach };
}

test('pages join to the whole answer, whatever their budgets, and across a resume', async () => {
  const { run, server, output, pages } = await reading(script(say(LONG), say('second')));
  const done = await run();
  assert.equal(joined(await pages(done, {})), LONG);
  const first = await output(done);
  assert.match(first.text, new RegExp(`^${done.id} completed`));
  await server.resume(done);
  const rest = await pages(done, { cursor: first.next_cursor }, [8192]);
  assert.equal(first.page + joined(rest), LONG);
  assert.match(rest[0].text, /resumed since/);
  assertHas(await output(done), { page: 'second', next_cursor: null, change: null });
});

test('each view has a default and a largest budget, and none is below 512', async () => {
  const look = call('ls', { path: 'x'.repeat(150) });
  const { run, output } = await reading(script(...Array(15).fill(look), say(LONG)));
  const done = await run();
  for (const [view, usual, largest] of [
    ['answer', 2, 8],
    ['log', 1, 4],
    ['raw', 16, 64],
  ]) {
    const sizes = [await output(done, { view }), await output(done, { view, max_bytes: 1e9 })].map(({ text }) =>
      bytes(text),
    );
    assert.deepEqual(
      sizes.map((size) => Math.ceil(size / 1024)),
      [usual, largest],
      view,
    );
  }
  await refused(output(done, { max_bytes: 511 }), 'invalid_request', /512/);
  await refused(output(done, { view: 'all' }), 'invalid_request', /view/);
});

test('a live run shows its status and its latest activity, and says not to poll', async () => {
  const { spawn, output, reach } = await reading(script(call('ls'), bash(AWAIT_GO)));
  const live = await spawn({ max_turns: 9 });
  await reach(live, 'until');
  const status = await output(live, { view: 'status' });
  assert.match(status.page, /^local\/scripted, 2\/9 turns, 2 tool uses, 240 tokens, context [\d.]+%, bash until.*$/);
  assert.match((await output(live, { view: 'log' })).page, /^\S+ bash .*until.*\n\S+ ls returned[^]*prompt: Go\.\n$/);
  const answer = await output(live);
  assertHas(answer, { page: '', next_cursor: null });
  assert.match(answer.text, /running[^]*notification will come[^]*no answer yet/);
});

test('the raw view and the log are read exactly once while the journal grows', async () => {
  const turns = [...Array.from({ length: 40 }, (_, at) => call('ls', { limit: 100 + at })), bash(AWAIT_GO), say(LONG)];
  const { spawn, server, output, pages, reach, write, database } = await reading(script(...turns));
  const live = await spawn();
  await reach(live, 'until');
  const log = joined(await pages(live, { view: 'log' }));
  const [rawStart, logStart] = [await output(live, { view: 'raw' }), await output(live, { view: 'log' })];
  write({ go: '' });
  await server.result(live);
  assert.equal(logStart.page + joined(await pages(live, { view: 'log', cursor: logStart.next_cursor })), log);
  assert.equal(log.match(/ls returned/g)?.length, 40);

  const raw = rawStart.page + joined(await pages(live, { view: 'raw', cursor: rawStart.next_cursor }, [513, 30_001]));
  assert.equal(parsed(raw).at(-1).step.ended.result, LONG);
  const stored = await database.sql(`SELECT sum(length(records)) FROM entries WHERE run_id = '${live.id}'`);
  assert.equal(bytes(raw), Number(stored));
});

test('a status cursor tells no change from progress and from failure', async () => {
  const [fail, end] = [gate(), gate()];
  const { spawn, server, output, model } = await reading(
    script(fail.hold(FAIL), end.hold(say('done')), httpError(400)),
  );
  const live = await spawn();
  let cursor = '';
  async function change() {
    const read = await output(live, { cursor });
    cursor = read.status_cursor;
    return read;
  }
  await until('the model call', () => model.requests.length === 1);
  assert.ok((await change()).text.includes(cursor));
  assertHas(await change(), { change: 'none', page: '', text: 'No change: running.' });
  fail.open();
  await until('the failure', async () => (await server.refresh(live)).incidents);
  assertHas(await change(), { change: 'failure' });
  end.open();
  await server.result(live);
  assertHas(await change(), { change: 'content', page: 'done' });
  assertHas(await change(), { change: 'none' });
  await server.resume(live);
  const failed = await change();
  assert.equal(failed.change, 'failure');
  assert.match(failed.text, /^\S+ error[^]*400/);
});

test('a cursor of another run, view or scope, or a garbled one, gives the first page', async () => {
  const { run, output } = await reading(() => say(LONG));
  const [done, other, elsewhere] = [await run(), await run(), await run({ scope: 'other' })];
  const first = await output(done);
  const foreign = [
    await output(other),
    await output(done, { view: 'raw' }),
    await output(elsewhere, { scope: 'other' }),
  ];
  const cursors = foreign.flatMap((read) => [read.next_cursor, read.status_cursor]);
  for (const cursor of [...cursors, first.next_cursor.slice(0, -1), first.next_cursor.replace('p.1', 'p.2'), '🙂.\0']) {
    const read = await output(done, { cursor });
    assert.ok(read.change === 'reset' && read.page.startsWith('0 né'), cursor);
  }
});

test('three failures of one call need action, which every page says, even when the answer claims success', async () => {
  const { run, pages, incidents } = await reading(script(FAIL, bash('exit 1'), FAIL, FAIL, say(LONG.slice(0, 4000))));
  const done = await run();
  assert.deepEqual(await incidents(done), [
    ['tool_failure', 1, true, false],
    ['tool_failure', 3, true, true],
  ]);
  const all = await pages(done, {}, [2048, 512]);
  assert.match(all[0].text, /action_required: 1 incident, 1 more\n- tool_failure x3: bash echo broken/);
  assert.doesNotMatch(all[0].text, /exit 1/);
  for (const { text } of all) assert.match(text, /action_required/);
});

test('a later success clears an incident, which an ended run only counts', async () => {
  const check = bash('test -e fixed');
  const { spawn, server, output, incidents, reach, write } = await reading(
    script(check, check, check, bash(`touch fixed; ${AWAIT_GO}`), check, say('done')),
  );
  const live = await spawn();
  await reach(live, 'touch');
  assert.match((await output(live)).text, /action_required[^]*test -e fixed/);
  write({ go: '' });
  await server.result(live);
  assert.deepEqual(await incidents(live), [['tool_failure', 3, false, false]]);
  const { text } = await output(live);
  assert.match(text, /1 incident, none needs action/);
  assert.doesNotMatch(text, /action_required|test -e|notification/);
});

test('failed model calls and interrupted tools are incidents', async () => {
  const { run, spawn, server, output, incidents, reach } = await reading(
    byPrompt({ Flaky: inOrder(httpError(503), httpError(503), say('ok')), Down: httpError(500), Hang: bash(AWAIT_GO) }),
  );
  assert.deepEqual(await incidents(await run({ prompt: 'Flaky' })), [['model_failure', 2, false, false]]);
  assert.deepEqual(await incidents(await run({ prompt: 'Down' })), [['model_failure', 5, true, true]]);
  const stopped = await spawn({ prompt: 'Hang' });
  await reach(stopped, 'until');
  await server.stop(stopped);
  assert.deepEqual(await incidents(stopped), [['tool_interrupted', 1, true, true]]);
  assert.match((await output(stopped)).text, /cancelled[^]*action_required[^]*tool_interrupted[^]*no answer/);
});

test('a run that waits for the client says for what', async () => {
  const { spawn, server, output } = await reading(script(bash('true')));
  const live = await spawn({ ask_tools: ['bash'] });
  const { call_id } = await until('an approval', async () => (await server.refresh(live)).pending_calls[0]);
  assert.match((await output(live)).text, new RegExp(`approval of bash \\(${call_id}\\)`));
});

test('reading through the API consumes nothing, and still works after eviction', async () => {
  const { spawn, server, output } = await reading(() => say('ok'));
  const done = await server.result(await spawn());
  assert.deepEqual((await server.rpc('runs.output', { run: `@${done.handle}` })).result, await output(done));
  assert.equal((await server.refresh(done)).consumed, false);
  assert.equal((await server.get('/notifications')).items[0].runs[0].id, done.id);
  await server.delete(`/runs/${done.id}`);
  assert.equal((await output(done)).page, 'ok');
});

test('`output_transcript: false` withholds the raw view', async () => {
  const files = { '.pi/agents/quiet.md': agentFile('output_transcript: false') };
  const { run, output } = await reading(() => say('ok'), { files });
  const done = await run({ agent: 'quiet' });
  await refused(output(done, { view: 'raw' }), 'forbidden', /output_transcript/);
  assert.equal((await output(done)).page, 'ok');
});

test('a journal that cannot be read is reported as a gap, and its raw view is still served', async () => {
  const { run, output, database } = await reading(script(FAIL, say('ok')));
  const done = await run();
  await database.sql(`
    UPDATE entries SET records = E'garbled\\n'::bytea
    WHERE position = (SELECT position FROM entries WHERE run_id = '${done.id}' ORDER BY position OFFSET 1 LIMIT 1)`);
  assert.match((await output(done)).text, /1 incident[^]*\nok$/);
  // As the upgrade from 0.1.0 leaves it.
  await database.sql('UPDATE run_incidents SET incidents = NULL');
  assert.match((await output(done)).text, /Incidents unknown[^]*\nok$/);
  assert.match((await output(done, { view: 'raw' })).page, /^garbled$/m);
});

test('a parent pages through its children in whole rows, with a status cursor', async () => {
  const part = (n) => ({
    name: 'Agent',
    args: { prompt: 'Hang', description: `Part ${n} ${'日'.repeat(20)}`, run_in_background: true },
  });
  const lists = [];
  function boss({ step, results }) {
    if (step === 0) return { calls: Array.from({ length: 6 }, (_, n) => part(n)) };
    if (step > 1) lists.push(results.at(-1));
    if (lists.at(-1)?.startsWith('No change')) return never();
    const cursor = lists.at(-1)?.match(/More: cursor=(\S+)/) ?? lists.at(-1)?.match(/status_cursor=(\S+)/);
    return call('list_subagents', { max_bytes: 512, cursor: cursor?.[1] });
  }
  const files = { '.pi/agents/boss.md': agentFile('allowed_subagents: all') };
  const { spawn } = await reading(byPrompt({ Hang: never }, boss), { files });
  await spawn({ agent: 'boss' });
  await until('a list that has not changed', () => lists.at(-1)?.startsWith('No change'));
  assert.ok(lists.every((text) => bytes(text) <= 512));
  const round = lists.slice(0, lists.findIndex((text) => !text.includes('More:')) + 1);
  assert.ok(round.length > 1);
  assert.deepEqual(
    round
      .join('')
      .match(/(?<=Part )\d(?= 日{20}\n)/g)
      ?.sort(),
    [...'012345'],
  );
});
