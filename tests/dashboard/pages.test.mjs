// The dashboard's pages beyond the fleet, and whether everybody can use all of them.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import { assertAccessible, closeBrowser, dashboard, press, sees, send, visit } from '../support/browser.mjs';
import {
  PRICED,
  agentFile,
  assertHas,
  bash,
  byPrompt,
  call,
  commitAll,
  gate,
  httpError,
  inOrder,
  latch,
  never,
  refused,
  say,
  script,
  test,
  times,
  until,
  world,
} from '../support/index.mjs';

after(closeBrowser);

const card = (page, title) => page.locator('.card', { has: page.getByRole('heading', { name: title }) });

test('a team is followed as it works: its roster, messages, tasks and board', async () => {
  const note = call('team_note', { key: 'plan', text: 'Start small.\nThen grow.' });
  const { server, cwd } = await world(
    script(note, call('report', { message: 'All mapped.' }), say('Resting.'), say('On it.')),
  );
  const page = await dashboard(server);
  await page.getByRole('link', { name: 'Teams' }).click();
  await sees(page, 'No teams yet');
  const { id } = await server.post('/teams', { name: 'Crew', cwd });
  await server.post('/teams', { name: 'Crew', cwd, owner: 'ci', scope: 'nightly' });
  await page.getByRole('link', { name: 'Crew ci/nightly' }).waitFor();
  await page.getByRole('link', { name: 'Crew', exact: true }).click();
  await sees(page, 'Nobody is in it.');

  await server.post(`/teams/${id}/members`, { name: 'scout', task: 'Map it.' });
  await server.post(`/teams/${id}/tasks`, { title: 'Draw the map', assignee: 'scout' });
  await sees(card(page, 'Roster'), 'Idle · Resting.');
  await sees(card(page, 'Messages'), 'All mapped.');
  await sees(card(page, 'Tasks'), 'Draw the map');
  const [box, typedOn] = [page.getByRole('textbox', { name: 'Message' }), latch()];
  await page.route(/\/messages$/, (route) => typedOn.opened.then(() => route.fallback()));
  await send(page, 'Now the south.');
  await box.pressSequentially('And');
  typedOn.open();
  await until('the sent text to leave the box', async () => (await box.inputValue()) === 'And');
  await sees(card(page, 'Messages').locator('li'), 'Now the south.');
  await sees(card(page, 'Roster'), 'Idle · On it.');
  await page.getByRole('button', { name: /^plan/ }).click();
  await sees(page.getByRole('dialog'), /Then grow\./);
  await press(page, 'Close');
  await times(50, (index) => server.post(`/teams/${id}/messages`, { to: 'scout', message: `Note ${index}.` }));
  await card(page, 'Messages').getByText('All mapped.').waitFor({ state: 'detached' });
  await press(page, 'Show earlier messages');
  await sees(card(page, 'Messages'), 'All mapped.');
  await server.post(`/teams/${id}/messages`, { to: 'scout', message: 'The last.' });
  await sees(card(page, 'Messages'), 'The last.');
  assert.equal(await page.getByText('All mapped.').count(), 1);
  await press(page, 'End team');
  await press(page, 'End it');
  await sees(page, 'Ended');
});

