// Today's server opens the database of every release, shows what that showed, and finishes its work.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { releases, restore } from './release.mjs';
import { DAY_S, surroundings } from './surroundings.mjs';
import {
  PATIENCE_S,
  assertHas,
  call,
  count,
  git,
  refused,
  root,
  say,
  signatureOf,
  test,
  until,
} from '../support/index.mjs';

/** `actual` without the fields that `recorded` lacks, at any depth. */
function withoutAdditions(actual, recorded) {
  // A sum of costs depends on the order of its rows.
  if (typeof actual === 'number' && typeof recorded === 'number' && Math.abs(actual - recorded) < 1e-9) return recorded;
  if (Array.isArray(actual)) return actual.map((item, at) => withoutAdditions(item, recorded?.[at]));
  if (actual?.constructor !== Object || recorded?.constructor !== Object) return actual;
  return Object.fromEntries(Object.keys(recorded).map((key) => [key, withoutAdditions(actual[key], recorded[key])]));
}

const assertStillHolds = (what, actual, recorded) =>
  assert.deepEqual({ [what]: withoutAdditions(actual, recorded) }, { [what]: recorded });

const finishing = ({ toolNames }) =>
  toolNames.includes('StructuredOutput') ? call('StructuredOutput', { n: 2 }) : say('After.');

async function opened(release, ageS) {
  const around = await surroundings(finishing);
  return {
    ...around,
    ...restore(release, around, ageS),
    read: (name) => fs.readFileSync(path.join(around.cwd, name), 'utf8'),
    /** The latest request of the conversation with this name. */
    heard: (name) => around.model.requests.findLast(({ prompts }) => prompts[0].includes(`[${name}]`)),
  };
}

/** Allows and answers whatever waits for the client, until only teams are live. */
const finishAll = (server) =>
  until('all work to end', async () => {
    const runs = await server.all('/runs?all=true&nested=true');
    for (const { id, pending_calls } of runs) {
      for (const { call_id, kind } of pending_calls) {
        const [verb, word] =
          kind === 'approval' ? ['approve', { allow: true }] : ['tool_result', { text: 'A buffer.' }];
        await server.post(`/runs/${id}/${verb}`, { all: true, call_id, ...word });
      }
    }
    return runs.every(({ kind, outcome }) => outcome || kind === 'team');
  });

test('the present version has a dump', () => {
  const [, version] = fs.readFileSync(path.join(root, 'Cargo.toml'), 'utf8').match(/^version = "(.+)"/m);
  assert.ok(releases().includes(version), `${version} has none: run \`cargo build && npm run dump\``);
});

