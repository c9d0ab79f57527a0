// The extension's entry: ties pi's events to the parts beside this file.
import { setTimeout as delay } from 'node:timers/promises';
import { askForApprovals } from './approvals.js';
import { followRuns } from './fleet.js';
import { deliverNotifications } from './inbox.js';
import { Lifecycle } from './lifecycle.js';
import { completeMentions, sendMention } from './mentions.js';
import { answerRequests } from './requests.js';
import { Session } from './session.js';
import { offerStandIn, offerTools } from './tools.js';

/** How long a server that is slow to start may hold up pi's screen, and its first prompt. */
const START_WAIT_MS = 2000;
const PROMPT_WAIT_MS = 15_000;

/** @param {import('@earendil-works/pi-coding-agent').ExtensionAPI} pi */
export default function subagentd(pi) {
  /** @type {ReturnType<typeof begin> | undefined} */
  let current;

  pi.on('session_start', async (_, ctx) => {
    current?.session.close();
    current = begin(new Session(pi, ctx));
    pi.events.emit('subagents:ready', {});
    await Promise.race([current.tried, delay(START_WAIT_MS, undefined, { ref: false })]);
  });
  // pi sends this one when every extension's `session_start` handler has run.
  pi.on('resources_discover', () => current?.lifecycle.everyoneListens());
  pi.on('before_agent_start', () => current?.tried);
  pi.on('input', (input) => current && sendMention(current.session, input));
  pi.on('session_shutdown', () => current?.session.close());
}

/** @param {Session} session */
function begin(session) {
  const lifecycle = new Lifecycle(session);
  offerStandIn(session);
  completeMentions(session);
  answerRequests(session, lifecycle);
  const firstTry = session.open(async (client) => {
    await offerTools(session, client);
    await followRuns(session, client, lifecycle);
    session.keep(() => deliverNotifications(session, client, lifecycle));
    session.keep(() => askForApprovals(session, client));
  });
  return { session, lifecycle, tried: Promise.race([firstTry, delay(PROMPT_WAIT_MS, undefined, { ref: false })]) };
}
