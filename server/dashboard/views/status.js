// How a run is named, and how its state is put in a word, a colour and a sign.
import { addressOf, handleOf } from '../data/addresses.js';
import { tallyOf } from '../data/steps.js';
import { callForUser } from '../data/tree.js';
import { h } from '../lib/dom.js';
import { duration, oneLine, spelled, subjectOf, tokens } from '../lib/format.js';
import { keepingQuery } from '../lib/route.js';
import { errorText } from '../lib/wording.js';
import { icon } from './icons.js';
import { meter } from './parts.js';

/** @import { Outcome, Run, Tone } from '../types.js' */
/** @typedef {{ label: string, tone: Tone, sign: import('./icons.js').IconName }} Status */

const FULL_PERCENT = 80;

/** @type {(label: string, tone: Tone, sign: Status['sign']) => Status} */
export const status = (label, tone, sign) => ({ label, tone, sign });

export const RUNNING = status('Running', 'busy', 'running');

/** @param {Outcome} outcome */
export function outcomeStatus(outcome) {
  if (outcome === 'completed') return status('Completed', 'good', 'done');
  if (outcome === 'cancelled') return status('Cancelled', 'idle', 'stopped');
  return status(spelled(outcome), 'bad', 'failed');
}

/**
 * A workflow's script goes on after a step that failed, and may complete though all did.
 * @type {(outcome: Outcome, steps?: import('../data/steps.js').Tally) => Status}
 */
export function endStatus(outcome, steps) {
  if (outcome !== 'completed' || !steps?.failed) return outcomeStatus(outcome);
  return steps.completed
    ? status('Completed with failures', 'warn', 'warning')
    : status('All steps failed', 'bad', 'failed');
}

/** @param {Run} run */
export function statusOf(run) {
  if (run.outcome) return endStatus(run.outcome, tallyOf(run));
  const asked = callForUser(run)?.kind;
  if (asked) return status(asked === 'question' ? 'Has a question' : 'Needs approval', 'warn', 'asking');
  if (run.health !== 'ok') return status(spelled(run.health), run.health === 'quiet' ? 'warn' : 'bad', 'warning');
  if (run.phase === 'queued') return status('Queued', 'idle', 'queued');
  if (run.activity?.startsWith('retrying')) return status('Retrying', 'warn', 'retrying');
  return run.phase === 'waiting' && run.kind === 'agent' ? status('Waiting', 'idle', 'waiting') : RUNNING;
}

/** @param {Status} status */
export const sign = ({ label, tone, sign }) =>
  h('span.sign', { class: tone, role: 'img', 'aria-label': label, title: label }, icon(sign));

/** @param {Status} status */
export const badge = ({ label, tone, sign }) => h('span.badge', { class: tone }, icon(sign), label);

/** @param {Run} run */
export function nameOf(run) {
  if (run.kind !== 'agent') return run.kind;
  return handleOf(run) ? `@${addressOf(run)}` : run.display_name;
}

/** Names the program that drives it, unless that is the server itself. @param {Run} run */
export const runnerTag = ({ runner }) => runner && h('span.tag', { title: `Run by ${runner}` }, runner);

/** Of a run and all under it. @param {import('../data/tree.js').Branch} branch */
export const tokensOf = ({ tokens: count, isEstimated }) => tokens(count, isEstimated);

/** @param {Run} run */
export const linkTo = ({ kind, id }) => (kind === 'agent' ? keepingQuery(`/runs/${id}`) : `#/${kind}s/${id}`);

/** An error or an answer, in a line. @param {Pick<Run, 'error' | 'result_preview'>} ended */
export const outcomeText = ({ error, result_preview }) => oneLine(error ? errorText(error) : (result_preview ?? ''));

/** What it is doing, or what came of it. @param {Run} run */
export function activityOf(run) {
  const [pending] = run.pending_calls;
  if (run.outcome) return outcomeText(run);
  return pending
    ? oneLine(`${pending.tool} ${subjectOf(pending.args)}`)
    : (run.activity ?? '').replace(/^retrying: /, '');
}

/** How long its latest invocation has taken. @param {Run} run */
export const elapsed = ({ started_at, ended_at }) =>
  started_at ? duration((ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at)) : '';

/** How full its model's window is. @param {Run} run */
export const context = ({ context_percent: percent }) =>
  typeof percent === 'number' && [meter(percent / 100, percent >= FULL_PERCENT), `${Math.round(percent)}%`];
