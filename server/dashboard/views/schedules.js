// Schedules: those that exist, and what can be done with each.
import { act, call, getAll } from '../data/api.js';
import { resource } from '../data/resource.js';
import { mayAct } from '../data/session.js';
import { h } from '../lib/dom.js';
import { oneLine, relative, zonedTime } from '../lib/format.js';
import { route } from '../lib/route.js';
import { slot } from '../lib/screen.js';
import { action, ask, notify } from './feedback.js';
import { empty, loaded, page, placeTag, table } from './parts.js';
import { editSchedule, scheduleForm } from './schedule-form.js';
import { scheduleHistory } from './schedule-history.js';
import { outcomeStatus, RUNNING, sign } from './status.js';

/** @import { Page, Schedule } from '../types.js' */

const COLUMNS = ['Name.main', 'When.optional', 'Next', 'Last.optional', 'Runs.number.optional', 'Actions.actions'];
const STATUSES = { running: RUNNING, success: outcomeStatus('completed'), error: outcomeStatus('error') };

/** @type {Page} */
export function schedulesPage(signal) {
  /** @type {() => Promise<Schedule[]>} */
  const read = () => getAll('/schedules');
  const schedules = resource(signal, read, ({ type }) => type.startsWith('schedule.'));
  const [form, history] = [slot(signal), slot(signal)];
  return () => {
    const { id, tab } = route();
    const isInForm = id === 'new' || tab === 'edit';
    const shown = history(isInForm ? undefined : id, (signal) => scheduleHistory(`${id}`, signal));
    if (shown) return shown;
    const nothing =
      !isInForm &&
      empty(
        'schedules',
        'No schedules yet',
        h('p', 'A schedule starts an agent every night, every hour, or once at a time that you choose.'),
      );
    return page(
      'Schedules',
      mayAct() &&
        !isInForm &&
        h('button.primary', { onclick: () => (location.hash = '#/schedules/new') }, 'New schedule'),
      form(isInForm && mayAct() ? id : undefined, (signal) =>
        id === 'new' ? scheduleForm(signal) : editSchedule(id, signal),
      ),
      loaded(schedules, (all) => (all.length ? table(COLUMNS, all.map(row)) : nothing)),
    );
  };
}

/** @param {Schedule} one */
function row(one) {
  const { id, name, spawn, workflow, last_run, last_status, next_run } = one;
  const last = last_run && last_status && [sign(STATUSES[last_status]), relative(last_run)];
  const work = spawn?.prompt ?? `Workflow ${workflow?.name ?? workflow?.description ?? ''}`;
  return {
    key: id,
    cells: [
      h(
        'span.lines',
        h('a', { href: `#/schedules/${id}` }, h('b', name), ' ', placeTag(one)),
        h('small', oneLine(work)),
        one.last_error && h('small.bad', one.last_error.message),
      ),
      h('span.lines', h('code', one.schedule), h('small', one.timezone)),
      next_run
        ? h('span.lines', relative(next_run), h('small', zonedTime(next_run)))
        : h('span.muted', one.enabled ? 'Never' : 'Paused'),
      one.last_run_id ? h('a.inline', { href: `#/runs/${one.last_run_id}` }, last) : h('span.inline', last),
      one.run_count,
      mayAct() && actions(one),
    ],
  };
}

/** @param {Schedule} schedule */
function actions({ id, name, enabled }) {
  const path = `/schedules/${id}`;
  const body = h('p', 'It will not fire again. Its runs stay.');
  // The repeat of a call whose answer was lost returns the run of that time.
  const trigger = async () => notify(`Started ${name} ${relative((await act(`${path}/trigger`)).created_at)}`);
  const remove = () =>
    ask({ title: `Delete ${name}?`, body, verb: 'Delete it', submit: () => call('DELETE', path, { all: true }) });
  return h(
    'div.buttons',
    h('button', { onclick: action(trigger) }, 'Run now'),
    h(
      'button',
      { onclick: action(() => call('PATCH', path, { all: true, enabled: !enabled })) },
      enabled ? 'Pause' : 'Enable',
    ),
    h('a.button', { href: `#${path}/edit` }, 'Edit'),
    h('button', { onclick: remove }, 'Delete'),
  );
}
