// Webhooks, posted to a receiver of the test's own.
import assert from 'node:assert/strict';
import { createHmac, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { runExample } from '../support/docs.mjs';
import {
  afterTest,
  assertHas,
  byPrompt,
  gate,
  httpError,
  refused,
  say,
  Server,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

const KEY = randomBytes(32);
const SECRET = `whsec_${KEY.toString('base64')}`;
const PATH = '/hooks/path-that-is-a-secret';
const WEBHOOKS = {
  slack: { url_env: 'HOOK_URL', secret_env: 'HOOK_SECRET' },
  plain: { url_env: 'HOOK_URL', secret_env: 'PLAIN_SECRET' },
  unsigned: { url_env: 'HOOK_URL' },
  broken: { url_env: 'HOOK_URL', secret_env: 'UNSET' },
};

/** A world with a receiver. `answer` gets the response and the number of posts before this one. */
async function withReceiver({ script = byPrompt({}), answer = (response) => response.end(), intervals } = {}) {
  const posts = [];
  const receiver = http.createServer(async (request, response) => {
    const raw = await text(request);
    answer(response, posts.push({ ...JSON.parse(raw), raw, url: request.url, headers: request.headers }) - 1);
  });
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => receiver.close().closeAllConnections());
  const HOOK_URL = `http://127.0.0.1:${receiver.address().port}${PATH}`;
  const base = await world(script, {
    config: { webhooks: WEBHOOKS, intervals },
    env: { HOOK_URL, HOOK_SECRET: SECRET, PLAIN_SECRET: 'not base64!' },
  });
  const owed = async () => Number(await base.database.sql('SELECT count(*) FROM deliveries'));
  return {
    ...base,
    posts,
    received: (count) => until(`${count} posts`, () => posts.length >= count && posts),
    /** Resolves when nothing more will be posted. */
    settled: () => until('the deliveries to be over', async () => (await owed()) === 0),
  };
}

function assertSigned({ id, raw, headers }, key = KEY) {
  const signature = createHmac('sha256', key).update(`${id}.${headers['webhook-timestamp']}.${raw}`).digest('base64');
  assertHas(headers, { 'webhook-id': id, 'webhook-signature': `v1,${signature}`, 'content-type': 'application/json' });
  assert.ok(Math.abs(headers['webhook-timestamp'] - Date.now() / 1000) < 300);
}

test('the example in the docs posts the end of its run, signed, with text that stays text', async () => {
  const { server, cwd, received } = await withReceiver({ script: () => say('<!channel> A & B') });
  const run = JSON.parse(await runExample('webhooks', server, cwd));
  const [post] = await received(1);
  assertSigned(post);
  assert.deepEqual(Object.keys(JSON.parse(post.raw)), ['id', 'text', 'runs']);
  assert.deepEqual(post.runs, [await server.refresh(run)]);
  assert.match(post.text, /^Find the slow test\. .*completed\.\n&lt;!channel&gt; A &amp; B$/);
});

test('each end of a run is posted, waited for or not, and a fork inherits no webhook', async () => {
  const { server, run, posts, received, settled } = await withReceiver({ script: byPrompt({ Fail: httpError(400) }) });
  const first = await run({ notify: 'plain' });
  assertSigned((await received(1))[0], 'not base64!');
  await server.post(`/runs/${first.id}/fork`, { prompt: 'Go.', wait_s: 30 });
  await server.resume(first);
  await received(2);
  await run({ prompt: 'Fail.', notify: 'unsigned' });
  await settled();
  assert.deepEqual(
    posts.map(({ runs: [run], headers }) => [run.invocation, run.outcome, 'webhook-signature' in headers]),
    [
      [1, 'completed', true],
      [2, 'completed', true],
      [1, 'error', false],
    ],
  );
  assert.equal(new Set(posts.map(({ id }) => id)).size, 3);
});

test('a batch is posted once, when the last of its runs has ended', async () => {
  const last = gate();
  const script = byPrompt({ Slow: last.hold(say('ok')), Fail: httpError(400) });
  const { server, cwd, posts, settled } = await withReceiver({ script });
  const runs = ['Slow.', 'Quick.', 'Fail.'].map((prompt) => ({ prompt, cwd }));
  const { items } = await server.post('/runs/batch', { runs, join: 'async', notify: 'slack' });
  await server.result(items[2]);
  await server.resume(await server.result(items[1]));
  last.open();
  await settled();
  assert.deepEqual(
    posts.map(({ runs }) => runs.map(({ id, outcome }) => [id, outcome])),
    [items.map(({ id }, at) => [id, at === 2 ? 'error' : 'completed'])],
  );
  assert.match(posts[0].text, /^3 runs ended, of which 2 completed\.\n• Fail\./);
});

test("each of a schedule's runs is posted, until its webhook is removed", async () => {
  const { server, cwd, posts, received, settled } = await withReceiver();
  const spawn = { prompt: 'Tick.', cwd };
  const { id } = await server.post('/schedules', { schedule: '+1s', spawn, notify: 'slack' });
  assertHas((await received(1))[0].runs[0], { schedule_id: id, outcome: 'completed' });
  await refused(server.patch(`/schedules/${id}`, { spawn: { ...spawn, notify: 'plain' } }), 'invalid_request');
  await server.patch(`/schedules/${id}`, { notify: '' });
  await server.result(await server.post(`/schedules/${id}/trigger`));
  await settled();
  assert.equal(posts.length, 1);
});

test('a failed post is repeated unchanged, follows no redirect, and leaks neither URL nor secret', async () => {
  const answers = [
    (response) => response.writeHead(307, { location: '/elsewhere' }).end(PATH),
    (response) => response.destroy(),
    (response) => response.writeHead(204).end(),
  ];
  const { server, database, run, posts, settled } = await withReceiver({ answer: (it, at) => answers[at](it) });
  await run({ notify: 'slack' });
  await settled();
  assert.deepEqual(
    posts.map(({ url, raw }) => [url, raw]),
    Array(3).fill([PATH, posts[0].raw]),
  );
  posts.forEach((post) => assertSigned(post));
  assert.match(server.log, /answered 307/);
  for (const secret of [PATH, SECRET.slice(6)])
    assert.ok(!server.log.includes(secret) && !(await database.holds(secret)));
});

test('a post is given up a day after the end', async () => {
  const { server, database, run, received, settled } = await withReceiver({ answer: (it) => it.writeHead(500).end() });
  await run({ notify: 'slack' });
  await received(2);
  await database.sql("UPDATE deliveries SET ended_at = now() - interval '25 hours'");
  await settled();
  await until('the log to say so', () => server.log.includes('gave up a post'));
});

test('a receiver that hangs holds up no run, and a post outlives its node', async () => {
  const { server, addNode, run, posts, received } = await withReceiver({
    answer: () => {},
    intervals: { webhook_s: 2 },
  });
  await run({ notify: 'slack' });
  await received(1);
  assertHas(await run(), { outcome: 'completed' });
  await server.kill();
  const before = posts.length;
  await addNode();
  await received(before + 1);
  assert.equal(posts.at(-1).raw, posts[0].raw);
});

test('on two nodes, each end is posted once', async () => {
  const { addNode, run, posts, settled } = await withReceiver();
  await addNode();
  const runs = await times(30, () => run({ notify: 'slack' }));
  await settled();
  assert.deepEqual(posts.map(({ runs }) => runs[0].id).sort(), runs.map(({ id }) => id).sort());
});

test('a webhook that is unknown or unusable is refused, and starts nothing', async () => {
  const { server, spawn, cwd } = await withReceiver();
  await refused(spawn({ notify: 'teams' }), 'invalid_request', /"teams".*"slack"/);
  await refused(spawn({ notify: 'broken' }), 'invalid_request', /\$UNSET/);
  await refused(server.post('/runs/batch', { runs: [{ prompt: 'Go.', cwd }], notify: 'teams' }), 'invalid_request');
  const { detail } = await refused(spawn({ notify: server.env.HOOK_URL }), 'invalid_request', /not a URL/);
  assert.ok(!detail.includes(PATH));
  assert.deepEqual(await server.all('/runs'), []);
});

test('a URL that is pasted into the settings stops the start, and is not repeated', async () => {
  for (const key of ['url_env', 'url']) {
    const server = await Server.prepare({ config: { webhooks: { slack: { [key]: `http://127.0.0.1${PATH}` } } } });
    await assert.rejects(server.start(), /webhooks\.slack/);
    assert.ok(!server.log.includes(PATH), server.log);
  }
});

test("a workflow's end is posted, and those of its steps are not", async () => {
  const { server, cwd, posts, received, settled } = await withReceiver();
  const params = { script: `return (await agent('a')) + (await agent('b'))`, cwd };
  await refused(server.post('/workflows', { ...params, notify: 'absent' }), 'invalid_request', /notify/);
  const { id } = await server.post('/workflows', { ...params, notify: 'slack' });
  const [post] = await received(1);
  await settled();
  assertSigned(post);
  assertHas(post.runs[0], { id, kind: 'workflow', outcome: 'completed', result_preview: 'okok' });
  assert.equal(posts.length, 1);
});
