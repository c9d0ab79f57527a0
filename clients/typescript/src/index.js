// What the package exports. index.d.ts describes it.
export { createClient } from './client.js';
export { SubagentdError } from './error.js';
export { serveApprovals, serveTools, toolSpecs } from './pending.js';
