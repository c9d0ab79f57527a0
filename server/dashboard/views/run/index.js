// One run: what it is, what it says and does, and the means to direct it.
import { get } from '../../data/api.js';
import { Conversation } from '../../data/conversation.js';
import { adopt, fleet, purges } from '../../data/fleet.js';
import { resource } from '../../data/resource.js';
import { mayAct } from '../../data/session.js';
import { forest } from '../../data/tree.js';
import { h } from '../../lib/dom.js';
import { cost, counted, dateAndTime, spelled, tokens } from '../../lib/format.js';
import { keepingQuery, route } from '../../lib/route.js';
import { slot } from '../../lib/screen.js';
import { icon } from '../icons.js';
import { onKey } from '../keys.js';
import { callout, facts, loaded } from '../parts.js';
import { planOf } from '../plan.js';
import { badge, context, elapsed, linkTo, nameOf, runnerTag, statusOf, tokensOf } from '../status.js';
import { approval } from './approval.js';
import { forkButton, messageBox, stopButton } from './controls.js';
import { diffTab } from './diff.js';
import { publication } from './publish.js';
import { question } from './question.js';
import { timeline } from './timeline.js';
import { markdownSwitch, transcript } from './transcript.js';

/** @import { Child, IncidentPage, Render, Run } from '../../types.js' */

const MAX_ALERTS = 2;

/**
 * @param {string} reference An id or a handle.
 * @param {AbortSignal} signal
 * @returns {Render}
 */
export function runPanel(reference, signal) {
  const scope = route().query.get('scope');
  let id = reference;
  async function find() {
    /** @type {Run} */
    const run = fleet.runs.get(id) ?? (await get(`/runs/${encodeURIComponent(id)}`, { scope }));
    id = run.id;
    adopt([run]);
    if (run.kind !== 'agent') location.replace(linkTo(run));
    return run;
  }
  const found = resource(signal, find, (event) => purges(event, id));
  const body = slot(signal);
  onKey({ Escape: () => (location.hash = keepingQuery('/')) }, signal);
  return () => {
    const run = fleet.runs.get(reference) ?? found.value;
    const content = run
      ? body(run.id, (signal) => runView(run, signal))
      : [h('header.bar', closeLink()), loaded(found, () => '')];
    return h('section.run', { key: reference, 'aria-label': 'Run' }, content);
  };
}

const closeLink = () => h('a.button.bare', { href: keepingQuery('/'), 'aria-label': 'Close the run' }, icon('close'));

/** @type {(first: Run, signal: AbortSignal) => Render} */
function runView(first, signal) {
  const { id } = first;
  const conversation = new Conversation(id, signal);
  const [talk, diff, asking] = [transcript(conversation, signal), slot(signal), slot(signal)];
  /** @type {() => Promise<IncidentPage>} */
  const read = () => get(`/runs/${id}/incidents`);
  const incidents = resource(signal, read, ({ type, run_id }) => type === 'run.incident' && run_id === id);
  return () => {
    const run = fleet.runs.get(id) ?? first;
    // A run waits for one call at a time.
    const [pending] = run.pending_calls;
    const all = incidents.value?.items ?? [];
    /** @type {Record<string, () => Child>} */
    const tabs = {
      transcript: () => talk(run),
      timeline: () => timeline(conversation.timeline),
      diff: () => diff(id, (signal) => diffTab(first, signal)),
      details: () => details(run, all),
    };
    const tab = Object.keys(tabs).find((name) => name === route().tab) ?? 'transcript';
    if (tab !== 'diff') diff();
    const links = Object.keys(tabs).map((name) =>
      h(
        'a',
        { href: keepingQuery(`/runs/${id}/${name}`), 'aria-current': name === tab },
        name === 'diff' ? 'Changes' : spelled(name),
      ),
    );
    return [
      h('header.bar', h('h2', run.description), mayAct() && [forkButton(run), stopButton(run)], closeLink()),
      overview(run),
      h('div.tabs', h('nav', { 'aria-label': 'Views of the run' }, links), tab === 'transcript' && markdownSwitch()),
      tab !== 'details' && alerts(run, all),
      h('div.tab', { key: tab, class: `tab-${tab}`, tabindex: 0 }, tabs[tab]()),
      h(
        'footer',
        asking(pending?.call_id, () => (pending.kind === 'question' ? question : approval)(id, pending)),
        mayAct() && messageBox(run),
      ),
    ];
  };
}

