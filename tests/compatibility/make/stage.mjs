// The project and the model that a dump's runs work with.
import { agentFile, byPrompt, commitAll, say, script, writeFiles } from '../../support/index.mjs';
import { surroundings } from '../surroundings.mjs';

/** @import { Json, Reply, Script } from '../../support/types.js' */

/** The agents have few tools, since every journal holds their descriptions. */
const PROJECT = {
  'README.md': 'A project.\n',
  '.pi/agents/plain.md': agentFile('tools: ls\nisolated: true'),
  '.pi/agents/shell.md': agentFile('tools: bash\nisolated: true'),
  '.pi/agents/scribe.md': agentFile('tools: write\nisolated: true'),
  '.pi/agents/careful.md': agentFile('tools: write\nisolated: true\nask_tools: write'),
  '.pi/agents/lead.md': agentFile('tools: bash\nisolated: true\nallowed_subagents: plain, careful'),
  '.pi/workflows/inner.js': 'return args.n + 1;\n',
};

export async function setStage() {
  /** @type {Record<string, Script>} */
  const scripts = {};
  const around = await surroundings(byPrompt(scripts, say('Done.')), { webhookStatus: 500 });
  const { server, cwd } = around;
  writeFiles(cwd, PROJECT);
  commitAll(cwd);

  /**
   * A prompt that the model answers with these replies, one for each turn.
   * @param {string} name
   * @param {(Reply | Script)[]} replies
   */
  const prompt = (name, ...replies) => {
    scripts[`[${name}]`] = script(...replies, say('Done.'));
    return `[${name}]`;
  };
  /** @type {(name: string, replies?: (Reply | Script)[], params?: Json) => Json} The name is also the run's alias. */
  const asked = (name, replies = [], params = {}) => ({
    name,
    prompt: prompt(name, ...replies),
    cwd,
    ...(params.definition ? {} : { agent: 'plain' }),
    ...params,
  });
  /** @type {typeof asked} */
  const spawn = (...args) => server.post('/runs', asked(...args));
  /** @type {typeof asked} */
  const run = async (...args) => server.result(await spawn(...args));
  return { ...around, scripts, prompt, asked, spawn, run };
}

/** @typedef {Awaited<ReturnType<typeof setStage>>} Stage */
