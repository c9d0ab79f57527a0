// What is unfinished in a dump. Each function returns what a client would have kept, if anything.
import fs from 'node:fs';
import path from 'node:path';
import {
  PATIENCE_S,
  bash,
  call,
  childrenOf,
  delegate,
  gate,
  httpError,
  inBackground,
  never,
  parked,
  pendingCall,
  say,
  together,
  until,
} from '../../support/index.mjs';
import { MONTH_S } from '../surroundings.mjs';
import { WRITE } from './ended.mjs';

/** @import { Json } from '../../support/types.js' */
/** @import { Stage } from './stage.mjs' */

const CAREFUL = { agent: 'careful' };

/** @type {(stage: Stage, run: Json) => Promise<Json>} */
const childWaits = ({ server }, run) =>
  until('a child to wait', async () => (await childrenOf(server, run)).find(({ phase }) => phase === 'waiting'));

/** @param {Stage} stage */
export async function waitingForChild(stage) {
  const { server, prompt, spawn } = stage;
  const child = delegate(prompt('child', WRITE), { subagent_type: 'careful' });
  const parent = await spawn('awaits-child', [child], { agent: 'lead' });
  await childWaits(stage, parent);
  await parked(server, parent);
}

/** @param {Stage} stage */
export async function waitingForClient({ server, asked, spawn }) {
  const client_tools = [{ name: 'buffer', description: 'Reads.', parameters: { type: 'object' }, timeout_s: MONTH_S }];
  for (const name of ['awaits-approval', 'approved']) await pendingCall(server, await spawn(name, [WRITE], CAREFUL));
  for (const name of ['awaits-tool', 'answered']) {
    await pendingCall(server, await spawn(name, [call('buffer')], { client_tools }));
  }

  const runs = [asked('first-of-batch'), asked('last-of-batch', [WRITE], CAREFUL)];
  const { items } = await server.post('/runs/batch', { runs, join: 'group', notify: 'chat' });
  await server.result(items[0]);
  await pendingCall(server, items[1]);

  const foreground = { scope: 'narrow', wait_s: 0.01 };
  await pendingCall(server, await spawn('holds-the-place', [WRITE], { ...CAREFUL, ...foreground }));
  await server.result(await spawn('out-of-patience', [], { ...foreground, queue_timeout_s: 0.2 }));
  await server.steer(await spawn('queued', [], foreground), 'Said in the queue.');
}

/** @param {Stage} stage */
export async function atWork(stage) {
  const { server, cwd, prompt, spawn } = stage;
  const held = gate();
  const children = together(
    inBackground(prompt('ends-unheard', held.hold(say('The child is done.'))), { subagent_type: 'plain' }),
    inBackground(prompt('asks-unheard', held.hold(WRITE)), { subagent_type: 'careful' }),
  );
  const killed = await spawn('killed', [children, bash('touch started; sleep 300')], { agent: 'lead' });
  await until('the command', () => fs.existsSync(path.join(cwd, 'started')));
  held.open();
  await server.result((await childrenOf(server, killed))[0]);
  await childWaits(stage, killed);
  await server.steer(killed, 'Said in mid-command.');
  await server.post('/runs/killed/compact');

  const stopping = await spawn('stopping', [never]);
  await until('its start', async () => (await server.refresh(stopping)).phase === 'running');
}

/** @param {Stage} stage */
export async function workflows(stage) {
  const { server, cwd, prompt } = stage;
  const script = `
    phase('First');
    const first = await agent('${prompt('first-step', say('Before.'))}', { agent: 'shell', label: 'one', gate: 'true' });
    log('halfway', await workflow('inner', args));
    return [first, await agent('${prompt('second-step', WRITE)}', { agent: 'careful' })];`;
  const halfDone = await server.post('/workflows', { script, args: { n: 1 }, cwd });
  await childWaits(stage, halfDone);
  await parked(server, halfDone);

  const failing = `return (await agent('${prompt('failing-step', httpError(400))}', { agent: 'plain' })).length;`;
  const failed = await server.post('/workflows', { script: failing, cwd, wait_s: PATIENCE_S });
  return { half_done_workflow: halfDone.id, failed_workflow: failed.id };
}

