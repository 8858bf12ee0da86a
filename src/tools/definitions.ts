import type { CatalogView } from '../catalog/view.ts';
import { type JsonObject, stringifyJson } from '../core/json.ts';
import { objectOf } from '../schema/keywords.ts';
import { memberOf } from '../schema/values.ts';
import type { Example, Skill } from '../skill/skill.ts';
import { FILE_PARAMETERS, fileParametersOf } from './arguments.ts';
import { TOOL_LIMITS } from './limits.ts';

/** A tool definition that is independent of any provider's format. */
export interface Tool {
  name: string;
  description: string;
  inputSchema: JsonObject;
  /** Replaces `inputSchema` in strict modes that cannot express it. */
  strictSchema?: JsonObject;
}

const toolCache = new WeakMap<Skill, Tool>();

export function toolOf(skill: Skill): Tool {
  let tool = toolCache.get(skill);
  if (!tool) {
    tool = { name: skill.id, description: descriptionOf(skill), inputSchema: parametersOf(skill) };
    toolCache.set(skill, tool);
  }
  return tool;
}

export const stringSchema = (description: string): JsonObject => ({ type: 'string', description });
export const objectSchema = (properties: JsonObject, required: string[] = []): JsonObject => ({
  type: 'object',
  properties,
  required,
});
const SKILL_ID = stringSchema('A skill id returned by list_skills or search_skills.');
const invokeSchema = (input: JsonObject): JsonObject =>
  objectSchema({ skill: SKILL_ID, input, ...FILE_PARAMETERS }, ['skill']);

/** The tools that the service itself implements. */
export const BUILT_INS = {
  list_skills: {
    description:
      'List the available skills, one page at a time. To find a skill for a task, use search_skills.',
    inputSchema: objectSchema({
      tag: stringSchema('List only skills with this tag.'),
      cursor: stringSchema('The next_cursor from the previous page.'),
    }),
  },
  search_skills: {
    description: 'Search for skills that match a task. If confident is false, probably no skill matches.',
    inputSchema: objectSchema(
      {
        query: stringSchema("The task, in the user's words."),
        limit: {
          type: 'integer',
          minimum: 1,
          maximum: 50,
          description: 'The maximum number of skills to return.',
        },
      },
      ['query'],
    ),
  },
  describe_skill: {
    description:
      "Get a skill's description, input schema, signature and examples. Call this before you first invoke the skill.",
    inputSchema: objectSchema({ skill: SKILL_ID }, ['skill']),
  },
  invoke_skill: {
    description:
      'Run a skill. The input must match the input_schema returned by describe_skill. To read an output file, run the skill get_result with the input {id: call_id, file: path}.',
    inputSchema: invokeSchema({
      type: 'object',
      additionalProperties: true,
      description: "The skill's arguments.",
    }),
    strictSchema: invokeSchema(stringSchema("The skill's arguments, as a JSON object encoded in a string.")),
  },
  get_result: {
    description:
      "Get the result of a job, the rest of a trimmed result, or a call's output file (text or an image).",
    inputSchema: objectSchema(
      {
        id: stringSchema('The id of the job or call.'),
        path: stringSchema('A JSON Pointer to one part of the result, such as /rows.'),
        file: stringSchema('The path of an output file to read instead of the result.'),
        offset: {
          type: 'integer',
          minimum: 0,
          description:
            'The number of items, keys or characters to skip. Use next_offset from the previous page.',
        },
      },
      ['id'],
    ),
  },
} satisfies Record<string, Omit<Tool, 'name'>>;

export type BuiltIn = keyof typeof BUILT_INS;

export const META_TOOLS: readonly BuiltIn[] = [
  'list_skills',
  'search_skills',
  'describe_skill',
  'invoke_skill',
];

export function builtInTool(view: CatalogView, builtIn: BuiltIn): Tool {
  return { name: builtInName(view, builtIn), ...BUILT_INS[builtIn] };
}

const skillIds = new WeakMap<readonly Skill[], Set<string>>();

/** Returns a built-in tool's name, with underscores appended until no skill has the same id. */
export function builtInName(view: CatalogView, name: string): string {
  let ids = skillIds.get(view.skills);
  if (!ids) skillIds.set(view.skills, (ids = new Set(view.skills.map(({ id }) => id))));
  return ids.has(name) ? builtInName(view, `${name}_`) : name;
}

/** The inverse of `builtInName`. */
export function findBuiltIn(view: CatalogView, name: string): BuiltIn | undefined {
  const base = name.endsWith('_') && name.length <= 64 ? name.replace(/_+$/, '') : name;
  return Object.hasOwn(BUILT_INS, base) && builtInName(view, base) === name ? (base as BuiltIn) : undefined;
}

function descriptionOf(skill: Skill): string {
  let description = skill.description.trim() || skill.name;
  for (const example of skill.examples) {
    const extended = `${description}\nExample: ${formatExample(example)}`;
    if (extended.length <= TOOL_LIMITS.descriptionChars) description = extended;
  }
  return description;
}

function formatExample(example: Example): string {
  if (typeof example === 'string') return example.trim();
  const { input, thought, output } = example;
  const result = output === undefined ? '' : ` returns ${stringifyJson(output)}`;
  return `${stringifyJson(input)}${result}${thought ? ` (${thought.trim()})` : ''}`;
}

function parametersOf(skill: Skill): JsonObject {
  const { inputSchema, parameterExamples } = skill;
  const declared = Object.entries(objectOf(inputSchema.properties)).map(([name, schema]) => {
    const examples = memberOf(parameterExamples, name);
    if (!Array.isArray(examples) || examples.length === 0) return [name, schema];
    const { description } = objectOf(schema);
    const prefix = typeof description === 'string' ? `${description.trim()} ` : '';
    const list = examples.map((example) => stringifyJson(example)).join(', ');
    return [name, { ...objectOf(schema), description: `${prefix}Examples: ${list}` }];
  });
  const properties = { ...(Object.fromEntries(declared) as JsonObject), ...fileParametersOf(skill) };
  if (Object.keys(properties).length > 0) return { ...inputSchema, type: 'object', properties };
  // A schema that declares no properties accepts any. Say so explicitly, or strict modes would forbid them all.
  const acceptsAny = !['properties', 'additionalProperties', '$ref', 'allOf', 'anyOf', 'oneOf'].some(
    (key) => key in inputSchema,
  );
  return { ...inputSchema, type: 'object', ...(acceptsAny && { additionalProperties: true }) };
}
