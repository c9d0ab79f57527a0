// The benchmarks, at sizes that say nothing about speed: they must keep up with the API and the schema.
import assert from 'node:assert/strict';
import { Program } from '../support/processes.mjs';
import { root } from '../support/server.mjs';
import { test } from '../support/test.mjs';

async function bench(script, args) {
  const program = new Program(process.execPath, [`${root}/bench/${script}.mjs`, ...args, '--json']);
  assert.equal(await program.finished, 0, program.log);
  return JSON.parse(program.stdout);
}

test('the side-by-side benchmark measures runs that reach their answer', async () => {
  const [{ name, medians }] = await bench('compare', [
    'subagentd',
    '--trials=1',
    '--only=held,work',
    '--held=3',
    '--files=200',
  ]);
  assert.equal(name, 'subagentd');
  assert.ok(medians.held_mib > medians.postgres_mib && medians.cpu_ms_per_task > 0, JSON.stringify(medians));
});