test('a workflow is followed through its phases, is retried after a failure or a spent budget, and goes when purged', async () => {
  const review = gate();
  const { server, cwd } = await world(
    byPrompt({
      Review: review.hold(say('Fine.')),
      Fail: httpError(400),
      Ship: inOrder(httpError(400), say('Shipped.')),
    }),
    { config: PRICED },
  );
  const source = `phase('Check'); await agent('Review it'); log('checked'); phase('Release'); return agent('Ship it');`;
  const page = await dashboard(server);
  await visit(page, '/workflows');
  await server.post('/workflows', { script: source, description: 'Friday', cwd });
  await page.getByRole('link', { name: 'Friday' }).click();
  await card(page, 'Check').getByRole('img', { name: 'Running' }).waitFor();
  review.open();
  await sees(card(page, 'Check'), 'Fine.');
  await card(page, 'Release').getByRole('img', { name: 'Error' }).waitFor();
  await sees(card(page, 'Log'), 'checked');
  await sees(page, 'Completed with failures');
  await sees(page.locator('.toolbar'), '1/21 failed');
  await press(page, 'Retry what failed');
  await sees(card(page, 'Result'), 'Shipped.');
  await page.getByRole('link', { name: /Review it/ }).click();
  await sees(page.locator('.reply'), 'Fine.');

  const twice = `await agent('Review it', { label: 'one' }); return agent('Review more', { resume: 'one' });`;
  const { id } = await server.post('/workflows', { script: twice, description: 'Tight', max_tokens: 100, cwd });
  await visit(page, `/workflows/${id}`);
  await press(page, 'Retry what failed');
  await page.getByLabel('Token budget').fill('1000');
  await press(page, 'Retry');
  await sees(card(page, 'Result'), 'Fine.');
  await sees(card(page, 'Steps'), 'resumed');
  await sees(card(page, 'Steps'), '$0.0012');
  assert.equal(await page.locator('.line .number').count(), 1);
  await server.delete(`/runs/${id}?purge=true`);
  await sees(page, 'This cannot be shown');
  await visit(page, '/workflows');
  await sees(page, 'Friday');
  assert.equal(await page.getByText('Tight').count(), 0);

  await server.post('/workflows', { script: `await agent('Fail')`, description: 'Doomed', cwd });
  await sees(page.getByRole('row', { name: /Doomed/ }), 'All steps failed');

  // Older workflows' steps are not among the runs that a page loads.
  await page.route('**/v1/runs?*', (route) =>
    route.continue({ url: route.request().url().replace('nested=true', 'nested=false') }),
  );
  await page.reload();
  await page.getByRole('row', { name: /Doomed All steps failed 1 / }).waitFor();
  await visit(page, '/');
  await page.reload();
  await sees(page.getByRole('link', { name: /Doomed/ }), 'All steps failed');
});

test('best-of is started from a form, and its steps show whose change was kept', async () => {
  const { server, cwd } = await world(script(bash('touch made'), say('ok')));
  commitAll(cwd);
  const page = await dashboard(server, { cwd });
  await visit(page, '/workflows');
  await page.getByRole('link', { name: 'Best of N…' }).click();
  await page.getByLabel('Prompt').fill('Make it.');
  await page.getByLabel('Tries').fill('2');
  await press(page, 'Start');
  await sees(page, /^Give a gate/);
  await page.getByLabel('Gate').fill('test -f made');
  await assertAccessible(page, 'the form of best-of');
  await press(page, 'Start');
  await sees(card(page, 'Log'), /2 of 2 passed/);
  await card(page, 'Result').waitFor();
  await until('one branch to be left', async () => (await page.getByText('has a branch').count()) === 1);
  assert.equal(await page.getByText('gate passed').count(), 2);
});

test('an admin sees when tokens expire, and revokes one', async () => {
  const { server, cwd } = await world(never);
  const { token } = await server.post('/tokens', { owner: 'ci', roots: [cwd], expires_at: '2091-03-04T05:06:00Z' });
  const page = await dashboard(server);
  await page.getByRole('link', { name: 'Tokens' }).click();
  await page.getByRole('row', { name: /^ci.*4 Mar/ }).waitFor();
  await assertAccessible(page, 'the tokens');
  await press(page, 'Revoke');
  await press(page, 'Revoke it');
  await sees(page, 'Revoked');
  await refused(server.as(token).get('/runs'), 'unauthenticated');
});

test('a schedule shows its next times as it is typed, and is created, run, edited, paused and deleted', async () => {
  const { server, cwd } = await world(script(say('ok')));
  const page = await dashboard(server, { cwd, timezoneId: 'Asia/Tokyo' });
  await visit(page, '/schedules');
  await press(page, 'New schedule');
  await page.getByLabel('When').fill('sometimes');
  await page.locator('.preview .bad').waitFor();
  await page.getByLabel('When').fill('2091-03-04T05:06');
  await page.locator('.preview time[datetime^="2091-03-03T20:06"]').waitFor();
  await page.getByLabel('Prompt').fill('Tidy up.');
  await page.getByLabel('Name').fill('Chores');
  await press(page, 'Create schedule');
  await page.getByLabel('When').waitFor({ state: 'detached' });

  await press(page.getByRole('row', { name: /Chores/ }), 'Run now');
  await page.getByRole('img', { name: 'Completed' }).waitFor();
  assertHas(await server.get('/schedules/Chores'), {
    timezone: 'Asia/Tokyo',
    run_count: 1,
    spawn: { prompt: 'Tidy up.', cwd },
  });
  await sees(page, /4 Mar.* 5:06 GMT\+9$/);

  const spawn = { prompt: 'Tidy up.', cwd, max_turns: 3, ask_tools: ['write'] };
  await server.call('PATCH', '/v1/schedules/Chores', { spawn });
  await page.getByRole('link', { name: 'Edit' }).click();
  await page.getByLabel('When').fill('2092-03-04T05:06');
  await page.getByLabel('Prompt').fill('Sweep.');
  await press(page, 'Save');
  await sees(page.getByRole('row'), 'Sweep.');
  assertHas(await server.get('/schedules/Chores'), {
    schedule: '2092-03-04T05:06',
    spawn: { ...spawn, prompt: 'Sweep.' },
  });
  await press(page, 'Pause');
  await sees(page, 'Paused');
  await press(page, 'Delete');
  await press(page, 'Delete it');
  await sees(page, 'No schedules yet');
});

