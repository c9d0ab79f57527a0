// The five real agents: what each needs of a server, and how the scripted model talks to it.
import assert from 'node:assert/strict';
import path from 'node:path';
import { call, rewritten, root, say } from '../support/index.mjs';

/** @import { Api, Json, ModelRequest, Reply, Script } from '../support/types.js' */

/**
 * @typedef {object} Program
 * @property {string} runner
 * @property {Api} api The protocol that it calls the model in.
 * @property {string} model
 * @property {string} shell The name of its tool for commands.
 * @property {(command: string) => Json} shellArgs
 */

/** @param {string} command */
const plain = (command) => ({ command });

/** @type {Record<string, Program>} */
export const PROGRAMS = {
  claude: { runner: 'claude', api: 'anthropic', model: 'claude-sonnet-4-5', shell: 'Bash', shellArgs: plain },
  codex: {
    runner: 'codex',
    api: 'openai-responses',
    model: 'scripted',
    shell: 'exec_command',
    shellArgs: (cmd) => ({ cmd, yield_time_ms: 30_000 }),
  },
  opencode: {
    runner: 'opencode',
    api: 'openai-chat',
    model: 'scripted',
    shell: 'bash',
    shellArgs: (command) => ({ command, description: 'A command' }),
  },
  gemini: { runner: 'gemini', api: 'google', model: 'gemini-2.5-flash', shell: 'run_shell_command', shellArgs: plain },
  pi: { runner: 'pi', api: 'openai-chat', model: 'scripted', shell: 'bash', shellArgs: plain },
};

/** Where `scripts/runners install` puts them, and the Node that they need. */
export const FOLDER = `${root}target/runners`;
export const PATH = [`${FOLDER}/node_modules/.bin`, process.env.PATH].join(path.delimiter);

/** @param {Program} program */
export const usesGateway = ({ api }) => api !== 'google';

/** @type {(program: Program, command: string) => Reply} */
export const command = ({ shell, shellArgs }, text) => call(shell, shellArgs(text));

/**
 * Calls one of the server's tools, which each program offers the model under a name of its own making.
 * @type {(program: Program, request: ModelRequest, tool: string, args: Json) => Reply}
 */
export function serverCall({ runner }, { toolNames }, tool, args) {
  const offered = (/** @type {RegExp} */ pattern) =>
    toolNames.find((name) => pattern.test(name)) ?? assert.fail(`${runner} offers only ${toolNames}`);
  if (runner !== 'codex') return call(offered(new RegExp(`subagentd_+${tool}$`)), args);
  const namespaced = `"namespace":"${offered(/subagentd$/)}","name":"${tool}"`;
  return rewritten(call(tool, args), (stream) => stream.replaceAll(`"name":"${tool}"`, namespaced));
}

/** @type {(program: Program, request: ModelRequest) => boolean} Its other calls, such as for a title, offer no shell. */
export const isTurn = ({ shell }, { toolNames }) => toolNames.includes(shell);

/**
 * Has a program run these commands one by one, and then answer.
 * @type {(program: Program, commands: string[], answer?: Reply | Script) => Script}
 */
export const working =
  (program, commands, answer = say('Finished.')) =>
  (request) => {
    if (!isTurn(program, request)) return say('A title');
    const next = commands[request.results.length];
    if (next) return command(program, next);
    return typeof answer === 'function' ? answer(request) : answer;
  };

/**
 * The settings of a server whose runners all reach the scripted model at `url`. Gemini cannot use the gateway, so its
 * own sign-in leads there.
 * @param {string} url
 */
export function settingsFor(url) {
  const apis = Object.values(PROGRAMS)
    .filter(usesGateway)
    .map(({ api }) => api);
  const env = { GEMINI_MODEL: PROGRAMS.gemini.model, GOOGLE_GEMINI_BASE_URL: url };
  const sign_in_env = { GEMINI_API_KEY: 'the-key-of-gemini' };
  return {
    default_model: 'openai-chat/scripted',
    providers: Object.fromEntries(apis.map((api) => [api, { api, base_url: `${url}/v1`, api_key_env: 'LOCAL_KEY' }])),
    runners: { gemini: { own_sign_in: true, sign_in_files: [], sign_in_hosts: [], sign_in_env, env } },
    sandbox: { allow_hosts: [new URL(url).host] },
  };
}

/**
 * The parameters of a spawn that this program drives, and that reaches no host but the scripted model's.
 * @param {Program} program
 * @param {string} url
 */
export const drivenBy = (program, url) => ({
  runner: program.runner,
  ...(usesGateway(program)
    ? { model: `${program.api}/${program.model}`, only_hosts: [] }
    : { only_hosts: [new URL(url).host] }),
});
