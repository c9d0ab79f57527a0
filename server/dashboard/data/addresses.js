// What to type after `@` to reach a run. A handle means something only within one scope of one owner.
import { session } from './session.js';

/** @import { Run } from '../types.js' */

export const DEFAULT_SCOPE = 'default';

/** @param {string} name */
const segment = (name) => `${name.replace(/[\s/%]/g, encodeURIComponent)}/`;

/**
 * What precedes the handles of a scope: nothing for the user's default one, else `scope/` or `owner/scope/`.
 * @param {Pick<Run, 'scope'> & { owner?: string }} place
 */
export function prefixOf({ scope, owner }) {
  if (owner !== undefined && owner !== session()?.owner) return segment(owner) + segment(scope);
  return scope === DEFAULT_SCOPE ? '' : segment(scope);
}

/**
 * Tells apart things of one name. It is empty for the user's default scope.
 * @param {{ scope: string, owner: string }} place
 */
export function whose({ scope, owner }) {
  if (owner !== session()?.owner) return `${owner}/${scope}`;
  return scope === DEFAULT_SCOPE ? '' : scope;
}

/** @param {Run} run */
export const handleOf = ({ alias, handle }) => alias ?? handle;

/** @param {Run} run It must have a handle. */
export const addressOf = (run) => `${prefixOf(run)}${handleOf(run)}`;
