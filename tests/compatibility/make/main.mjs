// Makes the dump of this release with the binary that the tests use: `npm run dump`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { root } from '../../support/index.mjs';
import { save } from '../release.mjs';
import * as ended from './ended.mjs';
import * as files from './files.mjs';
import * as live from './live.mjs';
import { recordAnswers, recordEvents } from './record.mjs';
import { setStage } from './stage.mjs';

/** @import { Database } from '../../support/postgres.mjs' */

/** @param {string} lines Of records or of letters. */
function kindsIn(lines) {
  const items = lines.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
  const kindOf = (/** @type {string | object} */ it) => (typeof it === 'string' ? it : Object.keys(it)[0]);
  return items.map(({ step }, at) => {
    if (!step) return `letter ${kindOf(items[at])}`;
    return step.workflow ? `workflow step ${kindOf(step.workflow)}` : `step ${kindOf(step)}`;
  });
}

/**
 * The empty tables, and the kinds of step and letter that the journal's fixtures have and the database lacks.
 * @param {Database} database
 */
async function missingFrom(database) {
  const fixtures = path.join(root, 'crates/journal/src/fixtures');
  const known = fs.readdirSync(fixtures).flatMap((name) => kindsIn(fs.readFileSync(path.join(fixtures, name), 'utf8')));
  const stored = kindsIn(
    await database.sql(`SELECT convert_from(records, 'UTF8') FROM entries WHERE run_id IS NOT NULL
      UNION ALL SELECT convert_from(mail, 'UTF8') FROM letters`),
  );
  const missing = new Set(known.filter((kind) => !stored.includes(kind)));
  for (const table of (await database.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")).split('\n')) {
    if (!(await database.sql(`SELECT 1 FROM ${table} LIMIT 1`))) missing.add(`table ${table}`);
  }
  return [...missing];
}

const stage = await setStage();
const { server, onlooker, database, model } = stage;
server.env.SUBAGENTD_CLUSTER__LEASE_S = '3';
await server.start();
const [{ version }] = await server.all('/nodes');

const facts = {};
const parts = [
  ...[live.waitingForChild, ended.takeovers, ended.eachOutcome, ended.conversations, ended.compactions],
  ...[ended.changesOfModel, ended.tools, ended.runners, files.checkpoints, files.worktrees, files.repositories],
  ...[live.access, live.schedules, live.workflows, live.teams, live.waitingForClient, live.atWork],
];
for (const part of parts) Object.assign(facts, await part(stage));
await server.kill();

await onlooker.start();
await live.unreadLetters(stage, facts);
const events = await recordEvents(onlooker, facts);
const answers = await recordAnswers(onlooker, facts);
await onlooker.kill();

assert.deepEqual(model.faults, []);
assert.deepEqual(await missingFrom(database), []);
console.log(`wrote ${path.relative(root, save(version, stage, { facts, answers, events }))}`);
process.exit();
