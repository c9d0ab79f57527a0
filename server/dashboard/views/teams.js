// Teams: who is in one, what they say to each other, their tasks and their board.
import { call, get } from '../data/api.js';
import { fleet } from '../data/fleet.js';
import { resource } from '../data/resource.js';
import { mayAct } from '../data/session.js';
import { allMessages, hasEarlier } from '../data/team-messages.js';
import { h } from '../lib/dom.js';
import { clock, relative } from '../lib/format.js';
import { breadcrumb, concerning, listPage, loadTree, runLine, spending } from './containers.js';
import { action, ask } from './feedback.js';
import { icon } from './icons.js';
import { markdownViewer } from './markdown.js';
import { callout, card, empty, facts, loaded, page } from './parts.js';
import { activityOf, badge, sign, status, statusOf } from './status.js';
import { messageForm } from './team-message.js';

/** @import { Child, Render, Team, TeamMessage } from '../types.js' */

const IDLE = status('Idle', 'idle', 'waiting');
const TASKS = {
  pending: status('Pending', 'idle', 'queued'),
  active: status('Active', 'busy', 'arrow'),
  done: status('Done', 'good', 'done'),
};
const EARLIER_MESSAGES = 200;
const HUES = [265, 190, 330, 60, 145, 25, 230, 300, 105];

export const teamsPage = listPage('team', () =>
  empty(
    'teams',
    'No teams yet',
    h('p', 'A team is a leader and teammates who share messages, tasks and a board. To start one:'),
    h('pre', 'subagentd team --help'),
  ),
);

/** @type {(id: string, signal: AbortSignal) => Render} */
export function teamPage(id, signal) {
  const path = `/teams/${encodeURIComponent(id)}`;
  /** @type {() => Promise<Team>} */
  const read = () => get(path);
  const team = resource(signal, read, concerning(id));
  const flow = messageFlow(id, signal);
  loadTree(id, signal);
  const body = h('p', 'Its members stop, and its tasks and board are cleared. Messages and transcripts stay.');
  const end = () =>
    ask({ title: 'End this team?', body, verb: 'End it', submit: () => call('DELETE', path, { all: true }) });
  return () =>
    page(
      breadcrumb('team', team.value?.name, team.value),
      team.value?.active && mayAct() && h('button', { onclick: end }, icon('stop'), 'End team'),
      loaded(team, (team) => [
        h('div.toolbar', badge(teamStatus(team)), facts(spending(id))),
        team.paused && callout('warn', 'It has worked long without a word from you. Your next message resumes it.'),
        h(
          'div.two-columns',
          card('Messages', flow(team), team.active && mayAct() && messageForm(team)),
          h('div.stack', card('Roster', roster(team)), card('Tasks', tasks(team)), card('Board', board(team))),
        ),
      ]),
    );
}

/** @param {Team} team */
function teamStatus({ active, paused }) {
  if (!active) return status('Ended', 'idle', 'stopped');
  return paused ? status('Paused', 'warn', 'waiting') : status('Active', 'good', 'done');
}

/** @type {(team: Team, name: string) => Child} */
function person({ members }, name) {
  const index = members.findIndex((member) => member.name === name) + 1;
  return h('b.person', { style: { '--hue': String(HUES[index % HUES.length]) } }, name);
}

/** @type {(items: Child[], none: string) => Child} */
const listOr = (items, none) => (items.length ? h('ul', items) : h('p.none', none));

/** @param {Team} team */
function roster(team) {
  const leader =
    team.leader_run_id && team.active ? [{ name: 'leader', run_id: team.leader_run_id, role: '', relation: '' }] : [];
  const lines = [...leader, ...team.members].map(({ name, run_id, role, relation }) => {
    const run = fleet.runs.get(run_id);
    const state = run && run.outcome !== 'completed' ? statusOf(run) : IDLE;
    const title = [person(team, name), h('span.muted', role), relation === 'peer' && h('span.tag', relation)];
    return runLine(run_id, sign(state), title, [state.label, run && activityOf(run) && ` · ${activityOf(run)}`]);
  });
  return listOr(lines, 'Nobody is in it.');
}

/** @type {(id: string, signal: AbortSignal) => (team: Team) => Child} */
function messageFlow(id, signal) {
  const [markdown, follows] = [markdownViewer(), hasEarlier(id, signal)];
  /** @type {ReturnType<typeof allMessages> | undefined} */
  let log;
  /** The index in the log of the first that shows, once it has been read. @type {number | undefined} */
  let first;

  /** @type {(team: Team, message: TeamMessage) => Child} */
  const entry = (team, { id, from, to, kind, text, at }) =>
    h(
      'li.message',
      { key: id },
      h(
        'header',
        person(team, from),
        h('span.faint', { role: 'img', 'aria-label': 'to' }, icon('arrow')),
        person(team, to),
        kind !== 'message' && h('span.tag', kind),
        h('time', clock(at)),
      ),
      markdown(id, text),
    );

  function showEarlier() {
    log ??= allMessages(id, signal);
    if (log.error) log.reload();
    if (first) first = Math.max(0, first - EARLIER_MESSAGES);
  }

  return (team) => {
    if (log?.value) first ??= Math.max(0, log.value.length - team.messages.length - EARLIER_MESSAGES);
    const messages = log?.value?.slice(first) ?? team.messages;
    return h(
      'div.flow',
      { tabindex: 0 },
      // The column is reversed, so what follows the list shows above it.
      listOr(
        messages.map((message) => entry(team, message)),
        'Nothing has been said yet.',
      ),
      first !== 0 && follows(messages[0]) && h('button.older', { onclick: showEarlier }, 'Show earlier messages'),
      log?.error && callout('bad', log.error.message),
    );
  };
}

/** @param {Team} team */
function tasks(team) {
  const lines = team.tasks.map(({ task_id, title, status, assignee, note }) =>
    h(
      'li.line',
      { key: task_id },
      sign(TASKS[status]),
      h('span.lines', h('span', title), note && h('small', note)),
      assignee && person(team, assignee),
    ),
  );
  return listOr(lines, 'No tasks.');
}

/** @param {Team} team */
function board({ id, board }) {
  /** @param {string} key */
  async function open(key) {
    const { text } = await get(`/teams/${id}/notes/${encodeURIComponent(key)}`);
    ask({ title: key, body: h('p.plain', text) });
  }
  const lines = board.map(({ key, author, preview, updated_at }) =>
    h(
      'li',
      { key },
      h(
        'button.line',
        { onclick: action(() => open(key)) },
        h('span.lines', h('b', key), h('small', preview)),
        h('small', `${author}, ${relative(updated_at)}`),
      ),
    ),
  );
  return listOr(lines, 'No notes.');
}
