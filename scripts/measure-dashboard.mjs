// Measures how soon the dashboard answers a click while many runs are at work: `node scripts/measure-dashboard.mjs`.
import os from 'node:os';
import { setTimeout as delay } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { closeBrowser, dashboard } from '../tests/support/browser.mjs';
import { PRICED, call, paced, until, world } from '../tests/support/index.mjs';

const { values } = parseArgs({
  options: { runs: { type: 'string', default: '1000' }, clicks: { type: 'string', default: '60' } },
});
const [runs, clicks] = [Number(values.runs), Number(values.clicks)];
const BATCH = 100;

/** Times each click on a run, from the browser's input event to the end of the frame that shows that run. */
const STOPWATCH = `
  window.took = [];
  addEventListener('click', ({ timeStamp, target }) => {
    const title = target.closest('a').querySelector('.description').textContent;
    const look = () =>
      document.querySelector('.run h2')?.textContent === title
        ? scheduler.postTask(() => took.push(performance.now() - timeStamp), { priority: 'user-blocking' })
        : requestAnimationFrame(look);
    requestAnimationFrame(look);
  });`;

/** A turn streams for five to fifteen seconds, and then calls a tool. */
const turn = () =>
  paced(call('ls', {}, { text: 'Let me look at what is in this folder.' }), 500 + Math.random() * 1000);

const { server, cwd, model } = await world(turn, { config: { ...PRICED, limits: { max_background: runs } } });
for (let made = 0; made < runs; made += BATCH) {
  const spawns = Array.from({ length: Math.min(BATCH, runs - made) }, (_, index) => ({
    prompt: `Task ${made + index}`,
    cwd,
  }));
  await server.post('/runs/batch', { runs: spawns });
}
await until('the runs to be under way', () => model.requests.length >= 2 * runs, 300);

const page = await dashboard(server);
await page.evaluate(STOPWATCH);
const [began, turnsBefore] = [performance.now(), model.requests.length];
for (let click = 0; click < clicks; click++) {
  await page
    .locator('.row > a')
    .nth(click % 10)
    .click();
  await until('the run to show', () => page.evaluate(`took.length > ${click}`));
  await delay(300);
}

/** @type {number[]} */
const took = await page.evaluate('took.sort((a, b) => a - b)');
const at = (/** @type {number} */ share) => `${Math.round(took[Math.ceil(share * took.length) - 1])} ms`;
const turnsPerSecond = Math.round(((model.requests.length - turnsBefore) * 1000) / (performance.now() - began));
const live = (await server.all('/runs?phase=running')).length;
console.log(
  `${live} running, ${turnsPerSecond} turns a second, load ${os.loadavg()[0].toFixed(1)} on ${os.availableParallelism()} cores`,
);
console.log(`${took.length} clicks: median ${at(0.5)}, 95th percentile ${at(0.95)}, slowest ${at(1)}`);
await closeBrowser();
process.exit(0);
