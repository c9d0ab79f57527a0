// The tools that read, write and search files, and what all tools do with mistakes and long text.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { bash, call, say, script, test, together, workbench, world } from '../support/index.mjs';

const numbered = (lines) => Array.from({ length: lines }, (_, at) => `line ${at + 1}\n`).join('');
const edit = (path, ...pairs) =>
  call('edit', { path, edits: pairs.map(([oldText, newText]) => ({ oldText, newText })) });

test('read returns the lines asked for, and says how to get the rest of a long file', async () => {
  const { use } = await workbench({ files: { long: numbered(3000) } });
  const [window, head] = await use(
    call('read', { path: 'long', offset: 10, limit: 2 }),
    call('read', { path: 'long' }),
  );
  assert.deepEqual(window.text.match(/^line \d+$/gm), ['line 10', 'line 11']);
  assert.equal(head.text.match(/^line \d+$/gm).at(-1), 'line 2000');
  assert.match(head.text, /offset\D+2001/);
});

test('read names binary files, devices and pipes, and does not dump them or wait on them', async () => {
  const { use, cwd } = await workbench({ files: { blob: Buffer.from('\0\x01PAYLOAD\0'.repeat(1000)) } });
  execFileSync('mkfifo', ['fifo'], { cwd });
  const [blob, device, pipe] = await use(...['blob', '/dev/zero', 'fifo'].map((path) => call('read', { path })));
  assert.match(blob.text, /binary/i);
  assert.doesNotMatch(blob.text, /PAYLOAD/);
  assert.match(device.text, /device/i);
  assert.match(pipe.text, /pipe/i);
});

test('write makes parent folders, keeps the mode, and goes through a symlink', async () => {
  const { use, cwd, read } = await workbench({ files: { script: 'old', target: 'old' } });
  fs.chmodSync(`${cwd}/script`, 0o750);
  fs.symlinkSync('target', `${cwd}/link`);
  await use(...['a/b/new file', 'script', 'link'].map((path) => call('write', { path, content: 'new' })));
  assert.deepEqual(['a/b/new file', 'script', 'target'].map(read), ['new', 'new', 'new']);
  assert.equal(fs.statSync(`${cwd}/script`).mode & 0o777, 0o750);
  assert.ok(fs.lstatSync(`${cwd}/link`).isSymbolicLink());
  assert.deepEqual(fs.readdirSync(cwd).sort(), ['a', 'link', 'script', 'target']);
});

test('edit matches LF against CRLF, and keeps the byte-order mark and the endings', async () => {
  const before = '\ufeffone\r\ntwo\r\nthree\r\n';
  const { use, read } = await workbench({ files: { list: before, pair: before, all: `${before}one\r\ntwo\r\n` } });
  await use(
    edit('list', ['one\ntwo', 'uno\ndos']),
    call('edit', { path: 'pair', oldText: 'one\ntwo', newText: 'uno\ndos' }),
    call('edit', { path: 'all', old_string: 'one\ntwo', new_string: 'uno\ndos', replace_all: true }),
  );
  const after = '\ufeffuno\r\ndos\r\nthree\r\n';
  assert.deepEqual(['list', 'pair', 'all'].map(read), [after, after, `${after}uno\r\ndos\r\n`]);
});

test('edit leaves every other byte alone, mixed endings and invalid UTF-8 included', async () => {
  const bytes = (word) => Buffer.from(`caf\xe9\r\n${word}\nlast \t`, 'latin1');
  const { use, cwd } = await workbench({ files: { mixed: bytes('old') } });
  await use(edit('mixed', ['old', '$& new']));
  assert.deepEqual(fs.readFileSync(`${cwd}/mixed`), bytes('$& new'));
});

test('edit changes nothing unless every replacement matches exactly once', async () => {
  const { use, read } = await workbench({ files: { file: 'one two two' } });
  const results = await use(
    edit('file', ['one', '1'], ['three', '3']),
    edit('file', ['one', '1'], ['two', '2']),
    edit('file', ['', '0']),
  );
  assert.deepEqual(
    results.map(({ failed }) => failed),
    [true, true, true],
  );
  assert.equal(read('file'), 'one two two');
});

test('several edits of one file in one turn all land, in order', async () => {
  const { use, read } = await workbench({ files: { file: numbered(30) } });
  await use(
    together(edit('file', ['line 10', 'ten']), edit('file', ['line 20', 'twenty']), edit('file', ['ten', 'TEN'])),
  );
  assert.equal(read('file'), numbered(30).replace('line 10', 'TEN').replace('line 20', 'twenty'));
});

