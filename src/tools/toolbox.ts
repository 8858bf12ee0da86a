import { describeSkill, listSkills } from '../catalog/describe.ts';
import type { CatalogView } from '../catalog/view.ts';
import type { Arguments } from '../core/arguments.ts';
import type { Call, Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { OutputFiles } from '../invoke/output-file-store.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import { type JobService, keyForRequest } from '../jobs/service.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Router } from '../search/router.ts';
import type { Skill } from '../skill/skill.ts';
import {
  FILE_PARAMETERS,
  fileParametersOf,
  type InputFiles,
  parseFileArguments,
  splitArguments,
} from './arguments.ts';
import { BUILT_INS, type BuiltIn, findBuiltIn, toolOf } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';
import { errorResult, skillFileResult, type ToolResult, ToolResults } from './results.ts';
import { ToolSelector } from './selection.ts';

interface ToolboxOptions {
  registry: { viewFor(caller: Caller): CatalogView };
  pipeline: Pipeline;
  jobs: JobService;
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
}

/** Exposes skills as tools. Both `/v1/tool-calls` and MCP run their calls through it. */
export class Toolbox {
  readonly selector: ToolSelector;
  readonly results: ToolResults;

  constructor(private readonly options: ToolboxOptions) {
    this.selector = new ToolSelector(options.router, options.model);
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
    return this.results.format(view, call.caller, outcome, skill, call);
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
      case 'describe_skill':
        return result(
          describeForModel(view, view.resolve(validated<{ skill: string }>().skill, call.sessionId)),
        );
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
    input_schema: inputSchema,
    output_schema,
    mode,
    has_effects,
    instructions,
  };
}
