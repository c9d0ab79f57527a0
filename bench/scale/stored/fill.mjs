// Makes a database of ended runs: a few real ones, and copies of their rows.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterTest } from '../../../tests/support/cleanup.mjs';
import { freePort } from '../../../tests/support/ports.mjs';
import { Postgres } from '../../../tests/support/postgres.mjs';
import { Cluster } from '../../support/cluster.mjs';
import { counted } from '../../support/numbers.mjs';
import { BLOCK, Seeder } from './seed.mjs';

/** @import { Project } from '../../support/cluster.mjs' */

const execute = promisify(execFile);

const CLONE = fileURLToPath(new URL('clone.sql', import.meta.url));

/** Only for filling. What is measured runs on the stock settings. */
const HASTY = ['fsync=off', 'wal_level=minimal', 'max_wal_senders=0', 'maintenance_work_mem=512MB', 'autovacuum=off'];

/** @type {(folder: string, settings: string[]) => Promise<Postgres>} */
const postgresIn = async (folder, settings) =>
  new Postgres({ port: await freePort(), settings, defer: afterTest, folder }).start();

/** @type {(project: Project, folder: string, size: number) => Promise<void>} */
async function fill(project, folder, size) {
  const { node, database, postgres } = await Cluster.start({ project, postgres: await postgresIn(folder, HASTY) });
  const seeders = ['crowded', 'quiet'].map((scope) => new Seeder(node.server, project.cwd, scope));
  for (const seeder of seeders) await seeder.rare();
  const first = await database.sql('SELECT max(position) FROM runs');
  for (const seeder of seeders) await seeder.common();
  await node.server.kill('SIGTERM');

  const copies = Math.max(0, Math.ceil(size / BLOCK) - seeders.length);
  const variables = ['ON_ERROR_STOP=1', `first=${first}`, `copies=${copies}`].flatMap((one) => ['-v', one]);
  await execute(postgres.program('psql'), [database.url, '-Xq', ...variables, '-f', CLONE]);
  const stored = Number(await database.sql('SELECT count(*) FROM runs'));
  if (stored < size) throw new Error(`only ${stored} runs were stored`);
  await postgres.crash();
  // Or the kernel would write it all out during the measurements.
  await execute('sync', ['-f', folder]);
}

/**
 * A cluster that has `size` ended runs. Its database is made under `parent`, unless it is there already.
 * @param {Project} project
 * @param {string} parent
 * @param {number} size
 */
export async function clusterWith(project, parent, size) {
  const folder = `${parent}/runs-${size}`;
  if (!fs.existsSync(folder)) {
    console.error(`Storing ${counted(size)} runs in ${folder}`);
    const unfinished = `${folder}.part`;
    fs.rmSync(unfinished, { recursive: true, force: true });
    await fill(project, unfinished, size);
    fs.renameSync(unfinished, folder);
  }
  return Cluster.start({ project, postgres: await postgresIn(folder, []) });
}
