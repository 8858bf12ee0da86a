import type { CatalogView } from '../catalog/view.ts';
import type { Call, Caller } from '../core/call.ts';
import { Failure, type Issue } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Failed, Outcome, Succeeded } from '../core/outcome.ts';
import { idOf } from '../core/ref.ts';
import type { Telemetry, Tracing } from '../core/telemetry.ts';
import { trimResult } from '../llm/trim.ts';
import { maskFailure, secretsOf } from '../sandbox/secrets.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Skill } from '../skill/skill.ts';
import { Admission } from './admission.ts';
import { Execution, type ExecutionParts } from './execution.ts';
import { checkFiles, keepFiles, overlayFiles } from './files.ts';
import { INVOKE_LIMITS } from './limits.ts';
import type { OutputFiles } from './output-file-store.ts';
import type { InvokeRequest, Observer, PreparedCall } from './prepared-call.ts';
import { type Exclusive, Turns } from './skill-locks.ts';

export interface PipelineOptions extends Omit<ExecutionParts, 'invoke'> {
  registry: { viewFor(caller: Caller): CatalogView };
  keptFiles: Pick<OutputFiles, 'save' | 'load'>;
  /** What links begin with: the public URL, or ''. */
  baseUrl: string;
  env: NodeJS.ProcessEnv;
  telemetry: Telemetry;
  tracing?: Tracing;
  exclusive?: Exclusive;
}

/** The one way that a skill is called. Neither half throws: a failure is an outcome. */
export class Pipeline {
  readonly admission: Admission;
  readonly #parts: PipelineOptions & ExecutionParts;
  readonly #turns: Turns;
  readonly #observers: Observer[] = [];

  constructor(parts: PipelineOptions) {
    this.#parts = { ...parts, invoke: (request) => this.invoke(request) };
    this.admission = new Admission(parts.telemetry.metrics);
    this.#turns = new Turns(parts.exclusive);
  }

  observe(observer: Observer): void {
    this.#observers.push(observer);
  }

