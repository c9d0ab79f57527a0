// The form that starts the workflow `best-of`.
import { post } from '../data/api.js';
import { h } from '../lib/dom.js';
import { oneLine } from '../lib/format.js';
import { action } from './feedback.js';
import { card, field } from './parts.js';
import { firstChoices, spawnOptions, spawnParams } from './spawn-options.js';

/** @import { Page } from '../types.js' */

const DESCRIPTION_CHARS = 60;

/** @type {Page} */
export function bestOfForm(signal) {
  const choices = firstChoices();
  const options = spawnOptions(choices, signal, true);
  /** @param {HTMLFormElement} form */
  async function start(form) {
    const { prompt, n } = Object.fromEntries(new FormData(form));
    const { cwd, repo, ...others } = spawnParams(choices);
    if (!others.gate) throw new Error('Give a gate, by which the tries are judged.');
    const description = `Best of ${n}: ${[...oneLine(String(prompt))].slice(0, DESCRIPTION_CHARS).join('')}`;
    const args = { ...others, prompt, n: Number(n) };
    const { id } = await post('/workflows', { name: 'best-of', description, cwd, repo, args });
    if (!signal.aborted) location.hash = `#/workflows/${id}`;
  }
  const preset = (/** @type {HTMLInputElement} */ input) => (input.defaultValue = '3');
  return () =>
    card(
      'Try a task several times',
      h(
        'form.card-body.stack',
        { onsubmit: action(start) },
        field('Prompt', h('textarea', { name: 'prompt', required: true, rows: 3 })),
        field(
          'Tries',
          h('input', { name: 'n', type: 'number', min: 1, max: 100, required: true, mounted: preset }),
          'Each has a worktree. The smallest change that passes the gate is kept, and the others are discarded.',
        ),
        options(),
        h('div.buttons', h('a.button', { href: '#/workflows' }, 'Cancel'), h('button.primary', 'Start')),
      ),
    );
}
