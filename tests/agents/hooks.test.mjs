// Hooks: commands that check a call or an answer, and can only tighten.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {
  agentFile,
  assertHas,
  AWAIT_GO,
  bash,
  byPrompt,
  call,
  delegate,
  pendingCall,
  refused,
  say,
  scratchOutsideTmp,
  script,
  SHORT_LEASE,
  sleeper,
  test,
  together,
  until,
  workbench,
  world,
} from '../support/index.mjs';

const on = (matcher, command, more) => [{ matcher, hooks: [{ type: 'command', command, ...more }] }];
const hooked = (hooks, header = '') => ({ definition: agentFile(`${header}\nhooks: ${JSON.stringify(hooks)}`) });
const answer = (fields) => `echo '${JSON.stringify({ hookSpecificOutput: fields })}'`;
const jsonLines = (text) => text.trim().split('\n').map(JSON.parse);
const verdicts = async (server, run) =>
  (await server.history(run)).filter(({ type }) => type === 'run.hook').map((it) => `${it.event} ${it.decision}`);

test("a Claude Code file's script blocks the calls that it objects to, and the verdicts are events", async () => {
  const header = `hooks:
  PreToolUse:
    - matcher: "Bash"
      hooks:
        - type: command
          command: bash "$CLAUDE_PROJECT_DIR/.claude/guard.sh"
          timeout: 30`;
  const guard = `jq -r .tool_input.command | grep -q forbidden || exit 0\necho Not that one >&2\nexit 2`;
  const { run, server, model, exists } = await world(
    script(together(call('bash', { cmd: 'touch forbidden' }), bash('touch fine'), call('ls')), say('ok')),
    { files: { '.claude/agents/guarded.md': agentFile(header), '.claude/guard.sh': guard } },
  );
  const ended = await run({ agent: 'guarded' });
  assert.match(model.last.results[0], /not run.*Not that one/s);
  assert.deepEqual([exists('forbidden'), exists('fine')], [false, true]);
  assert.deepEqual(await verdicts(server, ended), ['PreToolUse block', 'PreToolUse allow']);
});

test("hooks read Claude Code's names and fields, with real paths, and one input for each edit", async () => {
  const { useWith, cwd, read } = await workbench({ files: { 'a.txt': 'one two\n' } });
  fs.symlinkSync('a.txt', `${cwd}/link`);
  const edits = [
    { oldText: 'one', newText: '1' },
    { old_string: 'two', new_string: '2' },
  ];
  await useWith(
    hooked({ PreToolUse: on('Edit|Glob', 'cat >> before'), PostToolUse: on('^Bash$', 'cat >> after') }),
    together(call('edit', { file: 'link', edits }), call('find', { pattern: '*.txt' }), bash('echo hi'), bash('false')),
  );
  const edit = { file_path: `${cwd}/a.txt`, replace_all: false };
  assert.deepEqual(
    jsonLines(read('before')).map(({ tool_name, tool_input }) => [tool_name, tool_input]),
    [
      ['Edit', { ...edit, old_string: 'one', new_string: '1' }],
      ['Edit', { ...edit, old_string: 'two', new_string: '2' }],
      ['Glob', { pattern: '*.txt' }],
    ],
  );
  const [after, ...more] = jsonLines(read('after'));
  assertHas(after, {
    hook_event_name: 'PostToolUse',
    cwd,
    tool_use_id: 'call_1_3',
    tool_input: { command: 'echo hi' },
  });
  assert.deepEqual([after.tool_response.stdout, more], ['hi\n', []]);
});

test('any failure of a PreToolUse hook blocks, and says what it was', async () => {
  const { useWith, exists } = await workbench();
  const failures = [
    [on('', 'echo Broken >&2; exit 1'), /exit code 1.*Broken/s],
    [on('', './missing.sh'), /exit code 127/],
    [on('', 'no-such-program', { args: [] }), /could not be run/],
    [on('', 'kill -9 $$'), /was killed/],
    [on('', 'sleep 600', { timeout: 0.2 }), /timed out/],
    [on('', 'yes'), /output is over/],
    [on('', 'echo {'), /cannot be understood/],
    [on('', answer({ permissionDecision: 'allow', updatedInput: { command: 'touch made too' } })), /this instead/],
  ];
  for (const [PreToolUse, cause] of failures) {
    const [result] = await useWith(hooked({ PreToolUse }), bash('touch made'));
    assert.match(result.text, cause);
    assert.ok(result.failed && !exists('made'));
  }
});

