// What `@subagentd/client/checkout` exports, for Node alone. index.d.ts describes it.
// server/src/cli/checkout/ does the same for the command line.
export { mergeIntoCheckout } from './merge.js';
export { sendCheckout } from './send.js';
