// The TypeScript client's package, in each place where it is meant to run.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { after } from 'node:test';
import { closeBrowser, newTab } from '../support/browser.mjs';
import {
  afterTest,
  call,
  listen,
  Program,
  root,
  say,
  script,
  test,
  TOKEN,
  world,
  writeFiles,
} from '../support/index.mjs';
import { installPacked } from '../support/packages.mjs';

after(closeBrowser);

const USE = `
  const client = createClient({ url: process.env.URL, token: process.env.TOKEN });
  client.call('runs.spawn', { prompt: 'Go.', wait_s: 60, cwd: process.cwd() }).then((run) => console.log(run.result));
`;

const TYPED = `
  import { createClient, type Run } from '@subagentd/client';
  import { sendCheckout } from '@subagentd/client/checkout';
  const client = createClient({ token: '' });
  await client.call('runs.spawn', { prompt: 'Go.', ...(await sendCheckout(client, '.')) });
  const answer: string | null = (await client.call('runs.result', { run: 'explore' })).result;
  for await (const run of client.list('runs.list')) run satisfies Run;
  for await (const event of client.events()) if (event.type === 'run.delta') event.offset.toFixed();
  // @ts-expect-error A spawn needs a prompt.
  await client.call('runs.spawn', {});
  // @ts-expect-error A steer needs parameters.
  await client.call('runs.steer');
  // @ts-expect-error There is no such method.
  await client.call('runs.juggle');
  // @ts-expect-error A run is no list.
  client.list('runs.get', { run: 'explore' });
`;

test("the tarball works through `import`, through an extension host's `require`, and under strict types", async () => {
  const [{ server }, cwd] = await Promise.all([world(script(say('ok'))), installPacked('typescript')]);
  writeFiles(cwd, {
    'module.mjs': `import { createClient } from '@subagentd/client';${USE}`,
    'extension.cjs': `const { createClient } = require('@subagentd/client');${USE}`,
    'typed.mts': TYPED,
  });
  async function node(...args) {
    const program = new Program(process.execPath, args, { cwd, env: { URL: server.url, TOKEN } });
    assert.equal(await program.finished, 0, program.log);
    return program.stdout;
  }
  assert.deepEqual([await node('module.mjs'), await node('extension.cjs')], ['ok\n', 'ok\n']);
  await node(`${root}/node_modules/.bin/tsc`, '--noEmit', '--strict', '--module', 'nodenext', 'typed.mts');
});

test("in a browser on another origin, it follows a run and serves the run's tool", async () => {
  const site = http.createServer(({ url }, response) => {
    if (!url.endsWith('.js')) return response.setHeader('content-type', 'text/html').end('<title>Editor</title>');
    response.setHeader('content-type', 'text/javascript').end(fs.readFileSync(`${root}/clients/typescript/src${url}`));
  });
  afterTest(() => site.close().closeAllConnections());
  const origin = `http://127.0.0.1:${await listen(site)}`;
  const replies = script(call('title'), ({ results }) => say(`The page is ${results}.`));
  const { server, cwd } = await world(replies, { config: { cors_origins: [origin] } });
  const page = await newTab(server, { alsoAllowed: origin });
  await page.goto(origin);

  async function inPage({ url, token, cwd }) {
    const { createClient, serveTools, toolSpecs } = await import('/index.js');
    const [client, tools] = [createClient({ url, token }), { title: () => globalThis.document.title }];
    serveTools(client, tools);
    const { id } = await client.call('runs.spawn', { prompt: 'Go.', cwd, client_tools: toolSpecs(tools) });
    let last;
    for await (const event of client.events({ run: id })) last = event;
    return last.run.result;
  }
  assert.equal(await page.evaluate(inPage, { url: server.url, token: TOKEN, cwd }), 'The page is Editor.');
});
