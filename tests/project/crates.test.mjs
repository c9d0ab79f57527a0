// The crates as `cargo package` makes them: each must build with nothing but its own files.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { root, test } from '../support/index.mjs';

const cargo = (...args) => execFileSync('cargo', [...args, '--offline', '--quiet'], { cwd: root, encoding: 'utf8' });

const filesUnder = (crate, folder) =>
  fs
    .readdirSync(path.join(crate, folder), { recursive: true })
    .map((name) => path.join(folder, name))
    .filter((file) => fs.statSync(path.join(crate, file)).isFile());

/** A source file, and the files that its macros build into the binary. */
function neededBy(crate, source) {
  const text = fs.readFileSync(path.join(crate, source), 'utf8');
  const named = (pattern) => Array.from(text.matchAll(pattern), ([, name]) => name);
  const included = named(/(?:include(?:_str|_bytes)?!\(\s*|#\[path = )"(.+?)"/g);
  const folders = [...named(/#\[folder = "(.+?)"/g), ...named(/migrate!\((?:"(.+?)")?\)/g)];
  return [
    source,
    ...included.map((name) => path.join(path.dirname(source), name)),
    ...folders.flatMap((folder = 'migrations') => filesUnder(crate, folder)),
  ];
}

for (const { name, manifest_path } of JSON.parse(cargo('metadata', '--no-deps', '--format-version=1')).packages) {
  test(`the package of ${name} holds all that its sources include, the licence and the README`, async () => {
    const crate = path.dirname(manifest_path);
    const packed = cargo('package', '--list', '--allow-dirty', '--package', name).split('\n');
    const sources = filesUnder(crate, 'src').filter((file) => file.endsWith('.rs'));
    const needed = ['LICENSE', 'README.md', 'Cargo.lock', ...sources.flatMap((source) => neededBy(crate, source))];
    assert.deepEqual(
      needed.filter((file) => !packed.includes(file)),
      [],
    );
  });
}
