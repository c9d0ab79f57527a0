// The dashboard sends what its forms show, to what they name, once.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import { closeBrowser, dashboard, lose, press, secondTab, sees, send, visit } from '../support/browser.mjs';
import {
  assertHas,
  bash,
  byPrompt,
  call,
  commitAll,
  gate,
  inOrder,
  latch,
  never,
  pendingCall,
  say,
  scratch,
  script,
  startModel,
  test,
  until,
  world,
} from '../support/index.mjs';
import { upstream } from '../support/remotes.mjs';
import { ACP_AGENT } from '../support/runners.mjs';

after(closeBrowser);

const NO_ANSWER = /^The server does not answer/;
const box = (page) => page.getByRole('textbox', { name: 'Message' });
const goTo = async (page, name) => {
  await page.getByRole('navigation', { name: 'Pages' }).getByRole('link', { name }).click();
  await page.getByRole('heading', { name, exact: true }).waitFor();
};
const toldTo = async (server, { id }) =>
  (await server.all(`/runs/${id}/transcript?all=true`)).filter(({ role }) => role === 'user').map(({ text }) => text);

test("the composer's text keeps its options and its scope, whatever is looked at meanwhile", async () => {
  const files = { 'a.txt': '' };
  const { server, cwd } = await world(script(bash('touch made')), { files });
  commitAll(cwd);
  const elsewhere = scratch({ '.pi/agents/foreign.md': '---\ndescription: From afar\n---\nHello.' });
  const page = await dashboard(server, { cwd });
  await visit(page, '/?scope=editor');
  await press(page, 'Options');
  await page.getByLabel('Ask before').check();
  await page.getByLabel('worktree').check();
  await box(page).fill('Carefully.');

  await goTo(page, 'Agents');
  await page.getByLabel('Folder').fill(elsewhere);
  await sees(page, 'From afar');
  await visit(page, '/schedules/new');
  await page.getByLabel('When').waitFor();
  assert.equal(await page.getByLabel('Folder').inputValue(), cwd);
  await page.getByLabel('Folder').fill(elsewhere);
  await goTo(page, 'Fleet');
  await sees(page, /in a worktree of .*, asking before commands and edits, in the scope editor$/);
  await box(page).press('Enter');
  await sees(page, 'Allow this bash call?');
  const [run] = await server.all('/runs?scope=editor');
  assertHas(run, { description: 'Carefully.', cwd });
  assert.ok(run.worktree);
});

test("another tab's folder changes no tab's but new ones", async () => {
  const { server, cwd } = await world(never);
  const [first, elsewhere] = [await dashboard(server, { cwd }), scratch()];
  const second = await secondTab(first);
  await second.goto(server.url);
  await press(second, 'Options');
  assert.equal(await second.getByLabel('Folder').inputValue(), cwd);
  await second.getByLabel('Folder').fill(elsewhere);
  await box(second).focus();
  await first.reload();
  await press(first, 'Options');
  assert.equal(await first.getByLabel('Folder').inputValue(), cwd);
  const third = await secondTab(first);
  await third.goto(server.url);
  await sees(third, new RegExp(`agent in ${elsewhere.split('/').at(-1)}$`));
});

test('a steer that is left unsent keeps its Interrupt', async () => {
  const { server, spawn, model } = await world(inOrder(never, say('Turned.')));
  const run = await spawn();
  await model.asked();
  const page = await dashboard(server);
  await visit(page, `/runs/${run.id}`);
  await page.getByLabel('Interrupt').check();
  await box(page).fill('Turn.');
  await goTo(page, 'Agents');
  await page.goBack();
  await box(page).press('Enter');
  assertHas(await server.result(run), { result: 'Turned.' });
});

