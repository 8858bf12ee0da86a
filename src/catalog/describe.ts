import { publicFiles, type Skill } from '../skill/skill.ts';
import type { CatalogView } from './view.ts';

/** The public description of a skill. It omits the config, and the paths and hosts in the grants. */
export function describeSkill(view: CatalogView, skill: Skill): Record<string, unknown> {
  const { kind, permissions, retry } = skill;
  return {
    id: skill.id,
    name: skill.name,
    version: skill.version,
    digest: skill.digest,
    ...view.statusOf(skill),
    kind: kind.name,
    summary: skill.summary,
    description: skill.description,
    tags: skill.tags,
    input_schema: skill.inputSchema,
    output_schema: skill.outputSchema,
    examples: skill.examples,
    parameter_examples: skill.parameterExamples,
    routing_keywords: skill.routingKeywords,
    negative_keywords: skill.negativeKeywords,
    example_requests: skill.exampleRequests,
    instructions: skill.source.skillMdBody,
    files: skill.source.skillMdBody === undefined ? undefined : publicFiles(skill),
    ...kind.describe?.(skill),
    timeout_ms: view.timeoutMs(skill),
    mode: skill.mode,
    allow_parallel: skill.allowParallel,
    concurrency: skill.concurrency,
    isolation: skill.isolation,
    idempotent: skill.idempotent,
    read_only: skill.readOnly,
    has_effects: view.hasEffects(skill),
    may_need_approval: view.mayNeedApproval(skill),
    retry: retry && { attempts: retry.attempts, backoff_ms: retry.backoffMs },
    dependencies: skill.dependencies,
    permissions: {
      read: permissions.read.length > 0,
      write: permissions.write.length > 0,
      network: permissions.network === true || permissions.network.length > 0,
      model: permissions.model,
      browser: permissions.browser,
    },
  };
}

export const LIST_LIMIT = { default: 100, most: 1000 } as const;

export interface SkillPage {
  skills: { id: string; version: string; summary: string; tags: readonly string[] }[];
  next_cursor: string | null;
}

/** Returns one page of the catalog. The cursor is the last id, so it stays valid after a reload. */
export function listSkills(
  view: Pick<CatalogView, 'skills'>,
  page: { tag?: string; search?: string; limit?: number; cursor?: string },
): SkillPage {
  const { tag, limit = LIST_LIMIT.default, cursor = '' } = page;
  const words = page.search?.toLowerCase().match(/\S+/g) ?? [];
  const hasWords = ({ id, summary, tags }: Skill): boolean =>
    words.every((word) => [id, summary, ...tags].some((text) => text.toLowerCase().includes(word)));
  const remaining = view.skills.filter(
    (skill) => skill.id > cursor && (!tag || skill.tags.includes(tag)) && hasWords(skill),
  );
  const skills = remaining
    .slice(0, limit)
    .map(({ id, version, summary, tags }) => ({ id, version, summary, tags }));
  return { skills, next_cursor: remaining.length > limit ? (skills.at(-1)?.id ?? null) : null };
}
