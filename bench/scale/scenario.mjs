// What a scenario is given, and what it returns.

export const FLAGS = /** @satisfies {import('../support/command.mjs').Flags} */ ({
  held: [5000, 'held: runs that wait at once'],
  stored: [1_000_000, 'stored: ended runs, to compare with 1,000'],
  keep: ['', 'stored: a folder that keeps the filled databases, for the next time and for psql'],
  only: ['', 'stored: a regular expression that picks the requests to measure'],
  turns: [2000, 'history: turns of the long runs, to compare with a tenth as many'],
  messages: [200, 'team: messages of 40 KB that wait'],
  files: [100_000, 'files: files in the repository'],
  streams: [100, 'unread: streams that are never read'],
  subscribers: [1000, 'subscribers: streams on one scope'],
  queue: [10_000, 'queue: queued runs, to compare with 100'],
  calls: [1000, 'commands: calls of each tool'],
  megabytes: [1000, 'commands: what the loud command prints'],
  runner: ['', 'runners: the one program to measure, in place of all five'],
  soak: [100_000, 'soak: runs'],
  seconds: [30, 'idle: how long to watch'],
  runs: [2000, 'nodes, queue, subscribers: runs in each load that is compared'],
  json: [false, 'Print JSON in place of tables'],
});

/**
 * @typedef {object} Figure
 * @property {string} measure
 * @property {number} value
 * @property {string} unit
 * @property {number} [baseline] What the value is compared with.
 * @property {number} [target] The most that the ratio to the baseline may be, or the value where there is none.
 */

/** @typedef {(options: import('../support/command.mjs').Values<typeof FLAGS>) => Promise<Figure[]>} Scenario */
