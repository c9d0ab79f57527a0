// The frame around every page: navigation, the state of the connection, and the shortcuts that work everywhere.
import { fleet } from '../data/fleet.js';
import { session, signOut } from '../data/session.js';
import { forest } from '../data/tree.js';
import { h } from '../lib/dom.js';
import { spelled } from '../lib/format.js';
import { route } from '../lib/route.js';
import { redrawNow, slot } from '../lib/screen.js';
import { remember, setting } from '../lib/settings.js';
import { agentsPage } from './agents.js';
import { action, overlays } from './feedback.js';
import { fleetPage } from './fleet/index.js';
import { icon } from './icons.js';
import { onKey, showShortcuts } from './keys.js';
import { empty } from './parts.js';
import { schedulesPage } from './schedules.js';
import { teamPage, teamsPage } from './teams.js';
import { tokensPage } from './tokens.js';
import { usagePage } from './usage.js';
import { workflowPage, workflowsPage } from './workflows.js';

/** @import { Child, Page, Render } from '../types.js' */
/** @import { IconName } from './icons.js' */

/** @type {{ name: IconName, href: string, list: Page, one?: (id: string, signal: AbortSignal) => Render }[]} */
const SECTIONS = [
  { name: 'fleet', href: '#/', list: fleetPage },
  { name: 'teams', href: '#/teams', list: teamsPage, one: teamPage },
  { name: 'workflows', href: '#/workflows', list: workflowsPage, one: workflowPage },
  { name: 'schedules', href: '#/schedules', list: schedulesPage },
  { name: 'agents', href: '#/agents', list: agentsPage },
  { name: 'usage', href: '#/usage', list: usagePage },
  { name: 'tokens', href: '#/tokens', list: tokensPage },
];

const CONNECTIONS = { connecting: 'Connecting', live: 'Live', offline: 'Offline' };

export function applyTheme() {
  document.documentElement.style.colorScheme = setting('theme');
}

/** Going back to the system's theme follows the system again. */
function switchTheme() {
  const opposite = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  remember('theme', setting('theme') === opposite ? '' : opposite);
  applyTheme();
}

/** Focuses a field of the fleet, going there first if need be. @param {string} id */
function focus(id) {
  if (!document.getElementById(id)?.offsetParent) location.hash = '#/';
  redrawNow();
  document.getElementById(id)?.focus();
}

/** @returns {Render} */
export function shell() {
  const main = slot();
  const pages = Object.fromEntries(SECTIONS.map(({ href }, index) => [index + 1, () => (location.hash = href)]));
  onKey({ ...pages, '/': () => focus('search'), c: () => focus('message'), '?': showShortcuts });
  return () => {
    const { section, id } = route();
    const current = SECTIONS.find(({ name }) => name === (!section || section === 'runs' ? 'fleet' : section));
    const [urgent] = forest().counts;
    const title = `${urgent ? `(${urgent}) ` : ''}${spelled(current?.name ?? 'not found')} · subagentd`;
    if (document.title !== title) document.title = title;
    const one = id ? current?.one : undefined;
    const key = `${current?.name} ${one ? id : ''}`;
    /** @type {Page} */
    const page = (signal) => one?.(id, signal) ?? current?.list(signal) ?? notFound;
    return [
      h(
        'div.shell',
        sidebar(current?.name, urgent),
        h(
          'main',
          { key },
          fleet.connection === 'offline' &&
            h('p.offline', { role: 'alert' }, 'Offline. Reconnecting… Nothing will be missed.'),
          fleet.isLoaded ? main(key, page) : h('p.loading', 'Loading…'),
        ),
      ),
      overlays(),
    ];
  };
}

const notFound = () => empty('search', 'There is no such page', h('a', { href: '#/' }, 'Back to the fleet'));

/** @type {(current: string | undefined, urgent: number) => Child} */
function sidebar(current, urgent) {
  const { owner, role } = session() ?? {};
  const links = SECTIONS.filter(({ name }) => name !== 'tokens' || role === 'admin').map(({ name, href }) =>
    h(
      'a',
      { href, 'aria-current': name === current ? 'page' : null },
      icon(name),
      h('span', spelled(name)),
      name === 'fleet' && urgent > 0 && h('b.count', { title: 'Runs that need attention' }, urgent),
    ),
  );
  /** @type {(sign: IconName, label: string, onclick: (event: Event) => unknown) => Child} */
  const tool = (sign, label, onclick) =>
    h('button.bare', { class: `tool-${sign}`, 'aria-label': label, title: label, onclick }, icon(sign));
  return h(
    'header.sidebar',
    h('a.brand', { href: '#/' }, h('img', { src: 'dashboard/icon.svg', alt: '', width: 20, height: 20 }), 'subagentd'),
    h('nav', { 'aria-label': 'Pages' }, links),
    h(
      'div.account',
      h(
        'p.user',
        { title: `Signed in as ${owner}, with the role ${role}` },
        h('span.muted', 'Signed in as'),
        h('b', owner),
        role !== owner && h('span.tag', role),
      ),
      h('span.connection', { class: fleet.connection }, CONNECTIONS[fleet.connection]),
      tool('keys', 'Keyboard shortcuts', showShortcuts),
      tool('theme', 'Switch between light and dark', switchTheme),
      tool('leave', `Sign out ${owner}`, action(signOut)),
    ),
  );
}
