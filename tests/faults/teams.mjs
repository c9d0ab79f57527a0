// Teams that pass mail along for as long as the faults last: from the caller to Ada, to Bo, and back as a report.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { APIS, call, say, times } from '../support/index.mjs';
import { violations } from './checks.mjs';
import { Dice } from './random.mjs';

/** @import { Json, ModelRequest } from '../support/types.js' */
/** @import { Cluster, Users } from './cluster.mjs' */

/**
 * @typedef {object} TeamEvidence
 * @property {string[]} sent What the caller was told had been sent.
 * @property {Json[]} messages Those in the team's log.
 * @property {Record<string, string[]>} prompts The last line of each invocation's prompt, by member.
 * @property {Json[]} notified The messages in the scope's notifications.
 */

/** The first prompt of every member starts with this. */
export const TEAM_MARK = '<team>';
const NAMES = ['Ada', 'Bo'];
const FIRST_TASK = 'Stand by.';

/** @param {string} text */
const lastLine = (text) => text.slice(text.lastIndexOf('\n') + 1);

/** @param {ModelRequest} request */
export async function serveMember({ prompts, messages }) {
  const message = lastLine(prompts[prompts.length - 1]);
  await delay(new Dice(message, messages.length).below(60));
  if (messages.at(-1)?.role === 'tool' || message === FIRST_TASK) return say('Done.');
  return prompts[0].includes('You are Ada') ? call('team_send', { to: 'Bo', message }) : call('report', { message });
}

/** @type {(messages: Json[], from: string, kind: string) => string[]} */
const textsOf = (messages, from, kind) =>
  messages.filter((message) => message.from === from && message.kind === kind).map(({ text }) => text);

/** @type {Record<string, (evidence: TeamEvidence) => void>} */
const TEAM_CHECKS = {
  'each acknowledged message was sent once, and no tool call sent two'({ sent, messages }) {
    assert.deepEqual(textsOf(messages, 'leader', 'message'), sent);
    for (const texts of [textsOf(messages, 'Ada', 'message'), textsOf(messages, 'Bo', 'report')]) {
      assert.ok(texts.length, 'nothing was passed on');
      assert.deepEqual(texts, [...new Set(texts)]);
    }
  },

  'each message was delivered once and in order'({ messages, prompts, notified }) {
    /** @param {string} name */
    const mailOf = (name) => messages.filter(({ to }) => to === name);
    for (const name of NAMES) assert.deepEqual(prompts[name], [FIRST_TASK, ...mailOf(name).map(({ text }) => text)]);
    assert.deepEqual(
      notified.map(({ id }) => id),
      mailOf('leader').map(({ id }) => id),
    );
  },

  'each invocation reported or settled, once'({ messages, prompts }) {
    for (const name of NAMES) {
      assert.equal(messages.filter(({ from, to }) => from === name && to === 'leader').length, prompts[name].length);
    }
  },
};

/**
 * @param {Cluster} cluster
 * @param {string} scope
 * @param {Dice} dice
 * @param {() => boolean} goesOn
 * @returns {Promise<TeamEvidence>}
 */
async function play(cluster, scope, dice, goesOn) {
  /** @type {(route: string, key: string, params: Json) => Promise<Json>} */
  const post = (route, key, params) =>
    cluster.insist(dice, (server) => server.post(route, { scope, idempotency_key: key, ...params }));
  /** @param {string} route */
  const all = (route) => cluster.insist(dice, (server) => server.all(`${route}?scope=${scope}`));

  const route = `/teams/${(await post('/teams', 'team', { cwd: cluster.cwd })).id}`;
  const members = [];
  for (const name of NAMES) {
    const model = `${dice.pick(APIS)}/scripted`;
    members.push(await post(`${route}/members`, name, { name, task: FIRST_TASK, relation: 'peer', model }));
  }
  const isAtWork = async () => {
    const view = await cluster.insist(dice, (server) => server.get(`${route}?scope=${scope}`));
    return view.members.some((/** @type {Json} */ { status }) => status === 'running');
  };
  const sent = [];
  do {
    for (let burst = 1 + dice.below(3); burst > 0; burst -= 1) {
      /** @type {string} */
      const message = `parcel ${sent.length}`;
      sent.push((await post(`${route}/messages`, message, { to: 'Ada', message })).text);
    }
    do await cluster.pause(500);
    while (await isAtWork());
  } while (goesOn());

  /** @type {TeamEvidence['prompts']} */
  const prompts = {};
  for (const { name, run_id } of members) {
    const transcript = await all(`/runs/${run_id}/transcript`);
    prompts[name] = transcript.filter(({ role }) => role === 'user').map(({ text }) => lastLine(text));
  }
  const messages = (await all(`${route}/log`)).flatMap(({ message }) => message ?? []);
  return { sent, messages, prompts, notified: (await all('/notifications')).map(({ message }) => message) };
}

/** @type {Users} Each has a team, in a scope of its own. */
export async function useTeams(cluster, seed, goesOn) {
  const teams = await times(2, (number) => play(cluster, `team-${number}`, new Dice(seed, 'team', number), goesOn));
  return {
    did: `${teams.flatMap(({ messages }) => messages).length} team messages`,
    problems: teams.flatMap((evidence) => violations(TEAM_CHECKS, evidence)),
  };
}
