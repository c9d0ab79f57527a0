// The choices for a new run, which the composer and a schedule share.
import { call, getAll } from '../data/api.js';
import { resource } from '../data/resource.js';
import { h } from '../lib/dom.js';
import { setting } from '../lib/settings.js';
import { checkbox, field, select, typed } from './parts.js';

/** @import { AgentList, Child, Runner, Spawn } from '../types.js' */

const TOOLS_THAT_CHANGE = ['bash', 'edit', 'write'];

/** Whoever keeps a form's text keeps these with it. */
export const firstChoices = () => ({
  cwd: setting('cwd'),
  url: '',
  ref: '',
  subfolder: '',
  agent: 'general-purpose',
  runner: '',
  model: '',
  gate: '',
  worktree: false,
  asks: false,
  publishes: false,
});

/** @typedef {ReturnType<typeof firstChoices>} Choices */

/** @param {Choices} choices */
export const spawnParams = ({ cwd, url, ref, subfolder, agent, runner, model, gate, worktree, asks, publishes }) => ({
  agent,
  runner: runner || undefined,
  repo: url.trim() ? { url: url.trim(), ref: ref.trim() || undefined } : undefined,
  cwd: (url.trim() ? subfolder : cwd).trim() || undefined,
  model: model.trim() || undefined,
  gate: gate.trim() || undefined,
  isolation: worktree ? 'worktree' : undefined,
  publish: publishes ? { pull_request: {} } : undefined,
  ask_tools: asks ? TOOLS_THAT_CHANGE : undefined,
});

/** @type {(spawn: Spawn) => Choices} */
export const choicesIn = ({ repo, cwd, agent, runner, model, gate, isolation, ask_tools, publish }) => ({
  cwd: repo ? '' : (cwd ?? ''),
  url: repo?.url ?? '',
  ref: repo?.ref ?? '',
  subfolder: repo ? (cwd ?? '') : '',
  agent: agent ?? firstChoices().agent,
  runner: runner ?? '',
  model: model ?? '',
  gate: gate ?? '',
  worktree: isolation === 'worktree',
  asks: Boolean(ask_tools?.length),
  publishes: Boolean(publish),
});

/**
 * `spawn` with what the user has changed, if anything. It may say more than the fields can, and all that stays.
 * @type {(spawn: Spawn, choices: Choices, prompt: string) => object | undefined}
 */
export function changedSpawn(spawn, choices, prompt) {
  const before = new Map(Object.entries({ ...spawnParams(choicesIn(spawn)), prompt: spawn.prompt }));
  const changes = Object.entries({ ...spawnParams(choices), prompt }).filter(
    ([name, value]) => JSON.stringify(value) !== JSON.stringify(before.get(name)),
  );
  return changes.length ? { ...spawn, ...Object.fromEntries(changes) } : undefined;
}

/** It names every choice, since their fields may be folded away. @param {Choices} choices */
export function describeSpawn({ cwd, url, ref, subfolder, agent, runner, model, gate, worktree, asks, publishes }) {
  const folder = cwd.trim().split('/').findLast(Boolean) ?? (cwd.trim() || 'the server’s folder');
  const repository = [subfolder.trim() && `${subfolder.trim()} of `, url.trim(), ref.trim() && ` at ${ref.trim()}`];
  return [
    `a new ${agent} agent in ${url.trim() ? repository.join('') : `${worktree ? 'a worktree of ' : ''}${folder}`}`,
    runner && `run by ${runner}`,
    model.trim() && `with ${model.trim()}`,
    gate.trim() && `checked by ${gate.trim()}`,
    publishes && 'ending in a pull request',
    asks && 'asking before commands and edits',
  ]
    .filter(Boolean)
    .join(', ');
}

/**
 * A field that sets `chosen.cwd`, and the agents of that folder.
 * @param {{ cwd: string }} chosen
 * @param {AbortSignal} signal
 */
