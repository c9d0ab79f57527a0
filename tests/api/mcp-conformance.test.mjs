// The scenarios of the official conformance suite that fit any server of tools. The others call the suite's own tools.
import assert from 'node:assert/strict';
import http from 'node:http';
import { pipeline } from 'node:stream';
import { Program, afterTest, listen, never, root, test, world } from '../support/index.mjs';
import { NODE_22 } from '../support/pi.mjs';

const SUITE = `${root}/node_modules/@modelcontextprotocol/conformance/dist/index.js`;
const SCENARIOS = ['server-initialize', 'ping', 'tools-list', 'dns-rebinding-protection'];

/** The suite cannot send a token, so this adds one and changes nothing else. Returns its URL. */
async function withToken({ port, token }) {
  const proxy = http.createServer((request, response) => {
    const headers = { ...request.headers, authorization: `Bearer ${token}` };
    const onward = http.request({ host: '127.0.0.1', port, path: request.url, method: request.method, headers });
    onward.on('response', (answer) =>
      pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => {}),
    );
    request.pipe(onward).on('error', () => response.destroy());
  });
  afterTest(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${await listen(proxy)}/mcp`;
}

for (const scenario of SCENARIOS) {
  test(`/mcp passes the scenario ${scenario}`, async () => {
    const { server, cwd } = await world(never);
    const suite = new Program(NODE_22, [SUITE, 'server', '--url', await withToken(server), '--scenario', scenario], {
      cwd,
    });
    assert.equal(await suite.finished, 0, suite.log);
    assert.match(suite.log, /Passed: ([1-9])\/\1, 0 failed, 0 warnings/);
  });
}