test('a message for a teammate who has left goes to nobody, not even a newcomer of that name', async () => {
  const { server, cwd } = await world(never);
  const team = `/teams/${(await server.post('/teams', { cwd })).id}`;
  for (const name of ['ada', 'bob']) await server.post(`${team}/members`, { name, task: 'Work.' });
  const written = async () =>
    (await server.get(team)).messages.filter(({ text }) => text === 'Yours.').map(({ to }) => to);
  const page = await dashboard(server);
  await visit(page, team);
  const to = page.locator('form').getByRole('combobox');
  await to.selectOption({ label: 'bob' });
  await box(page).fill('Yours.');
  await server.delete(`${team}/members/bob`);
  await server.post(`${team}/members`, { name: 'bob', task: 'Other work.' });
  await until('the newcomer to be offered', async () => (await to.locator('option').count()) === 3);
  await box(page).press('Enter');
  await sees(page, /^Not sent, since bob has left/);
  assert.deepEqual(await written(), []);

  await to.selectOption({ label: 'ada' });
  await goTo(page, 'Agents');
  await page.goBack();
  await press(page, 'Send');
  await sees(page.locator('.flow'), 'Yours.');
  assert.deepEqual(await written(), ['ada']);
});

test('the address in a row reaches that run, whatever its scope and owner', async () => {
  const { server, run, cwd } = await world(() => say('Done.'));
  const member = server.as((await server.post('/tokens', { owner: 'ci', roots: [cwd] })).token);
  const runs = {
    '@scout': await run({ name: 'scout', prompt: 'Here.' }),
    '@my%20editor/scout': await run({ name: 'scout', prompt: 'In the editor.', scope: 'my editor' }),
    '@ci/default/scout': await member.post('/runs', { name: 'scout', prompt: 'Of another.', cwd, wait_s: 60 }),
  };
  const page = await dashboard(server, { cwd });
  for (const [address, one] of Object.entries(runs)) {
    await visit(page, '/');
    await page.locator('.composer').waitFor();
    assert.equal(await page.locator(`[data-run="${one.id}"] .handle`).textContent(), address);
    await send(page, `${address} For ${address}.`);
    await page.waitForURL(new RegExp(one.id));
    assert.deepEqual(await toldTo(server, one), [one.description, `For ${address}.`]);
  }
});

test('a bare handle that several scopes hold, or whose agent is broken, is refused', async () => {
  const files = { '.pi/agents/broken.md': '---\nnever closed' };
  const { server, run, cwd } = await world(() => say('Done.'), { files });
  for (const scope of ['one', 'two']) await run({ name: 'scout', scope });
  const page = await dashboard(server, { cwd });
  await send(page, '@scout Which?');
  await sees(page.getByRole('status'), /^Several runs are @scout/);
  await send(page, '@broken Go.');
  await sees(page.getByRole('status'), /broken\.md/);
  assert.equal((await server.all('/runs?all=true')).length, 2);

  await box(page).fill('@sc');
  await page.getByRole('option', { name: '@one/scout' }).click();
  await sees(page, /^Resumes @one\/scout/);
});

test('a message goes to the run that was shown, or to none, when another takes its handle', async () => {
  const { server, run } = await world(() => say('Done.'));
  const first = await run({ name: 'scout' });
  const page = await dashboard(server);
  await box(page).fill('@scout More.');
  await sees(page, /^Resumes @scout/);
  await server.delete(`/runs/${first.id}?purge=true`);
  const second = await run({ name: 'scout', prompt: 'Another.' });
  await sees(page, 'Another.');
  await box(page).press('Enter');
  await sees(page.getByRole('status'), /^There is no run/);
  assert.deepEqual(await toldTo(server, second), ['Another.']);
});

const BOXES = {
  "the run's box": { path: ({ id }) => `/runs/${id}`, text: 'Turn.' },
  'the composer': { path: () => '/', text: '@scout Turn.' },
};

for (const [where, { path, text }] of Object.entries(BOXES)) {
  for (const lost of ['answer', 'request']) {
    test(`a steer from ${where} whose ${lost} is lost is read once, when it is sent again after the end`, async () => {
      const held = gate();
      const { server, spawn, model } = await world(script(held.hold(say('First.')), say('Second.'), say('Third.')));
      const run = await spawn({ name: 'scout' });
      await model.asked();
      const page = await dashboard(server);
      await visit(page, path(run));
      await box(page).fill(text);
      await lose(page, lost, /\/steer$/);
      await press(page, 'Steer');
      await sees(page, NO_ANSWER);
      held.open();
      await press(page, 'Resume');
      await until('the composer to empty', async () => page.url().includes('runs') && !(await box(page).inputValue()));
      assertHas(await server.result(run), { result: 'Second.' });
      assert.deepEqual(await toldTo(server, run), ['Go.', 'Turn.']);
    });
  }
}

