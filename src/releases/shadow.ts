import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Counter } from 'prom-client';
import type { Registry } from '../catalog/registry.ts';
import type { CatalogView } from '../catalog/view.ts';
import { argumentsText } from '../core/arguments.ts';
import { Call } from '../core/call.ts';
import { isJsonObject, type Json, stringifyJson } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { argumentsOf, receivedOf, rootCause, wasNotTried } from '../history/journal.ts';
import type { LogBuffer } from '../history/log.ts';
import type { InvokeRequest, Observer } from '../invoke/prepared-call.ts';
import { childPointer } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { SHADOW_LIMITS } from './limits.ts';

export interface ShadowParts {
  registry: Registry;
  runs: LogBuffer<ShadowRun>;
  invoke(request: InvokeRequest): Promise<Outcome>;
  callsInFlight(): number;
  telemetry: Telemetry;
}

interface Sample {
  request: InvokeRequest;
  stable: Skill;
  live: Outcome;
}

/** Runs a share of the calls that the stable version answered again on the candidate, with effects off. */
export class Shadows {
  /** By skill, since its last stored run. */
  readonly dropped = new Map<string, number>();
  readonly #parts: ShadowParts;
  readonly #limit = pLimit(SHADOW_LIMITS.concurrency);
  /** A step's sample waits for the whole call's answer. */
  readonly #heldByRoot = new WeakMap<Call, Sample[]>();
  readonly #running = new Set<Call>();
  readonly #count: Counter<'skill' | 'result'>;
  #waitingBytes = 0;
  #closed = false;

  constructor(parts: ShadowParts) {
    this.#parts = parts;
    this.#count = new Counter({
      name: 'skillhost_shadow_runs_total',
      help: 'Calls sampled for a shadow run, by what came of them.',
      labelNames: ['skill', 'result'],
      registers: [parts.telemetry.metrics],
    });
  }

  readonly observe: Observer = ({ request, skill, outcome }) => {
    const { call } = request;
    const { releases } = this.#parts.registry.catalog.state;
    if (releases.size === 0 || !call.isTraffic) return;
    const release = skill && releases.get(skill.id);
    const isDrawn =
      release?.shadow && release.stable === skill?.version && Math.random() * 100 < release.shadow.percent;
    if (isDrawn && !wasNotTried(outcome)) {
      const held = this.#heldByRoot.get(call.root) ?? [];
      if (held.length < SHADOW_LIMITS.waiting)
        this.#heldByRoot.set(call.root, [...held, { request, stable: skill, live: outcome }]);
      else this.#drop(skill.id);
    }
    if (!call.parent) for (const sample of this.#heldByRoot.get(call) ?? []) this.#enqueue(sample);
  };

  close(): void {
    this.#closed = true;
    for (const call of this.#running) call.cancel();
  }

  #enqueue(sample: Sample): void {
    const isFull =
      this.#limit.pendingCount >= SHADOW_LIMITS.waiting || this.#waitingBytes >= SHADOW_LIMITS.waitingBytes;
    if (isFull) return this.#drop(sample.stable.id);
    const bytes = weightOf(sample);
    const answered = sleep(SHADOW_LIMITS.pauseMs);
    const giveUpAt = performance.now() + SHADOW_LIMITS.patienceMs;
    this.#waitingBytes += bytes;
    this.#limit(() => answered.then(() => this.#run(sample, giveUpAt)))
      .catch((error: unknown) => this.#parts.telemetry.log.error({ err: error }, 'a shadow run failed'))
      .finally(() => (this.#waitingBytes -= bytes));
  }

  async #run({ request, stable, live }: Sample, giveUpAt: number): Promise<void> {
    while (this.#parts.callsInFlight() > SHADOW_LIMITS.callsInFlight) {
      if (this.#closed || performance.now() > giveUpAt) return this.#drop(stable.id);
      await sleep(SHADOW_LIMITS.pauseMs);
    }
    const { catalog: all } = this.#parts.registry;
    const version = all.state.releases.get(stable.id)?.shadow?.version;
    const candidate = version === undefined ? undefined : all.runnable(stable.id, version);
    if (!candidate || this.#closed) return;

    const { caller, context, sessionId, traceparent } = request.call;
    const call = new Call({
      caller,
      context,
      sessionId,
      traceparent,
      purpose: 'shadow',
      effectsAllowed: false,
    });
    const catalog = all.view;
    const received = receivedOf(request.arguments);
    const recorded = (call.recorded =
      request.call.recorded && catalog.mayRecord(stable) && catalog.mayRecord(candidate));
    this.#running.add(call);
    const outcome = await this.#parts.invoke({
      ...request,
      call,
      target: candidate,
      catalog,
      arguments: argumentsOf(received),
    });
    this.#running.delete(call);
    if (wasNotTried(outcome)) return this.#drop(stable.id);

    const run = compareRun({ stable, candidate, catalog, live, text: received.arguments, recorded }, outcome);
    const result = run.not_run ? 'not_run' : run.differences.length > 0 ? 'differed' : 'agreed';
    const dropped = this.dropped.get(stable.id) ?? 0;
    this.dropped.delete(stable.id);
    this.#count.inc({ skill: stable.id, result });
    this.#parts.runs.add({ subject: stable.id, kind: result, version: candidate.version }, () => ({
      ...run,
      dropped,
    }));
  }

  #drop(skill: string): void {
    this.dropped.set(skill, (this.dropped.get(skill) ?? 0) + 1);
    this.#count.inc({ skill, result: 'dropped' });
  }
}

