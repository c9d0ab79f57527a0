// A small MCP server. As a program it speaks on stdio, and adds each call to the file CALLS.
import fs from 'node:fs';
import readline from 'node:readline';
import { PNG } from './files.mjs';

/** @import { Json } from './types.js' */

/** @param {string} text */
const said = (text) => ({ content: [{ type: 'text', text }] });

/** @type {Record<string, (args: Json, die: () => void) => Json>} */
const tools = {
  shout: ({ text }) => said(text.toUpperCase()),
  about: () => said(JSON.stringify({ pid: process.pid, cwd: process.cwd(), env: process.env })),
  draw: () => ({ content: [{ type: 'image', mimeType: 'image/png', data: PNG }] }),
  fail: () => ({ ...said('no such row'), isError: true }),
  hang: () => new Promise(() => {}),
  die: (_, die) => new Promise(die),
};
export const MCP_TOOLS = Object.keys(tools);

/**
 * The response to a request.
 * @param {Json} request
 * @param {() => void} die
 */
export async function respond({ id, method, params }, die) {
  /** @type {Record<string, () => Json>} */
  const methods = {
    initialize: () => ({
      protocolVersion: '2025-06-18',
      capabilities: { tools: {} },
      serverInfo: { name: 'test', version: '1' },
    }),
    'tools/list': () => ({ tools: MCP_TOOLS.map((name) => ({ name, inputSchema: { type: 'object' } })) }),
    'tools/call': () => tools[params.name](params.arguments, die),
  };
  return JSON.stringify({ jsonrpc: '2.0', id, result: await methods[method]() });
}

if (process.argv[1] === import.meta.filename) {
  // It outlives its input, as a careless server does.
  setInterval(() => {}, 60_000);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    if (request.method === 'tools/call') fs.appendFileSync(`${process.env.CALLS}`, `${request.params.name}\n`);
    if ('id' in request) void respond(request, () => process.exit(3)).then(console.log);
  }
}
