import type { JsonObject } from '../core/json.ts';
import type { Skill } from '../skill/skill.ts';
import { RUN_PARAMETERS } from '../workspaces/config.ts';
import { objectSchema, stringSchema, type Tool } from './definitions.ts';

const workspace = stringSchema(
  'The workspace that an earlier result named. Omit it only to start a new, empty one.',
);
const path = stringSchema("The file's path, relative to the workspace.");
const count = (minimum: number, description: string): JsonObject => ({
  type: 'integer',
  minimum,
  description,
});

export const CALLING_SKILLS: string = [
  'Code can call skills as functions, so loop over calls or filter a large result there, and print only the answer.',
  'python: `from skillhost import skills`, then `skills.NAME(arg=1)`.',
  "js: `import { skills } from 'skillhost'`, then `await skills.NAME({arg: 1})`.",
  'bash: `skill NAME \'{"arg": 1}\'`.',
  "A call returns the skill's data. A failure throws a SkillError, which has a `code`.",
].join(' ');

/** The tools that are listed for a caller that may use workspaces. */
export const WORKSPACE_TOOLS = {
  run_code: {
    description: [
      'Run bash, Python or JavaScript in a workspace: a folder ($WORKSPACE) whose files last from call to call.',
      "Python variables, the shell's directory and background processes last too, unless a result says restarted.",
      'Only what the code prints is returned. Use relative paths, and $TMPDIR in place of /tmp.',
      'Expect no network, and no installing of packages.',
      CALLING_SKILLS,
    ].join(' '),
    inputSchema: objectSchema(
      {
        language: RUN_PARAMETERS.language,
        code: { type: 'string' },
        workspace,
        skills: {
          type: 'array',
          items: { type: 'string' },
          description:
            'Skills whose files the code needs. They stay in $SKILLS_DIR/<id>/. Calling a skill does not need this.',
        },
        timeout: { type: 'number', description: 'In seconds.' },
      },
      ['language', 'code'],
    ),
  },
  write_file: {
    description: 'Create or overwrite a text file in a workspace.',
    inputSchema: objectSchema({ path, content: { type: 'string' }, workspace }, ['path', 'content']),
  },
  edit_file: {
    description: 'Replace an exact string in a text file in a workspace.',
    inputSchema: objectSchema(
      {
        path,
        old_string: stringSchema(
          'The text to replace. It must occur exactly once, unless replace_all is set.',
        ),
        new_string: { type: 'string' },
        replace_all: { type: 'boolean' },
        workspace,
      },
      ['path', 'old_string', 'new_string'],
    ),
  },
  view_file: {
    description:
      "View a page of a text file, an image (PNG, JPEG, GIF or WebP) or a folder's files in a workspace. The path may start with $SKILLS_DIR/. Convert other files with run_code first.",
    inputSchema: objectSchema(
      {
        path,
        offset: count(0, 'The number of lines to skip. Use next_offset from the previous page.'),
        limit: count(1, 'The maximum number of lines.'),
        workspace,
      },
      ['path'],
    ),
  },
} satisfies Record<string, Omit<Tool, 'name'>>;

const text = { type: 'string' };
const TEXT_EDITOR = objectSchema(
  {
    command: { type: 'string', enum: ['view', 'create', 'str_replace', 'insert'] },
    path: text,
    view_range: { type: 'array', items: { type: 'integer' }, minItems: 2, maxItems: 2 },
    file_text: text,
    old_str: text,
    new_str: text,
    insert_line: { type: 'integer', minimum: 0 },
    insert_text: text,
  },
  ['command', 'path'],
);

/** The name that a `shell_call` item of OpenAI's is given. No skill or listed tool can have it. */
export const OPENAI_SHELL = 'openai.shell';

/** The arguments of tools that providers define themselves. Their calls are accepted, but they are never listed. */
export const NATIVE_TOOLS = {
  bash: { inputSchema: objectSchema({ command: text, restart: { type: 'boolean' } }) },
  str_replace_based_edit_tool: { inputSchema: TEXT_EDITOR },
  str_replace_editor: { inputSchema: TEXT_EDITOR },
  [OPENAI_SHELL]: {
    inputSchema: objectSchema(
      {
        commands: { type: 'array', items: text, maxItems: 100 },
        timeout_ms: { type: ['number', 'null'] },
        max_output_length: { type: ['integer', 'null'] },
      },
      ['commands'],
    ),
  },
} satisfies Record<string, Pick<Tool, 'inputSchema'>>;

/** Instructions are written for an agent that has the skill's folder, so they never say where that is. */
export function withFileLocation(instructions: string, { id }: Skill, runTool: string): string {
  return (
    `This skill's files are in $SKILLS_DIR/${id}/ (read-only) when you call ${runTool} with skills: ["${id}"]. ` +
    `Paths to them in the instructions below are relative to that folder. Write your own files to the workspace.\n\n` +
    instructions
  );
}