  invoke(request: InvokeRequest): Promise<Outcome> {
    const prepared = (request.call.parent && this.#stubbed(request)) ?? this.prepare(request);
    return 'success' in prepared ? Promise.resolve(prepared) : this.execute(prepared);
  }

  /** Resolves, authorises, mends and validates. */
  prepare(request: InvokeRequest): PreparedCall | Failed {
    const { call } = request;
    let skill: Skill | undefined;
    try {
      const catalog = request.catalog ?? this.#parts.registry.viewFor(call.caller);
      skill = resolve(catalog, request);
      call.recorded &&= catalog.mayRecord(skill);
      call.continuesAfterDisconnect ||= catalog.hasEffects(skill);
      if (call.depth > INVOKE_LIMITS.depth)
        throw new Failure(
          'RESOURCE_EXCEEDED',
          `Skills may call skills to a depth of ${INVOKE_LIMITS.depth}.`,
        );
      const { input, repairs } = prepareInput(skill, request.arguments);
      if (request.files) request = { ...request, files: checkFiles(request.files) };
      return { request, catalog, skill, input, repairs };
    } catch (thrown) {
      return this.refuse(request, skill, Failure.from(thrown));
    }
  }

  /** Ends a call that will not run. */
  refuse(request: InvokeRequest, skill: Skill | undefined, failure: Failure): Failed {
    const masked = maskFailure(failure, request.call.maskedValues);
    return this.#finish(request, skill, failed(request, skill, masked), masked);
  }

  /** Admits, runs, checks and summarises. */
  async execute(prepared: PreparedCall): Promise<Outcome> {
    const { request, skill, catalog, repairs } = prepared;
    const { call } = request;
    const run = new Execution(prepared, this.#parts);
    const endSpan = this.#parts.tracing?.begin(call, skill.id);
    let outcome: Outcome;
    let failure: Failure | undefined;
    try {
      this.admission.enter(call, skill.id);
      call.setTimeout(catalog.timeoutMs(skill));
      if (skill.permissions.env.length > 0)
        call.maskedValues = [...call.maskedValues, ...secretsOf(skill, this.#parts.env)];
      if (request.filesFrom !== undefined)
        run.files = overlayFiles(await this.#parts.keptFiles.load(request.filesFrom, call.caller), run.files);
      // A run with effects off can disturb nothing, and must not keep live calls waiting.
      const result = await (skill.allowParallel || !call.effectsAllowed
        ? run.perform()
        : this.#turns.inTurn(skill.id, call, () => run.perform()));
      outcome = succeeded(request, skill, result.data);
      const shortForm = call.parent ? undefined : (result.summary ?? trimResult(result.data));
      if (shortForm !== undefined) outcome.model_output = shortForm;
      const files = result.outputFiles?.length
        ? [...(await keepFiles(this.#parts, run, result.outputFiles)), ...run.childFiles]
        : run.childFiles;
      if (files.length > 0) outcome.files = files;
    } catch (thrown) {
      failure = maskFailure(Failure.from(thrown), call.maskedValues);
      outcome = failed(request, skill, failure);
    }
    if (repairs.length > 0) outcome.repairs = repairs;
    if (run.steps.length > 0) outcome.steps = run.steps;
    if (run.attempts > 1) outcome.attempts = run.attempts;
    endSpan?.(outcome);
    this.#finish(request, skill, outcome, failure);
    this.admission.leave(call, skill.id);
    return outcome;
  }

  /** Holds an output that was made elsewhere to the skill's schema and validator. Throws a `Failure`. */
  async check(request: InvokeRequest, output: Json): Promise<Issue[]> {
    const { call } = request;
    const catalog = this.#parts.registry.viewFor(call.caller);
    const skill = resolve(catalog, request);
    const run = new Execution(
      { request, catalog, skill, ...prepareInput(skill, request.arguments) },
      this.#parts,
    );
    call.recorded = skill.record;
    call.setTimeout(catalog.timeoutMs(skill));
    try {
      this.admission.enter(call, skill.id);
      return (await run.validateOutput(output))?.body.issues ?? [];
    } finally {
      call.finish();
      this.admission.leave(call, skill.id);
    }
  }

  #stubbed(request: InvokeRequest): Outcome | undefined {
    const { call, arguments: received } = request;
    if (!call.stubs?.skill || received.source !== 'program') return undefined;
    try {
      const data = call.stubs.skill(skillIdOf(request), received.value);
      return data === undefined
        ? undefined
        : this.#finish(request, undefined, succeeded(request, undefined, data));
    } catch (thrown) {
      return this.refuse(request, undefined, Failure.from(thrown));
    }
  }

  #finish<Result extends Outcome>(
    request: InvokeRequest,
    skill: Skill | undefined,
    outcome: Result,
    failure?: Failure,
  ): Result {
    request.call.finish();
    for (const observer of this.#observers) observer({ request, skill, outcome, failure });
    return outcome;
  }
}

function resolve(catalog: CatalogView, { call, target }: InvokeRequest): Skill {
  if (typeof target !== 'string') return target;
  return call.parent
    ? catalog.resolveDependency(target, call.sessionId)
    : catalog.resolve(target, call.sessionId);
}

export function succeeded(request: InvokeRequest, skill: Skill | undefined, data: Json): Succeeded {
  const { call } = request;
  return {
    id: call.id,
    skill: skill?.id ?? skillIdOf(request),
    version: skill?.version,
    success: true,
    data,
    execution_ms: runTimeMs(call),
  };
}

export function failed(request: InvokeRequest, skill: Skill | undefined, { body }: Failure): Failed {
  const { call } = request;
  return {
    id: call.id,
    skill: skill?.id ?? skillIdOf(request),
    version: skill?.version,
    success: false,
    error: body,
    execution_ms: runTimeMs(call),
  };
}

export function skillIdOf({ target }: InvokeRequest): string {
  return typeof target === 'string' ? idOf(target).slice(0, INVOKE_LIMITS.echoedRefLength) : target.id;
}

function runTimeMs({ startedAt }: Call): number {
  return startedAt === undefined ? 0 : Math.ceil((performance.now() - startedAt) * 1000) / 1000;
}
