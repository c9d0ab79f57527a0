// Files, selections and images that go with a spawn, a steer or a resume.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {
  agentFile,
  assertHas,
  call,
  commitAll,
  count,
  gate,
  httpError,
  PNG,
  refused,
  say,
  scratch,
  script,
  test,
  world,
} from '../support/index.mjs';
import { upstream } from '../support/remotes.mjs';

const IMAGE = { media_type: 'image/png', data: PNG };
const FILES = { 'notes.txt': 'one\ntwo\nthree\n', 'dot.png': Buffer.from(PNG, 'base64') };
const imagesIn = ({ body }) => count(JSON.stringify(body), PNG);

test('a spawn, a steer and a resume each bring files, selections and images, which outlast a restart', async () => {
  const held = gate();
  const { spawn, server, model, write } = await world(script(held.hold(call('ls')), say('seen'), say('seen again')), {
    files: FILES,
  });
  const run = await spawn({ files: [{ path: 'notes.txt', start_line: 2, end_line: 9 }, { path: 'dot.png' }] });
  await model.asked();
  assert.equal(run.description, 'Go.');
  assert.match(
    model.last.userText,
    /^Go\.\n\n<attached_file path="notes.txt" lines="2-3">\ntwo\nthree\n<\/attached_file>/,
  );
  assert.equal(imagesIn(model.last), 1);

  const steer = { files: [{ path: 'unsaved.rs', text: 'fn a() {}', start_line: 7 }], images: [IMAGE] };
  await server.steer(run, 'And this.', steer);
  held.open();
  await server.result(run);
  assert.match(model.last.prompts[1], /^And this\.\n\n<attached_file path="unsaved.rs" lines="7-7">\nfn a\(\) \{\}\n/);

  write({ 'notes.txt': 'changed\n' });
  await server.restart();
  assertHas(await server.resume(run, { files: [{ path: 'notes.txt' }], images: [IMAGE] }), { result: 'seen again' });
  assert.match(model.last.userText, /two\nthree[^]*unsaved\.rs[^]*path="notes.txt">\nchanged/);
  assert.equal(imagesIn(model.last), 3);
});

test('a path is read only where both the run and its caller may read, and secrets are masked', async () => {
  const { server, cwd, run, model } = await world(() => say('ok'), {
    files: {
      ...FILES,
      '.env': 'KEY=hunter2-hunter2\n',
      '.opencode/agents/careful.md': agentFile('permission:\n  read:\n    "*.env": deny'),
    },
    config: { secrets: { KEY: { env: 'KEY' } } },
    env: { KEY: 'hunter2-hunter2' },
  });
  const elsewhere = path.join(scratch({ private: 'mine' }, '/var/tmp'), 'private');
  fs.symlinkSync(elsewhere, path.join(cwd, 'link'));
  const attach = (file, more) => run({ files: [{ path: file }], ...more });
  for (const file of [elsewhere, 'link', path.join(server.home, 'config.toml')]) {
    await refused(attach(file), 'forbidden', /sandbox hides it/);
  }
  await refused(attach('.env', { agent: 'careful' }), 'forbidden', /definition/);

  const member = server.as((await server.post('/tokens', { owner: 'ann', roots: [cwd] })).token);
  const own = await member.post('/runs', { prompt: 'Go.', cwd, files: [{ path: 'notes.txt' }], wait_s: 40 });
  for (const file of ['/etc/passwd', '../no-such-file', 'link']) {
    await refused(member.resume(own, { files: [{ path: file }] }), 'forbidden');
  }

  fs.rmSync(path.join(cwd, 'link'));
  commitAll(cwd);
  await attach('.env', { secrets: ['KEY'], isolation: 'worktree' });
  assert.match(model.last.userText, /KEY=\*\*\*/);
});

test('a run from a URL takes files with their text, once', async () => {
  const { run, model } = await world(() => say('ok'));
  const from = { repo: { url: upstream({ 'a.txt': 'a\n' }).url }, cwd: undefined };
  await refused(run({ ...from, files: [{ path: 'a.txt' }] }), 'invalid_request', /needs its `text`/);
  await run({ ...from, files: [{ path: 'a.txt', text: 'quince' }] });
  assert.equal(count(model.last.userText, 'quince'), 1);
});

test('an attachment that cannot be used is refused with the reason', async () => {
  const { run, model } = await world(say, {
    files: { ...FILES, 'long.txt': 'line\n'.repeat(60_000), 'a.bin': Buffer.alloc(99) },
    config: { models: { 'local/small': { context_window: 1000 } } },
  });
  const text = (bytes) => ({ path: 'a', text: 'x'.repeat(bytes) });
  for (const [files, code, reason, more] of [
    [[{ path: 'missing' }], 'invalid_request', /`files\[0\]` "missing": .*No such file/],
    [[{ path: '.' }], 'invalid_request', /folder/],
    [[{ path: 'a.bin' }], 'invalid_request', /neither text/],
    [[{ path: 'dot.png', start_line: 1 }], 'invalid_request', /no lines/],
    [[{ path: 'notes.txt', start_line: 4 }], 'invalid_request', /past its last line, 3/],
    [[{ path: 'notes.txt', start_line: 2, end_line: 1 }], 'invalid_request', /before/],
    [[{ path: 'long.txt' }], 'too_large', /256 KiB/],
    [Array(5).fill(text(250_000)), 'too_large', /1 MiB/],
    [Array(33).fill(text(1)), 'too_large', /32/],
    [[text(4000)], 'too_large', /1000 that local\/small takes/, { model: 'small' }],
  ]) {
    await refused(run({ files, ...more }), code, reason);
  }
  assert.equal(model.requests.length, 0);
});

test('a later image that Ollama refuses is left out with a warning, and the run goes on', async () => {
  const blind = httpError(400, {
    message: 'Multimodal data provided, but model does not support multimodal requests.',
  });
  const replies = script(call('read', { path: 'dot.png' }), say('blind'), say('still blind'));
  const { run, server } = await world((request) => (imagesIn(request) ? blind : replies(request)), { files: FILES });
  const first = await run();
  assertHas(first, { result: 'blind', warnings: [] });
  const second = await server.resume(first, { images: [IMAGE] });
  assert.equal(second.result, 'still blind');
  assert.match(second.warnings[0], /images .* left out/);
});
