// A world for trying tools, whose model makes whatever calls the test hands it.
import assert from 'node:assert/strict';
import { say } from './model/replies.mjs';
import { world } from './world.mjs';

/** @import { Json, Reply } from './types.js' */

/** @param {Parameters<typeof world>[1]} options */
export async function workbench(options = {}) {
  /** @type {Reply[]} */
  let plan = [];
  const base = await world(({ step }) => plan[step] ?? say('done'), options);

  /**
   * Spawns a run with `params` that takes these turns, and returns each tool result as the model got it.
   * @param {Json} params
   * @param {Reply[]} turns
   */
  async function useWith(params, ...turns) {
    plan = turns;
    const run = await base.run(params);
    assert.equal(run.outcome, 'completed', JSON.stringify(run.error));
    const stored = (await base.server.transcript(run)).filter(({ role }) => role === 'tool');
    return base.model.last.results.map((text, at) => ({ text, failed: stored[at].is_error }));
  }

  return { ...base, useWith, use: (/** @type {Reply[]} */ ...turns) => useWith({}, ...turns) };
}
