// What a run has changed, to be merged, dropped or undone.
import { act, get } from '../../data/api.js';
import { fleet } from '../../data/fleet.js';
import { resource } from '../../data/resource.js';
import { mayAct } from '../../data/session.js';
import { h } from '../../lib/dom.js';
import { counted } from '../../lib/format.js';
import { spelledOut } from '../../lib/visible.js';
import { action, ask, notify } from '../feedback.js';
import { checkbox, empty, field, loaded, typed } from '../parts.js';
import { filesViewer, tally } from './files.js';
import { askToPublish } from './publish.js';
import { askToRewind } from './rewind.js';

/** @import { Failure } from '../../data/http.js' */
/** @import { Child, Diff, Render, Run } from '../../types.js' */

/** @param {Run} run */
const current = (run) => fleet.runs.get(run.id) ?? run;

/** @type {(first: Run, signal: AbortSignal) => Render} */
export function diffTab(first, signal) {
  /** @type {() => Promise<Diff & { endedAt: Run['ended_at'] }>} */
  const read = async () => ({ endedAt: current(first).ended_at, ...(await get(`/runs/${first.id}/diff`)) });
  const diff = resource(
    signal,
    read,
    (event) =>
      event.run_id === first.id && ('run' in event || ['run.tool_finished', 'run.files_changed'].includes(event.type)),
    1000,
  );
  const [merging, changedFiles] = [mergeControls(), filesViewer()];
  return () => {
    const run = current(first);
    const { outcome, worktree } = run;
    if (worktree?.merged) return empty('done', 'Merged', h('p', 'Its changes are in your repository.'));
    if (outcome && worktree && !worktree.branch) return noChanges(run);
    return loaded(diff, (value) => {
      if (!value.files.length) return noChanges(run);
      // Only a diff that was read after the run's latest end shows what would be merged, dropped or undone.
      const disabled = value.endedAt !== run.ended_at;
      const buttons = worktree
        ? [
            h('button', { disabled, onclick: () => askToDiscard(run) }, 'Discard'),
            run.kind === 'agent' &&
              !run.repo?.sent &&
              h('button', { disabled, onclick: () => askToSync(run) }, 'Sync…'),
            h('button', { disabled, onclick: () => askToPublish(run) }, 'Publish…'),
            !run.repo && merging(run, disabled),
          ]
        : h('button', { disabled, onclick: () => askToRewind(run, 0) }, 'Undo all');
      const fate = worktree ? (run.repo ? 'published' : 'merged') : 'undone';
      const toolbar = h(
        'div.toolbar',
        h('b', counted(value.files.length, 'file')),
        tally(value.files),
        h('span.spacer'),
        outcome ? mayAct() && buttons : h('span.muted', `Can be ${fate} once it has ended`),
      );
      return h('div.stack', toolbar, changedFiles(value));
    });
  };
}

/** @param {Run} run */
const noChanges = ({ outcome }) =>
  outcome
    ? empty('branch', 'No changes', h('p', 'It made none, or they were discarded or taken back.'))
    : empty('branch', 'No changes yet', h('p', 'Files show here as it changes them.'));

/** @param {Run} run */
function askToDiscard(run) {
  const body = h('p', 'This deletes the branch ', h('code', run.worktree?.branch), ' with all its changes.');
  async function submit() {
    if (current(run).invocation !== run.invocation) throw new Error('The run has been resumed. Review its diff again.');
    await act(`/runs/${run.id}/discard`);
  }
  ask({ title: 'Discard the changes?', body, verb: 'Delete the branch', submit });
}

/** @param {Run} run */
function askToSync({ id, worktree }) {
  const preset = (/** @type {HTMLInputElement} */ input) => (input.defaultValue = worktree?.target ?? '');
  const body = [
    h('p.muted', 'This merges a branch into the run’s own, and resumes its agent to resolve the conflicts.'),
    field('Branch', h('input.mono', { name: 'into', required: true, mounted: preset })),
  ];
  /** @param {FormData} form */
  const submit = (form) => act(`/runs/${id}/sync`, { into: String(form.get('into')).trim() });
  ask({ title: 'Bring it up to date', body, verb: 'Sync', submit });
}

/** @type {() => (run: Run, disabled: boolean) => Child} */
function mergeControls() {
  let [squash, message] = [false, ''];
  return ({ id, worktree }, disabled) => {
    /** @param {unknown} into */
    async function merge(into) {
      const { commit, not_copied } = await act(`/runs/${id}/merge`, {
        into,
        squash,
        message: squash ? message.trim() : '',
      });
      notify(`Merged into ${into} as ${commit?.slice(0, 7)}`);
      if (not_copied) notify(`Your checkout has other files here, which were kept: ${not_copied.join(', ')}`, true);
    }
    const askForTarget = (/** @type {string} */ why) =>
      ask({
        title: 'Merge into which branch?',
        body: field('Branch', h('input', { name: 'into', required: true }), why),
        verb: 'Merge',
        submit: (form) => merge(form.get('into')),
      });
    /** @param {Failure} error */
    function offerAnother(error) {
      if (!error.detail.includes('`into`')) throw error;
      askForTarget(error.message);
    }
    const target = worktree?.target;
    const onclick = target
      ? action(() => merge(target).catch(offerAnother))
      : () => askForTarget('The run did not start from a branch.');
    const box = { 'aria-label': 'Commit message', placeholder: 'Commit message (optional)' };
    return [
      checkbox('Squash', { checked: squash, onclick: () => (squash = !squash) }),
      h('button.primary', { disabled, onclick }, target ? `Merge into ${spelledOut(target)}` : 'Merge into…'),
      squash && h('input.commit-message', { ...box, value: message, oninput: typed((text) => (message = text)) }),
    ];
  };
}
