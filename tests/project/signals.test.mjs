// The harness's own guard on signals. SIGCONT does nothing to a process that runs, should the guard ever fail.
import assert from 'node:assert/strict';
import { alive, AWAIT_GO, Program, scratch, sendSignal, test, until, writeFiles } from '../support/index.mjs';

test('a test can signal what descends from it, and nothing else', async () => {
  const cwd = scratch();
  const start = (ending) => new Program('sh', ['-c', `(${AWAIT_GO}) & echo $!; ${ending}`], { cwd });
  const [parent, leaver] = [start('wait'), start('exit')];
  await until('both ids', () => parent.stdout && leaver.stdout);
  await leaver.ended;
  const [grandchild, orphan] = [parent, leaver].map(({ stdout }) => Number(stdout));
  try {
    for (const pid of [orphan, process.pid, NaN]) assert.throws(() => sendSignal(pid, 'SIGCONT'), /did not start/);
    sendSignal(grandchild, 'SIGKILL');
    await parent.ended;
    assert.deepEqual([alive(grandchild), alive(orphan)], [false, true]);
  } finally {
    writeFiles(cwd, { go: '' });
    await leaver.finished;
  }
});
