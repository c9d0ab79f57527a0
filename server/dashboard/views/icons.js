// Line icons on a grid of 16.
import { h } from '../lib/dom.js';

const RING = 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z';

const PATHS = {
  fleet: 'M2.5 3.5h11M4 6.5v4a2 2 0 0 0 2 2h7.5M7.5 8h6',
  teams:
    'M6 3a2.25 2.25 0 1 0 0 4.5A2.25 2.25 0 0 0 6 3zM1.75 13.5a4.25 3.75 0 0 1 8.5 0M10.5 3.2a2.2 2.2 0 0 1 0 4.2M12 10.2a4 3.7 0 0 1 2.25 3.3',
  workflows: 'M2 2.5h5v4H2zM9 9.5h5v4H9zM4.5 6.5v3a2 2 0 0 0 2 2H9',
  schedules: `${RING}M8 4.75V8l2.25 1.5`,
  agents: 'M4.5 5h7a2 2 0 0 1 2 2v4.5a2 2 0 0 1-2 2h-7a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2zM8 5V2.5M6 8.5v1.25M10 8.5v1.25',
  usage: 'M3 13.5V9M6.33 13.5V3M9.67 13.5v-7M13 13.5V10.5',
  tokens: 'M5.25 7.75a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.4 8.6l6.1-6.1M11.25 4.75l2 2',
  running: `${RING}M8 6.25a1.75 1.75 0 1 0 0 3.5 1.75 1.75 0 0 0 0-3.5zM8 7.5v1`,
  retrying: 'M13.5 10.4A6 6 0 1 1 13.2 5M13.5 2v3.25h-3.25',
  queued: RING,
  waiting: `${RING}M6.5 6v4M9.5 6v4`,
  done: `${RING}M5.5 8.25l1.75 1.75 3.25-3.75`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  stopped: `${RING}M5.5 8h5`,
  asking: `${RING}M8 5v3.25M8 10.75v.1`,
  warning: 'M8 2.25l6.25 11H1.75zM8 6.75V9M8 11.1v.1',
  chevron: 'M6 4l4 4-4 4',
  close: 'M4 4l8 8M12 4l-8 8',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3 3',
  branch:
    'M4.5 2v8.5M4.5 10.5a1.75 1.75 0 1 0 0 3.5 1.75 1.75 0 0 0 0-3.5zM11.5 3a1.75 1.75 0 1 0 0 3.5 1.75 1.75 0 0 0 0-3.5zM11.5 6.5c0 3-3 2.5-6 4',
  stop: 'M4 4h8v8H4z',
  arrow: 'M3 8h10M9.5 4.5L13 8l-3.5 3.5',
  options: 'M2.5 5h11M2.5 11h11M6 3v4M10 9v4',
  theme: `${RING}M8 2v12M8 5.5h5.3M8 8h6M8 10.5h5.3`,
  keys: 'M2 4h12v8H2zM5.5 9.5h5M4.75 6.75h.1M8 6.75h.1M11.25 6.75h.1',
  leave: 'M6.5 2.5h-4v11h4M6.5 8h7M11 5.25L13.75 8 11 10.75',
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  h('svg.icon', { class: `icon-${name}`, viewBox: '0 0 16 16', 'aria-hidden': true }, h('path', { d: PATHS[name] }));
