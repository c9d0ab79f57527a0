// Reviewing a run's turns in the dashboard, and going back to one.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import { assertAccessible, closeBrowser, dashboard, press, sees, visit } from '../support/browser.mjs';
import { assertHas, bash, call, commitAll, git, inOrder, say, test, until, world } from '../support/index.mjs';

after(closeBrowser);

const lineOf = (number) => (number ? `End of turn ${number}` : 'Start');
const turn = (page, number) => page.getByRole('group', { name: lineOf(number), exact: true });
const reads = (locator, texts) =>
  until(`the page to read ${texts}`, async () => `${await locator.allTextContents()}` === `${texts}`);
const patchIn = (within) => within.locator('.file :is(code, .removed, .added)');

/** A run that has ended, whose turns 1 and 3 changed files, on the page. */
async function shownRun(params) {
  const replies = inOrder(
    call('write', { path: 'b.txt', content: 'added\n' }),
    call('ls'),
    bash('echo new > a.txt'),
    say('Done.'),
    say('Again.'),
  );
  const many = inOrder(bash('seq 300 > long; touch $(seq 98)'), say('Made.'));
  const made = await world((request) => (request.prompts.includes('Make many.') ? many : replies)(request), {
    files: { 'a.txt': 'old\n' },
  });
  if (params) commitAll(made.cwd);
  const done = await made.run(params);
  const page = await dashboard(made.server);
  await visit(page, `/runs/${done.id}`);
  return { ...made, done, page };
}

test('each turn has its number, one that changed files has its own diff, and a long diff unfolds', async () => {
  const { page, server, done } = await shownRun();
  await reads(page.locator('.turn b'), [0, 1, 2, 3, 4].map(lineOf));
  await press(turn(page, 3), 'Changes');
  await reads(patchIn(page), ['a.txt', '-old', '+new']);
  await reads(page.locator('.turn:has([aria-expanded]) b'), [1, 3].map(lineOf));
  await assertAccessible(page, "a turn's diff");
  await page.getByRole('link', { name: 'Changes', exact: true }).click();
  await reads(patchIn(page), ['a.txt', '-old', '+new', 'b.txt', '+added']);

  // The files share the lines that show at first, so with so many each has few.
  await server.resume(done, { prompt: 'Make many.' });
  await press(page, 'Show more (102 lines left)');
  await sees(page, '+300');
});

test('a rewind asks first, shows its turns as taken back, and can be undone', async () => {
  const { page, read } = await shownRun();
  await press(turn(page, 1), 'Rewind here');
  await sees(page, /everything after turn 1/);
  assert.equal(read('a.txt'), 'new\n');
  await press(page, 'Rewind');
  await reads(page.locator('.rewound s'), ['ls', 'bash echo new > a.txt', 'Done.']);
  await reads(page.locator('.turn b'), [0, 1].map(lineOf));
  assert.deepEqual([read('a.txt'), read('b.txt')], ['old\n', 'added\n']);
  await assertAccessible(page, 'a rewound run');

  await press(page, 'Undo the rewind');
  await press(page, 'Bring them back');
  await reads(page.locator(':is(.turn, .rewound) b'), [0, 1, 2, 3, 4].map(lineOf));
  assert.equal(read('a.txt'), 'new\n');
});

test('a run that is resumed after a rewind shows its new turn below those taken back', async () => {
  const { page, server, done } = await shownRun();
  await server.post(`/runs/${done.id}/rewind`, { to_turn: 2 });
  await server.resume(done);
  await reads(page.locator(':is(.turn, .rewound) b'), [...[0, 1, 2].map(lineOf), 'Taken back', lineOf(5)]);
  await press(page, 'Undo the rewind');
  await sees(page, /since then are taken back instead/);
  await press(page, 'Bring them back');
  await reads(page.locator('.rewound s'), ['Again.']);
});

test('a rewind that overlaps with other edits names the file, and succeeds once they are gone', async () => {
  const { page, read, write, exists } = await shownRun();
  write({ 'a.txt': 'mine\n' });
  await page.getByRole('link', { name: 'Review the changes' }).click();
  await press(page, 'Undo all');
  await press(page, 'Rewind');
  await sees(page.getByRole('alert'), /^Nothing was rewound.*a\.txt/);
  assert.deepEqual([read('a.txt'), exists('b.txt')], ['mine\n', true]);
  write({ 'a.txt': 'new\n' });
  await press(page, 'Rewind');
  await sees(page, 'No changes');
  assert.deepEqual([read('a.txt'), exists('b.txt')], ['old\n', false]);
});

test('a question that was asked before a resume rewinds nothing', async () => {
  const { page, server, done, read } = await shownRun();
  await press(turn(page, 0), 'Rewind here');
  await server.resume(done);
  await sees(page, 'Again.');
  await press(page, 'Rewind');
  await sees(page, /^The run has been resumed/);
  assert.equal(read('a.txt'), 'new\n');
});

test('a fork starts from the turn at which it was asked for', async () => {
  const { page, model } = await shownRun();
  await press(turn(page, 2), 'Fork here');
  await page.getByLabel('Prompt').fill('Another way.');
  await press(page, 'Start the fork');
  await sees(page, 'Again.');
  assertHas(model.last, { prompts: ['Go.', 'Another way.'], step: 2 });
  await reads(page.locator('.turn b'), [0, 1].map(lineOf));
});

test('the merge button names its target, asks for another if that is gone, and can squash with a message', async () => {
  const { page, cwd, write, done } = await shownRun({ isolation: 'worktree' });
  await page.getByRole('link', { name: 'Review the changes' }).click();
  await page.getByLabel('Squash').check();
  await page.getByLabel('Commit message').fill('Renew a');
  await assertAccessible(page, 'the merge controls');
  write({ 'a.txt': 'mine\n' });
  git(cwd, 'commit', '-am', 'Conflict');
  await press(page, 'Merge into main');
  await sees(page.getByRole('status'), new RegExp(`^${done.worktree.branch} .*git merge`));
  git(cwd, 'reset', '--hard', 'HEAD~');
  git(cwd, 'branch', '-m', 'trunk');
  await press(page, 'Merge into main');
  await sees(page.getByRole('dialog'), /^“Branch”: there is no other branch "main"/);
  await page.getByLabel('Branch', { exact: true }).fill('trunk');
  await press(page, 'Merge');
  await sees(page, 'Merged');
  assert.equal(git(cwd, 'log', '--format=%s'), 'Renew a\nStart');
});
