// How `subagentd run` and `watch` ask for approvals, and `subagentd approve`.
import assert from 'node:assert/strict';
import http from 'node:http';
import { json } from 'node:stream/consumers';
import {
  afterTest,
  agentFile,
  assertHas,
  bash,
  binary,
  byPrompt,
  call,
  childrenOf,
  count,
  delegate,
  failureOf,
  gate,
  jsonOf,
  listen,
  onTerminal,
  parked,
  pendingCall,
  Program,
  say,
  script,
  stdoutOf,
  test,
  together,
  until,
  world,
} from '../support/index.mjs';

const CAREFUL = { '.pi/agents/careful.md': agentFile('ask_tools: bash, write\nallowed_subagents: all') };

/** `run` on a terminal, with a person who answers its questions. */
function atTerminal(server, cwd, args, url = server.url) {
  const terminal = onTerminal(server, ['run', ...args], { cwd, env: { SUBAGENTD_URL: url } });
  let answered = 0;
  const asked = () => until('a question', () => count(terminal.screen(), 'Allow it?') > answered);
  return { ...terminal, asked, answer: (text) => asked().then(() => ((answered += 1), terminal.type(`${text}\n`))) };
}

test("run asks before each call, a child's too, and shows all that the call would do", async () => {
  const turn = together(
    bash('touch no # \x1b]0;hidden\x07'),
    call('write', { path: 'yes', content: 'plum\n' }),
    delegate('Child.'),
  );
  const { server, cwd, model, exists } = await world(
    byPrompt({ Go: script(turn, say('All done.')), Child: script(bash('touch one'), bash('touch two'), say('ok')) }),
    { files: CAREFUL },
  );
  const terminal = atTerminal(server, cwd, ['--agent', 'careful', 'Go.']);
  for (const answer of ['Not that one.', 'Y', 'a']) await terminal.answer(answer);
  assert.equal(await terminal.status, 0);
  assert.deepEqual(['no', 'yes', 'one', 'two'].map(exists), [false, true, true, true]);
  assert.match(model.last.results[0], /denied.*Not that one\./);
  assert.match(
    terminal.screen(),
    /touch no # \\u001b\]0;hidden[^]*\+plum[^]*general-purpose asks to use bash[^]*All done\./,
  );
  assert.deepEqual(await server.all('/notifications'), []);
});

test('what was typed before a question does not answer it, be it a whole line or the start of one', async () => {
  const held = gate();
  const { server, cwd, model, exists } = await world(script(held.hold(bash('touch ran')), say('done')), {
    files: CAREFUL,
  });
  const terminal = atTerminal(server, cwd, ['--agent', 'careful', 'Go.']);
  await model.asked();
  terminal.type('y\n~');
  await terminal.shows('~');
  held.open();
  await terminal.answer('Not now.');
  assert.deepEqual([await terminal.status, exists('ran')], [0, false]);
  assert.match(model.last.results[0], /^[^~]*Not now\./);
  assert.deepEqual(await server.all('/notifications'), []);
});

test('Ctrl-C at a question stops the run', async () => {
  const { server, cwd } = await world(script(bash('true')), { files: CAREFUL });
  const terminal = atTerminal(server, cwd, ['--agent', 'careful', 'Go.']);
  await terminal.asked();
  terminal.type('\x03');
  assert.equal(await terminal.status, 130);
  assertHas((await server.all('/runs'))[0], { outcome: 'cancelled' });
});

test('lines on stdin answer in turn, whether they come before their questions or after', async () => {
  const replies = script(bash('touch one'), bash('touch two'), bash('touch three'), say('done'));
  const { server, cwd, exists } = await world(replies, { files: CAREFUL });
  const run = server.cli(['run', '--agent', 'careful', 'Go.'], { cwd, input: null });
  run.child.stdin.write('y\r\nNo\n');
  await until('the last question', () => run.stderr.match(/touch three\n.*no terminal/));
  run.child.stdin.end('yes');
  assert.equal(await run.finished, 0);
  assert.deepEqual(['one', 'two', 'three'].map(exists), [true, false, true]);
  assert.deepEqual(await server.all('/notifications'), []);
});

test('with no terminal, and other text on stdin, run says how to approve from elsewhere, and waits', async () => {
  const { server, cwd, exists } = await world(script(bash('touch ran'), say('done')), { files: CAREFUL });
  const run = server.cli(['run', '--agent', 'careful', 'Go.'], { cwd, input: 'Some notes.\ny\n' });
  const [, words] = await until('the advice', () => run.stderr.match(/subagentd (approve .*)\n/));
  assert.ok(run.running && !exists('ran'));
  assert.equal(await stdoutOf(server, words.split(' ')), 'Allowed bash touch ran\n');
  assert.deepEqual([await run.finished, run.stdout, exists('ran')], [0, 'done\n', true]);
});

