// Numbers and times, as short as they can be.
import { spelledOut } from './visible.js';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const dollars = new Intl.NumberFormat('en', { style: 'currency', currency: 'USD' });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const zone = new Intl.DateTimeFormat(undefined, { timeZoneName: 'short' });
const [thisYear, otherYear] = /** @type {const} */ ([undefined, 'numeric']).map(
  (year) =>
    new Intl.DateTimeFormat(undefined, {
      weekday: 'short',
      day: 'numeric',
      month: 'short',
      year,
      hour: 'numeric',
      minute: '2-digit',
    }),
);

/** @param {number} count */
export const tokens = (count, isEstimated = false) =>
  `${isEstimated ? '≈' : ''}${compact.format(count).replace('K', 'k')}`;

/** @param {number | null | undefined} usd Absent when the price is unknown. */
export function cost(usd) {
  if (typeof usd !== 'number') return '–';
  return usd > 0 && usd < 0.01 ? `$${usd.toFixed(4)}` : dollars.format(usd);
}

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} ms */
export function duration(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86_400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86_400)}d ${Math.floor(s / 3600) % 24}h`;
}

/** @param {number} ms */
export function preciseDuration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)}s` : duration(ms);
}

/** @param {string} time */
export function relative(time) {
  const ms = Date.parse(time) - Date.now();
  if (ms > 1000) return `in ${duration(ms)}`;
  return ms > -60_000 ? 'just now' : `${duration(-ms).split(' ')[0]} ago`;
}

/** @param {string | number} time */
export const clock = (time) => timeOfDay.format(new Date(time));

/** @param {string} time */
export function dateAndTime(time) {
  const date = new Date(time);
  return (date.getFullYear() === new Date().getFullYear() ? thisYear : otherYear).format(date);
}

/** With the name of the browser's time zone, for a time that stands beside another zone. @param {string} time */
export function zonedTime(time) {
  const name = zone.formatToParts(new Date(time)).find(({ type }) => type === 'timeZoneName')?.value;
  return `${dateAndTime(time)} ${name}`;
}

/** @param {string} word Such as `turn_limit`. */
export const spelled = (word) => word.charAt(0).toUpperCase() + word.slice(1).replaceAll('_', ' ');

/** @param {string} text */
export const oneLine = (text) => text.slice(0, 300).replace(/\s+/g, ' ').trim();

/**
 * The start of what a tool call is about.
 * @param {Record<string, unknown>} args
 */
export function subjectOf(args) {
  const names = ['command', 'pattern', 'path', 'url', 'question', 'description', 'prompt', 'message'];
  const subject = names.map((name) => args[name]).find((value) => typeof value === 'string') ?? '';
  return spelledOut(subject.slice(0, 1000));
}
