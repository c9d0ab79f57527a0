// The server's messages name the API's parameters. The page's forms have labels for those.

const LABELS = new Map([
  ['ask_tools', 'Ask before commands and edits'],
  ['at_turn', 'Up to turn'],
  ['branch', 'Branch'],
  ['cwd', 'Folder'],
  ['gate', 'Gate'],
  ['into', 'Branch'],
  ['isolation', 'Work in a git worktree'],
  ['max_cost_usd', 'Cost budget'],
  ['max_tokens', 'Token budget'],
  ['model', 'Model'],
  ['name', 'Name'],
  ['prompt', 'Prompt'],
  ['publish', 'End in a pull request'],
  ['repo', 'Repository'],
  ['repo.ref', 'Ref'],
  ['repo.url', 'Repository'],
  ['runner', 'Runner'],
  ['schedule', 'When'],
  ['timezone', 'Time zone'],
  ['title', 'Title'],
]);

/** Any other first word may be a branch's name or a path, whose case matters. */
const PLAIN_START = /^(?:an?|its?|no|nothing|only|the|there|this|you) /;

/** @param {string} message */
export const inFormWords = (message) =>
  message
    .replace(PLAIN_START, (word) => word[0].toUpperCase() + word.slice(1))
    .replace('pass `ask_tools: ["bash"]`', 'turn on “Ask before commands and edits”')
    .replace('leave out `isolation`', 'turn off `isolation`')
    .replace('pass `cwd`', 'fill in `cwd`')
    .replace(/, and (max_tokens|max_cost_usd) is /, ', and its `$1` is ')
    .replace(/`([\w.]+)`/g, (quoted, name) => (LABELS.has(name) ? `“${LABELS.get(name)}”` : quoted));

/**
 * Why a run ended. Only a spent budget has a field to point to. Other errors may quote a provider or a command.
 * @param {{ code: string, message: string }} error
 */
export const errorText = ({ code, message }) => (code.startsWith('budget_') ? inFormWords(message) : message);
