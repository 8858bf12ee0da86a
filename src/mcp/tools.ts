import {
  type CallToolResult,
  type ListToolsResult,
  type Tool as McpTool,
  MissingRequiredClientCapabilityError,
  type Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { declaresTasksExtension, TASKS_EXTENSION_ID } from '@modelcontextprotocol/server/ext/tasks';
import { mergeSecrets } from '../auth/call-secrets.ts';
import { type CatalogView, mayReturnJob } from '../catalog/view.ts';
import { Call, type CallOptions, CONTEXT_BYTES } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import { validTraceparent } from '../core/telemetry.ts';
import { forEachInSlices } from '../core/time-slice.ts';
import { partition, portableOutputSchema, portableSchema, withAnthropicNames } from '../llm/tool-schemas.ts';
import { mapSubschemas, memoizeBySchema, objectOf } from '../schema/keywords.ts';
import { memberOf } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { parseArguments } from '../tools/arguments.ts';
import { findBuiltIn, type Tool, toolOf } from '../tools/definitions.ts';
import { findSkill } from '../tools/toolbox.ts';
import { findWorkspaceTool } from '../tools/workspace-tools.ts';
import { checkParameterHeaders } from './headers.ts';
import { MCP_LIMITS } from './limits.ts';
import { type McpRequest, type McpServices, paginate, protocolError } from './request.ts';
import { toCallToolResult } from './results.ts';
import { taskOf } from './tasks.ts';

interface CallToolOptions {
  server: Server;
  context: ServerContext;
  name: string;
  request: McpRequest;
}

/** Handles `tools/call`. */
export async function callTool(
  services: McpServices,
  { server, context, name, request }: CallToolOptions,
): Promise<CallToolResult> {
  const { signal, _meta: meta } = context.mcpReq;
  const call = new Call({
    ...request.options,
    context: mergeContext(request, meta?.context),
    secrets: secretsOf(request, meta?.secrets),
    traceparent: validTraceparent(meta?.traceparent) ?? request.options.traceparent,
    onEvent: progressListener(context),
  });
  signal.throwIfAborted();
  // A cancellation is treated like a disconnect, so a skill with effects still runs to completion.
  signal.addEventListener('abort', () => call.clientDisconnected());
  const view = services.registry.viewFor(call.caller);
  const target = request.headers && findSkill(view, name, call);
  if (request.headers && target) {
    checkParameterHeaders(target.inputSchema, parseArguments(request.arguments)?.value, request.headers);
    // Without the Tasks extension or `get_result`, the client could never fetch the job's result.
    const { choice } = request;
    if (
      mayReturnJob(view, target) &&
      choice.results === false &&
      !choice.meta &&
      !declaresTasksExtension(context)
    )
      throw new MissingRequiredClientCapabilityError({
        requiredCapabilities: { extensions: { [TASKS_EXTENSION_ID]: {} } },
      });
  }
  const result = await services.toolbox.run({
    call,
    name,
    arguments: request.arguments,
    sharedKey: request.idempotencyKey,
  });

  const isBuiltIn =
    (findBuiltIn(view, name) ?? (services.workspaces && findWorkspaceTool(view, name))) !== undefined;
  if (
    result.kind === 'error' &&
    result.error.code === 'SKILL_NOT_FOUND' &&
    !isBuiltIn &&
    call.startedAt === undefined
  )
    throw protocolError(result.error);
  if (result.kind === 'job' && (result.job.id === call.id || !isBuiltIn) && declaresTasksExtension(context))
    return { resultType: 'task', ...taskOf(result.job) } as unknown as CallToolResult;
  const skill = result.kind === 'result' && !isBuiltIn ? result.skill : undefined;
  return server.projectCallToolResult(
    toCallToolResult(request, result),
    skill && outputSchemaOf(view, skill, request.choice),
  );
}

/** Handles `tools/list`. Built-in tools are on the first page. */
export async function listTools(
  { registry, toolbox }: McpServices,
  { options, choice }: McpRequest,
  cursor?: string,
): Promise<ListToolsResult> {
  const view = registry.viewFor(options.caller);
  const skills = choice.meta ? [] : toolbox.selector.availableSkills(view, choice.tag);
  const { page, nextCursor } = paginate(skills, cursor, MCP_LIMITS.toolsPerPage);
  const builtIns = cursor ? [] : toolbox.selector.builtIns(view, skills, choice);
  const tools: McpTool[] = [];
  await forEachInSlices(page, (skill) => tools.push(skillTool(view, skill, choice)));
  tools.push(...builtIns.map((tool) => builtInTool(view, tool, choice)));
  if (!cursor)
    tools.push(
      ...toolbox.selector
        .workspaceTools(view, options.caller, choice)
        .map((tool) => workspaceTool(view, tool, choice)),
    );
  return { tools, ...(nextCursor && { nextCursor }) };
}

/** The context from the header or the command line is trusted, so `_meta.context` cannot override its keys. */
function mergeContext({ options }: McpRequest, metaContext: unknown): JsonObject | undefined {
  if (metaContext === undefined) return options.context;
  if (isJsonObject(metaContext) && Buffer.byteLength(stringifyJson(metaContext)) <= CONTEXT_BYTES)
    return { ...metaContext, ...options.context };
  const message = `_meta.context must be an object of at most ${CONTEXT_BYTES} bytes.`;
  throw protocolError(new Failure('INVALID_PARAMS', message).body);
}

function secretsOf({ options }: McpRequest, metaSecrets: unknown): CallOptions['secrets'] {
  try {
    return mergeSecrets(metaSecrets, options.secrets);
  } catch (error) {
    throw protocolError(Failure.from(error).body);
  }
}

function progressListener({ mcpReq }: ServerContext): CallOptions['onEvent'] {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let last = -1;
  return (event) => {
    // The protocol requires progress to increase with each notification.
    if (event.type !== 'progress' || event.fraction <= last) return;
    last = event.fraction;
    const params = { progressToken, progress: event.fraction, total: 1, message: event.message };
    mcpReq.notify({ method: 'notifications/progress', params }).catch(() => undefined);
  };
}

type Choice = McpRequest['choice'];

function skillTool(view: CatalogView, skill: Skill, choice: Choice): McpTool {
  const { network, model, skills } = skill.permissions;
  const hasEffects = view.hasEffects(skill);
  const callsSkills = skills.length > 0 || skill.kind.delegates === true;
  const usesModel = model || skill.kind.needsModel === true;
  const outputSchema = outputSchemaOf(view, skill, choice);
  return {
    ...toMcpTool(toolOf(skill), choice),
    title: skill.name,
    ...(outputSchema && { outputSchema }),
    annotations: {
      readOnlyHint: !hasEffects,
      destructiveHint: hasEffects,
      idempotentHint: skill.idempotent || !hasEffects,
      openWorldHint: network === true || network.length > 0 || usesModel || callsSkills,
    },
  };
}

function builtInTool(view: CatalogView, tool: Tool, choice: Choice): McpTool {
  const invokes = findBuiltIn(view, tool.name) === 'invoke_skill';
  return { ...toMcpTool(tool, choice), annotations: { readOnlyHint: !invokes, openWorldHint: invokes } };
}

function workspaceTool(view: CatalogView, tool: Tool, choice: Choice): McpTool {
  const name = findWorkspaceTool(view, tool.name);
  return {
    ...toMcpTool(tool, choice),
    annotations: { readOnlyHint: name === 'view_file', openWorldHint: name === 'run_code' },
  };
}

function toMcpTool({ name, description, inputSchema }: Tool, { portable = true }: Choice): McpTool {
  const schema = portable ? clientInputSchema(inputSchema) : withoutExtensions(inputSchema);
  return { name, description, inputSchema: schema as McpTool['inputSchema'] };
}

/** Clients reject a result that does not match the output schema, such as a job id or a skill's instructions. */
function outputSchemaOf(
  view: CatalogView,
  skill: Skill,
  { structured = true }: Choice,
): JsonObject | undefined {
  const hasOtherResults =
    skill.implementation.outputSchemaIsAdvisory || mayReturnJob(view, skill) || skill.kind.runsScripts;
  return skill.outputSchema && structured && !hasOtherResults
    ? portableOutputSchema(skill.outputSchema)
    : undefined;
}

/** A client may pass its tools to any provider, so they must suit the strictest. */
const clientInputSchema = memoizeBySchema((schema) =>
  withAnthropicNames(withHeaderAnnotations(portableSchema(schema), schema)),
);

/** Copies the `x-mcp-header` annotations, which a portable schema omits, from the original. */
function withHeaderAnnotations(portable: JsonObject, original: JsonObject): JsonObject {
  const annotated = mapSubschemas(portable, (subschema, [keyword, name]) =>
    keyword === 'properties'
      ? withHeaderAnnotations(objectOf(subschema), objectOf(memberOf(original.properties, String(name))))
      : subschema,
  );
  const { 'x-mcp-header': header, type } = original;
  return header && type ? { ...annotated, type, 'x-mcp-header': header } : annotated;
}

/** Removes the `x-` keywords, except the one that MCP defines. */
function withoutExtensions(schema: Json): Json {
  if (!isJsonObject(schema)) return schema;
  const [standard] = partition(schema, (keyword) => !keyword.startsWith('x-') || keyword === 'x-mcp-header');
  return mapSubschemas(standard, (subschema, [keyword]) => {
    // Older clients do not accept boolean schemas for properties.
    if (keyword === 'properties' && typeof subschema === 'boolean') return subschema ? {} : { not: {} };
    return withoutExtensions(subschema);
  });
}
