import type { ListToolsResult, Tool as McpTool } from '@modelcontextprotocol/server';
import type { JsonObject } from '../core/json.ts';
import { forEachInSlices } from '../core/pace.ts';
import type { CatalogView } from '../registry/view.ts';
import type { Skill } from '../skill/definition.ts';
import { builtInNamed } from '../tools/built-ins.ts';
import { toolOf, type Tool } from '../tools/tool.ts';
import type { Exchange } from './exchange.ts';
import { MCP_LIMITS } from './limits.ts';
import { pageAfter } from './pages.ts';
import { advertisedInput, advertisedOutput } from './schemas.ts';
import type { McpParts } from './server.ts';

export async function listTools(
  { registry, toolbox }: McpParts,
  { options, choice }: Exchange,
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
