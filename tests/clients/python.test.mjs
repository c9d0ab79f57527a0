// A Python client, made from the OpenAPI document by a public generator and used as it comes.
import assert from 'node:assert/strict';
import { printed } from '../support/docs.mjs';
import { bash, Program, root, say, script, test, TOKEN, world } from '../support/index.mjs';

/** It parses every kind of answer that a run leaves behind, so a field that the document gets wrong raises. */
const TOUR = `
import importlib, json, os, pkgutil
import subagentd_client
from subagentd_client import models
from subagentd_client.api.agents import agents_list
from subagentd_client.api.runs import runs_events, runs_list, runs_output, runs_steer, runs_transcript

for module in pkgutil.walk_packages(subagentd_client.__path__, "subagentd_client."):
    importlib.import_module(module.name)

client = subagentd_client.AuthenticatedClient(os.environ["SUBAGENTD_URL"], os.environ["SUBAGENTD_TOKEN"])
[run] = runs_list.sync(client=client, phase=models.Phase.TERMINAL).items
stream = runs_events.sync(run.handle, client=client)
events = [json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:")]
kind = lambda event: getattr(models, event["type"].replace(".", "_").title().replace("_", "") + "Event")
print(json.dumps({
    "outcome": run.outcome,
    "roles": [item.role for item in runs_transcript.sync(run.handle, client=client).items],
    "page": runs_output.sync(run.handle, client=client).page,
    "result": [kind(event).from_dict(event) for event in events][-1].run.result,
    "refusal": runs_steer.sync(run.handle, client=client, body=models.RunsSteerRequest(message="More.")).code,
    "has_agents": len(agents_list.sync(client=client).items) > 0,
}))
`;

test('the generator has no complaint, and its client runs an agent and reads what that left', async () => {
  const { server, cwd, write } = await world(script(bash('true'), say('A fine folder.')));
  write({ 'example.py': printed('clients', 'python'), 'tour.py': TOUR });
  const PATH = `${root}/target/python/bin:${process.env.PATH}`;
  async function sh(command) {
    const env = { PATH, SUBAGENTD_URL: server.url, SUBAGENTD_TOKEN: TOKEN };
    const program = new Program('sh', ['-c', command], { cwd, env });
    assert.equal(await program.finished, 0, program.log);
    return program.log;
  }

  const generate = `--path '${root}/openapi/openapi.json' --meta none --output-path subagentd_client --fail-on-warning`;
  assert.doesNotMatch(await sh(`openapi-python-client generate ${generate}`), /warning|error/i);
  assert.equal(await sh('python example.py'), 'A fine folder.\n');
  assert.deepEqual(JSON.parse(await sh('python tour.py')), {
    outcome: 'completed',
    roles: ['user', 'assistant', 'tool', 'assistant'],
    page: 'A fine folder.',
    result: 'A fine folder.',
    refusal: 'not_running',
    has_agents: true,
  });
});
