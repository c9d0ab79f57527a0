// The scenario about history: the same requests to a database of many ended runs, and to one of few.
import fs from 'node:fs';
import path from 'node:path';
import { scratch, writeFiles } from '../../../tests/support/files.mjs';
import { startProject } from '../../support/cluster.mjs';
import { sustain } from '../../support/load.mjs';
import { median } from '../../support/numbers.mjs';
import { clusterWith } from './fill.mjs';
import { purgeAdded, requests } from './requests.mjs';
import { PROJECT } from './seed.mjs';

/** @import { Cluster } from '../../support/cluster.mjs' */
/** @import { Scenario } from '../scenario.mjs' */
/** @import { Request } from './requests.mjs' */

const FEW = 1000;
const ROUNDS = 3;
const ROUND_S = 0.15;

/**
 * The request's CPU on each cluster. They take turns, so that a busy moment of the machine falls on both.
 * @param {Cluster[]} clusters
 * @param {Request} request
 */
async function cpuMsOn(clusters, request) {
  const samples = clusters.map(() => /** @type {number[]} */ ([]));
  for (const { node } of clusters) await (request.check?.(node) ?? request.send(node));
  for (let round = 0; round < ROUNDS; round += 1) {
    for (const [index, cluster] of clusters.entries()) {
      const { cpuMs } = await cluster.costOf(() => sustain(ROUND_S, () => request.send(cluster.node), 1));
      samples[index].push(cpuMs);
    }
  }
  return samples.map(median);
}

/** @type {Scenario} */
export async function stored({ stored: size, keep, only }) {
  if (size <= FEW) throw new Error(`--stored must be above ${FEW}`);
  const picked = new RegExp(only);
  writeFiles(path.resolve((keep ||= scratch()), 'project'), PROJECT);
  const folder = fs.realpathSync(keep);
  const project = await startProject(`${folder}/project`);
  const clusters = [await clusterWith(project, folder, FEW), await clusterWith(project, folder, size)];
  for (const { node } of clusters) await purgeAdded(node);

  const figures = [];
  for (const request of requests(project.cwd).filter(({ name }) => picked.test(name))) {
    const [baseline, value] = await cpuMsOn(clusters, request);
    figures.push({
      measure: `CPU for ${request.name.replace(project.cwd, '…')}`,
      value,
      baseline,
      unit: 'ms',
      target: 1.5,
    });
  }
  return figures;
}
