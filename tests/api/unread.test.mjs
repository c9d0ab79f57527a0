// Streams and sockets that are not read keep little of the server's memory, and harm no other.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { Readable } from 'node:stream';
import WebSocket from 'ws';
import { afterTest, EventStream, say, script, test, times, until, world } from '../support/index.mjs';

/** With its events together, more than the kernel keeps for a connection. */
const ANSWER = 'Größe 日本. '.repeat(180_000);

const memoryMib = ({ program }) =>
  Number(/RssAnon:\s+(\d+)/.exec(fs.readFileSync(`/proc/${program.pid}/status`, 'utf8'))[1]) / 1024;

/** Opens a stream. Nothing of it is read until the function that this returns is called. */
async function unread({ url, token }, route) {
  const request = http.get(`${url}/v1${route}`, { headers: { authorization: `Bearer ${token}` } });
  afterTest(() => request.destroy());
  const [response] = await once(request, 'response');
  return () => new EventStream(new Response(Readable.toWeb(response)), new AbortController());
}

async function subscribed({ url, token }, params) {
  const socket = new WebSocket(`${url.replace('http', 'ws')}/rpc`, { headers: { authorization: `Bearer ${token}` } });
  afterTest(() => socket.terminate());
  await once(socket, 'open');
  socket.send(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'events.subscribe', params }));
  return socket;
}

test('unread streams keep little together, and lose no stored event when they are read at last', async () => {
  const { server, run } = await world(script(say(ANSWER)));
  const [early, reader] = [await unread(server, '/events'), await server.events()];
  const done = await run();
  await reader.first('run.finished');
  assert.ok(reader.deltas() === ANSWER);
  const last = reader.of('run.delta').at(-1);
  assert.equal(last.offset + [...last.text].length, [...ANSWER].length);

  const stall = async (count) => {
    const late = await times(count, () => unread(server, `/runs/${done.id}/events`));
    return { late, whole: await server.history(done), mib: memoryMib(server) };
  };
  const [few, { late, whole, mib }] = [await stall(12), await stall(24)];
  assert.ok(mib - few.mib < 48, `${few.mib} MiB became ${mib}`);

  for (const read of [early, late[0], late.at(-1)]) {
    const stream = read();
    await stream.first('run.finished');
    assert.ok(JSON.stringify(stream.stored.slice(0, whole.length)) === JSON.stringify(whole));
  }
});

test('sockets that take no large event make way for one that does', async () => {
  const { server, run } = await world(script(say(ANSWER)));
  const params = { run: (await run()).id };
  const stalled = await times(16, () => subscribed(server, params).then((socket) => (socket.pause(), socket)));
  const results = [];
  (await subscribed(server, params)).on('message', (data) => results.push(JSON.parse(data).params?.result));
  const end = await until('the end', () => results.find((event) => event?.type === 'run.finished'));
  assert.ok(end.run.result === ANSWER);

  await until('a stalled socket to be closed', () => server.log.includes('closed a socket'));
  for (const socket of stalled) socket.resume();
  await until('its client to notice', () => stalled.some(({ readyState }) => readyState === WebSocket.CLOSED));
});
