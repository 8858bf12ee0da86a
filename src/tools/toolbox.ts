import { credentialsOf } from '../auth/redaction.ts';
import { describeSkill, listSkills } from '../catalog/describe.ts';
import type { CatalogView } from '../catalog/view.ts';
import type { Arguments } from '../core/arguments.ts';
import type { Call, Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import { keyForRequest } from '../jobs/idempotency.ts';
import type { JobService } from '../jobs/service.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Router } from '../search/router.ts';
import type { Skill } from '../skill/skill.ts';
import { requireWorkspaces, type Workspaces } from '../workspaces/workspaces.ts';
import {
  FILE_PARAMETERS,
  fileParametersOf,
  type InputFiles,
  parseFileArguments,
  splitArguments,
} from './arguments.ts';
import { BUILT_INS, type BuiltIn, builtInName, findBuiltIn, toolOf } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';
import { errorResult, skillFileResult, type ToolResult, ToolResults } from './results.ts';
import { ToolSelector } from './selection.ts';
import { signatureOf } from './signatures.ts';
import { withFileLocation } from './workspace-definitions.ts';
import { findWorkspaceTool, runWorkspaceTool, type WorkspaceScope } from './workspace-tools.ts';

interface ToolboxOptions {
  registry: { viewFor(caller: Caller): CatalogView };
  pipeline: Pipeline;
  jobs: JobService;
  workspaces: Workspaces | undefined;
  outputFiles: Pick<OutputFiles, 'open'>;
  router: Pick<Router, 'route'>;
  model: { readonly configured: boolean };
  telemetry: Telemetry;
  /** The prefix for links: the public URL, or '' for relative links. */
  baseUrl: string;
}

/** A model's call to a skill or a built-in tool. */
interface ToolRequest {
  call: Call;
  name: string;
  arguments: Arguments;
  idempotencyKey?: string;
  /** An idempotency key that the client may send with other calls too, as an MCP client does with any header. */
  sharedKey?: string;
  scope?: WorkspaceScope;
}

/** Exposes skills as tools. Both `/v1/tool-calls` and MCP run their calls through it. */
export class Toolbox {
  readonly selector: ToolSelector;
  readonly results: ToolResults;

  constructor(private readonly options: ToolboxOptions) {
    this.selector = new ToolSelector(options.router, options.model, !!options.workspaces);
    this.results = new ToolResults(options.jobs, options.outputFiles, options.baseUrl);
  }

  /** Never throws. A failure is returned as a result that tells the model what to do next. */
  async run(request: ToolRequest): Promise<ToolResult> {
    try {
      return await this.#run(this.options.registry.viewFor(request.call.caller), request, {});
    } catch (error) {
      const { body, detail } = Failure.from(error);
      if (detail) this.options.telemetry.log.error({ id: request.call.id, detail }, 'tool call failed');
      return errorResult(body);
    }
  }

  #run(view: CatalogView, request: ToolRequest, inputFiles: InputFiles): Promise<ToolResult> {
    const { workspaces } = this.options;
    const tool = workspaces && findWorkspaceTool(view, request.name, request.scope);
    if (tool)
      return runWorkspaceTool(requireWorkspaces(workspaces, request.call.caller), view, tool, request);
    const builtIn = findBuiltIn(view, request.name);
    return builtIn ? this.#runBuiltIn(view, builtIn, request) : this.#runSkill(view, request, inputFiles);
  }

  async #runSkill(
    view: CatalogView,
    { call, name, arguments: args, idempotencyKey, sharedKey }: ToolRequest,
    inputFiles: InputFiles,
  ): Promise<ToolResult> {
    const skill = findSkill(view, name, call);
    const split = skill?.kind.runsScripts && splitArguments(args, Object.keys(fileParametersOf(skill)));
    if (split) {
      const {
        read,
        files = inputFiles.files,
        filesFrom = inputFiles.filesFrom,
      } = parseFileArguments(split.selected);
      if (read) return skillFileResult(skill, read);
      args = split.rest;
      inputFiles = { files, filesFrom };
    }
    // An unknown name also goes through the pipeline, so it is counted and logged like any other rejected call.
    const request = { call, target: skill ?? name, catalog: view, arguments: args, ...inputFiles };
    // A call that is safe to repeat must run again: a second read, or "on" after "on" and "off", is not a retry.
    if (sharedKey && skill && !skill.idempotent && view.hasEffects(skill))
      idempotencyKey = keyForRequest(sharedKey, { ...request, target: skill.id });
    const outcome = await this.options.pipeline.submit(request, this.options.jobs, { idempotencyKey });
    const result = await this.results.format(view, call.caller, outcome, skill, (trimmed) =>
      // The call has released its input. Preparing it again costs less than searching every call for credentials.
      this.options.jobs.storeResult(call, trimmed, () =>
        credentialsOf(call, { skill, input: skill && prepareInput(skill, request.arguments).input }),
      ),
    );
    return skill?.kind.runsScripts && result.kind === 'result'
      ? { ...result, modelOutput: this.#withFileLocation(view, call, skill, result.modelOutput) }
      : result;
  }

  /** Tells a model that can run code where the files in a skill's `instructions` are. */
  #withFileLocation(view: CatalogView, { caller }: Call, skill: Skill, output: Json): Json {
    if (
      !isJsonObject(output) ||
      typeof output.instructions !== 'string' ||
      !this.selector.offersWorkspaces(caller)
    )
      return output;
    return {
      ...output,
      instructions: withFileLocation(output.instructions, skill, builtInName(view, 'run_code')),
    };
  }

  async #runBuiltIn(
    view: CatalogView,
    builtIn: BuiltIn,
    { call, arguments: args, ...keys }: ToolRequest,
  ): Promise<ToolResult> {
    const validated = <Input>(input: Arguments = args): Input =>
      prepareInput(BUILT_INS[builtIn], input).input as Input;
    const result = (output: unknown): ToolResult => ({ kind: 'result', modelOutput: output as Json });
    switch (builtIn) {
      case 'list_skills': {
        const page = { ...validated<{ tag?: string; cursor?: string }>(), limit: TOOL_LIMITS.indexedSkills };
        return result(listSkills({ skills: this.selector.availableSkills(view) }, page));
      }
      case 'search_skills':
        return result(await this.selector.search(view, validated()));
      case 'describe_skill': {
        const skill = view.resolve(validated<{ skill: string }>().skill, call.sessionId);
        return result(this.#withFileLocation(view, call, skill, describeForModel(view, skill) as Json));
      }
      case 'get_result':
        return this.results.get(view, call, validated());
      case 'invoke_skill': {
        // `input` is excluded here. It is validated and repaired against the target skill's schema.
        const outer = splitArguments(args, ['input']);
        const { skill: name } = validated<{ skill: string }>(outer?.rest);
        const files = splitArguments(args, Object.keys(FILE_PARAMETERS));
        if (!outer || !files || findBuiltIn(view, name) === builtIn)
          throw new Failure('INVALID_PARAMS', 'skill must be the id of a skill.');
        const request = { ...keys, call, name, arguments: outer.nested('input') };
        return this.#run(view, request, parseFileArguments(files.selected));
      }
    }
  }
}

export function findSkill(view: CatalogView, ref: string, { sessionId }: Call): Skill | undefined {
  try {
    return view.resolve(ref, sessionId);
  } catch {
    return undefined;
  }
}

/** Returns what a model needs to call a skill, without the settings that matter only to operators. */
function describeForModel(view: CatalogView, skill: Skill): unknown {
  const { id, version, output_schema, mode, has_effects, instructions } = describeSkill(view, skill);
  const { description, inputSchema } = toolOf(skill);
  return {
    id,
    version,
    description,
    signature: signatureOf(skill),
    input_schema: inputSchema,
    output_schema,
    mode,
    has_effects,
    instructions,
  };
}
