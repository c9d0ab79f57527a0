// How `subagentd run` asks for approvals.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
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
  count,
  delegate,
  listen,
  say,
  script,
  test,
  together,
  until,
  witness,
  world,
} from './support/index.mjs';

const CAREFUL = { '.pi/agents/careful.md': agentFile('ask_tools: bash, write\nallowed_subagents: all') };

/** Runs the command on a terminal of its own, which `script` makes. */
function atTerminal(server, cwd, args, url = server.url) {
  const words = [binary, 'run', ...args];
  const line = words.map((word) => `'${word}'`).join(' ');
  const flags = process.platform === 'darwin' ? ['-q', '/dev/null', ...words] : ['-qec', line, '/dev/null'];
  const child = spawn('script', flags, { cwd, env: { ...server.env, SUBAGENTD_URL: url, TERM: 'xterm' } });
  afterTest(() => void child.kill('SIGKILL'));
  let [screen, answered] = ['', 0];
  child.stdout.setEncoding('utf8').on('data', (text) => (screen += text));
  witness({ faults: () => [], evidence: () => screen });
  const asked = () => until('a question', () => count(screen, 'Allow it?') > answered);
  return {
    asked,
    screen: () => screen,
    status: once(child, 'close').then(([code]) => code),
    type: (text) => child.stdin.write(text),
    answer: (text) => asked().then(() => ((answered += 1), child.stdin.write(`${text}\n`))),
  };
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
  terminal.type('y\n');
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

test('Ctrl-C at a question stops the run', async () => {
  const { server, cwd } = await world(script(bash('true')), { files: CAREFUL });
  const terminal = atTerminal(server, cwd, ['--agent', 'careful', 'Go.']);
  await terminal.asked();
  terminal.type('\x03');
  assert.equal(await terminal.status, 130);
  assertHas((await server.all('/runs'))[0], { outcome: 'cancelled' });
});

test('with no terminal, run says how to approve over the API, and waits', async () => {
  const { server, cwd, exists } = await world(script(bash('touch ran'), say('done')), { files: CAREFUL });
  const run = server.cli(['run', '--agent', 'careful', 'Go.'], { cwd, input: 'y\n' });
  const [, route, body] = await until('the advice', () => run.stderr.match(/POST http:\S+\/v1(\S+) (.*)\n/));
  assert.ok(run.running && !exists('ran'));
  await server.post(route, body);
  assert.deepEqual([await run.finished, run.stdout, exists('ran')], [0, 'done\n', true]);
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
