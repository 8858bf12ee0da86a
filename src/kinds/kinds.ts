import { codeKind } from './code/code.ts';
import { httpKind } from './http/http.ts';
import type { KindServices, Runner, SkillKind } from './kind.ts';
import { mcpKind } from './mcp/mcp.ts';
import { modelKind } from './model/model.ts';
import { scriptKind } from './script/script.ts';
import { workflowKind } from './workflow/workflow.ts';

/** Every kind of skill. If several fallback kinds match a folder, the first one is used. */
export const SKILL_KINDS: readonly SkillKind[] = [
  workflowKind,
  codeKind,
  httpKind,
  mcpKind,
  modelKind,
  scriptKind,
];

/** Creates one runner per kind, and returns a runner that dispatches on the skill's kind. */
export function createRunner(kinds: readonly SkillKind[], services: KindServices): Runner {
  const runners = new Map(kinds.map((kind) => [kind.name, kind.createRunner(services)]));
  return (run) => runners.get(run.skill.kind.name)!(run);
}