/** @param {Stage} stage */
export async function teams(stage) {
  const { server, cwd, prompt } = stage;
  const team = await server.post('/teams', { name: 'crew', cwd });
  const route = `/teams/${team.id}`;
  /** @type {(name: string, task: string, agent?: string) => Promise<Json>} */
  const join = (name, task, agent = 'plain') =>
    server.post(`${route}/members`, { name, task, agent, relation: 'peer' });
  const busy = await join('Busy', prompt('busy-member', WRITE), 'careful');
  await pendingCall(server, { id: busy.run_id });
  const deeds = together(
    call('team_send', { to: 'Busy', message: 'From a peer.' }),
    call('team_note', { key: 'mine', text: 'A private note.', private: true }),
    call('report', { message: 'A report.' }),
  );
  await join('Idle', prompt('idle-member', deeds));
  await until('the member to rest', async () => (await server.get(route)).members[1].status === 'idle');
  await server.post(`${route}/messages`, { to: 'Busy', message: 'From the leader.' });
  await server.post(`${route}/tasks`, { title: 'Check it', assignee: 'Busy' });
  await server.put(`${route}/notes/plan`, { text: 'A shared note.' });
  await server.put(`${route}/notes/doubts`, { text: "The leader's own.", private: true });
  await parked(server, team);

  const hosted = await server.post('/teams', { cwd, leader: { prompt: prompt('leader'), agent: 'plain' } });
  await server.result({ id: hosted.leader_run_id });
  await server.delete(`/teams/${hosted.id}`);
  return { team: team.id };
}

/** @param {Stage} stage */
export async function schedules({ server, cwd, prompt }) {
  const spawn = { prompt: prompt('scheduled'), agent: 'plain', cwd };
  const daily = await server.post('/schedules', { name: 'interval', schedule: '20h', spawn, notify: 'chat' });
  await server.result(await server.post(`/schedules/${daily.id}/trigger`));
  const workflow = { name: 'inner', args: { n: 2 }, cwd };
  await server.post('/schedules', { name: 'once', schedule: '+1d', workflow });
  const cron = { schedule: '30 2 * * *', timezone: 'Europe/Paris', overlap: 'allow', enabled: false };
  await server.post('/schedules', { name: 'cron', spawn, ...cron });
}

/** @param {Stage} stage */
export async function access({ server, cwd, asked }) {
  const terms = { max_cost_usd_per_day: 5, expires_in_s: MONTH_S, author: { name: 'CI', email: 'ci@example.com' } };
  const member = await server.post('/tokens', { owner: 'ci', role: 'member', roots: [cwd], ...terms });
  const client = server.as(member.token);
  await client.result(await client.post('/runs', asked('of-a-member')));
  const revoked = await server.post('/tokens', { owner: 'ci', role: 'viewer' });
  await server.delete(`/tokens/${revoked.id}`);
  const { code } = await client.post('/sign_ins');
  const session = await server.as(code).call('POST', '/session');

  // It names no folder, since the parameters are stored as a hash, which cannot be moved.
  const params = {
    prompt: 'Once only.',
    definition: '---\ntools: ls\nisolated: true\n---\nYou help.',
    client_tools: [{ name: 'buffer' }],
    idempotency_key: 'k',
  };
  const { id } = await server.result(await server.post('/runs', params));
  return {
    member_token: member.token,
    revoked_token: revoked.token,
    session: session.body.token,
    keyed_spawn: { params, id },
  };
}

/**
 * With no node left at their site, these stay in the inboxes.
 * @param {Stage} stage
 * @param {Json} facts
 */
export async function unreadLetters({ onlooker, database }, facts) {
  const callOf = async (/** @type {string} */ id) => (await onlooker.refresh({ id })).pending_calls[0].call_id;
  await onlooker.post('/runs/approved/approve', { call_id: await callOf('approved'), allow: true });
  await onlooker.post('/runs/answered/tool_result', { call_id: await callOf('answered'), text: 'Sent while down.' });
  // It would answer only at the run's end.
  onlooker.stop({ id: 'stopping' }).catch(() => {});
  await until('the stop to be stored', () => database.sql('SELECT id FROM runs WHERE stopping AND outcome IS NULL'));
  await onlooker.post(`/teams/${facts.team}/messages`, { to: 'Idle', message: 'Wake up.' });
}
