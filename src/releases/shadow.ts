import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Counter } from 'prom-client';
import { Redaction } from '../auth/redaction.ts';
import type { Registry } from '../catalog/registry.ts';
import type { CatalogView } from '../catalog/view.ts';
import { diffJson } from '../checks/json-diff.ts';
import { argumentsText } from '../core/arguments.ts';
import type { Call } from '../core/call.ts';
import { isJsonObject, type Json, stringifyJson } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Store } from '../db/store.ts';
import { rootCause, wasShedOrCancelled } from '../history/journal.ts';
import { LogBuffer, LogTable } from '../history/log.ts';
import { type RepeatableCall, repeatRequest, toRepeatableCall } from '../history/replay.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import type { Observer } from '../invoke/prepared-call.ts';
import { childPointer, headOf, shorten } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { SHADOW_LIMITS } from './limits.ts';

/** The stored comparison of one live call with its run on the candidate version. */
export interface ShadowRun {
  /** The live call's id. */
  id: string;
  stable: VersionResult;
  candidate: VersionResult;
  /** Why the candidate's result could not be compared. */
  not_run?: string;
  differences: FieldDifference[];
  /** Omitted with `record: false`, as are the values in `differences`. */
  input?: string;
  /** How many samples of this skill were dropped since the previous run. */
  dropped: number;
}

export interface VersionResult {
  version: string;
  code: string;
  ms: number;
}

export interface FieldDifference {
  /** A JSON Pointer into `data`, with `*` for array indexes, or `(outcome)` if either call failed. */
  field: string;
  /** Absent if that version's result does not have the field. */
  stable?: Json;
  candidate?: Json;
}

interface ShadowRunnerOptions {
  store: Store;
  registry: Registry;
  pipeline: Pipeline;
  telemetry: Telemetry;
}

/** A live call that was selected for a shadow run. */
interface Sample {
  original: RepeatableCall;
  maskedValues: readonly string[];
  stable: Skill;
  live: Outcome;
}

/** Repeats a percentage of the stable version's calls on the candidate, with effects off, and stores the comparison. */
export class ShadowRunner {
  readonly #options: ShadowRunnerOptions;
  readonly #table: LogTable<ShadowRun>;
  readonly #buffer: LogBuffer<ShadowRun>;
  readonly #queue = pLimit(SHADOW_LIMITS.concurrency);
  /** Samples of sub-calls are queued only after their root call has finished. */
  readonly #samplesByRoot = new WeakMap<Call, Sample[]>();
  readonly #running = new Set<Call>();
  /** Per skill, since its last stored run. */
  readonly #dropped = new Map<string, number>();
  readonly #counter: Counter<'skill' | 'result'>;
  #queuedBytes = 0;
  #stopped = false;

