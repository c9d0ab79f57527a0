// Everything that a test imports.
export { afterTest } from './cleanup.mjs';
export * from './client.mjs';
export * from './files.mjs';
export * from './mcp.mjs';
export { chunk } from './model/chat.mjs';
export * from './model/replies.mjs';
export * from './model/server.mjs';
export { namedSse, signatureOf, sse } from './model/wire.mjs';
export * from './ports.mjs';
export * from './postgres.mjs';
export * from './processes.mjs';
export * from './proxy.mjs';
export * from './server.mjs';
export * from './test.mjs';
export * from './wait.mjs';
export * from './world.mjs';
export * from './workbench.mjs';
export * from './stream.mjs';
