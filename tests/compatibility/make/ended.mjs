// The ended runs of a dump.
import fs from 'node:fs';
import path from 'node:path';
import {
  AWAIT_GO,
  PNG,
  agentFile,
  bash,
  call,
  gate,
  httpError,
  idsIn,
  inBackground,
  inOrder,
  never,
  parked,
  pendingCall,
  say,
  together,
  until,
  writeFiles,
} from '../../support/index.mjs';

/** @import { Script } from '../../support/types.js' */
/** @import { Stage } from './stage.mjs' */

export const WRITE = call('write', { path: 'approved.txt', content: 'yes\n' });
const PLAN = call('todo_write', { todos: [{ content: 'Look', status: 'in_progress' }] });

/** @param {Stage} stage */
export async function eachOutcome({ server, cwd, spawn, run }) {
  await run('completed', [call('ls'), say('né 日本 🙂 \0 "quoted" \\')], { metadata: { ticket: 7 }, notify: 'chat' });
  await run('failed', [inOrder(httpError(500), httpError(400))]);
  await run('out-of-turns', [call('ls'), call('ls')], { max_turns: 2, wrap_up_turns: 1 });
  await run('out-of-time', [never], { max_duration_s: 0.2 });
  await run('out-of-tokens', [call('ls')], { max_tokens: 50 });
  await server.stop(await spawn('cancelled', [never]));

  const folder = path.join(cwd, 'gone');
  fs.mkdirSync(folder);
  const definition = agentFile('tools: write\nisolated: true\nask_tools: write');
  const lost = await spawn('lost', [WRITE], { definition, cwd: folder });
  const { call_id } = await pendingCall(server, lost);
  fs.rmSync(folder, { recursive: true });
  await server.post('/runs/lost/approve', { call_id, allow: true, remember: true });
  await server.result(lost);

  await server.delete(`/runs/${(await run('evicted')).id}`);
  await server.post(`/runs/${(await run('consumed')).id}/consume`);
}

/** @param {Stage} stage */
export async function conversations({ server, prompt, run }) {
  for (const provider of ['local', 'responses', 'messages']) {
    const replies = [call('ls', {}, { thinking: 'Look first.' })];
    await run(`thought-${provider}`, replies, { model: `${provider}/scripted`, thinking: 'low' });
  }
  await server.result(await server.post('/runs/thought-local/fork', { prompt: 'Another way.', at_turn: 1 }));
  await run('structured', [say('Cut', { finish: 'length' }), say(' off.'), call('StructuredOutput', { n: 1 })], {
    output_schema: { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] },
    images: [{ media_type: 'image/png', data: PNG }],
  });
  await run('equipped', [bash('echo $COLOR; exit 1'), bash('rm -r .'), call('bash', '{"broken')], {
    definition: agentFile(
      'tools: bash\nisolated: true\ndisallowed_tools: Bash(rm:*)\ncolor: red\nsession_dir: README.md/sessions',
    ),
    env: { COLOR: 'red' },
    secrets: ['DEPLOY_KEY'],
  });
  /** @type {Script} */
  const blind = ({ body }) =>
    JSON.stringify(body).includes(PNG) ? httpError(400, { message: 'The image is too wide' }) : say('Done.');
  await run('blind', [call('mcp__docs__draw'), blind], { definition: agentFile('tools: mcp__docs__draw') });

  const slow = gate();
  /** @type {Script} */
  const awaitFirst = (request) => {
    void parked(server, { id: 'parent' }).then(slow.open);
    return call('get_subagent_result', { agent_id: idsIn(request)[0], wait: true });
  };
  const child = (/** @type {string} */ text) => inBackground(text, { subagent_type: 'plain' });
  const children = [child(prompt('awaited', slow.hold(say('Late.')))), awaitFirst, child(prompt('reported'))];
  await run('parent', children, { agent: 'lead' });
}

