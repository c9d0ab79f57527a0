// The script that installs system packages, on a machine whose PATH holds only what the test puts there.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { Program, root, scratch, test, until } from '../support/index.mjs';

const SCRIPT = `${root}/scripts/install-packages`;

/** It lacks jq, and has an ordinary user. `programs` are shell scripts, and a null takes one away. */
function machine(programs = {}) {
  const bin = scratch();
  for (const name of ['sh', 'dirname', 'xargs', 'echo', 'ln']) {
    fs.symlinkSync(execFileSync('bash', ['-c', `type -P ${name}`], { encoding: 'utf8' }).trim(), `${bin}/${name}`);
  }
  const usual = { id: 'echo 1000', sudo: '"$@"', 'apt-get': `case "$*" in install*jq) ln -s id ${bin}/jq; esac` };
  for (const [name, body] of Object.entries({ ...usual, ...programs })) {
    if (body) fs.writeFileSync(`${bin}/${name}`, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  }
  return {
    install: () => new Program(SCRIPT, ['jq'], { env: { PATH: bin } }),
    onTerminal: () => new Program('script', ['-qec', `PATH=${bin} '${SCRIPT}' jq`, '/dev/null'], { input: null }),
    hasJq: () => fs.existsSync(`${bin}/jq`),
  };
}

test('with nobody to ask it installs what is missing, and then has nothing to say', async () => {
  const { install, hasJq } = machine();
  assert.deepEqual([await install().finished, hasJq()], [0, true]);
  const again = install();
  assert.deepEqual([await again.finished, again.log], [0, '']);
});

test('at a terminal it asks first, and takes no or the end of input for a no', async () => {
  for (const [keys, agreed] of Object.entries({ 'y\n': true, '\n': true, 'n\n': false, '\x04': false })) {
    const { onTerminal, hasJq } = machine();
    const program = onTerminal();
    await until('the question', () => /apt-get install .* jq[^]*Run it\?/.test(program.log));
    assert.equal(hasJq(), false);
    program.child.stdin.write(keys);
    assert.deepEqual([await program.finished, hasJq()], [agreed ? 0 : 1, agreed]);
    assert.equal(program.log.includes('Nothing was installed'), !agreed);
  }
});

test('when it cannot install, it says who can', async () => {
  for (const [programs, wayOut] of [
    [{ sudo: null }, /There is no sudo\. Have root run this, then try again: apt-get update .* jq/],
    [{ sudo: 'exit 1' }, /That failed\. Have root run this, then try again: apt-get update .* jq/],
    [{ 'apt-get': null }, /lacks: jq\nInstall them by hand/],
    [{ 'apt-get': 'exit 0' }, /still lacks: jq\nInstall them by hand/],
  ]) {
    const program = machine(programs).install();
    assert.equal(await program.finished, 1);
    assert.match(program.log, wayOut);
  }
});

test('root needs no sudo', async () => {
  const { install, hasJq } = machine({ id: 'echo 0', sudo: null });
  assert.deepEqual([await install().finished, hasJq()], [0, true]);
});
