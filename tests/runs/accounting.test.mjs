// What counts against a run's limits: the time in which something worked for it, and every call that may be billed.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  LEAD,
  PRICED,
  SHORT_LEASE,
  assertHas,
  bash,
  byPrompt,
  call,
  childrenOf,
  delegate,
  gate,
  inOrder,
  never,
  parked,
  pendingCall,
  say,
  script,
  sleeper,
  test,
  until,
  world,
} from '../support/index.mjs';

const LIMIT = { max_duration_s: 5 };
const limitToPass = (run) => until('its limit to pass', () => Date.now() > Date.parse(run.created_at) + 6000);

/** Each takes from the only node the means to work, and returns the function that gives them back. */
const OUTAGES = {
  'its node is frozen': ({ server }) => (server.freeze(), () => server.thaw()),
  'Postgres is away': ({ proxy }) => (proxy.cut(), () => proxy.restore()),
};

for (const [cause, begin] of Object.entries(OUTAGES)) {
  test(`the time in which ${cause} counts against no run, be it at work or waiting`, async () => {
    const back = gate();
    const scripts = {
      Lead: script(delegate('Work.'), say('done')),
      Work: script(back.hold(bash('true')), say('done')),
      Ask: script(call('editor', {}), say('done')),
      Hang: never,
    };
    const base = await world(byPrompt(scripts), { files: LEAD, proxied: true });
    const { server, spawn, model } = base;
    const client_tools = [{ name: 'editor', description: 'Edits.', parameters: { type: 'object' } }];
    const kinds = [{ prompt: 'Work.' }, { prompt: 'Lead.', agent: 'lead' }, { prompt: 'Ask.', client_tools }];
    const runs = await Promise.all([...kinds, { prompt: 'Hang.' }].map((kind) => spawn({ ...LIMIT, ...kind })));
    const [{ call_id }] = await Promise.all([pendingCall(server, runs[2]), parked(server, runs[1]), model.asked(5)]);

    const end = begin(base);
    await Promise.all(runs.map(limitToPass));
    end();
    await until('the answer', () => server.post(`/runs/${runs[2].id}/tool_result`, { call_id, text: 'Edited.' }));
    back.open();
    const ends = await Promise.all(runs.map((run) => server.result(run)));
    assert.deepEqual(
      ends.map(({ outcome }) => outcome),
      ['completed', 'completed', 'completed', 'timeout'],
    );
  });
}

test("the time that a child or an answer waits for a node's room counts against no run", async () => {
  const blocked = gate();
  const scripts = {
    Lead: script(blocked.hold(delegate('Child.')), say('done')),
    Ask: script(call('editor', {}), say('done')),
    Hang: never,
  };
  const { server, spawn, model } = await world(byPrompt(scripts), {
    files: LEAD,
    config: { limits: { max_running: 1 } },
  });
  const client_tools = [{ name: 'editor', description: 'Edits.', parameters: { type: 'object' } }];
  const asker = await spawn({ ...LIMIT, prompt: 'Ask.', client_tools });
  const { call_id } = await pendingCall(server, asker);
  const parent = await spawn({ ...LIMIT, prompt: 'Lead.', agent: 'lead' });
  await model.asked(2);
  const blocker = await spawn({ prompt: 'Hang.' });
  blocked.open();
  await model.asked(3);
  await server.post(`/runs/${asker.id}/tool_result`, { call_id, text: 'Edited.' });

  await limitToPass(parent);
  assertHas(await childrenOf(server, parent), { 0: { phase: 'queued' } });
  await server.stop(blocker);
  for (const run of [asker, parent]) assertHas(await server.result(run), { outcome: 'completed' });
});

test('the time that a child is orphaned does not count against its parent, and the time that it works does', async () => {
  const back = gate();
  const { server, spawn, addNode, model } = await world(
    byPrompt({
      Lead: script(delegate('Child.'), say('done')),
      Stuck: script(delegate('Hang.'), say('done')),
      Child: back.hold(say('ok')),
      Hang: never,
    }),
    { files: LEAD, config: SHORT_LEASE },
  );
  const elsewhere = await addNode({ config: { cluster: { site: 'elsewhere' } } });
  const [parent, stuck] = await Promise.all(
    ['Lead.', 'Stuck.'].map((prompt) => spawn({ ...LIMIT, agent: 'lead', prompt })),
  );
  await Promise.all([parked(server, parent), parked(server, stuck), model.asked(4)]);
  await server.kill();
  await limitToPass(parent);
  await until('the orphan', async () => (await childrenOf(elsewhere, parent))[0].health === 'orphaned');
  back.open();
  await server.start();
  assertHas(await server.result(parent), { outcome: 'completed' });
  assertHas(await server.result(stuck), { outcome: 'timeout' });
});

test('a model call that a crash cut off is charged as an estimate, and a command is not', async () => {
  const nap = sleeper();
  const { server, spawn, model } = await world(
    byPrompt({ Think: inOrder(never, say('done')), Sleep: script(bash(nap.command), say('done')) }),
    { config: { ...PRICED, ...SHORT_LEASE } },
  );
  const sleeping = await spawn({ prompt: 'Sleep.' });
  await until('the command', nap.running);
  const thinking = await spawn({ prompt: `Think. ${'word '.repeat(8000)}` });
  await model.asked(2);
  await server.restart();

  const [cut, whole] = [(await server.result(thinking)).usage, (await server.result(sleeping)).usage];
  assertHas(whole, { estimated: false, total: 240 });
  assert.ok(cut.estimated && cut.input > 10_000 && cut.cost_usd > 0.03, JSON.stringify(cut));
  assertHas((await server.get('/usage')).items[0].usage, { estimated: true, total: cut.total + whole.total });
});

for (const [cap, config, limit] of [
  ["a parent's max_cost_usd", {}, { max_cost_usd: 100 }],
  ['max_cost_usd_per_day', { limits: { max_cost_usd_per_day: 100 } }, {}],
]) {
  test(`a cost that has become unknown spends ${cap}`, async () => {
    const { server, spawn } = await world(byPrompt({ Lead: delegate('Child.'), Child: bash('true') }), {
      files: LEAD,
      config: { ...PRICED, ...config },
    });
    const parent = await spawn({ ...limit, agent: 'lead', prompt: 'Lead.', ask_tools: ['bash'] });
    const child = await until('the child', async () => (await childrenOf(server, parent))[0]);
    const { call_id } = await pendingCall(server, child);
    await server.kill('SIGTERM');
    const settings = `${server.home}/config.toml`;
    fs.writeFileSync(settings, fs.readFileSync(settings, 'utf8').replace(/^"models" =.*\n/m, ''));
    await server.start();

    await server.post(`/runs/${child.id}/approve`, { call_id, allow: true, remember: true });
    assertHas(await server.result(child), { outcome: 'budget_limit', turns: 2, usage: { cost_usd: null } });
    assertHas(await server.result(parent), { outcome: 'budget_limit', turns: 1 });
  });
}
