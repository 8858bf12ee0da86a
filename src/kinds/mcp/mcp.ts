import type { Call } from '../../core/call.ts';
import { type EffectOutcome, Failure } from '../../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import type { CallFile } from '../../core/outcome.ts';
import type { ServerReply, ServerRequest } from '../../guest/mcp-client.ts';
import { trimResult } from '../../llm/trim.ts';
import { CALL_LIMITS, TEXT_LIMITS } from '../../sandbox/limits.ts';
import { maskText, secretMask } from '../../sandbox/secrets.ts';
import { shorten } from '../../schema/values.ts';
import { hasWriteGrants, type Skill } from '../../skill/skill.ts';
import type { KindServices, Runner, RunResult, SkillKind } from '../kind.ts';
import {
  MCP_FIELDS,
  type McpDeclaration,
  type McpImplementation,
  parseServer,
  recordOf,
  toolDeclarations,
} from './definition.ts';
import { MCP_SERVER_LIMITS } from './limits.ts';
import { Sessions, type SessionServices } from './sessions.ts';

/** The tools of an MCP server, as they were recorded when it was imported. */
export const mcpKind: SkillKind<McpImplementation> = {
  name: 'mcp',
  fields: MCP_FIELDS,
  detect: ({ manifest, root }: McpDeclaration) => manifest.mcp && { label: 'mcp', at: root?.at('mcp') },
  parse: parseServer,
  members: toolDeclarations,
  hasEffects: (skill) => !skill.readOnly || hasWriteGrants(skill),
  defaultTimeoutMs: () => MCP_SERVER_LIMITS.timeoutMs,
  createRunner,
};

export function isMcpSkill(skill: Skill): skill is Skill<McpImplementation> {
  return skill.kind === mcpKind;
}

/** Asks the server which tools it has now, in a session of its own. */
export async function listTools(
  skill: Skill<McpImplementation>,
  call: Call,
  services: SessionServices,
): Promise<JsonObject[]> {
  call.setTimeout(skill.timeoutMs ?? MCP_SERVER_LIMITS.timeoutMs);
  const reply = await new Sessions(services)
    .request({ call, skill: { ...skill, isolation: 'fresh' } }, { method: 'tools/list' })
    .finally(() => call.finish());
  if ('error' in reply)
    throw new Failure('UNAVAILABLE', `The MCP server did not list its tools: ${reply.error.message}`);
  return (reply.result.tools as JsonObject[]).map(recordOf);
}

function createRunner(services: KindServices): Runner<McpImplementation> {
  const sessions = new Sessions(services);
  return async (run) => {
    const { call, skill, input } = run;
    const { tool, server } = skill.implementation;
    const request: ServerRequest = { method: 'tools/call', name: tool!, arguments: input };
    // Over HTTP, the schema says which arguments are also sent as headers.
    if ('url' in server) request.inputSchema = skill.inputSchema;
    const settle = await call.effects?.recorder()?.({ skill: skill.id });
    let reply: ServerReply;
    try {
      reply = await sessions.request(run, request);
    } catch (thrown) {
      const neverRan = Failure.from(thrown).origin === 'load';
      settle?.(neverRan ? undefined : 'unknown');
      throw thrown;
    }
    if ('result' in reply && reply.result.isError !== true) {
      settle?.('succeeded');
      return resultOf(reply.result);
    }
    const { code, outcome, text } = errorOf(reply);
    settle?.(outcome);
    const masked = secretMask(skill, services.env)(maskText(text, call.maskedValues));
    throw new Failure(code, shorten(masked, TEXT_LIMITS.messageLength) || 'The tool reported an error.');
  };
}

/** JSON-RPC's errors for a request that was not understood. */
const REFUSALS = new Map([
  [-32600, 'EXEC_FAILED'],
  [-32601, 'EXEC_FAILED'],
  [-32602, 'INVALID_PARAMS'],
]);
/** How the official SDKs report arguments that they rejected before the tool ran. */
const REJECTED_INPUT = /^(?:MCP error -32602: )?Input validation error/;
/** Some versions report a result that they rejected with the same code, although the tool has run. */
const REJECTED_OUTPUT = /output (?:validation|schema)|structured content/i;

/** The SDKs report any exception in a tool with `isError`, so that does not show that nothing has changed. */
function errorOf(reply: ServerReply): { code: string; outcome: EffectOutcome; text: string } {
  const texts = 'error' in reply ? [reply.error.message] : blocksOf(reply.result).map(({ text }) => text);
  const text = texts.filter((each) => typeof each === 'string').join('\n');
  const refusal =
    'error' in reply && !REJECTED_OUTPUT.test(text)
      ? REFUSALS.get(reply.error.code)
      : REJECTED_INPUT.test(text)
        ? 'INVALID_PARAMS'
        : undefined;
  return { code: refusal ?? 'EXEC_FAILED', outcome: refusal ? 'refused' : 'unknown', text };
}

/** Binary content also becomes output files, so that a model is shown an image instead of its base64. */
async function resultOf(result: JsonObject): Promise<RunResult> {
  const content = blocksOf(result);
  const data = result.structuredContent ?? { content };
  if (!content.some(base64Of)) return { data };
  const { default: mime } = await import('mime');
  const outputFiles: CallFile[] = [];
  const withoutBytes = content.map((block): Json => {
    const base64 = base64Of(block);
    if (!base64) return block;
    const { type, mimeType = null, uri } = { ...block, ...(isJsonObject(block.resource) && block.resource) };
    const described = { type: type!, mimeType, ...(uri !== undefined && { uri }) };
    if (outputFiles.length === CALL_LIMITS.outputFiles) return described;
    const extension = (typeof mimeType === 'string' && mime.getExtension(mimeType)) || 'bin';
    const file = `inline/${outputFiles.length + 1}.${extension}`;
    outputFiles.push({ path: file, content: Buffer.from(base64, 'base64') });
    return { ...described, file };
  });
  const summary = { content: withoutBytes };
  return { data, summary: trimResult(summary) ?? summary, outputFiles };
}

function blocksOf({ content }: JsonObject): JsonObject[] {
  return Array.isArray(content) ? content.filter(isJsonObject) : [];
}

function base64Of({ data, resource }: JsonObject): string | undefined {
  const value = isJsonObject(resource) ? resource.blob : data;
  return typeof value === 'string' ? value : undefined;
}
