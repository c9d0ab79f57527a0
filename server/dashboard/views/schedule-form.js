// The form for a new schedule or for changing one. It shows the next times as they are typed.
import { call, get, post } from '../data/api.js';
import { resource } from '../data/resource.js';
import { h } from '../lib/dom.js';
import { relative, zonedTime } from '../lib/format.js';
import { slot } from '../lib/screen.js';
import { action } from './feedback.js';
import { card, field, loaded, typed } from './parts.js';
import { changedSpawn, choicesIn, firstChoices, spawnOptions, spawnParams } from './spawn-options.js';

/** @import { Child, Render, Schedule, SchedulePreview } from '../types.js' */

/** @type {(id: string, signal: AbortSignal) => Render} */
export function editSchedule(id, signal) {
  /** @type {() => Promise<Schedule>} */
  const read = () => get(`/schedules/${encodeURIComponent(id)}`);
  const [stored, form] = [resource(signal, read), slot(signal)];
  return () => loaded(stored, (schedule) => form(id, (signal) => scheduleForm(signal, schedule)));
}

/** Without `stored`, it makes a new schedule. @type {(signal: AbortSignal, stored?: Schedule) => Render} */
export function scheduleForm(signal, stored) {
  const choices = stored?.spawn ? choicesIn(stored.spawn) : firstChoices();
  // The form has no fields for a workflow, which stays as it is.
  const options = !stored?.workflow && spawnOptions(choices, signal);
  const written = {
    schedule: stored?.schedule ?? '',
    timezone: stored?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
    name: stored?.name ?? '',
    prompt: stored?.spawn?.prompt ?? '',
  };
  /** @type {() => Promise<SchedulePreview | null>} */
  const read = async () => {
    const { schedule, timezone } = written;
    return schedule.trim() ? call('GET', '/schedules/preview', { schedule, timezone }) : null;
  };
  const preview = resource(signal, read, undefined, 100);

  /** @type {(name: keyof typeof written) => object} */
  const bound = (name) => ({ value: written[name], oninput: typed((value) => (written[name] = value)) });
  const timing = { autocomplete: 'off', spellcheck: 'false' };

  async function save() {
    const { prompt, ...own } = written;
    if (!stored) await post('/schedules', { ...own, spawn: { ...spawnParams(choices), prompt } });
    else {
      const spawn = stored.spawn && changedSpawn(stored.spawn, choices, prompt);
      // Sent again, the `+10m` of a schedule that has fired would start anew.
      const schedule = own.schedule === stored.schedule ? undefined : own.schedule;
      await call('PATCH', `/schedules/${stored.id}`, { all: true, ...own, schedule, spawn });
    }
    if (!signal.aborted) location.hash = '#/schedules';
  }

  const mounted = (/** @type {HTMLElement} */ element) => element.focus();
  const when = { ...timing, required: true, placeholder: '0 9 * * MON-FRI', mounted };
  return () =>
    card(
      stored ? `Edit ${stored.name}` : 'New schedule',
      h(
        'form.card-body.two-columns.even',
        { onsubmit: action(save) },
        h(
          'div.stack',
          h(
            'div.pair',
            { oninput: preview.reload },
            field('When', h('input.mono', { ...when, ...bound('schedule') })),
            field('Time zone', h('input.mono', { ...timing, ...bound('timezone') })),
          ),
          h('div.preview', { 'aria-live': 'polite' }, h('h3', 'Next times, by your clock'), nextTimes(preview)),
        ),
        h(
          'div.stack',
          options && field('Prompt', h('textarea', { ...bound('prompt'), required: true, rows: 3 })),
          field('Name', h('input', { ...bound('name'), placeholder: stored?.name ?? 'The start of the prompt' })),
          options && options(),
          h(
            'div.buttons',
            h('a.button', { href: '#/schedules' }, 'Cancel'),
            h('button.primary', stored ? 'Save' : 'Create schedule'),
          ),
        ),
      ),
    );
}

/** @type {(preview: import('../data/resource.js').Resource<SchedulePreview | null>) => Child} */
function nextTimes({ value, error }) {
  if (error) return h('p.bad', error.message);
  if (value)
    return h(
      'ol',
      value.times.map((time) =>
        h('li', h('time', { datetime: time }, zonedTime(time)), h('small', { 'aria-hidden': true }, relative(time))),
      ),
    );
  return h(
    'p.muted',
    'Write a cron pattern, an interval such as ',
    h('code', '1h30m'),
    ', or one time such as ',
    h('code', '+10m'),
    '.',
  );
}