function weightOf({ request, live }: Sample): number {
  const fileBytes = request.files?.reduce((sum, { content }) => sum + content.length, 0) ?? 0;
  return fileBytes + argumentsText(request.arguments).length + stringifyJson(live).length;
}

/** One live call beside its run on the candidate, as it is stored. */
export interface ShadowRun {
  /** The live call's. */
  id: string;
  stable: Side;
  candidate: Side;
  /** Why the candidate's result says nothing about it. */
  not_run?: string;
  differences: Difference[];
  /** Absent under `record: false`, like the values in `differences`. */
  input?: string;
  /** Calls of this skill that were dropped since the last run. */
  dropped: number;
}

export interface Side {
  version: string;
  code: string;
  ms: number;
}

export interface Pair {
  stable: Skill;
  candidate: Skill;
  catalog: CatalogView;
  live: Outcome;
  text: string;
  recorded: boolean;
}

export function compareRun(pair: Pair, shadow: Outcome): Omit<ShadowRun, 'dropped'> {
  const { stable, candidate, live, recorded } = pair;
  const sides = { id: live.id, stable: sideOf(stable, live), candidate: sideOf(candidate, shadow) };
  const obstacle = obstacleOf(pair, shadow);
  if (obstacle) return { ...sides, not_run: obstacle, differences: [] };
  const found = differences(live, shadow);
  if (found.length === 0) return { ...sides, differences: [] };
  if (recorded) return { ...sides, differences: found, input: shortened(pair.text) };
  const fields = new Set(found.map(({ field }) => declaredField(field, [stable, candidate])));
  return { ...sides, differences: [...fields].map((field) => ({ field })) };
}

function sideOf({ version }: Skill, outcome: Outcome): Side {
  return { version, code: codeOf(outcome), ms: outcome.execution_ms };
}

function obstacleOf({ catalog, candidate, live }: Pair, shadow: Outcome): string | undefined {
  if (shadow.success) return undefined;
  const { code } = rootCause(shadow.error);
  if (code !== 'PERMISSION_DENIED' || !catalog.hasEffects(candidate)) return undefined;
  return !live.success && rootCause(live.error).code === code
    ? undefined
    : 'it needs effects, which are off in a shadow run';
}

/** An object's keys can be data too, so of an unrecorded result only the names in its schema are kept. */
function declaredField(field: string, skills: Skill[]): string {
  if (!field.startsWith('/')) return field;
  const name = field.split('/')[1] ?? '';
  const declares = (properties: Json | undefined): boolean =>
    isJsonObject(properties) && Object.hasOwn(properties, name);
  return skills.some(({ outputSchema }) => declares(outputSchema?.properties)) ? `/${name}` : '/*';
}

export interface Difference {
  /** A JSON Pointer into `data`, with `*` for an array's index; or `(outcome)` when a side failed. */
  field: string;
  /** Absent where that side has no such field. */
  stable?: Json;
  candidate?: Json;
}

/** The fields in which two results differ, each once. Two failures agree if their codes do. */
export function differences(stable: Outcome, candidate: Outcome): Difference[] {
  if (!stable.success || !candidate.success) {
    const [before, after] = [codeOf(stable), codeOf(candidate)];
    return before === after ? [] : [{ field: '(outcome)', stable: before, candidate: after }];
  }
  const found = new Map<string, Difference>();
  const walk = (field: string, before: Json | undefined, after: Json | undefined): void => {
    if (before === after || found.size >= SHADOW_LIMITS.fieldsPerCall) return;
    if (isJsonObject(before) && isJsonObject(after)) {
      const [was, is] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
      for (const key of new Set([...was.keys(), ...is.keys()]))
        walk(childPointer(field, key.slice(0, SHADOW_LIMITS.keyLength)), was.get(key), is.get(key));
    } else if (Array.isArray(before) && Array.isArray(after)) {
      for (let at = 0; at < Math.max(before.length, after.length); at++)
        walk(`${field}/*`, before[at], after[at]);
    } else if (!found.has(field))
      found.set(field, { field, stable: sampleOf(before), candidate: sampleOf(after) });
  };
  walk('', stable.data, candidate.data);
  return [...found.values()];
}

export function codeOf(outcome: Outcome): string {
  return outcome.success ? 'OK' : outcome.error.code;
}

export function shortened(text: string): string {
  return text.length > SHADOW_LIMITS.sampleLength ? `${text.slice(0, SHADOW_LIMITS.sampleLength)}…` : text;
}

/** A short value as it is; of a long one, the start of its text. */
function sampleOf(value: Json | undefined): Json | undefined {
  if (value === undefined) return undefined;
  const text = stringifyJson(value);
  return text.length > SHADOW_LIMITS.sampleLength ? shortened(text) : value;
}