test('a start whose answer is lost makes one run, though it has taken the handle and other calls came between', async () => {
  const { server, spawn, cwd } = await world(never);
  const other = await spawn({ prompt: 'Other.' });
  const page = await dashboard(server, { cwd });
  await lose(page, 'answer', /\/v1\/runs$/);
  await send(page, '@explore Look.');
  await sees(page, NO_ANSWER);
  await visit(page, `/runs/${other.id}`);
  await press(page, 'Stop');
  await sees(page, 'Cancelled');
  await visit(page, '/');
  await press(page, 'Start');
  await page.getByRole('heading', { name: 'Look.' }).waitFor();
  const [run, ...rest] = await server.all('/runs');
  assert.equal(rest.length, 1);
  await server.stop(run);
  assert.ok(!(await server.history(run)).some(({ type }) => type === 'run.steered'));
});

test('an action that fails after its dialog was closed is still reported', async () => {
  const { server, cwd } = await world(never);
  await server.post('/schedules', { schedule: '3650 days', spawn: { prompt: 'Rarely.', cwd } });
  const [page, closed] = [await dashboard(server), latch()];
  await page.route(/\/schedules\/.+/, (route) => closed.opened.then(() => route.abort()));
  await visit(page, '/schedules');
  await press(page, 'Delete');
  await press(page, 'Delete it');
  await press(page, 'Cancel');
  await page.locator('dialog').waitFor({ state: 'detached' });
  closed.open();
  await sees(page, NO_ANSWER);
});

test('an approval shows all of a call, or says that there is more and shows it when asked', async () => {
  const lines = (count, end) => `${'echo filler\n'.repeat(count)}${end}`;
  const calls = {
    short: bash(`echo \u202eone\u200b\u00a0\u{e0041}${'\n'.repeat(300)}echo${' '.repeat(900)}end`),
    lines: bash(lines(200, 'echo THE-END')),
    wide: bash(`echo ${'x'.repeat(9000)} THE-END`),
    patch: call('write', { path: 'a.txt', content: lines(200, 'THE-END\n') }),
    cut: call('write', { path: 'a.txt', content: `${`${'x'.repeat(999)}\n`.repeat(300)}THE-END` }),
  };
  const { server, spawn } = await world(byPrompt(calls));
  const page = await dashboard(server);
  const [request, cue] = [page.locator('.request'), page.getByText('There is more than fits here.')];
  const open = async (prompt) => {
    const run = await spawn({ prompt, ask_tools: ['bash', 'write'] });
    await pendingCall(server, run);
    await visit(page, `/runs/${run.id}`);
    await page.getByRole('heading', { name: prompt }).waitFor();
    await page.getByRole('button', { name: 'Approve', disabled: false }).waitFor();
  };
  await open('short');
  assert.equal(
    await request.textContent(),
    'echo \\u202eone\\u200b\\u00a0\\u{e0041}\n[299 blank lines]\necho [900 blanks] end',
  );
  assert.equal(await cue.count(), 0);

  for (const name of ['lines', 'wide', 'patch', 'cut']) {
    await open(name);
    await cue.waitFor();
    await press(page.locator('.approval'), 'Show all');
    await cue.waitFor({ state: 'detached' });
    assert.match(await request.textContent(), /THE-END/, name);
    const hidden = await request.evaluate((it) => it.scrollHeight - it.clientHeight + it.scrollWidth - it.clientWidth);
    assert.equal(hidden, 0, name);
  }
});

test('a call cannot be approved in the moment that it takes the place of another', async () => {
  const { server, spawn } = await world(script(bash('echo seen'), bash('echo unseen'), say('Done.')));
  const run = await spawn({ ask_tools: ['bash'] });
  const page = await dashboard(server);
  await visit(page, `/runs/${run.id}`);
  await page.getByRole('button', { name: 'Approve', disabled: false }).waitFor();
  const wasDisabled = page.evaluate(`new Promise((resolve) => new MutationObserver(() => {
    const form = document.querySelector('.approval');
    if (form?.textContent.includes('unseen')) resolve(form.querySelector('.primary').disabled);
  }).observe(document.body, { childList: true, subtree: true }))`);
  await sees(page.locator('.approval'), 'echo seen');
  await server.post(`/runs/${run.id}/approve`, { call_id: (await pendingCall(server, run)).call_id, allow: true });
  assert.equal(await wasDisabled, true);
});

