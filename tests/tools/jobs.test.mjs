// What commands leave running in the background, while their run waits and afterwards.
import assert from 'node:assert/strict';
import {
  alive,
  askedWith,
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  delegate,
  forkServerOf,
  LEAD,
  never,
  parked,
  pendingCall,
  say,
  script,
  SHORT_LEASE,
  sleeper,
  test,
  until,
  world,
} from '../support/index.mjs';

const ASK = { ask_tools: ['write'] };
const WRITE = call('write', { path: 'a.txt', content: 'a' });

const approve = async (server, run) =>
  server.post(`/runs/${run.id}/approve`, { call_id: (await pendingCall(server, run)).call_id, allow: true });
const notices = ({ prompts }) => prompts.join('\n').match(/The server has ended the background jobs.*(\n- .*)+/g) ?? [];

/** A run that has started a job, and waits for approval. */
async function waitingWithJob(options, after = [call('ls'), say('done')], params = {}) {
  const job = sleeper();
  const made = await world(script(bash(`${job.command} &`), WRITE, ...after), options);
  const waiting = await parked(made.server, await made.spawn({ ...ASK, ...params }));
  return { ...made, job, waiting };
}

function assertToldOnce(model, job) {
  const told = notices(model.last);
  assert.equal(told.length, 1);
  assert.ok(told[0].endsWith(`\n- ${job.command} &`), told[0]);
}

test('a job outlives an approval, which looks like any other, and ends with the run', async () => {
  const { server, model, job, waiting } = await waitingWithJob({}, [never]);
  assertHas(waiting, { activity: 'waiting for approval of write', health: 'ok', node: null });
  assert.match(JSON.stringify(await server.get('/notifications')), /approval/);
  await approve(server, waiting);
  assert.deepEqual(notices(await model.asked(3)), []);
  assertHas(await server.refresh(waiting), { phase: 'running', pending_calls: [] });
  assert.ok(job.running());
  await server.stop(waiting);
  await server.result(waiting);
  assert.ok(!job.running());
});

test('an approval times out on the node too, and the wait is not counted as work', async () => {
  const config = { limits: { approval_timeout_s: 4 } };
  const { server, model, waiting } = await waitingWithJob({ config }, [say('done')], { max_duration_s: 3 });
  assertHas(await server.result(waiting), { result: 'done' });
  assert.match(model.last.results[1], /timed out/);
  assert.deepEqual(notices(model.last), []);
});

test('a stop ends a run that waits on its node, and its resume is told of the job', async () => {
  const { server, model, job, waiting } = await waitingWithJob();
  await server.stop(waiting);
  assertHas(await server.result(waiting), { outcome: 'cancelled' });
  assert.ok(!job.running());
  await server.resume(waiting, { prompt: 'Go on.' });
  await server.result(waiting);
  assertToldOnce(model, job);
});

const ENDINGS = {
  'its time is up': [{ limits: { keep_jobs_s: 0.3 } }, () => {}],
  'its node drains': [{ cluster: { drain_s: 600 } }, (server) => server.kill('SIGTERM').then(() => server.start())],
  'its node crashes': [SHORT_LEASE, (server) => server.kill().then(() => server.start())],
};

for (const [when, [config, cause]] of Object.entries(ENDINGS)) {
  test(`a run with a job parks when ${when}, and the model is told once`, async () => {
    const { server, model, job, waiting, exists } = await waitingWithJob({ config });
    await cause(server);
    await until('the job to end', () => !job.running());
    await approve(server, waiting);
    assertHas(await server.result(waiting), { result: 'done' });
    assert.ok(exists('a.txt'));
    assertToldOnce(model, job);
  });
}

test('a run parks when its last job exits, and the model is told nothing', async () => {
  const start = bash(`(${AWAIT_GO}) & # job`);
  const { spawn, server, model, write } = await world(script(start, WRITE, say('done')));
  const run = await parked(server, await spawn(ASK));
  const forkServer = await forkServerOf('# job');
  const hasSandbox = () => alive(forkServer);
  assert.ok(hasSandbox());
  write({ go: '' });
  await until('the sandbox to end', () => !hasSandbox());
  await approve(server, run);
  await server.result(run);
  assert.deepEqual(notices(model.last), []);
});

test("a parent keeps its job while it waits for a child, and takes none of the node's room", async () => {
  const job = sleeper();
  const { run, model } = await world(
    byPrompt({
      Go: script(
        bash(`${job.command} & echo $! > pid`),
        delegate('Child.'),
        bash('kill $(< pid) && echo ok'),
        say('done'),
      ),
      Child: say('fine'),
    }),
    { files: LEAD, config: { limits: { max_running: 1 } } },
  );
  assertHas(await run({ agent: 'lead' }), { result: 'done' });
  assert.equal(askedWith(model, 'Go.').at(-1).results.at(-1).trim(), 'ok');
});
