// One pi process that runs each posted prompt as a session of its own, as pi's subagent extensions do.
import http from 'node:http';
import { text } from 'node:stream/consumers';

const { PEERS, PORT, HOME: agentDir } = process.env;
const pi = await import(`${PEERS}/node/node_modules/@earendil-works/pi-coding-agent/dist/index.js`);

const common = { cwd: process.cwd(), agentDir, settingsManager: pi.SettingsManager.inMemory({}) };
const modelRuntime = await pi.ModelRuntime.create({
  authPath: `${agentDir}/auth.json`,
  modelsPath: `${agentDir}/models.json`,
});
// All that pi can do without is off, so that it is measured at its cheapest.
const resourceLoader = new pi.DefaultResourceLoader({
  ...common,
  noExtensions: true,
  noSkills: true,
  noPromptTemplates: true,
  noThemes: true,
  noContextFiles: true,
});
await resourceLoader.reload();

const server = http.createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
  if (request.method === 'GET') return void response.end();
  const { session } = await pi.createAgentSession({
    ...common,
    modelRuntime,
    resourceLoader,
    model: modelRuntime.getModel('scripted', 'scripted'),
    sessionManager: pi.SessionManager.create(common.cwd, `${agentDir}/sessions`),
  });
  session.subscribe((/** @type {{ assistantMessageEvent?: { type: string, delta: string } }} */ event) => {
    const { type, delta } = event.assistantMessageEvent ?? {};
    if (type === 'text_delta') response.write(`data: ${JSON.stringify(delta)}\n\n`);
  });
  await session.prompt(await text(request));
  session.dispose();
  response.end();
});
server.listen({ host: '127.0.0.1', port: Number(PORT), backlog: 4096 });
