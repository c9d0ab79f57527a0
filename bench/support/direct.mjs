// Drives a real agent over ACP with no server in between, but with the settings that the server would give it.
import { execFileSync } from 'node:child_process';
import { createInterface } from 'node:readline';
import { PATH, settingsFor, usesGateway } from '../../tests/real-runners/programs.mjs';
import { Program, root, scratch, sendSignal, writeFiles } from '../../tests/support/index.mjs';

/** @import { Program as Agent } from '../../tests/real-runners/programs.mjs' */
/** @import { Json } from '../../tests/support/types.js' */

const TOML_TO_JSON = 'import json, sys, tomllib; json.dump(tomllib.load(open(sys.argv[1], "rb")), sys.stdout)';

/** @param {string} runner */
function presetOf(runner) {
  const file = `${root}crates/runner/data/runners.toml`;
  return JSON.parse(execFileSync('python3', ['-c', TOML_TO_JSON, file], { encoding: 'utf8' }))[runner];
}

/**
 * Starts it in a new home. Whatever it sends to another host goes to the scripted model, as its proxy, and no further.
 * @param {Agent} agent
 * @param {string} url
 * @param {string} cwd
 */
function start(agent, url, cwd) {
  const preset = presetOf(agent.runner);
  const reach = usesGateway(agent) ? preset.gateway : settingsFor(url).runners.gemini;
  const [home, tmp, protocol] = [scratch(), scratch(), reach.protocols?.[agent.api]];
  /** @type {Json} */
  const values = { home, tmp, url, protocol, token: 'none', model: agent.model, context_window: 200_000 };
  const files = { ...preset.files };
  for (const [name, text] of Object.entries(reach.files ?? {})) {
    // The server, too, adds to a TOML file and replaces any other.
    files[name] = name.endsWith('.toml') ? `${files[name] ?? ''}\n${text}` : text;
  }
  /** @param {Record<string, string>} templates */
  const filled = (templates) =>
    Object.fromEntries(
      Object.entries(templates).map(([key, text]) => [
        key,
        text.replace(/\{(\w+)\}/g, (/** @type {string} */ all, /** @type {string} */ name) => values[name] ?? all),
      ]),
    );
  writeFiles(home, filled(files));
  const proxy = { HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: '127.0.0.1' };
  const env = {
    PATH,
    HOME: home,
    TMPDIR: tmp,
    ...proxy,
    ...filled({ ...preset.env, ...reach.env, ...reach.sign_in_env }),
  };
  return new Program(preset.command, preset.args ?? [], { cwd, env, input: null });
}

/**
 * Gives it one prompt, allows whatever it asks, and ends it once it has answered.
 * @param {Agent} agent
 * @param {string} url The scripted model's.
 * @param {string} cwd
 * @param {string} text
 */
export async function driveDirectly(agent, url, cwd, text) {
  const program = start(agent, url, cwd);
  const lines = createInterface(program.child.stdout)[Symbol.asyncIterator]();
  /** @param {Json} message */
  const send = (message) => program.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);

  /** @type {(method: string, params: Json) => Promise<Json>} */
  async function ask(method, params) {
    send({ id: method, method, params });
    for (let line; (line = (await lines.next()).value);) {
      const message = JSON.parse(line);
      if (message.method === 'session/request_permission') {
        const { optionId } = message.params.options.find((/** @type {Json} */ { kind }) => kind === 'allow_once');
        send({ id: message.id, result: { outcome: { outcome: 'selected', optionId } } });
      } else if (message.result) return message.result;
      else if (message.error) break;
    }
    throw new Error(`${agent.runner} failed at ${method}:\n${program.log.slice(-2000)}`);
  }

  await ask('initialize', { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await ask('session/new', { cwd, mcpServers: [] });
  await ask('session/prompt', { sessionId, prompt: [{ type: 'text', text }] });
  sendSignal(program.pid, 'SIGKILL', { group: true });
  await program.finished;
}