test('a hook that allows lifts no denial and no approval, and one that asks is asked each time', async () => {
  const { spawn, run, server, exists, read } = await world(script(bash('touch a'), bash('touch b'), say('ok')));
  const allows = { PreToolUse: on('', answer({ permissionDecision: 'allow' })) };
  await run(hooked(allows, 'permission: {bash: {"touch *": deny}}'));
  await server.stop(await spawn({ ...hooked(allows), ask_tools: ['bash'] }).then(untilAsked));
  await run(hooked({ PreToolUse: on('', answer({ permissionDecision: 'ask' })) }, 'permissionMode: dontAsk'));
  assert.ok(!exists('a'));

  const asking = await spawn(
    hooked({ PreToolUse: on('', `echo ran >> log; ${answer({ permissionDecision: 'ask' })}`) }),
  );
  for (const call_id of ['call_1_1', 'call_2_1']) {
    await until('the request', async () => (await pendingCall(server, asking)).call_id === call_id);
    if (call_id === 'call_1_1') await server.restart();
    await server.post(`/runs/${asking.id}/approve`, { call_id, allow: true, remember: true });
  }
  assertHas(await server.result(asking), { outcome: 'completed' });
  assert.deepEqual([exists('b'), read('log')], [true, 'ran\nran\n']);

  async function untilAsked(run) {
    await pendingCall(server, run);
    return run;
  }
});

test("a hook runs in the run's sandbox, and its words are free of the run's secrets", async () => {
  const outside = scratchOutsideTmp();
  const config = { secrets: { KEY: { env: 'K' } }, sandbox: { readable: [outside] } };
  const { useWith } = await workbench({ config, env: { K: 'made-up-value-123' } });
  const hooks = hooked({ PreToolUse: on('', `touch ${outside}/made; echo "key $KEY" >&2; exit 2`) });
  const [result] = await useWith({ ...hooks, secrets: ['KEY'] }, call('ls'));
  assert.match(result.text, /Permission denied.*key \*\*\*/s);
  assert.deepEqual(fs.readdirSync(outside), []);
});

test('a PostToolUse hook can object, add to the output or replace it, and its failure is only a warning', async () => {
  const { useWith, server } = await workbench({ files: { 'a.txt': 'private\n' } });
  const after = async (command) => (await useWith(hooked({ PostToolUse: on('Read', command) }), read))[0].text;
  const read = call('read', { path: 'a.txt' });
  assert.match(await after('echo Lint fails >&2; exit 2'), /private.*hook objects.*Lint fails/s);
  assert.match(await after(answer({ additionalContext: 'It is generated.' })), /private.*It is generated/s);
  assert.equal(await after(answer({ updatedToolOutput: 'redacted' })), 'redacted');
  assert.equal(await after('exit 7'), 'private\n');
  assert.match((await server.all('/runs'))[0].warnings.join(), /the PostToolUse hook `exit 7` failed with exit code 7/);
});

test('a hook can end the run, and the later calls of its turn do not run', async () => {
  const { run, exists } = await world(script(together(bash('touch a'), bash('touch b')), say('ok')));
  const ended = await run(hooked({ PostToolUse: on('', `echo '{"continue": false, "stopReason": "Enough."}'`) }));
  assertHas(ended, { outcome: 'error', error: { code: 'hook_blocked', message: 'a hook ended the run: Enough.' } });
  assert.deepEqual([exists('a'), exists('b')], [true, false]);
});