export function folderAgents(chosen, signal) {
  /** @type {() => Promise<AgentList & { cwd: string }>} */
  const read = async () => {
    const cwd = chosen.cwd.trim();
    return { ...(await call('GET', '/agents', { cwd })), cwd };
  };
  const agents = resource(signal, read);
  const oninput = typed((cwd) => {
    chosen.cwd = cwd;
    agents.reload();
  });
  const folderInput = () =>
    h('input.mono', { value: chosen.cwd, oninput, placeholder: 'The server’s folder', spellcheck: 'false' });
  return { agents, folderInput };
}

/**
 * A menu that sets `chosen.runner`, if any runner is ready. A runner that the agent's file names outranks it.
 * @type {(chosen: Choices, signal: AbortSignal) => (ofAgent?: string | null) => Child}
 */
function runnerField(chosen, signal) {
  /** @type {() => Promise<Runner[]>} */
  const read = () => getAll('/runners');
  const runners = resource(signal, read);
  return (ofAgent) => {
    const runner = ofAgent ?? chosen.runner;
    const ready = (runners.value ?? []).filter(({ ready }) => ready).map(({ name }) => name);
    const names = [...new Set(['', ...ready, runner])];
    const menu = select(
      names.map((name) => [name, name || 'Built in']),
      runner,
      (runner) => (chosen.runner = runner),
      { disabled: Boolean(ofAgent) },
    );
    return names.length > 1 && field('Runner', menu);
  };
}

/**
 * The fields that set `chosen`. An agent that the message names takes the place of the chosen one.
 * @type {(chosen: Choices, signal: AbortSignal, hasWorktree?: boolean) => (named?: string) => Child}
 */
export function spawnOptions(chosen, signal, hasWorktree = false) {
  const { agents, folderInput } = folderAgents(chosen, signal);
  const runner = runnerField(chosen, signal);
  /** @type {(label: string, name: 'worktree' | 'asks' | 'publishes') => Child} */
  const flag = (label, name) =>
    checkbox(label, { checked: chosen[name], onclick: () => void (chosen[name] = !chosen[name]) });
  /** @type {(name: 'url' | 'ref' | 'subfolder' | 'agent', placeholder: string) => Child} */
  const text = (name, placeholder) =>
    h('input.mono', {
      value: chosen[name],
      placeholder,
      spellcheck: 'false',
      oninput: typed((it) => (chosen[name] = it)),
    });
  return (named) => {
    const isRemote = Boolean(chosen.url.trim());
    const agent = named ?? chosen.agent;
    const names = new Set([agent, ...(agents.value?.items ?? []).map(({ name }) => name)].sort());
    const file = isRemote ? undefined : agents.value?.items.find(({ name }) => name === agent);
    const model = {
      value: chosen.model,
      placeholder: 'The default',
      oninput: typed((model) => (chosen.model = model)),
    };
    const gate = {
      value: chosen.gate,
      placeholder: 'A command that must pass',
      spellcheck: 'false',
      oninput: typed((gate) => (chosen.gate = gate)),
    };
    return h(
      'div.options',
      h('div.wide', field('Repository', text('url', 'A URL to fetch, in place of a folder on the server'))),
      isRemote && field('Ref', text('ref', 'The default branch')),
      isRemote ? field('Folder', text('subfolder', 'Its top')) : field('Folder', folderInput(), agents.error?.message),
      field(
        'Agent',
        // A repository's agents are not known before it is fetched.
        isRemote && !named
          ? text('agent', '')
          : select(
              [...names].map((name) => [name, name]),
              agent,
              (agent) => (chosen.agent = agent),
              { disabled: Boolean(named) },
            ),
      ),
      field('Model', h('input', model)),
      h('div.wide.pair', field('Gate', h('input.mono', gate)), runner(file?.runner)),
      h(
        'div.flags',
        !isRemote && !hasWorktree && flag('Work in a git worktree', 'worktree'),
        flag('Ask before commands and edits', 'asks'),
        flag('End in a pull request', 'publishes'),
      ),
    );
  };
}