for (const release of releases()) {
  test(`every answer, event and credential of ${release} still holds`, async () => {
    const { onlooker, answers, events, facts } = await opened(release, 0);
    await onlooker.start();
    for (const { route, answer } of answers) assertStillHolds(route, await onlooker.get(route), answer);
    const stream = await onlooker.events(`/events?all=true&after=${events[0].id}`);
    await until('the events', () => stream.stored.length >= events.length - 1);
    events.slice(1).forEach((event, at) => assertStillHolds(event.id, stream.stored[at], event));

    assertHas((await onlooker.get('/runs?metadata=ticket=7')).items[0], { metadata: { ticket: 7 } });
    for (const secret of [facts.member_token, facts.session]) {
      assertHas(await onlooker.as(secret).get('/runs/of-a-member'), { owner: 'ci' });
    }
    await refused(onlooker.as(facts.revoked_token).get('/runs'), 'unauthenticated');
    const { params, id } = facts.keyed_spawn;
    assertHas(await onlooker.post('/runs', params), { id });
    await refused(onlooker.post('/runs', { ...params, prompt: 'Another.' }), 'idempotency_conflict');
  });

  test(`a team of ${release} is whole after its first change`, async () => {
    const { onlooker, answers, facts } = await opened(release, 0);
    const route = `/teams/${facts.team}`;
    await onlooker.start();
    await onlooker.put(`${route}/notes/passing?private=true`, { text: 'Soon gone.' });
    await onlooker.delete(`${route}/notes/passing?private=true`);
    const recorded = answers.filter((it) => it.route.startsWith('/teams'));
    assert.ok(recorded.some(({ answer }) => answer.items?.some((team) => team.messages?.length)));
    for (const it of recorded) assertStillHolds(it.route, await onlooker.get(it.route), it.answer);
  });

  test(`the work that ${release} left unfinished is finished two days later`, async () => {
    const { server, facts, posts, cwd, read, heard } = await opened(release, 2 * DAY_S);
    await finishAll(await server.start());
    const result = (id, scope) => server.result({ id, scope });

    const names = ['killed', 'awaits-child', 'awaits-approval', 'approved', 'awaits-tool', 'answered', 'last-of-batch'];
    for (const name of names) assertHas(await result(name), { alias: name, outcome: 'completed', result: 'After.' });
    assertHas(await result('stopping'), { outcome: 'cancelled' });
    assertHas(await result('queued', 'narrow'), { outcome: 'completed' });
    assert.deepEqual(heard('queued').prompts, ['[queued]', 'Said in the queue.']);
    assert.deepEqual(heard('answered').results, ['Sent while down.']);
    assert.match(heard('awaits-child').results[0], /After\./);
    assert.equal(read('approved.txt'), 'yes\n');

    const story = (await server.transcript({ id: 'killed' })).map(({ text }) => text).join('\n');
    for (const part of ['outcome unknown', 'Said in mid-command.', 'The child is done.']) {
      assert.equal(count(story, part), 1, part);
    }
    assert.ok(!fs.existsSync(path.join(cwd, 'started')), 'the command was started again');

    const workflow = await server.get(`/workflows/${facts.half_done_workflow}`);
    assertHas(workflow, { outcome: 'completed', result: ['Before.', 'After.'], log: ['halfway 2'] });
    assert.equal(heard('first-step'), undefined);

    const mail = (member) => heard(member)?.userText ?? '';
    await until("the team's mail", () => /From a peer\..*From the leader\./s.test(mail('busy-member')));
    await until("the team's last letter", () => mail('idle-member').includes('Wake up.'));

    await until('each overdue schedule to have fired once', async () => {
      const firings = (await server.all('/schedules')).map((it) => `${it.name} ${it.run_count} ${it.last_status}`);
      assert.deepEqual(firings, ['cron 0 null', 'once 1 success', 'interval 2 success']);
      return true;
    });

    for (const aliases of ['completed', 'first-of-batch,last-of-batch']) {
      await until(`the post of ${aliases}`, () =>
        posts.some(({ runs }) => `${runs.map((it) => it.alias)}` === aliases),
      );
    }
    await until('each end of the batch to be notified once', async () => {
      const ends = (await server.all('/notifications')).flatMap(({ kind, runs }) => (kind === 'ended' ? runs : []));
      return ends.filter(({ alias }) => alias?.endsWith('-of-batch')).length === 2;
    });
  });

  test(`what ended under ${release} can be resumed, forked, retried, merged and purged`, async () => {
    const { server, facts, read, heard } = await opened(release, 2 * DAY_S);
    await finishAll(await server.start());
    const wait_s = PATIENCE_S;

    const ended = ['completed', 'failed', 'out-of-turns', 'out-of-time', 'out-of-tokens', 'cancelled', 'evicted'];
    const varied = ['compacted', 'equipped', 'blind', 'parent', 'thought-responses', 'thought-messages', 'in-worktree'];
    for (const id of [...ended, ...varied]) {
      const run = await server.resume({ id }, { max_turns: 9, max_tokens: 1e6, max_duration_s: wait_s });
      assertHas(run, { alias: id, outcome: 'completed', result: 'After.' });
      assert.ok(heard(id).prompts.includes('Carry on.'), id);
    }
    assert.match(heard('compacted').prompts[1], /It looked around\./);
    for (const name of ['thought-responses', 'thought-messages']) {
      assert.ok(JSON.stringify(heard(name).body).includes(signatureOf('Look first.')), name);
    }
    assertHas(await server.resume({ id: 'structured' }), { structured: { n: 2 } });
    assertHas(await server.post(`/workflows/${facts.failed_workflow}/retry`, { wait_s }), { result: 'After.'.length });

    const fork = await server.post('/runs/in-worktree/fork', { prompt: 'Another way.', at_turn: 1, wait_s });
    const { files } = await server.get(`/runs/${fork.id}/diff`);
    assert.equal(`${files.map((file) => file.path)}`, 'one.txt');
    await server.post('/runs/in-worktree/merge');
    assert.equal(read('two.txt'), 'two\n');

    await server.delete('/runs/parent?purge=true');
    await refused(server.get('/runs/parent'), 'not_found');
  });

  if (release === '0.1.0') continue;

  test(`the checkpoints, stored files and runners' sessions of ${release} can be used`, async () => {
    const { server, cwd, read, heard } = await opened(release, 2 * DAY_S);
    await finishAll(await server.start());

    for (const id of ['fell-back', 'hooked', 'snapshotted', 'discarded', 'synced', 'from-url', 'sent', 'by-runner']) {
      assertHas(await server.resume({ id }), { alias: id, outcome: 'completed', result: 'After.' });
    }
    assert.deepEqual(heard('by-runner').results, ['a\n', 'b\n']);
    for (const [id, name, text] of [
      ['from-url', 'four.txt', 'four\n'],
      ['sent', 'uncommitted.txt', 'five\n'],
    ]) {
      const { worktree } = await server.refresh({ id });
      assert.equal(fs.readFileSync(path.join(worktree.path, name), 'utf8'), text);
    }
    assertHas(await server.post('/runs/from-url/publish'), { commit: git(cwd, 'rev-parse', 'published') });

    await server.post('/runs/in-place/rewind', { to_turn: 0 });
    assert.ok(!fs.existsSync(path.join(cwd, 'three.txt')));
    await server.post('/runs/rewound/rewind', { to_turn: 2 });
    assert.equal(read('undone.txt'), 'undone\n');
  });
}
