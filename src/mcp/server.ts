import { McpServer } from '@modelcontextprotocol/server';
import { SkillsExtension } from '@modelcontextprotocol/server/ext/skills';
import type { Registry } from '../catalog/registry.ts';
import { packageVersion } from '../core/files.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { ResultParts } from '../tools/results.ts';
import { ERROR_GUIDE } from '../tools/selection.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import { type ExchangeOf, inProtocolTerms } from './request.ts';
import { isKeptFile, readKeptFile } from './results.ts';
import { skillSource } from './skills.ts';
import { tasksExtension } from './tasks.ts';
import { callTool, listTools } from './tools.ts';

export interface McpParts extends Pick<ResultParts, 'dispatcher' | 'keptFiles'> {
  registry: Pick<Registry, 'viewFor' | 'onChange'>;
  toolbox: Toolbox;
  telemetry: Telemetry;
}

export interface Connection {
  exchangeOf: ExchangeOf;
  /** Whether a change of the catalog can reach the client. */
  notifies: boolean;
}

/** Nothing is registered for a skill: each request is answered from the catalog that its caller sees. */
export function createServer(parts: McpParts, { exchangeOf, notifies }: Connection): McpServer {
  const { log } = parts.telemetry;
  const skills = new SkillsExtension({
    source: skillSource((context) => parts.registry.viewFor(exchangeOf(context).options.caller)),
    onWarning: (warning) => log.warn({ warning }, 'skill left out of an MCP answer'),
  });
  const mcp = new McpServer(
    { name: 'skillhost', version: packageVersion },
    {
      instructions: ERROR_GUIDE,
      capabilities: { resources: { listChanged: notifies } },
      extensions: [skills, tasksExtension(parts, exchangeOf)],
    },
  );
  const { server } = mcp;
  // Declared to the low-level server, or McpServer would install handlers of its own.
  server.registerCapabilities({ tools: { listChanged: notifies } });
  server.setRequestHandler('tools/list', ({ params }, context) =>
    listTools(parts, exchangeOf(context), params?.cursor),
  );
  server.setRequestHandler('tools/call', ({ params }, context) =>
    callTool(parts, { server, context, name: params.name, exchange: exchangeOf(context) }),
  );
  server.use('resources/read', (request, context, next) => {
    const uri = request.params?.uri;
    return isKeptFile(uri) ? readKeptFile(parts, exchangeOf(context), uri) : next(request, context);
  });
  for (const method of ['resources/read', 'skills/list', 'skills/get', 'tasks/get', 'tasks/cancel'])
    server.use(method, (request, context, next) => inProtocolTerms(log, () => next(request, context)));
  return mcp;
}
