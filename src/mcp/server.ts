import { McpServer, ProtocolError } from '@modelcontextprotocol/server';
import { SkillsExtension } from '@modelcontextprotocol/server/ext/skills';
import { Failure } from '../core/errors.ts';
import { packageVersion } from '../core/files.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { ERROR_GUIDE } from '../tools/selection.ts';
import { type McpServices, protocolError, type RequestLookup } from './request.ts';
import { isOutputFileUri, readOutputFile } from './results.ts';
import { skillSource } from './skills.ts';
import { tasksExtension } from './tasks.ts';
import { callTool, listTools } from './tools.ts';

interface ServerOptions {
  requestOf: RequestLookup;
  /** Whether the transport can notify the client of catalog changes. */
  listChanged: boolean;
}

/** Creates an SDK server. Skills are not registered with it: each request is served from the caller's catalog view. */
export function createServer(services: McpServices, { requestOf, listChanged }: ServerOptions): McpServer {
  const { log } = services.telemetry;
  const skills = new SkillsExtension({
    source: skillSource((context) => services.registry.viewFor(requestOf(context).options.caller)),
    onWarning: (warning) => log.warn({ warning }, 'skill omitted from an MCP response'),
  });
  const mcp = new McpServer(
    { name: 'skillhost', version: packageVersion },
    {
      instructions: ERROR_GUIDE,
      capabilities: { resources: { listChanged } },
      extensions: [skills, tasksExtension(services, requestOf)],
    },
  );
  const { server } = mcp;
  // Registered on the low-level server, because McpServer would install its own tool handlers.
  server.registerCapabilities({ tools: { listChanged } });
  server.setRequestHandler('tools/list', ({ params }, context) =>
    listTools(services, requestOf(context), params?.cursor),
  );
  server.setRequestHandler('tools/call', ({ params }, context) =>
    callTool(services, { server, context, name: params.name, request: requestOf(context) }),
  );
  server.use('resources/read', (request, context, next) => {
    const uri = request.params?.uri;
    return isOutputFileUri(uri) ? readOutputFile(services, requestOf(context), uri) : next(request, context);
  });
  for (const method of ['resources/read', 'skills/list', 'skills/get', 'tasks/get', 'tasks/cancel'])
    server.use(method, (request, context, next) => withProtocolErrors(log, () => next(request, context)));
  return mcp;
}

/** Converts errors to protocol errors. Otherwise the SDK sends the raw message, which can include host paths. */
async function withProtocolErrors<T>(log: Telemetry['log'], handler: () => T | Promise<T>): Promise<T> {
  try {
    return await handler();
  } catch (error) {
    if (error instanceof ProtocolError) throw error;
    const { body, detail } = Failure.from(error);
    if (detail) log.error({ detail }, 'MCP request failed');
    throw protocolError(body);
  }
}
