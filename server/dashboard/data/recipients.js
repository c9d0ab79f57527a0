// Whom a message can go to: the runs that an `@` address names, and the agents that it would start.
import { addressOf, handleOf, prefixOf } from './addresses.js';
import { act, call } from './api.js';
import { fleet } from './fleet.js';

/** @import { Mention, Run } from '../types.js' */

/**
 * @typedef {object} Recipient A run, or without `id` an agent to start.
 * @property {string} address
 * @property {string} agent
 * @property {string} label
 * @property {string} [id]
 * @property {boolean} [hasEnded]
 */

/** @typedef {{ scope: string, cwd: string }} Place Where a handle is looked up. */

/** @type {(run: Run) => Recipient} */
const ofRun = (run) => ({
  address: addressOf(run),
  agent: run.agent,
  label: run.description,
  id: run.id,
  hasEnded: run.phase === 'terminal',
});

/** @type {(mention: Mention, scope: string) => Recipient} */
function ofMention({ handle, action, agent, label, run_id }, scope) {
  const known = { address: handle, agent, label: label.replace(`${agent}: `, '') };
  return run_id
    ? { ...known, address: prefixOf({ scope }) + handle, id: run_id, hasEnded: action === 'resume' }
    : known;
}

/** Whether `typed` begins the address or its handle. @type {(address: string, typed: string) => boolean} */
export const isBegunBy = (address, typed) =>
  address.startsWith(typed) || address.startsWith(typed.toLowerCase(), address.lastIndexOf('/') + 1);

/** The runs that the fleet can list, newest first. */
const addressable = () =>
  [...fleet.runs.values()]
    .filter((run) => run.kind === 'agent' && handleOf(run))
    .sort((a, b) => (a.id < b.id ? 1 : -1));

/**
 * What the start of an address may come to: the runs and agents of `place`, then the runs of other scopes.
 * @type {(typed: string, place: Place) => Promise<Recipient[]>}
 */
export async function completions(typed, place) {
  /** @type {{ items: Mention[] }} */
  const { items } = await call('GET', '/mentions', { prefix: typed, ...place, limit: 500 });
  const here = items.map((mention) => ofMention(mention, place.scope));
  const listed = new Set(here.map(({ id }) => id));
  const elsewhere = addressable().filter((run) => !listed.has(run.id) && isBegunBy(addressOf(run), typed));
  return [...here, ...elsewhere.map(ofRun)];
}

/**
 * What a whole address stands for, if anything. It fails where that would be a guess.
 * @type {(typed: string, place: Place) => Promise<Recipient | undefined>}
 */
export async function resolve(typed, place) {
  const handle = typed.slice(typed.lastIndexOf('/') + 1).toLowerCase();
  const prefix = typed.slice(0, typed.length - handle.length);
  const namesakes = addressable().filter((run) => handleOf(run) === handle);
  if (prefix) return namesakes.filter((run) => prefixOf(run) === prefix).map(ofRun)[0];

  const run = await call('GET', `/runs/${handle}`, { scope: place.scope }).catch(unlessMissing);
  if (run?.kind === 'agent' && handleOf(run)) return ofRun(run);
  const agent = (await completions(handle, place)).find(({ id, address }) => !id && address === handle);
  if (agent) return agent;
  // This fails for an agent whose file is broken, whose task must not go to another.
  await call('GET', `/agents/${handle}`, { cwd: place.cwd }).catch(unlessMissing);
  if (namesakes.length > 1)
    throw new Error(`Several runs are @${handle}. Name one, such as @${addressOf(namesakes[0])}`);
  return namesakes.map(ofRun)[0];
}

/** @param {import('./http.js').Failure} error */
function unlessMissing(error) {
  if (error.code !== 'not_found' && error.code !== 'unknown_agent') throw error;
}

/**
 * Steers a run, or resumes it. A repeat is the same message, also if the run has ended or started in between.
 * @type {(run: { id: string, hasEnded?: boolean }, message: string, interrupt?: boolean, budget?: object) => Promise<Run>}
 */
export async function tell({ id, hasEnded }, message, interrupt = false, budget = {}) {
  const intent = ['tell', id, message, interrupt, budget];
  const answer = await (hasEnded
    ? act(`/runs/${id}/resume`, { prompt: message, ...budget }, intent)
    : act(`/runs/${id}/steer`, { message, interrupt }, intent));
  return answer.run ?? answer;
}
