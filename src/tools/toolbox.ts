import { describeSkill, listSkills } from '../catalog/describe.ts';
import type { CatalogView } from '../catalog/view.ts';
import type { Arguments } from '../core/arguments.ts';
import type { Call, Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { InvokeRequest } from '../invoke/prepared-call.ts';
import { trimValue } from '../llm/trim.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Skill } from '../skill/skill.ts';
import { FILE_PARAMETERS, fileParametersOf, readFileArguments, splitArguments } from './arguments.ts';
import { BUILT_INS, type BuiltIn, builtInNamed, toolOf } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';
import {
  errorAnswer,
  readPublicFile,
  type ResultParts,
  type ResultQuery,
  Results,
  textOfFile,
  type ToolResult,
} from './results.ts';
import { type OfferParts, ToolSelector } from './selection.ts';

export interface ToolboxParts extends OfferParts, ResultParts {
  registry: { viewFor(caller: Caller): CatalogView };
  telemetry: Telemetry;
}

/** A model's call, by the name of a tool. */
export interface ToolRequest {
  call: Call;
  name: string;
  arguments: Arguments;
  idempotencyKey?: string;
}

type Attachments = Pick<InvokeRequest, 'files' | 'filesFrom'>;

/** Skills as tools, for every edge that a model calls through. */
export class Toolbox {
  readonly offer: ToolSelector;
  readonly results: Results;

  constructor(private readonly parts: ToolboxParts) {
    this.offer = new ToolSelector(parts);
    this.results = new Results(parts);
  }

  /** Never throws: a failure is an answer that tells the model what to do. */
  async run(request: ToolRequest): Promise<ToolResult> {
    try {
      return await this.#run(this.parts.registry.viewFor(request.call.caller), request, {});
    } catch (thrown) {
      const { body, detail } = Failure.from(thrown);
      if (detail) this.parts.telemetry.log.error({ id: request.call.id, detail }, 'tool call failed');
      return errorAnswer(body);
    }
  }

  #run(view: CatalogView, request: ToolRequest, attached: Attachments): Promise<ToolResult> {
    const builtIn = builtInNamed(view, request.name);
    return builtIn ? this.#runBuiltIn(view, builtIn, request) : this.#runSkill(view, request, attached);
  }

  async #runSkill(
    view: CatalogView,
    { call, name, arguments: received, idempotencyKey }: ToolRequest,
    attached: Attachments,
  ): Promise<ToolResult> {
    const skill = findSkill(view, name, call);
    const split =
      skill?.implementation.kind === 'script' &&
      splitArguments(received, Object.keys(fileParametersOf(skill)));
    if (split) {
      const { read, files = attached.files, filesFrom = attached.filesFrom } = readFileArguments(split.taken);
      if (read) return { kind: 'result', shown: await resourceOf(skill, read) };
      [received, attached] = [split.rest, { files, filesFrom }];
    }
    // An unknown name goes through the pipeline too, to be counted and logged like any refusal.
    const request = { call, target: skill ?? name, catalog: view, arguments: received, ...attached };
    return this.results.answer(
      view,
      await this.parts.dispatcher.submit(request, { idempotencyKey }),
      skill,
      call,
    );
  }

  async #runBuiltIn(
    view: CatalogView,
    builtIn: BuiltIn,
    { call, arguments: received, idempotencyKey }: ToolRequest,
  ): Promise<ToolResult> {
    const checked = <Input>(given: Arguments = received): Input =>
      prepareInput(BUILT_INS[builtIn], given).input as Input;
    const result = (shown: unknown): ToolResult => ({ kind: 'result', shown: shown as Json });
    switch (builtIn) {
      case 'list_skills': {
        const page = { ...checked<{ tag?: string; cursor?: string }>(), limit: TOOL_LIMITS.indexedSkills };
        return result(listSkills({ skills: this.offer.skills(view) }, page));
      }
      case 'search_skills':
        return result(await this.offer.search(view, checked()));
      case 'describe_skill':
        return result(descriptionOf(view, view.resolve(checked<{ skill: string }>().skill, call.sessionId)));
      case 'get_result':
        return this.results.fetch(view, call, checked<ResultQuery>());
      case 'invoke_skill': {
        // `input` is checked, and mended, against the schema of the skill that it is for.
        const outer = splitArguments(received, ['input']);
        const { skill: name } = checked<{ skill: string }>(outer?.rest);
        const files = splitArguments(received, Object.keys(FILE_PARAMETERS));
        if (!outer || !files || builtInNamed(view, name) === builtIn)
          throw new Failure('INVALID_PARAMS', 'skill must be the id of a skill.');
        return this.#run(
          view,
          { call, name, arguments: outer.member('input'), idempotencyKey },
          readFileArguments(files.taken),
        );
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

/** A reference is read whole; a data file of megabytes would overflow the model's context. */
async function resourceOf(skill: Skill, path: string): Promise<Json> {
  const text = textOfFile(path, await readPublicFile(skill, path));
  if (text.length <= TOOL_LIMITS.resourceChars) return text;
  const note = `This file was trimmed. A program gets the whole from GET /v1/skills/${skill.id}/files/${encodeURI(path)}`;
  return { trimmed: true, note, result: trimValue(text) ?? text };
}

/** What a model needs in order to call a skill, without the settings that concern only its operator. */
function descriptionOf(view: CatalogView, skill: Skill): unknown {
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
