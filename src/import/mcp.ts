import { existsSync, readFileSync } from 'node:fs';
import { isAbsolute, join, resolve } from 'node:path';
import { toolDifferences } from '../checks/mcp-tools.ts';
import { Call, LOCAL_CALLER, type Secrets } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isWithin } from '../core/files.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson, tryParseJson } from '../core/json.ts';
import { TOOLS_FILE, whyLeftOut } from '../kinds/mcp/definition.ts';
import { isMcpSkill, listTools } from '../kinds/mcp/mcp.ts';
import { objectOf } from '../schema/keywords.ts';
import { DEFINING_FILES, HANDLER_FILES, VALIDATOR_FILES } from '../skill/folder.ts';
import { asId } from '../skill/identity.ts';
import { toServerProgram } from './mcp-command.ts';
import type { Files } from './sources.ts';
import { type CodeOptions, type ImportServices, permissionsOf, withTrialSkill } from './trial.ts';
import { type ImportResult, type Schemas, withEdits, writeFolders, type WriteOptions } from './write.ts';

export interface McpImportOptions extends CodeOptions, Pick<WriteOptions, 'out' | 'force' | 'dryRun'> {
  name: string;
  /** Either this or `command`. */
  url?: string;
  command: readonly string[];
  /** For `url`, as in a grant's `headers`. */
  headers: Record<string, string>;
  /** The per-call secrets in those headers, to list the tools with. */
  secrets?: Secrets;
}

interface Server {
  manifest: JsonObject;
  files: Files;
  notes: string[];
}

/** Starts the server or connects to it, records its tools, and writes its folder. */
export async function importMcp(
  options: McpImportOptions,
  services: ImportServices,
): Promise<ImportResult[]> {
  const { name: id, url, out } = options;
  if (!asId(id)) throw new Failure('INVALID_PARAMS', 'The name must be 1 to 64 letters, digits, _ or -.');
  if (options.command.length > 0 === (url !== undefined))
    throw new Failure('INVALID_PARAMS', 'Give either --url, or the command of the server after --.');
  const { manifest, files, notes } =
    url === undefined ? await stdioServer(options, services) : httpServer(url, options);

  // The server may need a grant that its author added after the last import.
  const edited = withEdits({ id, manifest }, out);
  const trial = { ...edited, id, mcp: { ...objectOf(edited.mcp), tools: {} } };
  const tools = await withTrialSkill(
    { manifest: trial, files: { ...files, [TOOLS_FILE]: '[]' } },
    services,
    (skill) => {
      if (!isMcpSkill(skill)) throw new Error('The folder is not an MCP server.');
      return listTools(skill, new Call({ caller: LOCAL_CALLER, secrets: options.secrets }), services);
    },
  );
  if (tools.length === 0) return [{ id, status: 'skipped', details: ['The server has no tools.'] }];

  const recordFile = join(out, id, TOOLS_FILE);
  const recorded = existsSync(recordFile) ? toolsIn(readFileSync(recordFile)) : [];
  const [result] = await writeFolders(
    [{ id, manifest, files: { ...files, [TOOLS_FILE]: `${stringifyJson(tools, 2)}\n` } }],
    {
      ...options,
      source: `mcp ${id}`,
      schemasOf: (_manifest, read) => schemasOf(toolsIn(read(TOOLS_FILE))),
    },
  );
  const changes =
    result!.status === 'created'
      ? [`tools: ${tools.map(({ name }) => name as string).join(', ')}`]
      : toolDifferences(recorded, tools).map(({ message }) => message);
  const leftOut = tools.flatMap((tool) => {
    const reason = whyLeftOut(tool);
    return reason ? `The tool ${tool.name as string} is left out: ${reason}.` : [];
  });
  return [{ ...result!, details: [...result!.details, ...changes, ...leftOut], notes }];
}

const RESERVED_FILES = [...DEFINING_FILES, ...HANDLER_FILES, ...VALIDATOR_FILES, TOOLS_FILE];

