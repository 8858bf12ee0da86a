import {
  type CallToolResult,
  type ListToolsResult,
  MissingRequiredClientCapabilityError,
  type Server,
  type ServerContext,
  type Tool as McpTool,
} from '@modelcontextprotocol/server';
import { declaresTasksExtension, TASKS_EXTENSION_ID } from '@modelcontextprotocol/server/ext/tasks';
import type { CatalogView } from '../catalog/view.ts';
import { Call, type CallOptions, CONTEXT_BYTES } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import { validTraceparent } from '../core/telemetry.ts';
import { forEachInSlices } from '../core/time-slice.ts';
import { inlineSchema, partition } from '../llm/tool-schemas.ts';
import { mapSubschemas, memoizeBySchema, objectOf } from '../schema/keywords.ts';
import { type Branch, Shape } from '../schema/shape.ts';
import { TYPES } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { readArguments } from '../tools/arguments.ts';
import { builtInNamed, type Tool, toolOf } from '../tools/definitions.ts';
import { findSkill } from '../tools/toolbox.ts';
import { checkParameterHeaders } from './headers.ts';
import { MCP_LIMITS } from './limits.ts';
import { type McpRequest, pageAfter, protocolError } from './request.ts';
import { toolResult } from './results.ts';
import type { McpParts } from './server.ts';
import { taskOf } from './tasks.ts';

export async function listTools(
  { registry, toolbox }: McpParts,
  { options, choice }: McpRequest,
  cursor?: string,
): Promise<ListToolsResult> {
  const view = registry.viewFor(options.caller);
  const skills = choice.meta ? [] : toolbox.offer.skills(view, choice.tag);
  const { page, nextCursor } = pageAfter(skills, cursor, MCP_LIMITS.toolsPerPage);
  const builtIns = cursor ? [] : toolbox.offer.builtIns(view, skills, choice);
  const tools: McpTool[] = [];
  await forEachInSlices(page, (skill) => tools.push(skillTool(view, skill)));
  tools.push(...builtIns.map((tool) => builtInTool(view, tool)));
  return { tools, ...(nextCursor && { nextCursor }) };
}

/** A client refuses a result that has no structured content if the tool has an output schema, and a job has none. */
export function outputSchemaOf(skill: Skill): JsonObject | undefined {
  const mayAnswerOtherwise = skill.mode === 'async' || skill.implementation.kind === 'script';
  return skill.outputSchema && !mayAnswerOtherwise ? advertisedOutput(skill.outputSchema) : undefined;
}

function skillTool(view: CatalogView, skill: Skill): McpTool {
  const { network, model, skills } = skill.permissions;
  const hasEffects = view.hasEffects(skill);
  const composes = skills.length > 0 || skill.implementation.kind === 'workflow';
  const usesModel = model || skill.implementation.kind === 'model';
  const outputSchema = outputSchemaOf(skill);
  return {
    ...declared(toolOf(skill)),
    title: skill.name,
    ...(outputSchema && { outputSchema }),
    annotations: {
      readOnlyHint: !hasEffects,
      destructiveHint: hasEffects,
      idempotentHint: skill.idempotent || !hasEffects,
      openWorldHint: network === true || network.length > 0 || usesModel || composes,
    },
  };
}

function builtInTool(view: CatalogView, tool: Tool): McpTool {
  const invokes = builtInNamed(view, tool.name) === 'invoke_skill';
  return { ...declared(tool), annotations: { readOnlyHint: !invokes, openWorldHint: invokes } };
}

function declared({ name, description, inputSchema }: Tool): McpTool {
  return { name, description, inputSchema: advertisedInput(inputSchema) as McpTool['inputSchema'] };
}

export interface ToolCall {
  server: Server;
  context: ServerContext;
  name: string;
  exchange: McpRequest;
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
    onEvent: progressSink(context),
  });
  signal.throwIfAborted();
  // The client will not read the result, so a skill with effects is left to finish, as when a client leaves.
  signal.addEventListener('abort', () => call.clientDisconnected());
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
function contextOf({ options }: McpRequest, sent: unknown): JsonObject | undefined {
  if (sent === undefined) return options.context;
  if (isJsonObject(sent) && Buffer.byteLength(stringifyJson(sent)) <= CONTEXT_BYTES)
    return { ...sent, ...options.context };
  const message = `_meta.context must be an object of at most ${CONTEXT_BYTES} bytes.`;
  throw protocolError(new Failure('INVALID_PARAMS', message).body);
}

function progressSink({ mcpReq }: ServerContext): CallOptions['onEvent'] {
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

/** As written, less the `x-` keys that are not the protocol's own. */
export const advertisedInput = memoizeBySchema((schema) =>
  objectOf(keep(schema, (keyword) => !keyword.startsWith('x-') || keyword === 'x-mcp-header')),
);

/**
 * Clients check results against this themselves, with one validator for each `$id`, and often by draft-07 and in
 * doubles. What they could refuse although it is valid is left out.
 */
export const advertisedOutput = memoizeBySchema((schema) => {
  const { branches } = new Shape(schema);
  // Unless the root says so, a 2025 client gets even an object wrapped in `{result}`.
  const isObject = branches.length > 0 && branches.every(describesObject);
  return { ...objectOf(keep(inlineSchema(schema), isCheckedAlike)), ...(isObject && { type: 'object' }) };
});

function describesObject({ types, properties }: Branch): boolean {
  return types.length === TYPES.length ? properties.size > 0 : types.every((type) => type === 'object');
}

function isCheckedAlike(keyword: string, value: Json, parent: JsonObject): boolean {
  if (keyword === 'items') return parent.prefixItems === undefined;
  if (keyword === 'multipleOf') return Number.isInteger(value);
  if (keyword === 'format') return value !== 'url';
  return keyword !== 'pattern' || isUnicodePattern(value as string);
}

function keep(schema: Json, test: (keyword: string, value: Json, parent: JsonObject) => boolean): Json {
  if (!isJsonObject(schema)) return schema;
  const [kept] = partition(schema, (keyword, value) => test(keyword, value, schema));
  return mapSubschemas(kept, (inner, [keyword]) => {
    // Older clients take only objects as the schemas of properties.
    if (keyword === 'properties' && typeof inner === 'boolean') return inner ? {} : { not: {} };
    return keep(inner, test);
  });
}

function isUnicodePattern(source: string): boolean {
  try {
    return new RegExp(source, 'u').unicode;
  } catch {
    return false;
  }
}
