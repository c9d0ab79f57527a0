// Whoever may not steer a run may not act through it in any other way.
import assert from 'node:assert/strict';
import {
  LEAD,
  assertHas,
  bash,
  byPrompt,
  childrenOf,
  commitAll,
  delegate,
  never,
  pendingCall,
  refused,
  say,
  script,
  test,
  until,
  world,
} from '../support/index.mjs';

const PRIVATE = { secrets: ['PRIVATE'] };
const NAMES_AN_OBJECT = /\{(run|team|workflow|schedule_id)\}/;

/** The operations that only put an end to something, and so need no secret to be shared. */
const ENDING = [
  ...['runs.stop', 'runs.consume', 'runs.evict', 'runs.discard'],
  ...['teams.end', 'teams.dismiss', 'schedules.delete'],
];
/** Those of them that a token may call outside its roots. */
const ANYWHERE = ['runs.stop', 'runs.consume', 'runs.evict', 'schedules.delete'];

/** A value for each parameter that some operation requires. */
const VALUES = {
  ...{ message: 'Hello.', prompt: 'Hello.', text: 'Hello.', task: 'Go.', name: 'new', key: 'plan', task_id: 'T1' },
  ...{ call_id: 'call_1_1', allow: true, to: 'leader', member: 'nobody', relation: 'peer', to_turn: 0 },
};

async function withMembers(scripts = {}) {
  const base = await world(byPrompt({ Hang: never, ...scripts }), {
    files: { ...LEAD, 'narrow/keep': '' },
    config: { secrets: { PRIVATE: { env: 'P' } } },
    env: { P: 'made-up-value-123' },
  });
  const issue = async (root) =>
    base.server.as((await base.server.post('/tokens', { owner: 'ci', roots: [root] })).token);
  return { ...base, member: await issue(base.cwd), outsider: await issue(`${base.cwd}/narrow`) };
}

/** One object of each kind, each of which holds a run with these parameters. */
async function objectsWith({ server, cwd, spawn }, more) {
  const [work, ours] = [{ prompt: 'Hang.', cwd, ...more }, { owner: 'ci' }];
  const script = `await agent('Hang.', ${JSON.stringify(more)})`;
  const workflow = await server.post('/workflows', { ...ours, cwd, script });
  await until('its step', async () => (await server.all(`/runs?owner=ci&parent=${workflow.id}`)).length);
  return {
    run: (await spawn({ ...ours, ...work, name: 'held' })).id,
    team: (await server.post('/teams', { ...ours, cwd, leader: work })).id,
    workflow: workflow.id,
    schedule_id: (await server.post('/schedules', { ...ours, schedule: '1h', spawn: work })).id,
  };
}

/** Calls each operation of the table that changes an object, and returns those that were not forbidden. */
async function allowedTo(client, objects) {
  const { paths, components } = (await client.call('GET', '/openapi.json')).body;
  const rows = Object.entries(paths)
    .filter(([path]) => NAMES_AN_OBJECT.test(path))
    .flatMap(([path, verbs]) => Object.entries(verbs).map(([verb, row]) => ({ path, verb, ...row })))
    .filter(({ verb }) => verb !== 'get');
  const endsSomething = ({ operationId }) => Number(ENDING.includes(operationId));
  const [values, allowed] = [{ ...VALUES, ...objects }, []];
  for (const { path, operationId, requestBody } of rows.sort((a, b) => endsSomething(a) - endsSomething(b))) {
    const body = requestBody?.content['application/json'].schema ?? {};
    const { required = [] } = components.schemas[body.$ref?.split('/').at(-1)] ?? body;
    const names = [...required, ...Array.from(path.matchAll(/\{(\w+)\}/g), ([, name]) => name)];
    const { error } = await client.rpc(operationId, Object.fromEntries(names.map((name) => [name, values[name]])));
    assert.notEqual(error?.data.code, 'invalid_request', `${operationId}: ${error?.data.detail}`);
    if (error?.data.code !== 'forbidden') allowed.push(operationId);
  }
  return allowed.sort();
}

test('with a secret that is not shared, a member can only end an object, whatever the operation', async () => {
  const base = await withMembers();
  assert.deepEqual(await allowedTo(base.member, await objectsWith(base, PRIVATE)), [...ENDING].sort());
});

test('outside its roots, a member can only stop or remove an object, whatever the operation', async () => {
  const base = await withMembers();
  assert.deepEqual(await allowedTo(base.outsider, await objectsWith(base, {})), [...ANYWHERE].sort());
});

test('a token that is kept to a subfolder speaks only to the runs that are kept there too', async () => {
  const base = await withMembers();
  const [{ outsider }, cwd] = [base, `${base.cwd}/narrow`];
  commitAll(base.cwd);
  const wide = await objectsWith({ ...base, cwd }, {});
  const allowed = await allowedTo(outsider, { ...wide, schedule_id: 'none' });
  const isOfRuns = (name) => !name.startsWith('schedules.');
  assert.deepEqual(allowed.filter(isOfRuns), ENDING.filter(isOfRuns).sort());

  const workflow = await outsider.post('/workflows', { cwd, script: `await agent('Hang.')` });
  await outsider.steer(await until('its step', async () => (await childrenOf(outsider, workflow))[0]), 'Hello.');
});

test('mentions and tools are no way around, and still read and stop', async () => {
  const base = await withMembers();
  const { run } = await objectsWith(base, PRIVATE);
  const use = (name, args) => base.member.post(`/tools/${name}`, { arguments: args });
  await refused(base.member.post('/mentions', { text: '@held Hello.' }), 'forbidden', /PRIVATE/);
  for (const [name, args] of Object.entries({
    steer_subagent: { agent_id: run, message: 'Hello.' },
    Agent: { resume: run, prompt: 'Hello.' },
    team_spawn: { name: 'new', task: 'Go.' },
    team_task: { title: 'Hello.' },
    team_note: { key: 'plan', text: 'Hello.' },
  })) {
    assertHas({ [name]: await use(name, args) }, { [name]: { code: 'forbidden' } });
  }
  await base.member.events(`/runs/${run}/events`);
  for (const name of ['get_subagent_result', 'stop_subagent']) {
    assertHas(await use(name, { agent_id: run }), { is_error: false });
  }
});

test('a member may answer the calls of a run that holds nothing private, and of no child of one that does', async () => {
  const { spawn, server, member } = await withMembers({
    Lead: script(delegate('Ask.'), say('done')),
    Ask: script(bash('true'), say('done')),
  });
  const approve = async (run) =>
    member.post(`/runs/${run.id}/approve`, { call_id: (await pendingCall(member, run)).call_id, allow: true });
  const asking = { owner: 'ci', ask_tools: ['bash'] };
  const plain = await spawn({ ...asking, prompt: 'Ask.' });
  await approve(plain);
  assertHas(await server.result(plain), { result: 'done' });

  const parent = await spawn({ ...asking, ...PRIVATE, agent: 'lead', prompt: 'Lead.' });
  await refused(approve(await until('the child', async () => (await childrenOf(member, parent))[0])), 'forbidden');
});
