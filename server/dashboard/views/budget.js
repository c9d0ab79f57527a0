// A new budget, for a run or a workflow that has spent its own.
import { h } from '../lib/dom.js';
import { field } from './parts.js';

/** @import { Limits, Run } from '../types.js' */

/** @param {Pick<Run, 'outcome' | 'error'>} ended */
export const ranOutOfBudget = ({ outcome, error }) => outcome === 'budget_limit' || error?.code === 'budget_exhausted';

/** An empty field keeps the limit that it shows. @param {Limits} [limits] */
export const budgetFields = (limits) =>
  h(
    'div.pair.budget',
    field('Token budget', h('input', { name: 'tokens', type: 'number', min: 1, placeholder: limits?.max_tokens })),
    field(
      'Cost budget, in dollars',
      h('input', { name: 'cost', type: 'number', min: 0, step: 'any', placeholder: limits?.max_cost_usd ?? 'None' }),
    ),
  );

/** @param {FormData} form */
export function budgetIn(form) {
  const [max_tokens, max_cost_usd] = [form.get('tokens'), form.get('cost')].map((it) => (it ? Number(it) : undefined));
  return { max_tokens, max_cost_usd };
}
