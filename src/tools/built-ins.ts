import type { JsonObject } from '../core/json.ts';
import type { CatalogView } from '../registry/view.ts';
import { FILE_PARAMETERS } from './file-parameters.ts';
import type { Tool } from './tool.ts';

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
