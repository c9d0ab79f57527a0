// The flags that show a model files and images, and that choose its successor.
import assert from 'node:assert/strict';
import {
  assertHas,
  call,
  count,
  gate,
  httpError,
  jsonOf,
  PNG,
  say,
  script,
  test,
  until,
  world,
} from '../support/index.mjs';

const FILES = { 'notes.txt': 'one\ntwo\nthree\n', 'dot.png': Buffer.from(PNG, 'base64'), large: 'x\n'.repeat(1 << 18) };

test('`run`, `steer` and `resume` send the files and images that they name, and choose models', async () => {
  const held = gate();
  const replies = script(held.hold(call('ls')), say('seen'), say('seen again'));
  const { server, model, cwd } = await world(
    (asked) => (asked.body.model === 'down' ? httpError(529) : replies(asked)),
    { files: FILES },
  );
  const command = (...args) => jsonOf(server, args, { cwd });
  const models = ['--model', 'local/down', '--fallback-model', 'local/spare'];
  const run = await command('run', '-d', 'Go.', '--file', 'notes.txt:2-9', '--image', 'dot.png', ...models);
  await until('the fallback', () => model.last?.body.model === 'spare');
  assert.match(model.last.userText, /path="notes.txt" lines="2-3">\ntwo\nthree\n</);

  await command('steer', run.id, 'And this.', '--file', 'large:7');
  held.open();
  await server.result(run);
  const done = await command('resume', run.id, '--model', 'local/other', '--file', 'notes.txt', '--image', 'dot.png');
  assertHas(done, { model: 'local/other', result: 'seen again' });
  assert.match(model.last.userText, /path="large" lines="7[^]*path="notes.txt">\none\n/);
  assert.equal(count(JSON.stringify(model.last.body), PNG), 2);

  for (const [flag, value, cause] of [
    ['--file', 'absent', /cannot be read/],
    ['--file', 'large', /over 256 KiB; select fewer lines/],
    ['--file', 'notes.txt:4', /no line 4/],
    ['--file', 'notes.txt:0-1', /lines count from 1/],
    ['--file', 'dot.png', /pass it with --image/],
    ['--image', 'notes.txt', /not a PNG/],
  ]) {
    const refused = server.cli(['run', 'Go.', flag, value], { cwd });
    assert.equal(await refused.finished, 2);
    assert.match(refused.log, cause);
  }
});
