// The plan that a run's model keeps, as its progress.
import { h } from '../lib/dom.js';
import { meter } from './parts.js';
import { sign, status } from './status.js';

/** @import { Child, PlanItem, Run } from '../types.js' */

const STATUSES = {
  pending: status('To do', 'idle', 'queued'),
  in_progress: status('In progress', 'busy', 'running'),
  completed: status('Done', 'good', 'done'),
};

/** @param {PlanItem[]} plan */
export const stepsDone = (plan) => plan.filter(({ status }) => status === 'completed').length;

/** One line, which opens into all the steps. @type {(run: Run) => Child} */
export function planOf({ plan }) {
  if (!plan) return undefined;
  const [done, current] = [stepsDone(plan), plan.find(({ status }) => status === 'in_progress')];
  const steps = plan.map(({ content, status }) => h('li', sign(STATUSES[status]), h('span', content)));
  return h(
    'details.plan',
    h('summary', h('b', 'Plan'), meter(done / plan.length), `${done}/${plan.length}`, h('span.step', current?.content)),
    h('ol', { tabindex: 0 }, steps),
  );
}