  constructor(options: ShadowRunnerOptions) {
    this.#options = options;
    this.#table = new LogTable(options.store, 'shadow_runs');
    this.#buffer = new LogBuffer(this.#table, SHADOW_LIMITS.retention, () => {});
    this.#counter = new Counter({
      name: 'skillhost_shadow_runs_total',
      help: 'Calls sampled for a shadow run, by result.',
      labelNames: ['skill', 'result'],
      registers: [options.telemetry.metrics],
    });
  }

  readonly observe: Observer = (finished) => {
    const { request, skill, outcome } = finished;
    const { call } = request;
    const { releases } = this.#options.registry.catalog.state;
    if (releases.size === 0 || !call.isTraffic) return;
    const release = skill && releases.get(skill.id);
    const isSampled =
      release?.shadow && release.stable === skill?.version && Math.random() * 100 < release.shadow.percent;
    if (isSampled && !wasShedOrCancelled(outcome)) {
      const samples = this.#samplesByRoot.get(call.root) ?? [];
      const sample = {
        original: toRepeatableCall(finished),
        maskedValues: call.maskedValues,
        stable: skill,
        live: outcome,
      };
      if (samples.length < SHADOW_LIMITS.queuedSamples)
        this.#samplesByRoot.set(call.root, [...samples, sample]);
      else this.#drop(skill.id);
    }
    if (!call.parent) for (const sample of this.#samplesByRoot.get(call) ?? []) this.#enqueue(sample);
  };

  /** Returns a skill's runs, newest first, and how many samples this process has dropped since the last one. */
  async readRuns(id: string, candidate?: string): Promise<{ runs: ShadowRun[]; dropped: number }> {
    await this.#buffer.flush();
    const dropped = this.#dropped.get(id) ?? 0;
    const { rowsPerSkill, ageMs } = SHADOW_LIMITS.retention;
    const where = { subject: id, version: candidate };
    const { entries } = await this.#table.read({ where, sinceMs: Date.now() - ageMs, limit: rowsPerSkill });
    return { runs: entries, dropped };
  }

  flushRuns(): Promise<void> {
    return this.#buffer.flush();
  }

  expireRuns(): Promise<void> {
    return this.#buffer.expire();
  }

  stop(): void {
    this.#stopped = true;
    for (const call of this.#running) call.cancel();
  }

  #enqueue(sample: Sample): void {
    const isFull =
      this.#queue.pendingCount >= SHADOW_LIMITS.queuedSamples ||
      this.#queuedBytes >= SHADOW_LIMITS.queuedBytes;
    if (isFull) return this.#drop(sample.stable.id);
    const bytes = sizeOf(sample);
    const responseSent = sleep(SHADOW_LIMITS.delayMs);
    const deadline = performance.now() + SHADOW_LIMITS.maxWaitMs;
    this.#queuedBytes += bytes;
    this.#queue(() => responseSent.then(() => this.#run(sample, deadline)))
      .catch((err: unknown) => this.#options.telemetry.log.error({ err }, 'a shadow run failed'))
      .finally(() => (this.#queuedBytes -= bytes));
  }

  async #run({ original, maskedValues, stable, live }: Sample, deadline: number): Promise<void> {
    const { pipeline, registry } = this.#options;
    while (await this.#isBusy())
      if (this.#stopped || performance.now() > deadline) return this.#drop(stable.id);
    const version = registry.catalog.state.releases.get(stable.id)?.shadow?.version;
    const candidate = version === undefined ? undefined : registry.catalog.runnable(stable.id, version);
    if (!candidate || this.#stopped) return;

    const catalog = registry.catalog.view;
    const recorded = original.recorded && catalog.mayRecord(stable) && catalog.mayRecord(candidate);
    const request = repeatRequest(
      { ...original, recorded },
      { target: candidate, catalog, purpose: 'shadow' },
    );
    const input = recorded ? argumentsText(request.arguments) : undefined;
    this.#running.add(request.call);
    const shadow = await pipeline.invoke(request);
    this.#running.delete(request.call);
    if (wasShedOrCancelled(shadow)) return this.#drop(stable.id);

    const redaction = new Redaction(
      { maskedValues: [...maskedValues, ...request.call.maskedValues] },
      [stable, candidate].flatMap(({ inputSchema, outputSchema }) => [inputSchema, outputSchema]),
    ).learn(input ?? null, original.context);
    const run = compareCalls({ stable, candidate, catalog, live, shadow, input, redaction });
    const result = run.not_run ? 'not_run' : run.differences.length > 0 ? 'differed' : 'agreed';
    const dropped = this.#dropped.get(stable.id) ?? 0;
    this.#dropped.delete(stable.id);
    this.#counter.inc({ skill: stable.id, result });
    const labels = { subject: stable.id, kind: result, version: candidate.version };
    this.#buffer.add(labels, () => ({ ...run, dropped }));
  }

  /** Many calls in flight are no load if they are only waiting, so it also measures the event loop for a moment. */
  async #isBusy(): Promise<boolean> {
    if (this.#options.pipeline.admission.size <= SHADOW_LIMITS.callsInFlight) return false;
    const before = performance.eventLoopUtilization();
    await sleep(SHADOW_LIMITS.delayMs);
    return performance.eventLoopUtilization(before).utilization > SHADOW_LIMITS.eventLoopUtilization;
  }

  #drop(skill: string): void {
    this.#dropped.set(skill, (this.#dropped.get(skill) ?? 0) + 1);
    this.#counter.inc({ skill, result: 'dropped' });
  }
}

function sizeOf({ original, live }: Sample): number {
  const fileBytes = original.files.reduce((sum, { content }) => sum + content.length, 0);
  return fileBytes + argumentsText(original.arguments).length + stringifyJson(live).length;
}

interface Comparison {
  stable: Skill;
  candidate: Skill;
  catalog: CatalogView;
  live: Outcome;
  shadow: Outcome;
  /** The original arguments. Undefined if the call may not be recorded. */
  input: string | undefined;
  redaction: Redaction;
}

function compareCalls(comparison: Comparison): Omit<ShadowRun, 'dropped'> {
  const { stable, candidate, live, shadow, input, redaction } = comparison;
  const results = { id: live.id, stable: resultOf(stable, live), candidate: resultOf(candidate, shadow) };
  if (wasBlockedByDisabledEffects(comparison))
    return { ...results, not_run: 'it needs effects, which are off in a shadow run', differences: [] };
  const differences = diffOutcomes(live, shadow, redaction);
  if (differences.length === 0) return { ...results, differences };
  if (input !== undefined)
    return { ...results, differences, input: truncate(redaction.redact(input, '/input')) };
  const fields = new Set(differences.map(({ field }) => redactField(field, [stable, candidate])));
  return { ...results, differences: [...fields].map((field) => ({ field })) };
}

function resultOf({ version }: Skill, outcome: Outcome): VersionResult {
  return { version, code: codeOf(outcome), ms: outcome.execution_ms };
}

function wasBlockedByDisabledEffects({ catalog, candidate, live, shadow }: Comparison): boolean {
  const wasDenied = (outcome: Outcome): boolean =>
    !outcome.success && rootCause(outcome.error).code === 'PERMISSION_DENIED';
  return wasDenied(shadow) && !wasDenied(live) && catalog.hasWriteGrants(candidate);
}

/** Lists each differing field once. Two failures are equal if they have the same error code. */
function diffOutcomes(live: Outcome, shadow: Outcome, redaction: Redaction): FieldDifference[] {
  if (!live.success || !shadow.success) {
    const [stable, candidate] = [codeOf(live), codeOf(shadow)];
    return stable === candidate ? [] : [{ field: '(outcome)', stable, candidate }];
  }
  const byField = new Map<string, FieldDifference>();
  diffJson(live.data, shadow.data, (path, stable, candidate) => {
    const field = path.reduce<string>(
      (pointer, key) =>
        childPointer(
          pointer,
          typeof key === 'number' ? '*' : headOf(redaction.redact(key, '/data'), SHADOW_LIMITS.keyLength),
        ),
      '',
    );
    const sample = (value: Json | undefined): Json | undefined =>
      value === undefined ? undefined : sampleValue(redaction.redactPart(value, path));
    if (!byField.has(field))
      byField.set(field, { field, stable: sample(stable), candidate: sample(candidate) });
    return byField.size < SHADOW_LIMITS.fieldsPerCall;
  });
  return [...byField.values()];
}

/** Object keys can contain user data, so an unrecorded result keeps only the top-level names that a schema declares. */
function redactField(field: string, skills: Skill[]): string {
  if (!field.startsWith('/')) return field;
  const name = field.split('/')[1] ?? '';
  const declares = (properties: Json | undefined): boolean =>
    isJsonObject(properties) && Object.hasOwn(properties, name);
  return skills.some(({ outputSchema }) => declares(outputSchema?.properties)) ? `/${name}` : '/*';
}

function codeOf(outcome: Outcome): string {
  return outcome.success ? 'OK' : outcome.error.code;
}

/** Returns a short value unchanged, and a long one as truncated JSON text. */
function sampleValue(value: Json): Json {
  const text = stringifyJson(value);
  return text.length > SHADOW_LIMITS.sampleLength ? truncate(text) : value;
}

function truncate(text: string): string {
  return shorten(text, SHADOW_LIMITS.sampleLength);
}
