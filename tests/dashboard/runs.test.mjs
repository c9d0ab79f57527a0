// Working with runs in the dashboard, in Chromium.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import { closeBrowser, dashboard, press, sees, send, visit } from '../support/browser.mjs';
import {
  AWAIT_GO,
  LEAD,
  PRICED,
  SHORT_LEASE,
  assertHas,
  bash,
  byPrompt,
  call,
  chunk,
  commitAll,
  delegate,
  gate,
  httpError,
  inOrder,
  latch,
  never,
  say,
  script,
  sse,
  stalled,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

after(closeBrowser);

const panel = (page) => page.getByRole('region', { name: 'Run', exact: true });
const row = (page, text) => page.locator('.row', { hasText: text });

/** Waits until the elements hold exactly these texts. */
const reads = (locator, expected) =>
  until(JSON.stringify(expected), async () => {
    assert.deepEqual(await locator.allTextContents(), expected);
    return true;
  });
const said = (page) => page.locator('.told .plain, .reply, .output');
const listed = (page) => page.locator('.group, .row .description');

/** Resolves once the page has a run's own stream, since a delta reaches only those who are listening. */
const streaming = (page) => page.waitForResponse(/\/runs\/[^/]+\/events/);

test('an agent starts from the composer, streams its answer, and is steered, resumed and forked', async () => {
  const [start, ending] = [gate(), gate()];
  const replies = script(
    start.hold(ending.holdEnding(say('It is **slow**.\nStill looking'))),
    say('Turned.'),
    say('More.'),
  );
  const { server, cwd, model } = await world(replies);
  const page = await dashboard(server, { cwd });
  const box = page.getByRole('textbox', { name: 'Message' });
  await box.fill('@ex');
  await page.getByRole('option', { name: /@explore/ }).waitFor();
  await box.press('Enter');
  await box.pressSequentially('Why?');
  await sees(page, /^Starts a new Explore agent/);
  await Promise.all([streaming(page), box.press('Enter')]);
  start.open();
  await sees(panel(page).locator('strong'), 'slow');
  await sees(panel(page), 'Still looking');
  assertHas((await server.all('/runs'))[0], { agent: 'Explore', cwd, phase: 'running' });

  await send(page, 'Turn left.');
  await sees(page, 'Message, not read yet');
  ending.open();
  const before = ['Why?', 'It is slow.Still looking', 'Turn left.', 'Turned.'];
  await reads(said(page), before);
  await page.getByRole('button', { name: 'Resume' }).waitFor();
  await send(page, 'Go on.');
  await reads(said(page), [...before, 'Go on.', 'More.']);
  // Fork moves when Stop goes, and a click on a button that moves may miss it.
  await page.locator('.row .ended', { hasText: 'More.' }).waitFor();

  await press(page, 'Fork');
  await page.getByLabel('Prompt').fill('Turn right.');
  await page.getByLabel('Up to turn').fill('1');
  await press(page, 'Start the fork');
  await reads(said(page), [...before.slice(0, 2), 'Turn right.', 'Turned.']);
  assert.deepEqual(model.last.prompts, ['Why?', 'Turn right.']);
});

test('a reply shows from its start on a page opened late, goes when it is cancelled, and never shrinks', async () => {
  const [more, start, ending] = [latch(), gate(), gate()];
  const deliver = async (_, wire) => {
    await wire.write(sse(chunk({ content: 'It is 🐢' })));
    await more.opened;
    await wire.write(sse(chunk({ content: ' slow.' })));
  };
  const { server, spawn } = await world(
    inOrder(say('', { deliver }), start.hold(httpError(500)), ending.holdEnding(say('Turned.'))),
  );
  const run = await spawn();
  await until('the start of the reply', async () => (await server.get(`/runs/${run.id}/draft`)).text);
  const page = await dashboard(server);
  await Promise.all([streaming(page), visit(page, `/runs/${run.id}`)]);
  await reads(said(page), ['Go.', 'It is 🐢']);
  more.open();
  await reads(said(page), ['Go.', 'It is 🐢 slow.']);

  await page.getByLabel('Interrupt').check();
  await send(page, 'Turn.');
  await reads(said(page), ['Go.', 'Turn.']);
  const retrying = panel(page).locator('.badge', { hasText: 'Retrying' });
  const retried = (await server.events()).first('run.retrying');
  start.open();
  await retried;
  await reads(said(page), ['Go.', 'Turn.', 'Turned.']);
  await retrying.waitFor({ state: 'detached' });

  const transcript = latch();
  await page.route(/\/transcript/, (route) => transcript.opened.then(() => route.fallback()));
  ending.open();
  await sees(panel(page).locator('.ending'), 'Completed');
  assert.deepEqual(await said(page).allTextContents(), ['Go.', 'Turn.', 'Turned.']);
  transcript.open();
  await page.getByRole('group', { name: 'End of turn 1' }).waitFor();
  assert.equal(await page.locator('.reply .late').count(), 0);
});

test('the composer says whether it will steer or resume, and keeps a message that is refused', async () => {
  const { server, spawn, model } = await world(inOrder(never, say('Back.')));
  await spawn({ name: 'scout' });
  await model.asked();
  const page = await dashboard(server, { cwd: '/no/such/folder' });
  await send(page, 'Something new.');
  await sees(page.getByRole('status'), /^“Folder” .*\/no\/such\/folder/);
  const box = page.getByRole('textbox', { name: 'Message' });
  assert.equal(await box.inputValue(), 'Something new.');

  await press(page, 'Options');
  await page.getByLabel('Folder').fill('');
  await box.fill('@scout Hurry.');
  await sees(page, /^Steers @scout/);
  await press(page, 'Steer');
  await sees(panel(page), 'Hurry.');
  await press(page, 'Stop');
  await sees(panel(page), 'Cancelled');
  await page.keyboard.press('Escape');
  await panel(page).waitFor({ state: 'detached' });
  await box.fill('@scout Again.');
  await sees(page, /^Resumes @scout/);
  await press(page, 'Resume');
  await sees(panel(page), 'Back.');
});

test('a call is denied with a reason or approved, and the diff is reviewed and merged', async () => {
  const edit = call('edit', { path: 'a.txt', edits: [{ oldText: 'old', newText: 'new' }] });
  const { server, spawn, cwd, read, model } = await world(script(bash('rm a.txt'), edit, say('Done.')), {
    files: { 'a.txt': 'old\n' },
  });
  commitAll(cwd);
  const page = await dashboard(server);
  await spawn({ prompt: 'Renew it.', isolation: 'worktree', ask_tools: ['bash', 'edit'] });
  await reads(listed(page), ['Needs attention', 'Renew it.']);
  assert.match(await page.title(), /^\(1\)/);
  await row(page, 'bash rm a.txt').click();
  await page.getByLabel('Reason for denying').fill('Keep it.');
  await press(page, 'Deny');
  await reads(page.locator('.approval .added'), ['+new']);
  assert.match(model.last.results[0], /Keep it\./);
  await press(page, 'Approve');

  await reads(page.locator('.reply p:not(.plain)'), ['Done.']);
  await page.getByRole('link', { name: 'Review the changes' }).click();
  await reads(page.locator('.file :is(code, .removed, .added)'), ['a.txt', '-old', '+new']);
  assert.equal(read('a.txt'), 'old\n');
  await press(page, 'Merge into main');
  await sees(page, 'Merged');
  assert.equal(read('a.txt'), 'new\n');
  await page.getByRole('link', { name: 'Timeline' }).click();
  await reads(page.locator('.spans b'), ['Model', 'Approval', 'Model', 'Approval', 'edit', 'Model']);
});

test("a run is found by its metadata and shows its warnings, and its command's prefix is allowed for good", async () => {
  const { server, spawn } = await world(script(bash('echo seen -n'), bash('echo seen -e'), say('Done.')));
  const run = await spawn({ prompt: 'Tagged.', ask_tools: ['bash', 'bosh'], metadata: { ticket: 'A-12' } });
  await spawn({ prompt: 'Other.', ask_tools: ['bash'], metadata: { ticket: 'A-1' } });
  const page = await dashboard(server);
  await page.getByLabel('Search runs').fill('ticket=A-12');
  await reads(listed(page), ['Needs attention', 'Tagged.']);
  await row(page, 'Tagged.').click();
  await sees(panel(page).locator('.alerts'), /"bosh", which is no tool/);
  await press(page, 'Always allow echo seen …');
  assertHas(await server.result(run), { result: 'Done.' });
});

test('the second half of a double click does not approve the next call', async () => {
  const { server, spawn, model } = await world(script(bash('echo seen'), bash('echo unseen'), say('Done.')));
  const run = await spawn({ ask_tools: ['bash'] });
  const page = await dashboard(server);
  await visit(page, `/runs/${run.id}`);
  await press(page, 'Approve');
  await sees(page.locator('.approval'), 'echo unseen');
  await page.getByRole('button', { name: 'Approve', disabled: false }).evaluate((button) => {
    button.dispatchEvent(new button.ownerDocument.defaultView.MouseEvent('click', { detail: 2 }));
  });
  await page.getByLabel('Reason for denying').fill('Not that one.');
  await press(page, 'Deny');
  await server.result(run);
  assert.match(model.last.results[1], /Not that one\./);
});

test('the page carries on through a restart of the server, with nothing missing or doubled', async () => {
  const start = gate();
  let second = start.hold(stalled(say('Half a thou')));
  const replies = script(bash('echo one', { text: 'First.' }), (request) => second(request));
  const { server, spawn, addNode, cwd } = await world(byPrompt({ Long: replies }), { config: SHORT_LEASE });
  const run = await spawn({ prompt: 'Long.' });
  const page = await dashboard(server);
  await Promise.all([streaming(page), visit(page, `/runs/${run.id}`)]);
  start.open();
  await reads(said(page), ['Long.', 'First.', 'one\n', 'Half a thou']);

  await server.kill();
  second = () => say('Whole.');
  await sees(page, 'Offline');
  const other = await addNode();
  await other.result(await other.post('/runs', { prompt: 'Meanwhile.', cwd }));
  await other.result(run);
  await server.start();
  await sees(page, 'Live');
  await reads(said(page), ['Long.', 'First.', 'one\n', 'Whole.']);
  await until('both runs to show as ended', async () => (await page.locator('.row .ended').count()) === 2);
  assert.deepEqual((await listed(page).allTextContents()).sort(), ['Ended', 'Long.', 'Meanwhile.']);
  await page.getByRole('link', { name: 'Timeline' }).click();
  await reads(page.locator('.spans b'), ['Model', 'bash', 'Model']);
});

test("a command's output shows as it comes, and a hidden tab lets go of its streams and catches up", async () => {
  const start = gate();
  const { server, spawn, write } = await world(script(start.hold(bash(`echo so far; ${AWAIT_GO}`)), say('Done.')));
  const run = await spawn();
  const page = await dashboard(server);
  await Promise.all([streaming(page), visit(page, `/runs/${run.id}`)]);
  start.open();
  await reads(said(page), ['Go.', 'so far']);

  const setHidden = (value) =>
    page.evaluate(`Object.defineProperty(document, 'hidden', { value: ${value}, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'))`);
  const closings = [/v1\/events/, /runs\/.+\/events/].map((url) =>
    page.waitForEvent('requestfailed', (request) => url.test(request.url())),
  );
  await Promise.all([...closings, setHidden(true)]);
  write({ go: '' });
  await server.result(run);
  await setHidden(false);
  await reads(said(page), ['Go.', 'so far\n', 'Done.']);
  await reads(listed(page), ['Ended', 'Go.']);
});

test('hostile text stays text wherever it shows, and loads nothing', async () => {
  const markup = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>';
  const answer = `${markup}\n\n[click](javascript:window.hacked=1) ![pixel](http://127.0.0.1:9/p.png) <b>b</b>\n\n${'>'.repeat(5000)} deep`;
  const { server, run, cwd } = await world(script(call('read', { path: 'page' }), say(answer)), {
    files: { page: `**${markup}**` },
  });
  const { id } = await run({ prompt: markup });
  const team = await server.post('/teams', { name: '<img src=x>', cwd });
  const page = await dashboard(server);
  const assertInert = async () => {
    assert.equal(
      await page.locator('main :is(img, script, iframe, [onerror], [href^=javascript], .prose b)').count(),
      0,
    );
    assert.equal(await page.evaluate('window.hacked'), undefined);
  };
  await visit(page, `/runs/${id}`);
  assert.equal(await page.getByRole('link', { name: 'pixel', exact: true }).getAttribute('rel'), 'noopener noreferrer');
  await sees(page.locator('.reply'), markup);
  await sees(page.locator('.output'), `**${markup}**`);
  await assertInert();

  await page.getByLabel('Text format').selectOption('all');
  await page.locator('.output .prose p:not(.plain)').waitFor();
  await assertInert();
  await page.getByLabel('Text format').selectOption('none');
  await reads(page.locator('.reply'), [answer]);
  await visit(page, `/teams/${team.id}`);
  await page.getByRole('heading', { name: '<img src=x>' }).waitFor();
  await assertInert();
});

test('the fleet is a live tree with its costs, which filters, search and the keyboard narrow down', async () => {
  const replies = byPrompt({
    Lead: script(delegate('Child.'), say('Led.')),
    Child: script(bash(AWAIT_GO), say('Did.')),
  });
  const { server, spawn, run, write } = await world(replies, { files: LEAD, config: PRICED });
  const page = await dashboard(server);
  await sees(page, 'No runs yet');
  await run({ prompt: 'Elsewhere.', scope: 'editor' });
  await spawn({ prompt: 'Lead.', agent: 'lead' });
  await reads(listed(page), ['Working', 'Lead.', 'Child.', 'Ended', 'Elsewhere.']);
  await sees(row(page, 'Child.'), `bash ${AWAIT_GO}`);
  await reads(page.locator('.row .cost'), ['$0.0012', '$0.0006', '$0.0006']);
  await sees(page.locator('.summary'), '$0.0018');

  for (const [filter, choice] of [
    ['Scope', 'editor'],
    ['Mode', 'Foreground'],
    ['Status', 'Completed'],
  ]) {
    await page.getByLabel(filter, { exact: true }).selectOption(choice);
    await row(page, 'Elsewhere.').waitFor();
    await page.reload();
    await until(`the filter ${filter}`, async () => (await page.locator('select.set').count()) === 1);
    await row(page, 'Elsewhere.').waitFor();
    if (filter !== 'Mode') await reads(listed(page), ['Ended', 'Elsewhere.']);
    await page.getByLabel(filter, { exact: true }).selectOption('');
  }
  await page.keyboard.press('Escape');
  await page.keyboard.type('/CHILD');
  await reads(listed(page), ['Working', 'Lead.', 'Child.']);
  for (const key of ['Escape', 'j', 'j', 'Enter']) await page.keyboard.press(key);
  await panel(page).getByRole('heading', { name: 'Child.' }).waitFor();
  write({ go: '' });
  await reads(listed(page), ['Ended', 'Lead.', 'Child.']);
});

test('a long fleet draws only what is in view, has its oldest live run, and finds those that it has not loaded', async () => {
  const { server, spawn, run, cwd } = await world(byPrompt({ Old: say('ok'), Queued: never, Live: never }), {
    config: { limits: { max_background: 1 } },
  });
  const member = server.as((await server.post('/tokens', { owner: 'ci', roots: [cwd] })).token);
  const old = await run({ prompt: `Old${' and long'.repeat(20)} quokka.`, description: 'Named.', name: 'scout' });
  const params = { prompt: 'Old, evicted.', cwd, agent: 'Plan', scope: 'nightly', wait_s: 60 };
  await member.delete(`/runs/${(await member.post('/runs', params)).id}?scope=nightly`);
  await spawn({ prompt: 'Live.' });
  await times(3, () => server.post('/runs/batch', { runs: Array(100).fill({ prompt: 'Queued.', cwd }) }));
  const page = await dashboard(server);
  await row(page, 'Live.').waitFor();
  await sees(page.locator('.summary'), '300');
  assert.ok((await page.locator('.row').count()) < 60);
  await page.locator('.runs').evaluate((list) => list.scrollTo(0, list.scrollHeight));
  await page.locator('[aria-posinset="303"]').waitFor();

  /** Loads the page anew, so that it has nothing of the search before. */
  async function search(text) {
    await visit(page, `/?${new URLSearchParams({ q: text })}`);
    await page.reload();
  }
  for (const text of ['quokka', '@scout', old.id.slice(-8)]) {
    await search(text);
    await reads(listed(page), ['Ended', 'Named.']);
  }
  await server.delete(`/runs/${old.id}?purge=true`);
  await sees(page, 'No run matches');
  await page.getByLabel('Search runs').fill('evicted');
  await sees(row(page, 'Old, evicted.'), 'evicted');
  await search('');
  await page.getByLabel('Agent', { exact: true }).getByText('Plan').waitFor({ state: 'attached' });
  await page.getByLabel('Scope', { exact: true }).selectOption('nightly');
  await reads(listed(page), ['Ended', 'Old, evicted.']);
});
