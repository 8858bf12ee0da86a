/** The `mcp` key of a manifest, and the skills that a server's recorded tools become. */
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { normalizeSchema } from '../../schema/normalize.ts';
import { headOf } from '../../schema/values.ts';
import type { Declaration } from '../../skill/declaration.ts';
import type { Value } from '../../skill/document.ts';
import { described, type Field, list, mapping, matching, raw } from '../../skill/fields.ts';
import type { SkillFiles } from '../../skill/folder.ts';
import { asId, withHashSuffix } from '../../skill/identity.ts';
import { type Manifest, manifestField } from '../../skill/manifest.ts';
import type { Implementation } from '../../skill/skill.ts';
import { MCP_SERVER_LIMITS } from './limits.ts';

/** What the server listed when it was imported. */
export const TOOLS_FILE = 'tools.json';

export type ServerAddress = { command: string[]; env: Record<string, string> } | { url: string };

export interface McpImplementation extends Implementation {
  readonly server: ServerAddress;
  /** The server's name for the tool. Undefined for the folder as a whole. */
  readonly tool?: string;
}

const argumentField = matching(/^[^\0]*$/, 'text');

const variablesField: Field<Record<string, string>> = {
  schema: { type: 'object', additionalProperties: argumentField.schema },
  read: (value) =>
    isJsonObject(value.json)
      ? Object.fromEntries(value.keys.map((name) => [name, argumentField.read(value.at(name)) ?? '']))
      : value.mustBe('a mapping of variable names to values'),
};

export const MCP_FIELDS = {
  mcp: described(
    'An MCP server. Each tool in tools.json becomes the skill ID_TOOL.',
    mapping({
      command: described('The program of a stdio server, and its arguments.', list(argumentField)),
      env: described('Environment variables for that program.', variablesField),
      url: described(
        'The endpoint of an HTTP server.',
        matching(/^(?:https?:\/\/|\$\{)\S+$/, 'an http or https URL'),
      ),
      tools: described(
        'By tool name: false leaves the tool out, and a mapping sets manifest keys for it.',
        raw({ type: 'object', additionalProperties: { type: ['object', 'boolean'] } }),
      ),
    }),
  ),
};

export type McpDeclaration = Declaration<typeof MCP_FIELDS> & { tool?: string };

export function parseServer({ manifest, root, tool }: McpDeclaration): McpImplementation | undefined {
  const { command = [], env = {}, url } = manifest.mcp!;
  // A stored copy of the folder has another name, so the ids of the tools cannot depend on it.
  if (!manifest.id)
    return root?.report('error', 'a folder with mcp needs an id, which begins the ids of its tools');
  if (command.length > 0 === (url !== undefined))
    return root?.at('mcp').report('error', 'mcp needs either a command or a url');
  return { server: url === undefined ? { command, env } : { url }, tool };
}

/** All tools run in one process, which these keys define. */
const SERVER_KEYS = [
  'id',
  'version',
  'permissions',
  'include',
  'dependencies',
  'memory',
  'isolation',
  'concurrency',
];

export function toolDeclarations(declaration: McpDeclaration, files: SkillFiles): McpDeclaration[] {
  const { id, mcp } = declaration.manifest;
  const tools = readTools(files);
  const names = tools.map((tool) => tool.at('name').text!);
  if (mcp!.tools && !isJsonObject(mcp!.tools.json)) mcp!.tools.mustBe('a mapping of tool names to settings');
  // With a misspelled name, a tool would be served without the restriction that its author intended.
  mcp!.tools?.checkKeys(names, 'error');
  return tools.flatMap((tool, index) => {
    const name = names[index]!;
    const settings = mcp!.tools?.at(name);
    if (settings?.json === false) return [];
    const own = isJsonObject(settings?.json) ? readSettings(settings) : {};
    if (settings && !settings.isAbsent && settings.json !== true && !isJsonObject(settings.json))
      settings.mustBe('false, or a mapping of manifest keys');
    const manifest = { ...toolManifest(declaration.manifest, tool), ...own, id: toolId(id!, name, names) };
    const reason = own.input_schema ? undefined : whyLeftOut(tool.json as JsonObject);
    if (reason === undefined) return [{ ...declaration, manifest, tool: name }];
    return tool.report('warning', `the tool ${headOf(name, 80)} is left out: ${reason}`) ?? [];
  });
}

/** Undefined if the recorded tool can be a skill. */
export function whyLeftOut({ inputSchema, execution }: JsonObject): string | undefined {
  if (isJsonObject(execution) && execution.taskSupport === 'required') return 'it runs only as an MCP task';
  const error = schemaError(inputSchema);
  return error && `its input schema is invalid: ${error}`;
}

function readTools(files: SkillFiles): Value[] {
  if (!files.contents.has(TOOLS_FILE))
    return files.problem('error', TOOLS_FILE, 'the file is missing; skillhost import mcp writes it') ?? [];
  const file = files.data(TOOLS_FILE);
  if (!Array.isArray(file?.json) || file.json.length > MCP_SERVER_LIMITS.tools)
    return file?.mustBe(`a list of at most ${MCP_SERVER_LIMITS.tools} tools`) ?? [];
  const seen = new Set<string>();
  return file.items.filter((tool) => {
    const name = tool.at('name').text;
    if (!name) return tool.at('name').mustBe("a tool's name");
    if (seen.has(name))
      return tool.report('warning', `the second tool named ${headOf(name, 80)} is left out`);
    return seen.add(name);
  });
}

function readSettings(settings: Value): Manifest {
  for (const key of settings.keys.filter((each) => SERVER_KEYS.includes(each)))
    settings.at(key).report('error', `${key} applies to the whole server, so it cannot be set for one tool`);
  return manifestField([]).read(settings) ?? {};
}

/** The folder's keys apply to every tool and override the server's hints, except those that describe one skill. */
function toolManifest(folder: Manifest, tool: Value): Manifest {
  const hint = (name: string): Json | undefined => tool.at('annotations', name).json;
  const title = tool.at('title').text ?? tool.at('annotations', 'title').text;
  const [input, output] = [tool.at('inputSchema'), tool.at('outputSchema')];
  return {
    read_only: hint('readOnlyHint') === true,
    idempotent: hint('idempotentHint') === true,
    concurrency: MCP_SERVER_LIMITS.concurrency,
    ...folder,
    name: title,
    description: tool.at('description').text?.trim() || title || tool.at('name').text,
    input_schema: input.isAbsent ? undefined : input,
    output_schema: output.isAbsent || schemaError(output.json) ? undefined : output,
    parameters: undefined,
    examples: undefined,
    parameter_examples: undefined,
  };
}

function schemaError(schema: Json = {}): string | undefined {
  return normalizeSchema(schema).findings.find(({ severity }) => severity === 'error')?.message;
}

function toolId(serverId: string, name: string, allNames: readonly string[]): string {
  const plain = (text: string): string => text.replace(/[^\w-]/gu, '_');
  const id = `${serverId}_${plain(name)}`;
  const collides =
    plain(name) !== name && allNames.some((other) => other !== name && plain(other) === plain(name));
  return (!collides && asId(id)) || withHashSuffix(id, name);
}

const RECORDED_KEYS = [
  'name',
  'title',
  'description',
  'inputSchema',
  'outputSchema',
  'annotations',
  'execution',
];

/** The parts of a listed tool that are recorded. Nothing else of it has any effect. */
export function recordOf(tool: JsonObject): JsonObject {
  return Object.fromEntries(RECORDED_KEYS.filter((key) => key in tool).map((key) => [key, tool[key]!]));
}
