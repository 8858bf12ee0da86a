import type { LimitFunction } from 'p-limit';
import type { CatalogView } from '../catalog/view.ts';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { CallFile, Outcome, OutputFile, StepReport } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { ModelClient } from '../llm/client.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { FetchRequest, FetchResponse, TaskResult } from '../sandbox/task.ts';
import type { KindLoader } from '../skill/load.ts';
import type { Implementation, Skill } from '../skill/skill.ts';

/**
 * Everything that is specific to one kind of skill. Lower layers declare the parts that they use:
 * `KindLoader` has `fields`, `detect` and `parse`; `KindTraits` has `hasEffects`, `defaultTimeoutMs`,
 * `describe` and `link`.
 */
export interface SkillKind<I extends Implementation = Implementation> extends KindLoader<I> {
  /** Called once per service, so the runner can own state such as metrics. */
  createRunner(services: KindServices): Runner<I>;
}

/**
 * Runs one attempt of a call. It must call `call.start()` when the work begins, stop immediately when the call
 * is cancelled, and throw a `Failure` on error. It is declared as a method so that kinds with different
 * implementation types fit in one list.
 */
export type Runner<I extends Implementation = Implementation> = {
  run(run: RunContext<I>): Promise<RunResult>;
}['run'];

/** What the pipeline passes to a runner. */
export interface RunContext<I extends Implementation = Implementation> {
  readonly call: Call;
  readonly skill: Skill<I>;
  readonly catalog: CatalogView;
  /** Validated, with defaults applied. */
  readonly input: JsonObject;
  readonly files: readonly CallFile[];
  /** The runner appends each step as it starts, so that a failed call also reports its steps. */
  readonly steps: StepReport[];
  /** Calls another skill through the pipeline. Pass a `call.child()` to be able to cancel that call separately. */
  invoke(target: string | Skill, input: Json, child?: Call, step?: StepId): Promise<Outcome>;
  /** Applies the output schema, then the skill's validator. Returns `INVALID_OUTPUT` if either rejects the output. */
  validateOutput(output: Json): Promise<Failure | undefined>;
}

/** Marks a child call as a step, whose outcome a job stores so that it runs only once. */
export interface StepId {
  /** Unique in the run, the same in every run of the call, and without slashes. */
  key: string;
  report: StepReport;
}

/**
 * Ends a run that will continue later, after an approval or on another replica. It is recognised by identity, so a
 * skill cannot imitate it.
 */
export const SUSPENDED = new Failure('APPROVAL_REQUIRED', 'The call needs the approval of a person.');

export function isSuspended(outcome: Outcome): boolean {
  return !outcome.success && outcome.error === SUSPENDED.body;
}

export interface RunResult extends TaskResult {
  /** The pipeline must not validate `data`, usually because the runner already did. */
  validated?: true;
  links?: Record<string, string>;
  /** Paths of output files that are stored for `files_from`, but not listed in the result. */
  unlistedFiles?: ReadonlySet<string>;
  /** Files to list in the result, which the runner has stored itself. */
  storedFiles?: OutputFile[];
}

/** The shared services that runners can use. */
export interface KindServices {
  sandbox: Pick<Sandbox, 'run' | 'acquire'>;
  model: ModelClient;
  fetch: ServerFetch;
  /** Stores a rejected model response for human review. */
  reviews: { add(review: ReviewRequest, run: RunContext): Promise<unknown> };
  env: NodeJS.ProcessEnv;
  telemetry: Telemetry;
}

/** Sends an HTTP request from the server process, within the network grants of the running skill. */
export type ServerFetch = (
  run: FetchContext,
  request: FetchRequest,
  onStream?: StreamListener,
) => Promise<FetchResponse>;

export interface FetchContext extends Pick<RunContext, 'call' | 'skill'> {
  /** Queues the requests of code that may send many at once. */
  limit?: LimitFunction;
}

/** Receives the head of a 2xx response. It may return a function that gets the body's whole lines as they arrive. */
export type StreamListener = (
  head: Pick<FetchResponse, 'status' | 'headers'>,
) => ((lines: Buffer) => void) | undefined;

interface ReviewRequest {
  invocationId: string;
  owner: string;
  skill: string;
  version: string;
  data: { input: JsonObject; answer: string; error: Failure['body'] } | undefined;
}
