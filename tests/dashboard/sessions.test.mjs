// A session that has ended can do nothing more: on any node, and in any tab.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after } from 'node:test';
import WebSocket from 'ws';
import { closeBrowser, dashboard, lose, press, secondTab, sees } from '../support/browser.mjs';
import { afterTest, never, refused, test, until, world } from '../support/index.mjs';

after(closeBrowser);

const SIGN_IN = 'Sign in to subagentd';
const codeOf = async (client) => (await client.post('/sign_ins')).code;
const sessionOf = async (client) => (await client.as(await codeOf(client)).call('POST', '/session')).body.token;
const sessionIn = async (page) => (await page.evaluate('JSON.stringify(localStorage)')).match(/sa_session_[\w-]+/)[0];

async function socketOf({ url, token }) {
  const socket = new WebSocket(`${url.replace('http', 'ws')}/rpc`, { headers: { authorization: `Bearer ${token}` } });
  afterTest(() => socket.terminate());
  await once(socket, 'open');
  return socket;
}

const ENDS = {
  'is signed out': ({ server, session }) => server.as(session).call('DELETE', '/session'),
  expires: ({ database, session }) =>
    database.sql(`update sessions set expires_at = now() where sha256 = sha256('${session}')`),
  'loses its token': ({ server, token }) => server.delete(`/tokens/${token.id}`),
};

for (const [how, end] of Object.entries(ENDS)) {
  test(`a session that ${how} has its streams, sockets and waits ended on every node, and starts nothing`, async () => {
    const { server, addNode, database, spawn, cwd } = await world(never);
    const [nodes, run] = [[server, await addNode()], await spawn()];
    const token = await server.post('/tokens', { role: 'admin' });
    const [session, spared] = [
      await sessionOf(how === 'loses its token' ? server.as(token.token) : server),
      await sessionOf(server),
    ];
    const clients = nodes.map((node) => node.as(session));
    const waits = clients.map((client) => refused(client.result(run), 'unauthenticated'));
    const streams = await Promise.all(clients.flatMap((one) => [one.events(), one.events(`/runs/${run.id}/events`)]));
    const sockets = await Promise.all(clients.map(socketOf));
    const others = await Promise.all(nodes.flatMap((node) => [node.events(), node.as(spared).events()]));

    await end({ server, database, session, token });
    const call = { jsonrpc: '2.0', id: 1, method: 'runs.spawn', params: { prompt: 'Too late.', cwd } };
    for (const socket of sockets) socket.send(JSON.stringify(call), () => {});
    await until('the streams to close', () => streams.every(({ open }) => !open));
    await until('the sockets to close', () => sockets.every(({ readyState }) => readyState === WebSocket.CLOSED));
    await Promise.all(waits);
    assert.equal((await server.all('/runs')).length, 1);

    await server.stop(run);
    for (const stream of others) await stream.first('run.finished');
  });
}

test('a session makes no secret that would outlive it', async () => {
  const { server } = await world(never);
  const session = server.as(await sessionOf(server));
  await refused(session.post('/tokens', { role: 'admin' }), 'forbidden', /session cannot make a token/);
  await refused(session.post('/sign_ins'), 'forbidden', /session cannot sign another in/);
});

test('a second link ends the first session, every tab follows it, and one sign-out ends them all', async () => {
  const { server } = await world(never);
  const first = await dashboard(server);
  const sessions = [await sessionIn(first)];
  const viewer = server.as((await server.post('/tokens', { owner: 'ada', role: 'viewer' })).token);
  const second = await secondTab(first);
  await second.goto(`${server.url}/#code=${await codeOf(viewer)}`);
  for (const tab of [first, second]) await tab.getByRole('button', { name: 'Sign out ada' }).waitFor();
  await refused(server.as(sessions[0]).get('/runs'), 'unauthenticated', /session has ended/);

  sessions.push(await sessionIn(second));
  await press(second, 'Sign out ada');
  for (const tab of [first, second]) await sees(tab, SIGN_IN);
  await refused(server.as(sessions[1]).get('/runs'), 'unauthenticated');
});

test('a page whose session expires asks to sign in, untouched', async () => {
  const { server, database } = await world(never);
  const page = await dashboard(server);
  await database.sql('update sessions set expires_at = now()');
  await sees(page, SIGN_IN);
});

test('a sign-out or a link that fails says that the user is still signed in', async () => {
  const { server } = await world(never);
  const page = await dashboard(server);
  const session = server.as(await sessionIn(page));
  await page.goto(`${server.url}/#code=spent`);
  await sees(page, /^You are still signed in as admin\. The link has been used/);

  await lose(page, 'request', /\/session$/);
  await press(page, 'Sign out admin');
  await sees(page, /^You are still signed in\. The server does not answer/);
  await session.get('/runs');
  await press(page, 'Sign out admin');
  await sees(page, SIGN_IN);
  await refused(session.get('/runs'), 'unauthenticated');
});
