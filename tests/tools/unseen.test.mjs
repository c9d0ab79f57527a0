// A write destroys nothing that the model has not seen.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  assertHas,
  bash,
  call,
  PATIENCE_S,
  pendingCall,
  say,
  script,
  test,
  together,
  until,
  workbench,
  world,
} from '../support/index.mjs';

const read = (path, more) => call('read', { path, ...more });
const write = (path, content = 'new\n') => call('write', { path, content });
const edit = (path, oldText, newText, more) => call('edit', { path, oldText, newText, ...more });
const failures = (results) => results.map(({ failed }) => failed);

test('a write is refused after a change that the model has not seen, until it has read the file again', async () => {
  const { use, read: onDisk } = await workbench({ files: { 'a.txt': 'a\n' } });
  const [, , refusal, , inOneReply] = await use(
    read('a.txt'),
    bash('echo theirs >> a.txt'),
    write('./a.txt'),
    together(read('a.txt'), write('a.txt')),
    bash('cp a.txt kept'),
    write('a.txt'),
  );
  assert.match(refusal.text, /a\.txt is unchanged.*Read it again/);
  assert.deepEqual([inOneReply.failed, onDisk('kept'), onDisk('a.txt')], [true, 'a\ntheirs\n', 'new\n']);
});

test("the model's own changes, a touch and a file that it never read stand in no write's way", async () => {
  const { use } = await workbench({ files: { 'a.txt': 'a\n', 'b.txt': 'b\n' } });
  const results = await use(
    read('a.txt'),
    together(edit('a.txt', 'a', 'x'), write('a.txt'), write('a.txt', 'again\n')),
    together(bash('touch a.txt'), write('a.txt'), edit('b.txt', 'b', 'y'), write('b.txt')),
    together(bash('rm a.txt'), write('a.txt')),
  );
  assert.ok(!failures(results).includes(true), JSON.stringify(results));
});

test('an edit, a link, a write of its own or a missing file does not make a later change count as seen', async () => {
  const { use, cwd, read: onDisk } = await workbench({ files: { edited: 'a\n', linked: 'a\n' } });
  fs.symlinkSync('linked', `${cwd}/link`);
  const names = ['edited', 'linked', 'written', 'missing'];
  const results = await use(
    together(read('edited'), read('link'), write('written'), read('missing')),
    bash(`echo theirs | tee -a ${names.join(' ')}`),
    edit('edited', 'a\n', 'b\n'),
    together(...names.map((name) => write(name))),
  );
  assert.deepEqual(failures(results.slice(-5)), [false, true, true, true, true]);
  names.forEach((name) => assert.match(onDisk(name), /theirs/));
});

test('a file that was read in part may be replaced only once all of it has been', async () => {
  const { use } = await workbench({ files: { 'long.txt': 'é\n'.repeat(2500), 'huge.txt': 'line\n'.repeat(3e5) } });
  const results = await use(
    together(read('long.txt'), read('huge.txt', { limit: 5 })),
    together(write('long.txt'), write('huge.txt')),
    read('long.txt', { offset: 2001 }),
    write('long.txt'),
  );
  assert.match(results[2].text, /only part/);
  assert.deepEqual(failures(results.slice(2)), [true, true, false, false]);
});

test('a file that was shown in an altered form is not written back', async () => {
  const files = {
    masked: 'KEY=made-up-value-123\n',
    latin1: Buffer.from('caf\xe9\n', 'latin1'),
    utf16: Buffer.from('\ufeffnotes\n', 'utf16le'),
  };
  const { useWith, cwd } = await workbench({
    files,
    config: { secrets: { KEY: { env: 'K' } } },
    env: { K: 'made-up-value-123' },
  });
  const [names, secrets] = [Object.keys(files), { secrets: ['KEY'] }];
  const byRead = await useWith(
    secrets,
    together(...names.map((it) => read(it))),
    together(...names.map((it) => write(it))),
  );
  const byCat = await useWith(
    secrets,
    bash('cat *'),
    write('masked', 'KEY=***\nB=1\n'),
    write('latin1', 'caf\ufffd!\n'),
  );
  for (const { text } of [...byRead.slice(3), ...byCat.slice(1)]) assert.match(text, /could not be shown.*Use edit/);
  for (const name of names) assert.deepEqual(fs.readFileSync(`${cwd}/${name}`), Buffer.from(files[name]));
});

test('what a run has seen holds after a restart, in a resume and in a fork', async () => {
  const {
    run,
    server,
    model,
    write: save,
    read: onDisk,
  } = await world(script(read('a.txt'), say('read'), write('a.txt'), say('ok')), { files: { 'a.txt': 'a\n' } });
  const { id } = await run();
  await server.restart();
  save({ 'a.txt': 'theirs\n' });
  for (const way of ['fork', 'resume']) {
    await server.post(`/runs/${id}/${way}`, { prompt: 'Write it.', wait_s: PATIENCE_S });
    assert.match(model.last.results[1], /Read it again/);
  }
  assert.equal(onDisk('a.txt'), 'theirs\n');
});

test('a read that was summarised counts only if the model saw it first, and still guards a fork', async () => {
  const turns = [read('small'), read('large'), write('large'), say('ok'), write('small'), say('ok')];
  const files = { small: 'a\n', large: 'A line of the large file.\n'.repeat(1700) };
  const config = { models: { 'local/scripted': { context_window: 10_000 } } };
  const reply = ({ toolNames }) => (toolNames.length ? turns.shift() : say('Two files were read.'));
  const { run, server, write: save, read: onDisk } = await world(reply, { files, config });
  const { id, compactions } = await run();
  save({ small: 'theirs\n' });
  await server.post(`/runs/${id}/fork`, { prompt: 'Write it.', wait_s: PATIENCE_S });
  assert.deepEqual([compactions > 0, turns, onDisk('large'), onDisk('small')], [true, [], files.large, 'theirs\n']);
});

test('an approval holds only for the text that its patch showed', async () => {
  const calls = [write('old'), write('new'), edit('all', 'a', 'b', { replace_all: true }), edit('one', 'a', 'b')];
  const {
    spawn,
    server,
    cwd,
    read: onDisk,
  } = await world(script(...calls, say('ok')), {
    files: { old: 'a\n', all: 'a\n', one: 'a\n' },
  });
  const run = await spawn({ ask_tools: ['write', 'edit'] });
  for (const line of ['yours\n', 'yours\n', 'also yours\n', 'yours\n']) {
    const { call_id, args } = await pendingCall(server, run);
    fs.appendFileSync(`${cwd}/${args.path}`, line);
    await server.post(`/runs/${run.id}/approve`, { call_id, allow: true });
    await pendingCallOtherThan(call_id);
  }
  assertHas(await server.result(run), { outcome: 'completed' });
  assert.deepEqual(['old', 'new', 'all', 'one'].map(onDisk), [
    'a\nyours\n',
    'yours\n',
    'a\nalso yours\n',
    'b\nyours\n',
  ]);

  function pendingCallOtherThan(id) {
    return until('the answer to be taken', async () => (await server.refresh(run)).pending_calls[0]?.call_id !== id);
  }
});
