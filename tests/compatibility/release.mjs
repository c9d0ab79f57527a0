// A release's files, and how they are moved to another place and time.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { git, root, writeFiles } from '../support/index.mjs';
import { fillHome, readHome } from './home.mjs';

/** @import { Json } from '../support/types.js' */
/** @import { Surroundings } from './surroundings.mjs' */

/**
 * @typedef {object} Records
 * @property {Json} facts When it was made, and the ids and secrets that a client would have kept.
 * @property {{ route: string, answer: Json }[]} answers
 * @property {Json[]} events
 */

const RELEASES = path.join(import.meta.dirname, 'releases');
const MINUTE_MS = 60_000;
/** A time up to its minutes, as JSON and as Postgres write it. */
const TIME = /(\d{4}-\d\d-\d\d)([T ])(\d\d:\d\d)(?=:\d\d)/g;
/** Comments, and the commands and settings that some versions of Postgres do not know. */
const NOT_PORTABLE = /^(--.*|\\(un)?restrict .*|SET (?!client_encoding|standard_conforming_strings).*|)\n/gm;

export const releases = () => fs.readdirSync(RELEASES);

/** @type {(surroundings: Surroundings) => [placeholder: string, folder: string][]} */
const folders = ({ cwd, server, onlooker }) => [
  ['/@project', cwd],
  ['/@home', server.home],
  ['/@user', server.userHome],
  ['/@other-home', onlooker.home],
  ['/@other-user', onlooker.userHome],
  // A warning of the sandbox names it.
  ['/@above-home', path.dirname(server.home)],
];

/** @param {Json[]} items */
const toLines = (items) => items.map((item) => `${JSON.stringify(item)}\n`).join('');

/** @type {(text: string) => Json[]} */
const fromLines = (text) =>
  text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

/**
 * Bytes are written as text where they can be, so that the journals can be read, and moved like the rest.
 * @param {Surroundings} surroundings
 */
function dump({ database }) {
  const args = [database.url, '--no-owner', '--no-privileges', '--no-toast-compression', '--encoding=UTF8'];
  const env = { PGOPTIONS: '-c bytea_output=escape', PGTZ: 'UTC' };
  const options = { env, encoding: /** @type {const} */ ('utf8'), maxBuffer: 1 << 28 };
  return execFileSync(database.postgres.program('pg_dump'), args, options).replace(NOT_PORTABLE, '');
}

/**
 * Writes the database, the project's repository, the server's files and the records, and returns their folder.
 * @param {string} release
 * @param {Surroundings} surroundings
 * @param {Records} records
 */
export function save(release, surroundings, { facts, answers, events }) {
  const files = {
    'database.sql': dump(surroundings),
    'repository.txt': `${git(surroundings.cwd, 'fast-export', '--all')}\n`,
    'home.jsonl': toLines(readHome(surroundings.server.home)),
    'facts.json': `${JSON.stringify({ made_at: new Date(), ...facts }, null, 2)}\n`,
    'answers.jsonl': toLines(answers),
    'events.jsonl': toLines(events),
  };
  const placeless = Object.entries(files).map(([name, original]) => {
    const text = folders(surroundings).reduce((all, [mark, folder]) => all.replaceAll(folder, mark), original);
    const leak = ['subagentd-test-', root, `${os.homedir()}/`].find((part) => text.includes(part));
    if (leak) throw new Error(`${name} would hold a path of this machine, with ${leak}`);
    return [name, text];
  });
  writeFiles(path.join(RELEASES, release), Object.fromEntries(placeless));
  return path.join(RELEASES, release);
}

/**
 * Fills the empty database, project folder and home, as if the release had been stopped there `ageS` ago, to the minute.
 * @param {string} release
 * @param {Surroundings} surroundings
 * @param {number} ageS
 * @returns {Records}
 */
export function restore(release, surroundings, ageS) {
  const { database, server, cwd } = surroundings;
  const read = (/** @type {string} */ name) => fs.readFileSync(path.join(RELEASES, release, name), 'utf8');
  const sinceMade = Date.now() - Date.parse(JSON.parse(read('facts.json')).made_at);
  const shift = Math.floor((sinceMade - ageS * 1000) / MINUTE_MS) * MINUTE_MS;
  /** @param {string} name */
  const moved = (name) => {
    const text = read(name).replace(TIME, (_, day, separator, time) =>
      new Date(Date.parse(`${day}T${time}Z`) + shift).toISOString().slice(0, 16).replace('T', separator),
    );
    return folders(surroundings).reduce((all, [mark, folder]) => all.replaceAll(mark, () => folder), text);
  };

  const psql = database.postgres.program('psql');
  execFileSync(psql, [database.url, '-Xq1', '-v', 'ON_ERROR_STOP=1', '-f', '-'], { input: moved('database.sql') });
  git(cwd, 'init', '-q', '-b', 'main');
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  execFileSync('git', ['fast-import', '--quiet'], { cwd, env, input: read('repository.txt') });
  git(cwd, 'reset', '-q', '--hard');
  // Release 0.1.0 kept its runs' work in the project's repository.
  if (release !== '0.1.0') fillHome(server.home, fromLines(moved('home.jsonl')));
  return {
    facts: JSON.parse(moved('facts.json')),
    answers: fromLines(moved('answers.jsonl')),
    events: fromLines(moved('events.jsonl')),
  };
}