for (const [source, line] of Object.entries({
  'a pipe': 'cat input | { "$0" run --agent careful Go.; cat; }',
  'a file': '{ "$0" run --agent careful Go.; cat; } < input',
})) {
  test(`answers are taken from ${source}, and the text after them is left for the next program`, async () => {
    const files = { ...CAREFUL, input: 'y\nDo not delete the old backups\n' };
    const { server, cwd, exists } = await world(script(bash('touch one'), bash('touch two'), say('done')), { files });
    const run = new Program('sh', ['-c', line, binary], { cwd, env: { ...server.env, SUBAGENTD_URL: server.url } });
    const [, words] = await until('the advice', () => run.stderr.match(/subagentd (approve .*)\n/));
    await stdoutOf(server, words.split(' '));
    await run.finished;
    assert.deepEqual([run.stdout, exists('one')], ['done\nDo not delete the old backups\n', true]);
  });
}

test('a late line on stdin answers the call that waits, and not one that was approved elsewhere', async () => {
  const { server, cwd, exists } = await world(script(bash('touch one'), bash('touch two'), say('done')), {
    files: CAREFUL,
  });
  const run = server.cli(['run', '--agent', 'careful', 'Go.'], { cwd, input: null });
  const [, words] = await until('the advice', () => run.stderr.match(/subagentd (approve .*)\n/));
  await stdoutOf(server, words.split(' '));
  await until('the second question', () => run.stderr.match(/touch two\n.*no terminal/));
  run.child.stdin.end('y\n');
  assert.deepEqual([await run.finished, exists('two')], [0, true]);
});

test('where the server has no sandbox, run asks a person before each command, and fails without one', async () => {
  const { server, cwd, exists } = await world(script(bash('touch ran'), say('done')));
  // Stands in for a server on a system with no sandbox.
  const front = http.createServer(async (request, response) => {
    const { method, url, headers } = request;
    const body = method === 'POST' ? await json(request) : undefined;
    if (url === '/v1/runs' && !body.ask_tools?.includes('bash'))
      return response
        .writeHead(422)
        .end(JSON.stringify({ code: 'sandbox_unavailable', detail: 'there is no sandbox' }));
    const relayed = http.request(server.url + url, {
      method,
      headers: { authorization: headers.authorization, accept: headers.accept },
    });
    relayed.on('response', (answer) =>
      answer.on('error', () => {}).pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    relayed.on('error', () => response.destroy()).end(JSON.stringify(body));
  });
  const url = `http://127.0.0.1:${await listen(front)}`;
  afterTest(() => front.close().closeAllConnections());

  const alone = server.cli(['run', 'Go.'], { cwd, env: { SUBAGENTD_URL: url } });
  assert.deepEqual([await alone.finished, alone.stderr], [1, 'error: there is no sandbox\n']);
  const terminal = atTerminal(server, cwd, ['Go.'], url);
  await terminal.answer('y');
  assert.deepEqual([await terminal.status, exists('ran')], [0, true]);
});

test('watch asks for the approval that a background run already waits for', async () => {
  const { server, spawn, exists } = await world(script(bash('touch ran'), say('done')), { files: CAREFUL });
  await pendingCall(server, await spawn({ agent: 'careful' }));
  const terminal = onTerminal(server, ['watch', 'careful']);
  await terminal.shows('Allow it?');
  terminal.type('y\n');
  assert.deepEqual([await terminal.status, exists('ran')], [0, true]);
});

test("approve lists what waits, and refuses a child's call through its top run", async () => {
  const { server, spawn, model, exists } = await world(
    byPrompt({ Go: script(delegate('Child.'), say('done')), Child: script(bash('touch ran'), say('ok')) }),
    { files: CAREFUL },
  );
  const run = await parked(server, await spawn({ agent: 'careful' }));
  const child = await until('the child', async () => (await childrenOf(server, run))[0]);
  const { call_id } = await pendingCall(server, child);
  assert.match(
    await stdoutOf(server, ['approve']),
    new RegExp(`touch ran\n.*approve ${child.id.slice(-8)} ${call_id}`),
  );
  assertHas((await jsonOf(server, ['approve'])).items[0], { id: child.id });

  await stdoutOf(server, ['approve', 'careful', '--deny', '--reason', 'Too risky.']);
  await server.result(run);
  assert.ok(model.requests.some(({ results }) => results.join().includes('Too risky.')) && !exists('ran'));
  assert.match(await failureOf(server, ['approve', 'careful']), /no such call of careful waits/);
});

test('where several calls wait, approve answers none until it is told which', async () => {
  const { server, spawn, exists } = await world(
    byPrompt({
      Go: script(together(delegate('One.'), delegate('Two.')), say('done')),
      One: script(bash('touch one'), say('ok')),
      Two: script(bash('touch two'), say('ok')),
    }),
    { files: CAREFUL },
  );
  const run = await spawn({ agent: 'careful' });
  await until('both children', async () => (await childrenOf(server, run)).length === 2);
  for (const child of await childrenOf(server, run)) await pendingCall(server, child);
  assert.match(await failureOf(server, ['approve', 'careful']), /several calls wait.*--all/);
  assert.deepEqual(['one', 'two'].map(exists), [false, false]);
  await stdoutOf(server, ['approve', 'careful', '--all']);
  await server.result(run);
  assert.deepEqual(['one', 'two'].map(exists), [true, true]);
});
