// Workflows that run beside the other load, in a scope of their own, and what must be true of them afterwards.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { PATIENCE_S, say, times } from '../support/index.mjs';
import { violations } from './checks.mjs';
import { Dice } from './random.mjs';

/** @import { Json, ModelRequest } from '../support/types.js' */
/** @import { Cluster, Users } from './cluster.mjs' */

/** The prompt of every step starts with this. */
export const STEP_MARK = 'step-';
const LANES = 2;
const scope = 'workflows';

/** Each prompt holds the answers that came before it, so a replay in another order would start other steps. */
const script = `
  const seen = [];
  const ask = async (name, options) => {
    const answer = await agent(args + name + ' after ' + seen.length, { model: 'anthropic/scripted', ...options });
    if (answer === null) throw new Error('a step failed');
    seen.push(answer);
  };
  await Promise.all(['a', 'b', 'c'].map((name) => ask(name).then(() => ask(name + name))));
  await ask('gated', { gate: 'echo ' + args + ' >> gates; sleep 0.1' });
  return seen;`;

/** @param {ModelRequest} request */
export async function serveStep({ prompts: [prompt] }) {
  await delay(new Dice(prompt).below(120));
  return say(prompt);
}

/**
 * @typedef {object} Evidence
 * @property {Json} workflow As it ended.
 * @property {Json[]} events
 * @property {Json[]} children
 * @property {number} gates How often its gate started.
 */

/** @type {Record<string, (evidence: Evidence) => void>} */
const CHECKS = {
  'no finished step ran again'({ events }) {
    const finished = new Set();
    for (const { type, step } of events.filter(({ step }) => step)) {
      assert.ok(!finished.has(step.key), `${type} of ${step.description}`);
      if (step.outcome === 'completed') finished.add(step.key);
    }
  },

  'each step that started made one run, and there are no others'({ events, children }) {
    const started = events.filter(({ type }) => type === 'workflow.step_started').map(({ step }) => step.run_id);
    assert.deepEqual(children.map(({ id }) => id).sort(), started.sort());
  },

  'the script saw each answer once, in the order in which the steps ended'({ workflow, events }) {
    const answers = events.filter(({ step }) => step?.outcome === 'completed').map(({ step }) => step.result_preview);
    // A retry keeps the answers to prompts that it may no longer make.
    if (workflow.invocation === 1) assert.deepEqual(workflow.result, answers);
    assert.equal(new Set(workflow.result.filter((/** @type {string} */ it) => answers.includes(it))).size, 7);
  },

  'no gate started twice'({ children, gates }) {
    const gated = children.filter(({ description }) => description.includes('gated'));
    assert.ok(gates >= 1 && gates <= gated.length, `${gates} gates for ${gated.length} runs`);
  },
};

/**
 * Starts a workflow, and retries it until it has completed.
 * @param {Cluster} cluster
 * @param {string} name
 */
async function complete(cluster, name) {
  const dice = new Dice(name);
  /** @type {(route: string, params: Json) => Promise<Json>} */
  const post = (route, params) => cluster.insist(dice, (server) => server.post(route, { scope, ...params }));
  let workflow = await post('/workflows', { script, args: name, cwd: cluster.cwd, idempotency_key: name });
  const route = `/workflows/${workflow.id}`;
  while (workflow.outcome !== 'completed') {
    if (workflow.outcome) {
      const causes = [workflow, ...workflow.steps].map(({ error }) => error?.code);
      assert.ok(causes.includes('lost') || causes.includes('gate_interrupted'), JSON.stringify(workflow));
      await post(`${route}/retry`, { idempotency_key: `${name} ${workflow.invocation}` });
    }
    workflow = await cluster.insist(dice, (server) => server.get(`${route}?scope=${scope}&wait_s=${PATIENCE_S}`));
  }
  return { name, workflow };
}

/** @type {Users} Each starts one workflow after another. */
export async function useWorkflows(cluster, _seed, goesOn) {
  let started = 0;
  /** @type {{ name: string, workflow: Json }[]} */
  const done = [];
  await times(LANES, async () => {
    while (goesOn()) done.push(await complete(cluster, `${STEP_MARK}${started++}.`));
  });

  const { server } = cluster.nodes[0];
  const gateLines = fs.readFileSync(`${cluster.cwd}/gates`, 'utf8').split('\n');
  const problems = [];
  for (const { name, workflow } of done) {
    const events = await server.history({ id: workflow.id, scope });
    const children = await server.all(`/runs?scope=${scope}&parent=${workflow.id}`);
    const gates = gateLines.filter((line) => line === name).length;
    const broken = violations(CHECKS, { workflow, events, children, gates });
    problems.push(...broken.map((problem) => `workflow ${workflow.id}: ${problem}`));
  }
  const retried = done.filter(({ workflow }) => workflow.invocation > 1);
  return { did: `${done.length} workflows, ${retried.length} retried`, problems };
}
