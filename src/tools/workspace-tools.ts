import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { CatalogView } from '../catalog/view.ts';
import { type Arguments, argumentsText } from '../core/arguments.ts';
import { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import { keyForRequest } from '../jobs/idempotency.ts';
import { prepareInput } from '../schema/validate.ts';
import { quote } from '../schema/values.ts';
import { publicFiles } from '../skill/skill.ts';
import type { RunData } from '../workspaces/run.ts';
import type { Workspaces } from '../workspaces/workspaces.ts';
import { builtInName } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';
import {
  checkReadableSize,
  errorResult,
  imageResult,
  listedFiles,
  readPublicFile,
  type ToolResult,
} from './results.ts';
import { NATIVE_TOOLS, OPENAI_SHELL, WORKSPACE_TOOLS } from './workspace-definitions.ts';
import {
  editText,
  insertLines,
  type LineRange,
  locate,
  type Page,
  pageOfLines,
  type Parts,
  replaceExact,
} from './workspace-files.ts';

const TOOLS = { ...WORKSPACE_TOOLS, ...NATIVE_TOOLS };
type ToolName = keyof typeof TOOLS;

/** What the tool calls of one request share. */
export interface WorkspaceScope {
  /** Chosen by the calling program. It overrides what the model names, and turns on the providers' own tools. */
  readonly fixed?: string;
  /** Made by a call that named none. Later such calls use it too. */
  created?: string;
  /** The calls run in order, because a model may write a file and run it in one response. */
  last?: Promise<unknown>;
}

export interface WorkspaceRequest {
  call: Call;
  arguments: Arguments;
  scope?: WorkspaceScope;
  idempotencyKey?: string;
  sharedKey?: string;
}

/** The arguments of all the tools. Each tool's schema says which are present. */
interface Input extends LineRange {
  workspace?: string;
  path: string;
  content: string;
  old_string: string;
  new_string: string;
  replace_all?: boolean;
  command?: string;
  restart?: boolean;
  view_range?: [number, number];
  file_text?: string;
  old_str?: string;
  new_str?: string;
  insert_line?: number;
  insert_text?: string;
  commands: string[];
  timeout_ms?: number | null;
}

/** A skill keeps its name, so a listed tool gets underscores, and a provider's own tool is then not accepted. */
export function findWorkspaceTool(
  view: CatalogView,
  name: string,
  scope?: WorkspaceScope,
): ToolName | undefined {
  const base = name.length <= 64 ? name.replace(/_+$/, '') : name;
  const isKnown = Object.hasOwn(WORKSPACE_TOOLS, base) || (scope?.fixed && Object.hasOwn(NATIVE_TOOLS, base));
  return isKnown && builtInName(view, base) === name ? (base as ToolName) : undefined;
}

/** Throws only if no workspace could be chosen. Every other result names the workspace. */
export function runWorkspaceTool(
  workspaces: Workspaces,
  view: CatalogView,
  tool: ToolName,
  request: WorkspaceRequest,
): Promise<ToolResult> {
  const { call, scope = {}, sharedKey } = request;
  const run = async (): Promise<ToolResult> => {
    // Before the arguments are repaired in place.
    const text = argumentsText(request.arguments);
    const input = prepareInput(TOOLS[tool], request.arguments).input as unknown as Input;
    const key = sharedKey
      ? keyForRequest(sharedKey, { call, target: tool, arguments: { source: 'text', text } })
      : request.idempotencyKey;
    const id =
      scope.fixed ??
      (input.workspace ||
        (scope.created ??= (await workspaces.create({ caller: call.caller, idempotencyKey: key })).id));
    const result = await new WorkspaceCall(workspaces, view, id, call, key)
      .run(tool, input)
      .catch((error) => {
        // The toolbox logs the detail of an internal error.
        if (!(error instanceof Failure) || error.detail) throw error;
        return errorResult(error.body);
      });
    if (Object.hasOwn(NATIVE_TOOLS, tool)) return result;
    return { ...result, modelOutput: { workspace: id, ...(result.modelOutput as JsonObject) } };
  };
  return (scope.last = scope.last?.then(run, run) ?? run());
}

class WorkspaceCall {
  constructor(
    private readonly workspaces: Workspaces,
    private readonly view: CatalogView,
    private readonly id: string,
    private readonly call: Call,
    private readonly idempotencyKey: string | undefined,
  ) {}

  async run(tool: ToolName, input: Input): Promise<ToolResult> {
    switch (tool) {
      case 'run_code':
        return this.#runCode(input);
      case 'write_file':
        return resultOf(await this.#write(input.path, input.content));
      case 'edit_file': {
        const { path, old_string, new_string, replace_all } = input;
        return resultOf(
          await this.#edit(path, (text) => replaceExact(text, old_string, new_string, replace_all)),
        );
      }
      case 'view_file':
        return this.#view(input.path, input, (page) => ({ path: input.path, ...page }));
      case 'bash':
        return this.#bash(input);
      case 'str_replace_based_edit_tool':
      case 'str_replace_editor':
        return this.#textEditor(input);
      case OPENAI_SHELL:
        return this.#shell(input);
    }
  }

  async #runCode(input: Input): Promise<ToolResult> {
    const { language, code, skills, timeout } = input as unknown as Partial<JsonObject>;
    const outcome = await this.#submit({ language, code, skills, timeout });
    if (!outcome.success) return errorResult(outcome.error);
    const { files, steps = [] } = outcome;
    const data = outcome.data as RunData;
    const failed = steps.filter((step) => step.outcome !== 'succeeded').length;
    const modelOutput = {
      ...data,
      ...(files && { files: listedFiles(files) }),
      ...(steps.length > 0 && { skill_calls: { total: steps.length, failed } }),
    };
    // MCP sends `data` as the structured content, which must name the workspace too, and a link for each file.
    const shown = { data: { workspace: this.id, ...data }, files: files?.slice(0, TOOL_LIMITS.listedFiles) };
    return { kind: 'result', modelOutput, outcome: { ...outcome, ...shown } };
  }

  async #bash({ command, restart }: Input): Promise<ToolResult> {
    if (restart) await this.workspaces.restart(this.id, this.call.caller);
    if (restart && !command) return resultOf('The shell was restarted.');
    const outcome = await this.#submit({ language: 'bash', code: required('command', command) });
    if (!outcome.success) return errorResult(outcome.error);
    const data = outcome.data as RunData;
    const parts = [data.stdout, stderrOf(data), data.exit_code === 0 ? '' : `Exit code ${data.exit_code}`];
    const text = parts.filter(Boolean).reduce((all, part) => `${all.replace(/[^\n]$/, '$&\n')}${part}`, '');
    return resultOf(text || '(no output)');
  }

  /** The result is the `output` of a `shell_call_output`. Each command is a run of its own. */
  async #shell({ commands, timeout_ms }: Input): Promise<ToolResult> {
    const { caller, context, secrets, sessionId, traceparent } = this.call;
    const output: Json[] = [];
    for (const [index, code] of commands.entries()) {
      const call = new Call({ caller, context, secrets, sessionId, traceparent });
      const timeout = timeout_ms ? timeout_ms / 1000 : undefined;
      const outcome = await this.#submit({ language: 'bash', code, timeout }, call, index);
      if (!outcome.success) return resultOf([...output, failedCommand(outcome.error)]);
      const data = outcome.data as RunData;
      output.push({
        stdout: data.stdout,
        stderr: stderrOf(data),
        outcome: { type: 'exit', exit_code: data.exit_code },
      });
    }
    return resultOf(output);
  }

  async #textEditor(input: Input): Promise<ToolResult> {
    const { command, path, new_str } = input;
    if (command === 'view') {
      const [first = 1, last = -1] = input.view_range ?? [];
      if (first < 1 || (last !== -1 && last < first))
        throw new Failure(
          'INVALID_PARAMS',
          'view_range must be [first, last], from 1. A last line of -1 is the end.',
        );
      const range = { offset: first - 1, limit: last === -1 ? Infinity : last - first + 1 };
      const show = ({ content, total_lines, next_offset }: Page): string =>
        next_offset === null || next_offset === last
          ? content
          : `${content}[Of ${total_lines} lines. Use view_range to go on from ${next_offset + 1}.]`;
      return this.#view(path, range, show, true);
    }
    if (command === 'create') await this.#write(path, required('file_text', input.file_text));
    else if (command === 'str_replace')
      await this.#edit(path, (text) => replaceExact(text, required('old_str', input.old_str), new_str ?? ''));
    else {
      // Earlier versions of the tool send the text as `new_str`.
      const inserted = required('insert_text', input.insert_text ?? new_str);
      await this.#edit(path, (text) =>
        insertLines(text, required('insert_line', input.insert_line), inserted),
      );
    }
    return resultOf(`${path} was ${command === 'create' ? 'written' : 'edited'}.`);
  }

  #submit(fields: Partial<JsonObject>, call = this.call, index = 0): Promise<Outcome> {
    const value = Object.fromEntries(
      Object.entries(fields).filter(([, each]) => each !== undefined),
    ) as JsonObject;
    const key = this.idempotencyKey && `${this.idempotencyKey}#${index}`;
    return this.workspaces.run(this.id, call, { source: 'program', value }, key);
  }

  async #write(requested: string, text: string): Promise<JsonObject> {
    const file = { path: this.#writablePath(requested), content: Buffer.from(text) };
    const { path, size } = await this.workspaces.writeFile(this.id, this.call.caller, file);
    return { path, size };
  }

  async #edit(requested: string, change: (text: string) => string): Promise<JsonObject> {
    const target = this.#writablePath(requested);
    const { path, size } = await this.workspaces.editFile(this.id, this.call.caller, target, async (file) => {
      checkReadableSize(target, file.size);
      return editText(target, await buffer(file.parts), change);
    });
    return { path, size };
  }

  #writablePath(requested: string): string {
    const { root, path } = locate(requested, this.id);
    if (root === 'files') return path;
    throw new Failure(
      'PERMISSION_DENIED',
      "A skill's files are read-only. Copy the file to the workspace first.",
      {
        action: 'try_another_way',
      },
    );
  }

  /** A folder is shown as text, with one file on each line. */
  async #view(
    requested: string,
    range: LineRange,
    show: (page: Page) => Json,
    numbered = false,
  ): Promise<ToolResult> {
    const { root, path } = locate(requested, this.id);
    const folder = root === 'files' ? this.#ownFiles() : await this.#skillFiles(path.split('/')[0]!);
    let file: OpenFile;
    try {
      file = await folder.open(path);
    } catch (error) {
      if (Failure.from(error).code !== 'NOT_FOUND') throw error;
      const inside = (await folder.list()).filter((each) => path === '' || each.startsWith(`${path}/`));
      if (path !== '' && inside.length === 0) throw error;
      const listing = Buffer.from(inside.map((each) => `${each}\n`).join(''));
      return resultOf(show(await pageOfLines(requested, [listing], range)));
    }
    const bytes = file.size <= TOOL_LIMITS.imageBytes ? await buffer(Readable.from(file.parts)) : undefined;
    const image = bytes && imageResult(requested, bytes);
    if (image?.kind === 'result') return { ...image, isViewed: true };
    return resultOf(show(await pageOfLines(requested, bytes ? [bytes] : file.parts, range, numbered)));
  }

  #ownFiles(): Folder {
    const { workspaces, id, call } = this;
    return {
      list: async () => (await workspaces.listFiles(id, call.caller)).map(({ path }) => path),
      open: (path) => workspaces.openFile(id, call.caller, path),
    };
  }

  /** A skill's public files can be read before it has been added. */
  async #skillFiles(skillId: string): Promise<Folder> {
    const { skills: refs } = await this.workspaces.get(this.id, this.call.caller);
    const wanted = skillId ? [refs.find((ref) => ref.startsWith(`${skillId}@`)) ?? skillId] : refs;
    const skills = wanted.map((ref) => this.view.resolve(ref, this.id));
    return {
      list: () => skills.flatMap((skill) => publicFiles(skill).map((path) => `${skill.id}/${path}`)),
      open: async (path) => {
        if (!skillId) throw new Failure('NOT_FOUND', '$SKILLS_DIR is a folder.');
        const bytes = await readPublicFile(skills[0]!, path.slice(skillId.length + 1));
        return { size: bytes.length, parts: [bytes] };
      },
    };
  }
}

interface Folder {
  list(): string[] | Promise<string[]>;
  /** Throws `NOT_FOUND` for anything but a file. */
  open(path: string): Promise<OpenFile>;
}

interface OpenFile {
  size: number;
  parts: Parts;
}

/** One item of a `shell_call_output`. */
export function failedCommand({ code, message }: { code: string; message: string }): JsonObject {
  const outcome: JsonObject = code === 'TIMEOUT' ? { type: 'timeout' } : { type: 'exit', exit_code: 1 };
  return { stdout: '', stderr: `${code}: ${message}`, outcome };
}

function resultOf(modelOutput: Json): ToolResult {
  return { kind: 'result', modelOutput };
}

function stderrOf({ stderr, restarted }: RunData): string {
  return restarted
    ? `[The shell was restarted. Files are kept; its directory and variables were reset.]\n${stderr}`
    : stderr;
}

function required<Value>(name: string, value: Value | undefined): Value {
  if (value === undefined) throw new Failure('INVALID_PARAMS', `This command needs ${quote(name)}.`);
  return value;
}