const LOOKS = {
  'in light': { colorScheme: 'light' },
  'in dark, on a phone': { colorScheme: 'dark', viewport: { width: 375, height: 720 } },
};

for (const [look, options] of Object.entries(LOOKS)) {
  const name = `every view shows its data, fits the screen and has no serious finding of axe, ${look}`;
  const body = async () => {
    const write = call('write', { path: 'a.txt', content: 'new\n' });
    const answer = say('# Done\n\n- a [link](https://example.com)\n\n| a |\n|---|\n| b |\n\n```\ncode\n```');
    const replies = byPrompt({ Write: script(write, bash('exit 1'), answer), Fail: httpError(400), Work: never });
    const files = {
      'a.txt': 'old\n',
      '.pi/agents/broken.md': '---\nnever closed',
      '.pi/agents/helper.md': agentFile(),
    };
    const { server, spawn, run, cwd } = await world(replies, { files, config: PRICED });
    commitAll(cwd);
    const done = await run({ prompt: 'Write it.', isolation: 'worktree' });
    const asking = await spawn({ prompt: 'Write with leave.', ask_tools: ['write'] });
    await run({ prompt: 'Fail.' });
    await run({ prompt: 'Write, unpriced.', agent: 'Explore', model: 'local/other' });
    await run({ prompt: 'Write, priced.', agent: 'Explore' });
    const team = await server.post('/teams', { name: 'Crew', cwd });
    await server.post(`/teams/${team.id}/members`, { name: 'scout', task: 'Look.' });
    const workflow = await server.post('/workflows', { script: `await agent('Work')`, cwd });
    await server.post('/schedules', { schedule: '3650 days', spawn: { prompt: 'Rarely.', cwd }, scope: 'nightly' });

    const page = await dashboard(server, { cwd, ...options });
    const views = [
      [`/runs/${done.id}`, 'link'],
      [`/runs/${done.id}/timeline`, 'write'],
      [`/runs/${done.id}/diff`, '+new'],
      [`/runs/${done.id}/details`, /^Tool failure/],
      [`/runs/${asking.id}`, 'Approve'],
      ['/teams', 'Crew'],
      [`/teams/${team.id}`, 'settled'],
      [`/workflows/${workflow.id}`, 'Work'],
      ['/schedules/new', 'nightly'],
      ['/agents', /broken\.md$/],
      ['/usage/week', 'local/scripted'],
      ['/', 'Needs approval'],
    ];
    for (const [path, text] of views) {
      await visit(page, path);
      await sees(page, text);
      await assertAccessible(page, path);
      const overflow = await page
        .locator('html, .page-body, .tab, .runs')
        .evaluateAll((all) => all.map((one) => one.scrollWidth - one.clientWidth));
      assert.equal(Math.max(...overflow), 0, path);
    }
    await visit(page, '/schedules');
    await sees(page, 'nightly');
    assert.equal(await page.locator('.table').evaluate((table) => table.scrollWidth - table.clientWidth), 0);
    await visit(page, '/usage');
    await sees(page.getByRole('row', { name: /^Explore/ }), '$0.0018+');
    await visit(page, `/runs/${asking.id}`);
    await sees(page, 'Approve');
    const transcript = await page.locator('.tab-transcript').boundingBox();
    assert.ok(transcript.height > page.viewportSize().height / 4, `${transcript.height}px are left for the transcript`);
    await visit(page, '/');
    await press(page, 'Options');
    await page.getByRole('textbox', { name: 'Message' }).fill('@');
    await page.getByRole('option', { name: /@helper/ }).waitFor();
    await assertAccessible(page, 'the composer');
  };
  // Thirteen audits take most of a minute on a busy machine.
  test(name, body, { timeout: 300_000 });
}
