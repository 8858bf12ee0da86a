import type { CatalogView } from '../catalog/view.ts';
import { type JsonObject, stringifyJson } from '../core/json.ts';
import { objectOf } from '../schema/keywords.ts';
import { memberOf } from '../schema/values.ts';
import type { Example, Skill } from '../skill/skill.ts';
import { FILE_PARAMETERS, fileParametersOf } from './arguments.ts';
import { TOOL_LIMITS } from './limits.ts';

/** What a model is told about something that it may call, in no provider's format. */
export interface Tool {
  name: string;
  description: string;
  inputSchema: JsonObject;
  /** Stands in for `inputSchema` where a strict mode cannot say what that does. */
  strictSchema?: JsonObject;
}

const tools = new WeakMap<Skill, Tool>();

export function toolOf(skill: Skill): Tool {
  let tool = tools.get(skill);
  if (!tool) {
    tool = { name: skill.id, description: descriptionOf(skill), inputSchema: parametersOf(skill) };
    tools.set(skill, tool);
  }
  return tool;
}

function descriptionOf(skill: Skill): string {
  let description = skill.description.trim() || skill.name;
  for (const example of skill.examples) {
    const longer = `${description}\nExample: ${exampleText(example)}`;
    if (longer.length <= TOOL_LIMITS.descriptionChars) description = longer;
  }
  return description;
}

function exampleText(example: Example): string {
  if (typeof example === 'string') return example.trim();
  const { input, thought, output } = example;
  const result = output === undefined ? '' : ` gives ${stringifyJson(output)}`;
  return `${stringifyJson(input)}${result}${thought ? ` (${thought.trim()})` : ''}`;
}

function parametersOf(skill: Skill): JsonObject {
  const { inputSchema, parameterExamples } = skill;
  const declared = Object.entries(objectOf(inputSchema.properties)).map(([name, schema]) => {
    const examples = memberOf(parameterExamples, name);
    if (!Array.isArray(examples) || examples.length === 0) return [name, schema];
    const { description } = objectOf(schema);
    const before = typeof description === 'string' ? `${description.trim()} ` : '';
    const written = examples.map((example) => stringifyJson(example)).join(', ');
    return [name, { ...objectOf(schema), description: `${before}Examples: ${written}` }];
  });
  const properties = { ...(Object.fromEntries(declared) as JsonObject), ...fileParametersOf(skill) };
  if (Object.keys(properties).length > 0) return { ...inputSchema, type: 'object', properties };
  // With no list of properties at all, a skill takes any; strict modes must not close it.
  const takesAny = !['properties', 'additionalProperties', '$ref', 'allOf', 'anyOf', 'oneOf'].some(
    (key) => key in inputSchema,
  );
  return { ...inputSchema, type: 'object', ...(takesAny && { additionalProperties: true }) };
}

const text = (description: string): JsonObject => ({ type: 'string', description });
const object = (properties: JsonObject, required: string[] = []): JsonObject => ({
  type: 'object',
  properties,
  required,
});

const skill = text('The id of a skill, as list_skills or search_skills gave it.');
const invokeSchema = (input: JsonObject): JsonObject =>
  object({ skill, input, ...FILE_PARAMETERS }, ['skill']);

/** The tools that are no skills. */
export const BUILT_INS = {
  list_skills: {
    description: 'List the available skills, a page at a time. To find one for a task, use search_skills.',
    inputSchema: object({
      tag: text('Only skills with this tag.'),
      cursor: text('The next_cursor of the last page.'),
    }),
  },
  search_skills: {
    description: 'Find the skills that fit a task. If confident is false, probably none does.',
    inputSchema: object(
      {
        query: text("The task, in the user's words."),
        limit: { type: 'integer', minimum: 1, maximum: 50, description: 'How many skills to return.' },
      },
      ['query'],
    ),
  },
  describe_skill: {
    description: "Read a skill's description, input schema and examples. Do this before you first invoke it.",
    inputSchema: object({ skill }, ['skill']),
  },
  invoke_skill: {
    description: 'Run a skill, with an input that fits the input_schema from describe_skill.',
    inputSchema: invokeSchema({
      type: 'object',
      additionalProperties: true,
      description: "The skill's arguments.",
    }),
    strictSchema: invokeSchema(text("The skill's arguments, as the text of a JSON object.")),
  },
  get_result: {
    description:
      'Fetch the result of a job, more of a result that was trimmed, or a text file that a call kept.',
    inputSchema: object(
      {
        id: text('The id of the job or call.'),
        path: text('A JSON Pointer to one part of the result, such as /rows.'),
        file: text('The path of a kept file to read, in place of the result.'),
        offset: {
          type: 'integer',
          minimum: 0,
          description: 'Items, keys or characters to skip: next_offset.',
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
  return { name: nameOf(view, builtIn), ...BUILT_INS[builtIn] };
}

/** A skill keeps its id, so a built-in tool of the same name gains an underscore. */
export function nameOf(view: CatalogView, name: string): string {
  return view.skills.some(({ id }) => id === name) ? nameOf(view, `${name}_`) : name;
}

export function builtInNamed(view: CatalogView, name: string): BuiltIn | undefined {
  const base = name.endsWith('_') && name.length <= 64 ? name.replace(/_+$/, '') : name;
  return Object.hasOwn(BUILT_INS, base) && nameOf(view, base) === name ? (base as BuiltIn) : undefined;
}