/** @param {Stage} stage */
export async function compactions({ server, spawn, run }) {
  /** @type {(summary: import('../../support/types.js').Reply) => Script} */
  const summarising = (summary) => (request) => (request.tools.length ? call('ls') : summary);
  await run('compacted', [summarising(say('It looked around.')), call('ls')]);
  await server.post('/runs/compacted/compact');
  await server.resume({ id: 'compacted' }, { max_turns: 1 });

  // A rewind that drops so much leaves a snapshot.
  await run('snapshotted', [call('ls', {}, { text: 'Long. '.repeat(12_000) })]);
  await server.post('/runs/snapshotted/rewind', { to_turn: 0 });

  const held = gate();
  const skipped = await spawn('not-compacted', [held.hold(call('ls'))]);
  await server.post('/runs/not-compacted/compact');
  held.open();
  await server.result(skipped);
}

/** @param {Stage} stage */
export async function changesOfModel({ run }) {
  const busy = httpError(429, undefined, { 'retry-after': '1' });
  const params = { model: 'responses/scripted', fallback_models: ['ollama/scripted'] };
  await run('fell-back', [inOrder(busy, httpError(404), say('Done.'))], params);
}

/** @param {Stage} stage */
export async function tools({ server, model, spawn }) {
  const hooks = JSON.stringify({ PostToolUse: [{ hooks: [{ type: 'command', command: 'true' }] }] });
  const held = gate();
  const deeds = together(
    PLAN,
    call('bash', { command: 'sleep 300', run_in_background: true }),
    bash(`curl -s ${model.url}`),
  );
  const hooked = await spawn('hooked', [held.hold(deeds)], {
    definition: agentFile(`tools: bash, todo_write\nisolated: true\nhooks: ${hooks}`),
  });
  await server.steer(hooked, 'See this.', { files: [{ path: 'README.md' }] });
  held.open();
  await server.result(hooked);
}

/**
 * The node has room for one program, so the second waits.
 * @param {Stage} stage
 */
export async function runners({ server, spawn }) {
  const [held, params] = [gate(), { agent: 'shell', runner: 'scripted' }];
  const first = await spawn('by-runner', [held.hold(together(bash('echo a'), bash('echo b')))], params);
  await until('its start', async () => (await server.refresh(first)).activity === 'thinking');
  const note = call('write', { path: 'noted.txt', content: 'noted\n' });
  const second = await spawn('awaited-room', [note], { ...params, agent: 'scribe', isolation: 'worktree' });
  await until('the wait', async () => /waiting for memory/.test((await server.refresh(second)).activity));
  held.open();
  await Promise.all([server.result(first), server.result(second)]);
}

/**
 * One run outlives its node, and one is handed back by a node that drains. Both are taken up again. A third is stopped
 * where its files cannot be reached.
 * @param {Stage} stage
 */
export async function takeovers({ server, onlooker, model, cwd, spawn }) {
  const recovered = await spawn('recovered', [inOrder(never, say('Done.'))]);
  await until('the model call', () => model.requests.some(({ userText }) => userText === '[recovered]'));
  const abandoned = await spawn('abandoned', [bash(AWAIT_GO)], { agent: 'shell' });
  await until('the command', async () => (await server.refresh(abandoned)).tool_uses);
  await server.kill();
  await onlooker.start();
  await until('the orphan', async () => (await onlooker.refresh(recovered)).health === 'orphaned');
  await onlooker.stop(abandoned);
  await onlooker.kill('SIGTERM');
  // From here on a killed node keeps its runs, until a test lets the dump age.
  server.env.SUBAGENTD_CLUSTER__LEASE_S = '3600';
  await (await server.start()).result(recovered);

  const drained = await spawn('drained', [bash(AWAIT_GO)], { agent: 'shell' });
  await until('the command', async () => (await server.refresh(drained)).tool_uses);
  const ended = server.kill('SIGTERM');
  await until('the drain', async () => !(await server.ready()));
  writeFiles(cwd, { go: '' });
  await ended;
  await (await server.start()).result(drained);
}
