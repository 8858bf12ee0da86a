import { credentialsOf, maskInAncestors, redactFailure } from '../auth/redaction.ts';
import type { CatalogView } from '../catalog/view.ts';
import type { Call, Caller } from '../core/call.ts';
import { Failure, type Issue } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Failed, Outcome, Succeeded } from '../core/outcome.ts';
import { idOf } from '../core/ref.ts';
import type { Tracing } from '../core/span-exporter.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { SUSPENDED } from '../kinds/kind.ts';
import { trimResult } from '../llm/trim.ts';
import { secretsOf } from '../sandbox/secrets.ts';
import { prepareInput } from '../schema/validate.ts';
import { headOf } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { Admission } from './admission.ts';
import { approvalRequestFor, mayWaitForApproval } from './approval.ts';
import type { Checkpoint } from './checkpoints.ts';
import { Execution, type ExecutionOptions } from './execution.ts';
import { loadInputFiles, saveOutputFiles, validateFiles } from './files.ts';
import { INVOKE_LIMITS } from './limits.ts';
import type { OutputFiles } from './output-file-store.ts';
import {
  type FinishedCall,
  type InvokeRequest,
  type Observer,
  originOf,
  type PreparedCall,
} from './prepared-call.ts';
import type { SkillLocks } from './skill-locks.ts';

export interface PipelineOptions extends Omit<ExecutionOptions, 'invoke'> {
  registry: { viewFor(caller: Caller): CatalogView };
  outputFiles: Pick<OutputFiles, 'save' | 'load'>;
  locks: SkillLocks;
  /** The prefix of links: the public URL, or ''. */
  baseUrl: string;
  env: NodeJS.ProcessEnv;
  telemetry: Telemetry;
  tracing?: Tracing;
}

interface SubmitOptions {
  respondAsync?: boolean;
  idempotencyKey?: string;
}

/** Where the pipeline hands the calls that must be stored before they run. `jobs` implements it. */
export interface DurableCalls<Job> {
  /**
   * Stores a call to run later. Unless `asJob` is set, it runs now as far as it can without an approval. Rejects with
   * a `Failure` if it cannot be accepted.
   */
  accept(prepared: PreparedCall, call: Call, asJob: boolean): Promise<Outcome | Job>;
  /** Runs or enqueues the request, unless the key was used before: then it returns the earlier result or job. */
  submitOnce(request: InvokeRequest, idempotencyKey: string, respondAsync?: boolean): Promise<Outcome | Job>;
}

/** Every call to a skill goes through here: `prepare`, then `execute`. Failures are outcomes, not exceptions. */
export class Pipeline {
  readonly admission: Admission;
  readonly #options: PipelineOptions & ExecutionOptions;
  readonly #observers: Observer[] = [];

  constructor(options: PipelineOptions) {
    this.#options = { ...options, invoke: (request, checkpoint) => this.invoke(request, checkpoint) };
    this.admission = new Admission(options.telemetry.metrics);
  }

  observe(observer: Observer): void {
    this.#observers.push(observer);
  }

  /** The entry point for HTTP, MCP and tool calls. A plain synchronous call never reaches `durable`. */
  submit<Job>(
    request: InvokeRequest,
    durable: DurableCalls<Job>,
    { respondAsync, idempotencyKey }: SubmitOptions = {},
  ): Promise<Outcome | Job> {
    // The key is looked up first, so that a repeat gets its result even if the skill has since changed.
    if (idempotencyKey !== undefined) return durable.submitOnce(request, idempotencyKey, respondAsync);
    const prepared = this.prepare(request);
    if ('success' in prepared) return Promise.resolve(prepared);
    const asJob = respondAsync || prepared.skill.mode === 'async';
    if (!asJob && !mayWaitForApproval(prepared)) return this.execute(prepared, request.call);
    return durable
      .accept(prepared, request.call, asJob)
      .catch((thrown: unknown) => this.reject(request, prepared.skill, Failure.from(thrown)));
  }