/** @param {Run} run */
function overview(run) {
  const [branch, parent] = [forest().branches.get(run.id), fleet.runs.get(run.parent_id ?? '')];
  return h(
    'div.overview',
    h(
      'p',
      badge(statusOf(run)),
      h('b', nameOf(run)),
      runnerTag(run),
      h('span', run.model),
      parent && h('span', 'under ', h('a', { href: linkTo(parent) }, nameOf(parent))),
    ),
    facts([
      ['Turns', `${run.turns}/${run.limits.max_turns}`],
      ['Context', context(run)],
      ['Tokens', branch && tokensOf(branch)],
      ['Cost', cost(branch?.cost)],
      ['Time', elapsed(run)],
      ['Gate', run.gate && gateVerdict(run)],
      ['Published', publication(run)],
    ]),
    planOf(run),
  );
}

/** @param {Run} run */
function gateVerdict({ gate, outcome, error }) {
  if (gate?.passed) return h('span.good', 'Passed');
  if (outcome) return error?.code === 'gate_failed' ? h('span.bad', 'Failed') : 'Not passed';
  return gate?.repairs_used ? `Repair ${gate.repairs_used}/${gate.repairs}` : 'To come';
}

/** @param {IncidentPage['items'][number]} incident */
const incident = ({ kind, count, detail, active }) =>
  callout('warn', h('b', `${spelled(kind)}${count > 1 ? ` ×${count}` : ''}${active ? '' : ', cleared'}: `), detail);

/** What must not be missed, above every tab. Details has all of it. @type {(run: Run, incidents: IncidentPage['items']) => Child} */
function alerts({ id, warnings }, incidents) {
  const urgent = incidents.filter((one) => one.active && one.action_required);
  const all = [...urgent.map(incident), ...warnings.map((warning) => callout('warn', warning))];
  const more = all.length - MAX_ALERTS;
  const rest = more > 0 && h('a', { href: keepingQuery(`/runs/${id}/details`) }, counted(more, 'more warning'));
  return all.length > 0 && h('div.alerts', { tabindex: 0 }, all.slice(0, MAX_ALERTS), rest);
}

/** @type {(run: Run, incidents: IncidentPage['items']) => Child} */
function details(run, incidents) {
  const { usage, limits } = run;
  return h(
    'div.details.stack',
    facts([
      ['Id', h('code', run.id)],
      ['Agent', run.agent],
      ['Runner', run.runner],
      ['Repository', run.repo?.url && h('code', run.repo.url)],
      ['Sent checkout', run.repo?.sent && h('code', run.repo.sent.branch ?? run.repo.sent.head)],
      ['Ref', run.repo?.ref && h('code', run.repo.ref)],
      ['Started from', run.repo && run.worktree && h('code', run.worktree.base_sha)],
      ['Folder', h('code', run.cwd)],
      ['Branch', run.worktree?.branch && h('code', run.worktree.branch)],
      ['Gate', run.gate && h('code', run.gate.commands.join(' && '))],
      ['Passed on', run.gate?.commit && h('code', run.gate.commit)],
      ['Sandbox', run.sandbox_mechanism],
      ['Hosts reached', run.hosts?.reached.join(', ')],
      ['Hosts refused', run.hosts?.refused.join(', ')],
      ['Other hosts', run.hosts?.truncated ? 'More than are listed' : undefined],
      ['Scope', `${run.scope}, of ${run.owner}`],
      ['Mode', run.background ? 'Background' : 'Foreground'],
      ['Thinking', run.thinking],
      ['Created', dateAndTime(run.created_at)],
      ['Invocation', run.invocation],
      ['Tool calls', run.tool_uses],
      ['Compactions', run.compactions],
      ['Own tokens', `${tokens(usage.input)} in, ${tokens(usage.output)} out${usage.estimated ? ', estimated' : ''}`],
      ['Cache', `${tokens(usage.cache_read)} read, ${tokens(usage.cache_write)} written`],
      ['Own cost', cost(usage.cost_usd)],
      ['Budget', `${tokens(limits.max_tokens)} tokens${limits.max_cost_usd ? `, ${cost(limits.max_cost_usd)}` : ''}`],
    ]),
    run.warnings.map((warning) => callout('warn', warning)),
    incidents.map(incident),
  );
}
