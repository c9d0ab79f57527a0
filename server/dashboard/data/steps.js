// How a workflow's steps have fared. The fleet cannot tell, since it may have only some of their runs.
import { redrawSoon } from '../lib/screen.js';
import { get } from './api.js';

/** @import { Run, WorkflowStep } from '../types.js' */
/** @typedef {{ completed: number, failed: number, runs: number }} Tally */

/** @type {(steps: WorkflowStep[]) => Tally} */
export function tally(steps) {
  const completed = steps.filter(({ outcome }) => outcome === 'completed').length;
  const failed = steps.filter(({ outcome }) => outcome).length - completed;
  return { completed, failed, runs: new Set(steps.flatMap(({ run_id }) => run_id ?? [])).size };
}

/** A run is replaced when it changes, as by a retry, and is then read again. @type {WeakMap<Run, Tally | undefined>} */
const tallies = new WeakMap();
/** They are read one at a time, so that a long list holds up no other call. */
let reading = Promise.resolve();

/** That of an ended workflow, once it has been read. @param {Run} run */
export function tallyOf(run) {
  if (run.kind === 'workflow' && run.outcome && !tallies.has(run)) {
    tallies.set(run, undefined);
    reading = reading.then(() => read(run)).catch((error) => void (error.mayPass && tallies.delete(run)));
  }
  return tallies.get(run);
}

/** @param {Run} run */
async function read(run) {
  tallies.set(run, tally((await get(`/workflows/${run.id}`)).steps));
  redrawSoon();
}
