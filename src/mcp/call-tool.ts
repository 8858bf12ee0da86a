import {
  MissingRequiredClientCapabilityError,
  type CallToolResult,
  type Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { declaresTasksExtension, TASKS_EXTENSION_ID } from '@modelcontextprotocol/server/ext/tasks';
import { Call, CONTEXT_BYTES, type CallOptions } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, stringifyJson, type JsonObject } from '../core/json.ts';
import { validTraceparent } from '../telemetry/tracing.ts';
import { builtInNamed } from '../tools/built-ins.ts';
import { readArguments } from '../tools/split-arguments.ts';
import { findSkill } from '../tools/toolbox.ts';
import { protocolError } from './errors.ts';
import type { Exchange } from './exchange.ts';
import { checkParameterHeaders } from './headers.ts';
import { outputSchemaOf } from './list-tools.ts';
import type { McpParts } from './server.ts';
import { taskOf } from './tasks.ts';
import { toolResult } from './tool-result.ts';

export interface ToolCall {
  server: Server;
  context: ServerContext;
  name: string;
  exchange: Exchange;
}

export async function callTool(
  parts: McpParts,
  { server, context, name, exchange }: ToolCall,
): Promise<CallToolResult> {
  const { signal, _meta: meta } = context.mcpReq;
  const traceparent = validTraceparent(meta?.traceparent) ?? exchange.options.traceparent;
  const call = new Call({
    ...exchange.options,
    context: contextOf(exchange, meta?.context),
    traceparent,
    sink: progressSink(context),
  });
  signal.throwIfAborted();
  // The client will not read the result, so a skill with effects is left to finish, as when a client leaves.
  signal.addEventListener('abort', () => call.abandon());
  const view = parts.registry.viewFor(call.caller);
  const target = exchange.headers && findSkill(view, name, call);
  if (exchange.headers && target) {
    checkParameterHeaders(target.inputSchema, readArguments(exchange.arguments)?.value, exchange.headers);
    // Without a task or `get_result`, the job would run and its result never reach the client.
    const { choice } = exchange;
    if (
      target.mode === 'async' &&
      choice.results === false &&
      !choice.meta &&
      !declaresTasksExtension(context)
    )
      throw new MissingRequiredClientCapabilityError({
        requiredCapabilities: { extensions: { [TASKS_EXTENSION_ID]: {} } },
      });
  }
  const answer = await parts.toolbox.run({ call, name, arguments: exchange.arguments });

  const isBuiltIn = builtInNamed(view, name) !== undefined;
  if (
    answer.kind === 'error' &&
    answer.error.code === 'SKILL_NOT_FOUND' &&
    !isBuiltIn &&
    call.startedAt === undefined
  )
    throw protocolError(answer.error);
  if (answer.kind === 'job' && answer.job.id === call.id && declaresTasksExtension(context))
    return { resultType: 'task', ...taskOf(answer.job) } as unknown as CallToolResult;
  const skill = answer.kind === 'result' && !isBuiltIn ? answer.skill : undefined;
  return server.projectCallToolResult(
    await toolResult(parts, exchange, answer),
    skill && outputSchemaOf(skill),
  );
}

/** A gateway sets the header, and an operator the flag, so nothing in the message may overrule them. */
function contextOf({ options }: Exchange, sent: unknown): JsonObject | undefined {
  if (sent === undefined) return options.context;
  if (isJsonObject(sent) && Buffer.byteLength(stringifyJson(sent)) <= CONTEXT_BYTES)
    return { ...sent, ...options.context };
  const message = `_meta.context must be an object of at most ${CONTEXT_BYTES} bytes.`;
  throw protocolError(new Failure('INVALID_PARAMS', message).body);
}

function progressSink({ mcpReq }: ServerContext): CallOptions['sink'] {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let last = -1;
  return (event) => {
    // The protocol wants progress to rise with each notification.
    if (event.type !== 'progress' || event.fraction <= last) return;
    last = event.fraction;
    const params = { progressToken, progress: event.fraction, total: 1, message: event.message };
    mcpReq.notify({ method: 'notifications/progress', params }).catch(() => undefined);
  };
}
