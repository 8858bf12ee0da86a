import type { Skill } from '../../skill/definition.ts';
import type { SkillRule } from './file.ts';
import { matchesAny } from './patterns.ts';

/** Gives a skill that has no manifest what the rules for its id say. Of two rules, the later wins, key by key. */
export function applyRules(skill: Skill, rules: readonly SkillRule[]): Skill {
  if (/^skill\.ya?ml$/i.test(skill.source.manifest)) return skill;
  return rules.filter(({ match = [] }) => matchesAny(match, skill.id)).reduce(applyRule, skill);
}

function applyRule(skill: Skill, rule: SkillRule): Skill {
  return {
    ...skill,
    permissions: rule.permissions ?? skill.permissions,
    timeoutMs: rule.timeout ?? skill.timeoutMs,
    memoryBytes: rule.memory ?? skill.memoryBytes,
    dependencies: rule.dependencies ?? skill.dependencies,
    // A workflow file can say these for itself.
    ...(skill.source.guide !== undefined && {
      version: rule.version ?? skill.version,
      inputSchema: rule.input_schema ?? skill.inputSchema,
      outputSchema: rule.output_schema ?? skill.outputSchema,
    }),
  };
}