  /** Runs a call now, whatever the skill's `mode`. */
  invoke(request: InvokeRequest, checkpoint?: Checkpoint): Promise<Outcome> {
    const prepared = (request.call.parent && this.#runStub(request)) ?? this.prepare(request);
    return 'success' in prepared
      ? Promise.resolve(prepared)
      : this.execute(prepared, request.call, checkpoint);
  }

  /** Resolves and authorizes the skill, then repairs and validates the input. */
  prepare(request: InvokeRequest): PreparedCall | Failed {
    const { call } = request;
    let skill: Skill | undefined;
    try {
      const catalog = request.catalog ?? this.#options.registry.viewFor(call.caller);
      skill = resolveSkill(catalog, request);
      call.recorded &&= catalog.mayRecord(skill);
      if (call.parent && request.arguments.source === 'program')
        maskInAncestors(call, skill, request.arguments.value);
      call.continuesAfterDisconnect ||= catalog.hasEffects(skill);
      // A session stays on one side of a canary, so the version that a person approves is the one that runs.
      if (catalog.mayNeedApproval(skill)) call.sessionId ??= call.id;
      if (call.depth > INVOKE_LIMITS.depth)
        throw new Failure(
          'RESOURCE_EXCEEDED',
          `Skills may call skills to a depth of ${INVOKE_LIMITS.depth}.`,
        );
      return validateRequest(request, skill, catalog);
    } catch (thrown) {
      return this.reject(request, skill, Failure.from(thrown));
    }
  }

  /**
   * Admits the call, runs it, validates its output and notifies the observers. With a `checkpoint`, the call may
   * stop to wait for approval (see `isSuspended`), and continues when it is executed again.
   */
  async execute(prepared: PreparedCall, call: Call, checkpoint?: Checkpoint): Promise<Outcome> {
    const { skill, catalog, repairs, files, filesFrom } = prepared;
    const request: InvokeRequest = {
      call,
      target: skill,
      catalog,
      arguments: prepared.arguments,
      files,
      filesFrom,
    };
    const run = new Execution(prepared, call, this.#options, checkpoint);
    const endSpan = this.#options.tracing?.begin(call, skill.id);
    let outcome: Outcome;
    let failure: Failure | undefined;
    try {
      this.admission.enter(call, skill.id);
      call.setTimeout(catalog.timeoutMs(skill));
      call.findCredentials = () => credentialsOf(call, prepared);
      if (skill.permissions.env.length > 0) call.mask(secretsOf(skill, this.#options.env));
      if (filesFrom !== undefined) run.files = await loadInputFiles(this.#options.outputFiles, prepared);
      if (catalog.mayNeedApproval(skill))
        requireApproval({ ...prepared, files: run.files }, call, checkpoint);
      checkpoint?.begin(skill, call);
      // A run with effects disabled cannot conflict with anything, and must not delay live calls.
      const result = await (skill.allowParallel || !call.effectsAllowed
        ? run.perform()
        : this.#options.locks.runExclusively(skill.id, call, () => run.perform()));
      outcome = successOutcome(request, skill, result.data);
      const modelOutput = call.parent ? undefined : (result.summary ?? trimResult(result.data));
      if (modelOutput !== undefined) outcome.model_output = modelOutput;
      if (result.links) outcome.links = result.links;
      const outputFiles = result.outputFiles?.length
        ? [...(await saveOutputFiles(this.#options, run, result.outputFiles)), ...run.childFiles]
        : run.childFiles;
      if (outputFiles.length > 0)
        outcome.files = outputFiles.filter(({ path }) => !result.unlistedFiles?.has(path));
      if (result.storedFiles?.length) outcome.files = [...result.storedFiles, ...outputFiles];
    } catch (thrown) {
      const cause = Failure.from(thrown);
      failure =
        cause === SUSPENDED ? cause : redactFailure(request, skill, call.effects?.annotate(cause) ?? cause);
      outcome = failureOutcome(request, skill, failure);
    }
    if (repairs.length > 0) outcome.repairs = repairs;
    if (run.steps.length > 0) outcome.steps = run.steps;
    if (run.attempts > 1) outcome.attempts = run.attempts;
    endSpan?.(outcome);
    // A call that waits has not ended, so it is not yet logged or counted.
    if (failure === SUSPENDED) call.finish();
    else this.#finish({ request, prepared, skill, outcome, failure });
    this.admission.leave(call, skill.id);
    return outcome;
  }

  /** Fails a call without running it. */
  reject(request: InvokeRequest, skill: Skill | undefined, cause: Failure): Failed {
    const failure = redactFailure(request, skill, cause);
    const outcome = failureOutcome(request, skill, failure);
    this.#finish({ request, skill, outcome, failure });
    return outcome;
  }

  /** Validates an output produced elsewhere against the skill's schema and validator. Throws a `Failure`. */
  async check(request: InvokeRequest, output: Json): Promise<Issue[]> {
    const { call } = request;
    const catalog = this.#options.registry.viewFor(call.caller);
    const skill = resolveSkill(catalog, request);
    call.recorded = skill.record;
    const run = new Execution(validateRequest(request, skill, catalog), call, this.#options);
    call.setTimeout(catalog.timeoutMs(skill));
    try {
      this.admission.enter(call, skill.id);
      return (await run.validateOutput(output))?.body.issues ?? [];
    } finally {
      call.finish();
      this.admission.leave(call, skill.id);
    }
  }

  /** Answers a child call from a test case's stub. Returns undefined if the real skill should run. */
  #runStub(request: InvokeRequest): Outcome | undefined {
    const { call, arguments: received } = request;
    if (!call.stubs?.skill || received.source !== 'program') return undefined;
    try {
      const data = call.stubs.skill(skillIdOf(request), received.value);
      if (data === undefined) return undefined;
      const outcome = successOutcome(request, undefined, data);
      this.#finish({ request, skill: undefined, outcome, failure: undefined });
      return outcome;
    } catch (thrown) {
      return this.reject(request, undefined, Failure.from(thrown));
    }
  }

  #finish(finished: FinishedCall): void {
    finished.request.call.finish();
    for (const observer of this.#observers) observer(finished);
  }
}

/** The gate. Every call passes it just before it runs, whichever interface, step, retry or fallback it came from. */
function requireApproval(prepared: PreparedCall, call: Call, checkpoint: Checkpoint | undefined): void {
  if (call.approved || !call.isTraffic) return;
  const { maskedValues } = call;
  const place = { path: checkpoint?.path ?? '', step: checkpoint?.report?.id, maskedValues };
  const request = approvalRequestFor(prepared, place);
  if (!request) return;
  if (!checkpoint)
    throw new Failure(
      'APPROVAL_REQUIRED',
      `${prepared.skill.id} needs the approval of a person, and this call cannot wait for it.`,
    );
  if (!checkpoint.all.approved.has(request.fingerprint)) {
    checkpoint.all.requests.push(request);
    throw SUSPENDED;
  }
  // The steps of an approved workflow still need their own approvals.
  call.approved = !prepared.skill.kind.delegates;
}

function resolveSkill(catalog: CatalogView, { call, target }: InvokeRequest): Skill {
  if (typeof target !== 'string') return target;
  return call.parent
    ? catalog.resolveDependency(target, call.sessionId)
    : catalog.resolve(target, call.sessionId);
}

function validateRequest(request: InvokeRequest, skill: Skill, catalog: CatalogView): PreparedCall {
  const { input, repairs } = prepareInput(skill, request.arguments);
  return {
    skill,
    catalog,
    input,
    repairs,
    files: request.files ? validateFiles(request.files) : [],
    filesFrom: request.filesFrom,
    arguments: request.arguments,
    // Last, because on Node 20 adding members after a leading spread takes microseconds.
    ...originOf(request.call),
  };
}

function successOutcome(request: InvokeRequest, skill: Skill | undefined, data: Json): Succeeded {
  return {
    id: request.call.id,
    skill: skill?.id ?? skillIdOf(request),
    version: skill?.version,
    success: true,
    data,
    execution_ms: runTimeMs(request.call),
  };
}

function failureOutcome(request: InvokeRequest, skill: Skill | undefined, { body }: Failure): Failed {
  return {
    id: request.call.id,
    skill: skill?.id ?? skillIdOf(request),
    version: skill?.version,
    success: false,
    error: body,
    execution_ms: runTimeMs(request.call),
  };
}

function skillIdOf({ target }: InvokeRequest): string {
  return typeof target === 'string' ? headOf(idOf(target), INVOKE_LIMITS.echoedRefLength) : target.id;
}

function runTimeMs({ startedAt }: Call): number {
  return startedAt === undefined ? 0 : Math.ceil((performance.now() - startedAt) * 1000) / 1000;
}
