// No input grows without a bound: what would is refused, or cut down, before it is built.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { assertHas, call, never, PATIENCE_S, refused, say, script, test, world } from '../support/index.mjs';

/** A world whose server dies, and so fails the test, if it takes over 2 GiB. */
async function capped(replies = script(say('ok'))) {
  const made = await world(replies);
  execFileSync('prlimit', ['--pid', `${made.server.program.pid}`, `--data=${2 ** 31}`]);
  return made;
}

const list = (length, item) => Array.from({ length }, (_, index) => item(index));
const zeros = (length) => Array(length).fill(0);

test('Markdown that would grow too much comes back as it was written, beside texts that are parsed', async () => {
  const { server } = await capped();
  const tables = `${'|a'.repeat(512)}\n${'|-'.repeat(512)}\n${'x\n'.repeat(512)}\n`.repeat(100);
  const nesting = `${'>'.repeat(200_000)}${'a\n'.repeat(200_000)}`;
  const { documents } = await server.post('/markdown', { texts: [tables, nesting, '*a*'] });
  assert.deepEqual(
    documents.map((nodes) => nodes.map(({ kind, text }) => text ?? kind)),
    [
      ['pre', tables],
      ['pre', nesting],
      ['p', 'em', 'a'],
    ],
  );
});

test('a body of too many tiny values is refused by REST, JSON-RPC and MCP', async () => {
  const { server, spawn } = await capped();
  const params = { prompt: 'Go.', output_schema: { enum: zeros(200_000) } };
  await refused(spawn(params), 'too_large', /200000 values/);
  assertHas(await server.rpc('runs.spawn', params), { error: { data: { code: 'too_large' } } });
  const half = { jsonrpc: '2.0', id: 1, method: 'runs.spawn', params: { metadata: zeros(100_000) } };
  assertHas(await server.call('POST', '/rpc', [half, half]), { body: { error: { data: { code: 'too_large' } } } });
  const toolCall = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'Agent', arguments: params } };
  assertHas(await server.call('POST', '/mcp', toolCall), { status: 413 });
});

test('lists whose every entry costs something later have a length', async () => {
  const { server, spawn } = await capped();
  await refused(spawn({ metadata: { a: zeros(5000) } }), 'too_large', /metadata/);
  await refused(spawn({ ask_tools: list(1001, String) }), 'too_large', /ask_tools/);
  await refused(server.get(`/events?types=${list(101, String)}`), 'too_large', /types/);
});

test('the aliases of a long header cannot multiply it', async () => {
  const { run } = await capped();
  const aliases = 'b: &b [*a, *a, *a]\nc: &c [*b, *b, *b]\nd: &d [&e [&f [&g [*c, *c]]]]';
  const definition = `---\ndescription: d\na: &a [${'a,'.repeat(400_000)}a]\n${aliases}\n---\nYou help.`;
  assertHas(await run({ definition }), { result: 'ok' });
});

test("a schema's patterns share one allowance, and those of client tools are not compiled", async () => {
  const { run } = await capped();
  const properties = Object.fromEntries(list(200, (n) => [`p${n}`, { pattern: `^.{500}${n}` }]));
  await refused(run({ output_schema: { properties } }), 'invalid_request', /compiles to over/);
  const client_tools = list(100, (n) => ({ name: `tool${n}`, parameters: { properties } }));
  assertHas(await run({ client_tools }), { result: 'ok' });
});

test('an answer with millions of mismatches is refused without a list of them', async () => {
  const answer = call('StructuredOutput', { rows: list(3000, () => ({})) });
  const { run, model } = await capped(script(answer, call('StructuredOutput', {})));
  const output_schema = { type: 'object', properties: { rows: { items: { required: list(10_000, String) } } } };
  assertHas(await run({ output_schema }), { outcome: 'completed' });
  assert.match(model.last.results[0], /does not match/);
});

test("a model's arguments of too many values are sent back, and an endless reply ends its run", async () => {
  const { run, model } = await capped(script(call('ls', { path: zeros(300_000) }), say('ok')));
  assertHas(await run(), { result: 'ok' });
  assert.match(model.last.results[0], /200000 values/);

  const piece = `data: ${JSON.stringify({ choices: [{ delta: { content: 'x'.repeat(1 << 20) } }] })}\n\n`;
  const endless = await capped(script({ raw: piece.repeat(17) }));
  assert.match((await endless.run()).error.message, /reply is over 16 MiB/);
});

test("a workflow's calls and its result cannot outgrow its memory", async () => {
  const { server, cwd } = await capped(never);
  const play = (script) => server.post('/workflows', { script, cwd, wait_s: PATIENCE_S });
  const calls = "const metadata = { a: Array(150_000).fill(0) }; for (;;) agent('Go.', { metadata })";
  assertHas(await play(calls), { error: { code: 'memory_limit' }, steps: [] });
  assertHas(await play('return Array(200_000).fill(0)'), { error: { code: 'result_limit' } });
});

test('a page of large items ends early, and the next goes on from there', async () => {
  const args = { path: zeros(100_000) };
  const { server, run, cwd } = await capped(script(...list(3, () => call('ls', args)), say('ok')));
  const done = await run();
  for (const name of ['a', 'b', 'c']) {
    const workflow = { script: 'return args', args, cwd };
    await server.post('/schedules', { name, schedule: '1h', workflow });
    await server.post('/workflows', { ...workflow, wait_s: PATIENCE_S });
  }
  for (const [route, length] of Object.entries({
    [`/runs/${done.id}/transcript`]: 8,
    '/schedules': 3,
    '/workflows': 3,
  })) {
    const { items, next_cursor } = await server.get(route);
    assert.ok(items.length < length && next_cursor, route);
    assert.equal((await server.all(route)).length, length);
  }
});
