// The tokens that admins have made, and when each expires. A browser's session can make none.
import { call, getAll } from '../data/api.js';
import { resource } from '../data/resource.js';
import { h } from '../lib/dom.js';
import { cost, dateAndTime, relative } from '../lib/format.js';
import { ask } from './feedback.js';
import { empty, loaded, page, table } from './parts.js';

/** @import { Page, Token } from '../types.js' */

const COLUMNS = ['Owner.main', 'Role.optional', 'Daily cap.number.optional', 'Expires', 'Actions.actions'];

/** @type {Page} */
export function tokensPage(signal) {
  /** @type {() => Promise<Token[]>} */
  const read = () => getAll('/tokens');
  const tokens = resource(signal, read);

  /** @param {Token} token */
  const askToRevoke = ({ id, owner }) =>
    ask({
      title: `Revoke this token of ${owner}?`,
      body: h('p', 'This stops its runs and disables its schedules.'),
      verb: 'Revoke it',
      submit: () => call('DELETE', `/tokens/${id}`).then(tokens.reload),
    });

  /** @param {Token} token */
  const row = (token) => ({
    key: token.id,
    cells: [
      h('span.lines', h('b', token.owner), h('small', token.roots.join(', '))),
      token.role,
      token.max_cost_usd_per_day === null ? '' : cost(token.max_cost_usd_per_day),
      expiry(token),
      !token.revoked_at && h('div.buttons', h('button', { onclick: () => askToRevoke(token) }, 'Revoke')),
    ],
  });

  const nothing = () =>
    empty('tokens', 'No tokens yet', h('p', 'To make one:'), h('pre', 'subagentd token create ci --expires 90d'));
  return () =>
    page(
      'Tokens',
      [],
      loaded(tokens, (all) => (all.length ? table(COLUMNS, all.map(row)) : nothing())),
    );
}

/** @param {Token} token */
function expiry({ expires_at, revoked_at }) {
  const endedAt = revoked_at ? Date.parse(revoked_at) : Date.now();
  if (expires_at && Date.parse(expires_at) <= endedAt) return h('span.muted', 'Expired');
  if (revoked_at) return h('span.muted', 'Revoked');
  return expires_at ? h('span.lines', relative(expires_at), h('small', dateAndTime(expires_at))) : 'Never';
}
