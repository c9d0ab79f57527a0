// The agents that a folder offers, and the files that could not be understood.
import { call } from '../data/api.js';
import { h } from '../lib/dom.js';
import { setting } from '../lib/settings.js';
import { action, ask } from './feedback.js';
import { callout, card, facts, loaded, page } from './parts.js';
import { folderAgents } from './spawn-options.js';

/** @import { Agent, Child, Page } from '../types.js' */

/** @type {Page} */
export function agentsPage(signal) {
  const { agents, folderInput } = folderAgents({ cwd: setting('cwd') }, signal);
  // Files have no events, and the user edits them in another window.
  addEventListener('focus', agents.reload, { signal });
  return () =>
    page(
      'Agents',
      h('label.check.folder', 'Folder', folderInput()),
      loaded(agents, ({ items, problems, cwd }) => [
        problems.map(({ path, message }) => callout('bad', h('code', path), h('p', message))),
        h(
          'div.cards',
          items.map((one) => agent(one, cwd)),
        ),
        h('p.muted', 'To add one, put a Markdown file in the project’s ', h('code', '.pi/agents'), ' folder.'),
      ]),
    );
}

/** @type {(agent: Agent, cwd: string) => Child} */
function agent({ name, display_name, description, source, runner, model, tools, path, warnings }, cwd) {
  async function showPrompt() {
    const { system_prompt } = await call('GET', `/agents/${encodeURIComponent(name)}`, { cwd });
    ask({
      title: display_name,
      body: [path && h('code.muted', path), h('p.plain', system_prompt || 'It has no prompt of its own.')],
    });
  }
  return card(
    [
      display_name,
      h('span.tag', source),
      h('span.spacer'),
      h('button.bare', { onclick: action(showPrompt) }, 'Prompt'),
    ],
    h(
      'div.card-body.stack.details',
      h('p', description),
      facts([
        ['Runner', runner],
        ['Model', model ?? 'The default'],
        ['Tools', h('span.tags', tools.length ? tools.map((tool) => h('code.tag', tool)) : 'None')],
      ]),
      warnings.map((warning) => callout('warn', warning)),
    ),
  );
}