async function stdioServer(options: McpImportOptions, services: ImportServices): Promise<Server> {
  if (Object.keys(options.headers).length > 0)
    throw new Failure(
      'INVALID_PARAMS',
      '--header is for --url. Give a credential to a program with --env NAME.',
    );
  // The server will run in another folder.
  const paths = [...(options.read ?? []), ...(options.write ?? [])];
  const words = options.command.map((word, index) =>
    index > 0 && paths.includes(word) ? resolve(word) : word,
  );
  const variables = [...(options.env ?? [])];
  if (words[0] === 'env') for (words.shift(); /^\w+=/.test(words[0] ?? '');) variables.push(words.shift()!);
  const values = variables.filter((each) => each.includes('=')).map((each) => each.split(/=(.*)/s, 2));
  refuseCredentials(values, (name) => `--env ${name}`);
  const { command, files, read } = await toServerProgram(words, options.copy ?? [], services);
  const reserved = RESERVED_FILES.find((file) => file in files);
  if (reserved)
    throw new Failure(
      'INVALID_PARAMS',
      `${reserved} has a meaning in a skill's folder. Rename the server's file.`,
    );

  const env = variables.filter((each) => !each.includes('='));
  const permissions = permissionsOf({ ...options, env, read: [...read, ...(options.read ?? [])] });
  const granted = [permissions?.read ?? [], permissions?.write ?? []].flat() as string[];
  const ungranted = command
    .slice(1)
    .filter((arg) => isAbsolute(arg) && existsSync(arg) && !granted.some((folder) => isWithin(arg, folder)));
  return {
    manifest: {
      mcp: { command, ...(values.length > 0 && { env: Object.fromEntries(values) as JsonObject }) },
      ...(permissions && { permissions }),
    },
    files,
    notes: ungranted.map((path) => `The server can use ${path} only with a grant: --read or --write.`),
  };
}

function httpServer(url: string, { headers, env }: McpImportOptions): Server {
  const parsed = URL.parse(url);
  if (!parsed || !/^https?:$/.test(parsed.protocol))
    throw new Failure('INVALID_PARAMS', '--url must be an http or https URL.');
  if (parsed.username || parsed.password)
    throw new Failure(
      'INVALID_PARAMS',
      'The URL is written to skill.yaml, so give its credentials with --header.',
    );
  refuseCredentials(Object.entries(headers), (name) => `--header '${name}: \${TOKEN}', in single quotes`);
  refuseCredentials([...parsed.searchParams], (name) => `'…?${name}=\${TOKEN}' with --env TOKEN`);
  // GET resumes an interrupted response, and DELETE ends a session.
  const grant: JsonObject = { host: parsed.origin + parsed.pathname, methods: ['GET', 'POST', 'DELETE'] };
  if (Object.keys(headers).length > 0) grant.headers = headers;
  return {
    manifest: { mcp: { url }, permissions: { ...permissionsOf({ env }), network: [grant] } },
    files: {},
    notes: [],
  };
}

const CREDENTIAL_NAME = /(?:^|[_-]|api|access)(?:authorization|cookie|key|token|secret|password|pat)$/i;

/** A manifest is committed, published and stored with each version, so it must only name a credential. */
function refuseCredentials(pairs: readonly string[][], usageOf: (name: string) => string): void {
  for (const [name = '', value = ''] of pairs)
    if (CREDENTIAL_NAME.test(name) && value && !value.includes('${'))
      throw new Failure(
        'INVALID_PARAMS',
        `The value of ${name} would be written to skill.yaml. Put it in a variable, and use ${usageOf(name)}.`,
      );
}

function toolsIn(content: string | Buffer | undefined): JsonObject[] {
  const tools: Json | undefined = tryParseJson(content?.toString() ?? '');
  return Array.isArray(tools) ? tools.filter(isJsonObject) : [];
}

function schemasOf(tools: readonly JsonObject[]): Record<string, Schemas> {
  return Object.fromEntries(
    tools.map((tool) => [
      tool.name as string,
      { input_schema: tool.inputSchema, output_schema: tool.outputSchema },
    ]),
  );
}