const PROJECT = {
  '.git/HEAD': 'ref: refs/heads/main\n',
  '.git/objects/keep': '',
  '.git/refs/keep': '',
  '.gitignore': 'built/\n',
  'built/out.rs': 'needle\n',
  'src/a.rs': 'above\nneedle(x)\nbelow\n',
  'src/b.md': 'NEEDLE\n',
};

test('grep takes its options, and skips ignored files', async () => {
  const { use } = await workbench({ files: PROJECT });
  const grep = (args) => call('grep', { pattern: 'needle', ...args });
  const results = await use(
    grep({}),
    grep({ ignoreCase: true }),
    grep({ ignoreCase: true, glob: '*.md' }),
    grep({ pattern: 'needle(', literal: true, path: 'src' }),
    grep({ context: 1 }),
    grep({ ignoreCase: true, limit: 1 }),
  );
  const files = results.map(({ text }) => [...new Set(text.match(/\w+\.(rs|md)/g))].sort());
  assert.deepEqual(files.slice(0, 4), [['a.rs'], ['a.rs', 'b.md'], ['b.md'], ['a.rs']]);
  assert.match(results[4].text, /above[^]*needle[^]*below/);
  assert.equal(files[5].length, 1);
});

test('find and ls list files, and skip ignored ones', async () => {
  const { use } = await workbench({ files: PROJECT });
  const [found, listed, limited] = await use(
    call('find', { pattern: '*.rs' }),
    call('ls', { path: 'src' }),
    call('ls', { path: 'src', limit: 1 }),
  );
  assert.deepEqual(
    [found, listed, limited].map(({ text }) => text.match(/\w+\.(rs|md)/g)),
    [['a.rs'], ['a.rs', 'b.md'], ['a.rs']],
  );
});

test('a mistaken call is an error that names the mistake, and the run goes on', async () => {
  const { use } = await workbench();
  const mistakes = [
    [call('teleport'), /teleport/],
    [call('read'), /path/],
    [call('read', { path: 'nowhere.txt' }), /nowhere\.txt/],
    [call('write', { path: 'a' }), /content/],
    [call('write', { path: '.', content: '' }), /folder|directory/i],
    [call('grep', { pattern: '(' }), /pattern|regex/i],
    [call('bash', { command: ['ls'] }), /command|string/],
  ];
  const results = await use(...mistakes.map(([mistake]) => mistake));
  for (const [at, { text, failed }] of results.entries()) {
    assert.match(text, mistakes[at][1]);
    assert.ok(failed, text);
  }
});

test('text is cut between characters wherever it is shortened', async () => {
  for (const shift of ['', 'x', 'xx', 'xxx']) {
    const emoji = `${shift}${'🙂'.repeat(20_000)}${shift}`;
    const turn = together(call('read', { path: 'emoji' }), bash('cat emoji'), call('grep', { pattern: '🙂' }));
    const { run, server, model } = await world(script(turn, say(emoji)), { files: { emoji } });
    const done = await run({ prompt: emoji });
    for (const text of model.last.results) {
      assert.ok(text.includes('🙂') && Buffer.byteLength(text) < 52_000);
      assert.match(text, /cut|truncated|omitted|showing|…/i);
    }
    assert.equal(done.result, emoji);
    assert.equal([...done.result_preview].length, 500);
    assert.doesNotMatch(JSON.stringify([model.last.results, await server.history(done)]), /\ufffd|\\ud[89a-f]/);
  }
});

test('`grep` gives the first matches of a large folder in the order of its names', async () => {
  const names = Array.from({ length: 1500 }, (_, n) => `d${Math.floor(n / 100) + 10}/f${1000 + n}`);
  const isRare = (n) => n % 97 === 96 || n === 1499;
  const files = Object.fromEntries(names.map((name, n) => [name, `hay\n${isRare(n) ? 'needle' : ''}`]));
  const { use } = await workbench({ files });
  const [all, some] = await use(call('grep', { pattern: 'needle' }), call('grep', { pattern: 'needle', limit: 9 }));
  const lines = names.filter((_, n) => isRare(n)).map((name) => `${name}:2: needle`);
  assert.deepEqual(all.text.trim().split('\n'), lines);
  assert.deepEqual(some.text.match(/.*needle/g), lines.slice(0, 9));
  assert.match(some.text, /limit of 9/);
});