test('a Stop hook sends the model back until it is content, and at most three times', async () => {
  const { run, model, read } = await world(
    byPrompt({ Obey: script(say('done'), bash('touch tested'), say('tested')) }, say('no')),
  );
  const hooks = (file) => hooked({ Stop: on('', `cat >> stops; [ -e ${file} ] || { echo Test it >&2; exit 2; }`) });
  assertHas(await run({ ...hooks('tested'), prompt: 'Obey.' }), { outcome: 'completed', result: 'tested' });
  assert.match(model.last.prompts[1], /Test it/);
  assert.deepEqual(
    jsonLines(read('stops')).map((input) => [input.stop_hook_active, input.last_assistant_message]),
    [
      [false, 'done'],
      [true, 'tested'],
    ],
  );
  const stubborn = await run(hooks('never'));
  assertHas(stubborn, { outcome: 'error', turns: 4, result: 'no' });
  assert.match(`${stubborn.error.code} ${stubborn.error.message}`, /hook_blocked .*Test it/);
});

test("a parent's hooks check its delegation and its children's calls, but not their answers", async () => {
  const { run, model, exists, read } = await world(
    byPrompt({ Child: script(bash('touch made'), say('child')) }, script(delegate('Child.'), say('parent'))),
  );
  const hooks = {
    PreToolUse: on('Bash', 'exit 2'),
    PostToolUse: on('Task', answer({ additionalContext: 'Check its work.' })),
    Stop: on('', 'jq -r .last_assistant_message >> answers'),
  };
  assertHas(await run(hooked(hooks, 'allowed_subagents: all')), { outcome: 'completed' });
  assert.match(model.last.results[0], /child.*Check its work/s);
  assert.deepEqual([exists('made'), read('answers')], [false, 'parent\n']);
});

test("the server's hooks bind every run, and one that began before they were set", async () => {
  const { run, server, exists } = await world(script(say('ok'), bash('touch made'), say('ok')));
  const earlier = await run();
  fs.appendFileSync(
    `${server.home}/config.toml`,
    '[[hooks.PreToolUse]]\nmatcher = "Bash"\nhooks = [{ type = "command", command = "exit 2", timeout = 5 }]\n',
  );
  await server.restart();
  await server.resume(earlier);
  await server.result(earlier);
  assert.deepEqual([await verdicts(server, earlier), exists('made')], [['PreToolUse block'], false]);
});

test('a hook that a crash cut off is not started again: its call is blocked, or its output withheld', async () => {
  const { spawn, server, exists, read } = await world(
    byPrompt({ Pre: script(bash('touch pre'), say('ok')) }, script(bash('echo real'), say('ok'))),
    { config: SHORT_LEASE },
  );
  const hanging = (event) => ({ ...hooked({ [event]: on('', `echo x >> ${event}; ${AWAIT_GO}`) }), prompt: event });
  const runs = [await spawn(hanging('PreToolUse')), await spawn(hanging('PostToolUse'))];
  await until('both hooks', () => exists('PreToolUse') && exists('PostToolUse'));
  await server.restart();
  const resultOf = async (run) => {
    await server.result(run);
    return (await server.transcript(run)).find(({ role }) => role === 'tool').text;
  };
  assert.match(await resultOf(runs[0]), /not run.*interrupted/s);
  assert.match(await resultOf(runs[1]), /^\[The output is withheld.*has run.*interrupted/s);
  assert.deepEqual([exists('pre'), read('PreToolUse'), read('PostToolUse')], [false, 'x\n', 'x\n']);
});

test('a stop ends a hook', async () => {
  const job = sleeper();
  const { spawn, server } = await world(script(say('ok')));
  const run = await spawn(hooked({ Stop: on('', job.command) }));
  await until('the hook', job.running);
  assertHas(await server.stop(run), { outcome: 'cancelled' });
  await until('its end', () => !job.running());
});

test('a file whose hooks cannot be honoured is a problem, unless they only report', async () => {
  const { spawn } = await world(script(say('ok')));
  await refused(spawn(hooked({ PreToolUse: [{ hooks: [{ type: 'prompt', prompt: 'Safe?' }] }] })), 'invalid_agent');
  await refused(spawn(hooked({ PreTooluse_: on('', 'true') })), 'invalid_agent');
  assert.match((await spawn(hooked({ SessionEnd: on('', 'true') }))).warnings[0], /`SessionEnd` hooks do not run/);
});