test('changes are not discarded by a question that was asked before the run made more', async () => {
  const write = (path) => call('write', { path, content: '\u202e\n' });
  const { server, run, cwd } = await world(script(write('a'), say('One.'), write('b'), say('Two.')), {
    files: { c: '' },
  });
  commitAll(cwd);
  const done = await run({ isolation: 'worktree' });
  const page = await dashboard(server);
  await visit(page, `/runs/${done.id}/diff`);
  await sees(page, '+\\u202e');
  await press(page, 'Discard');
  await server.resume(done);
  await sees(page, '2 files');
  await press(page, 'Delete the branch');
  await sees(page, /^The run has been resumed/);
  assert.ok((await server.refresh(done)).worktree.branch);
});

test('a text that the server refuses or leaves unparsed shows as it is, and the others in its request are parsed', async () => {
  const table = `${'|a'.repeat(4000)}|\n${'|-'.repeat(4000)}|\n${'x\n'.repeat(7000)}`;
  const replies = ['**Before**', '**Too much**', table, '**After**'].map((text) => say(text));
  const { server, run } = await world(script(...replies));
  const done = await run();
  for (let turn = 1; turn < replies.length; turn++) await server.resume(done);
  const page = await dashboard(server);
  await page.route(/\/markdown$/, (route) =>
    route.request().postData().includes('Too much')
      ? route.fulfill({ status: 413, json: { code: 'too_large', detail: 'send less' } })
      : route.fallback(),
  );
  await visit(page, `/runs/${done.id}`);
  for (const text of ['Before', 'After']) await sees(page.locator('.reply strong'), text);
  await sees(page.locator('.reply'), '**Too much**');
  assert.equal(await page.locator('.reply pre').textContent(), table);
});

test('the composer starts a run from a URL, whose page names the repository and offers no merge', async () => {
  const { url } = upstream();
  const { server, cwd } = await world(script(bash('touch made'), say('Made.')));
  const page = await dashboard(server, { cwd });
  await press(page, 'Options');
  await page.getByLabel('Repository').fill(url);
  await page.getByLabel('Ref', { exact: true }).fill('main');
  await page.getByLabel('Folder').fill('sub');
  await sees(page, `Starts a new general-purpose agent in sub of ${url} at main`);
  await send(page, 'Make it.');
  await sees(page, 'Made.');
  const [run] = await server.all('/runs');
  assertHas(run, { repo: { url, ref: 'main' }, cwd: 'sub' });
  await page.getByRole('link', { name: 'Details' }).click();
  await sees(page, url);
  await page.getByRole('link', { name: 'Changes' }).click();
  await sees(page, 'Discard');
  assert.equal(await page.getByRole('button', { name: /Merge/ }).count(), 0);
});

test('the forms offer the runners that are ready, and a run names its runner and marks its estimates', async () => {
  const theirs = await startModel(script(say('Mine.')));
  const env = { MODEL_URL: theirs.baseUrl, MODEL_KEY: 'its-own', MODEL: 'theirs' };
  const runners = { own: { ...ACP_AGENT, env }, missing: { command: '/no/such/program' } };
  const sandbox = { allow_hosts: [new URL(theirs.url).host] };
  const { server, cwd } = await world(never, { config: { runners, sandbox } });
  const page = await dashboard(server, { cwd });
  const menu = page.getByRole('combobox', { name: 'Runner' });
  await press(page, 'Options');
  await menu.selectOption('own');
  assert.ok(!(await menu.locator('option').allTextContents()).includes('missing'));
  await sees(page, /, run by own$/);
  await send(page, 'Go.');
  await sees(page.locator('.reply'), 'Mine.');
  for (const place of ['.row', '.overview']) await sees(page.locator(place), 'own');
  await sees(page.locator('.overview'), /^≈\d/);

  const { id } = await server.post('/schedules', { schedule: '3650 days', spawn: { prompt: 'Rarely.', cwd } });
  await visit(page, `/schedules/${id}/edit`);
  await page.getByLabel('When').waitFor();
  await menu.selectOption('own');
  await press(page, 'Save');
  await sees(page, 'New schedule');
  assertHas(await server.get(`/schedules/${id}`), { spawn: { prompt: 'Rarely.', runner: 'own' } });
});
