import type { JsonObject } from '../core/json.ts';
import type { Skill } from './definition.ts';

/** What an Agent Skill with no handler takes. */
export const SCRIPT_INPUT_SCHEMA: JsonObject = {
  type: 'object',
  properties: {
    script: {
      type: 'string',
      description:
        "A script of the skill to run, such as scripts/convert.py. Leave it out to get the skill's instructions and files: do that first.",
    },
    args: {
      type: 'array',
      items: { type: 'string' },
      description: "The script's arguments, one item each. No shell reads them.",
    },
    stdin: { type: 'string', description: "The script's standard input." },
  },
};

/** The files of a SKILL.md skill that callers may read. Other skills have none. */
export function publicFiles(skill: Skill): string[] {
  if (skill.source.guide === undefined) return [];
  return skill.source.files.filter((path) => !/(?:^|\/)(?:\.|config\.json$|exec\.[^/]*$)/i.test(path));
}
