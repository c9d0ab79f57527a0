// Getting into the dashboard, and the parts of the API that it rests on.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import { assertAccessible, closeBrowser, dashboard, newTab, press, sees, visit } from '../support/browser.mjs';
import { assertHas, never, refused, say, script, test, times, world } from '../support/index.mjs';

after(closeBrowser);

const redeem = (server, code) => server.as(code).call('POST', '/session');
const sessionOf = async (server) => (await redeem(server, (await server.post('/sign_ins')).code)).body;
const stored = (page) => page.evaluate('JSON.stringify(localStorage)');

test('the link that the command prints signs in once, and leaves no secret in the address or the log', async () => {
  const { server, cwd } = await world(never);
  const command = server.cli(['dashboard', '--no-open'], { cwd });
  assert.equal(await command.finished, 0, command.log);
  const link = command.stdout.trim();
  const page = await newTab(server);
  await page.goto(link);
  await sees(page, `Starts a new general-purpose agent in ${cwd.split('/').at(-1)}`);
  assert.equal(page.url(), `${server.url}/#/`);
  await page.reload();
  await sees(page, 'Live');

  const code = new URLSearchParams(new URL(link).hash.slice(1)).get('code');
  assert.ok(![link, await stored(page), server.log].join().includes(server.token));
  assert.ok(!server.log.includes(code) && !server.log.includes('sa_session_'));
  const late = await newTab(server);
  await late.goto(link);
  await sees(late, /The link has been used or has expired/);
});

test('a pasted token signs in without being stored, a wrong one is told so, and signing out ends the session', async () => {
  const { server, spawn } = await world(never);
  const run = await spawn({ prompt: 'Linked to.' });
  const page = await newTab(server);
  await page.goto(`${server.url}/#/runs/${run.id}`);
  const field = page.locator('input[type=password]');
  await field.fill('wrong');
  await press(page, 'Sign in');
  await sees(page, /does not know the token/);
  await assertAccessible(page, 'sign-in');

  await field.fill(` ${server.token} `);
  await field.press('Enter');
  await page.getByRole('heading', { name: 'Linked to.' }).waitFor();
  assert.ok(!(await stored(page)).includes(server.token));
  const session = server.as((await stored(page)).match(/sa_session_[\w-]+/)[0]);
  await session.get('/runs');
  await press(page, 'Sign out admin');
  await field.waitFor();
  await refused(session.get('/runs'), 'unauthenticated');
});

test('a viewer is offered no actions, and is signed out when its token is revoked', async () => {
  const { server, spawn } = await world(never);
  const run = await spawn({ prompt: 'Watched.' });
  const { id, token } = await server.post('/tokens', { owner: 'admin', role: 'viewer' });
  const page = await dashboard(server.as(token));
  await visit(page, `/runs/${run.id}`);
  await page.getByRole('heading', { name: 'Watched.' }).waitFor();
  assert.deepEqual(await page.locator('.user > *').allTextContents(), ['Signed in as', 'admin', 'viewer']);
  assert.equal(await page.getByRole('button', { name: /^(Stop|Steer|Fork|Fork here)$/ }).count(), 0);
  await server.delete(`/tokens/${id}`);
  await sees(page, 'Sign in to subagentd');
});

test('a code is no token, and of many who race to trade it on any node one succeeds', async () => {
  const { server, addNode } = await world(never);
  const nodes = [server, await addNode()];
  const { code } = await server.post('/sign_ins');
  await refused(server.as(code).get('/runs'), 'unauthenticated');
  const answers = await times(6, (index) => redeem(nodes[index % 2], code));
  assert.deepEqual(answers.map(({ status }) => status).sort(), [201, 401, 401, 401, 401, 401]);
  const { token } = answers.find(({ status }) => status === 201).body;
  for (const node of nodes) await node.as(token).get('/tokens');
  assert.equal((await redeem(server, token)).status, 401);
});

test("a session has its token's limits, and ends when that token is replaced", async () => {
  const { server, cwd } = await world(never);
  const member = server.as((await server.post('/tokens', { owner: 'ci', roots: [cwd] })).token);
  const session = await sessionOf(member);
  assertHas(session, { owner: 'ci', role: 'member' });
  await refused(server.as(session.token).post('/runs', { prompt: 'Go.', cwd: '/' }), 'forbidden');

  const admin = server.as((await sessionOf(server)).token);
  await refused(admin.post('/sign_ins'), 'forbidden', /use a token/);
  server.env.SUBAGENTD_TOKEN = 'another-first-token-0123456789';
  await server.restart();
  await refused(admin.get('/runs'), 'unauthenticated');
  await server.as(session.token).get('/runs');
});

test('the files need no token, come with a strict policy, and are not sent again while they are current', async () => {
  const { server } = await world(never);
  for (const path of ['/', '/dashboard/main.js']) {
    const { status, headers } = await fetch(server.url + path);
    assert.equal(status, 200);
    assert.match(headers.get('content-security-policy'), /^default-src 'none'/);
    assert.doesNotMatch(headers.get('content-security-policy'), /unsafe|\*|data:/);
    for (const known of [headers.get('etag'), `"older", W/${headers.get('etag')}`]) {
      assert.equal((await server.call('GET', path, undefined, { 'if-none-match': known })).status, 304);
    }
  }
  assertHas(await server.call('GET', '/dashboard/missing.js'), { status: 404, body: { code: 'not_found' } });
});

test('a transcript is read on from its event cursor, usage is summed by the hour, and Markdown has a limit', async () => {
  const { server, run } = await world(script(say('first'), say('second')));
  const first = await run();
  const { event_cursor } = await server.get(`/runs/${first.id}/transcript`);
  await server.resume(first);
  const added = await server.all(`/runs/${first.id}/transcript?cursor=${event_cursor}`);
  assert.deepEqual(
    added.map(({ text }) => text),
    ['Carry on.', 'second'],
  );

  const hours = await server.all('/usage?group_by=hour');
  for (const { key } of hours) assert.match(key, /^\d{4}-\d\d-\d\dT\d\d:00:00Z$/);
  assert.equal(
    hours.reduce((sum, { usage }) => sum + usage.total, 0),
    240,
  );
  await refused(server.post('/markdown', { texts: ['a'.repeat(2 ** 20), 'a'] }), 'too_large');
});
