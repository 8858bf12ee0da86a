import type { Call } from '../core/call.ts';
import { EffectLog, type EffectRecord } from '../core/effects.ts';
import type { Failure } from '../core/errors.ts';
import type { Failed, Outcome, StepReport } from '../core/outcome.ts';
import { isSuspended, SUSPENDED } from '../kinds/kind.ts';
import type { Skill } from '../skill/skill.ts';
import type { ApprovalRequest } from './approval.ts';
import { INVOKE_LIMITS } from './limits.ts';

/** What is known about one step of a call, or about the call itself. */
export interface StepRecord {
  /** The keys of the step and of the steps above it, each after a slash. It is '' for the call itself. */
  readonly path: string;
  /** The order in which the steps started. */
  readonly seq: number;
  report?: StepReport;
  /** The step has not finished, and has begun an effect that must not be repeated. */
  begun: boolean;
  /** Set once the step has finished. */
  outcome?: Outcome;
  effects?: EffectRecord;
}

/** Makes checkpoints durable. */
export interface CheckpointStore {
  /** The process is shutting down, so the next run should start the remaining steps. */
  isStopping(): boolean;
  /** Resolves once the record, as it is by then, is stored. Rejects if the run must not go on. */
  save(record: StepRecord): Promise<void>;
  /** Awaited before each effect, after the record that says so has been saved. */
  beforeEffect(isRepeatable: boolean): Promise<void>;
}

/**
 * The progress of one call across its runs. A workflow resumes by running from its start: a finished step returns
 * its recorded outcome, and templates and conditions depend on nothing else, so the run reaches the same point.
 */
export class Checkpoints {
  readonly records: Map<string, StepRecord>;
  /** The fingerprints of the approved requests. */
  readonly approved: Set<string>;
  /** The approvals that the current run has stopped for. */
  readonly requests: ApprovalRequest[] = [];
  /** The current run has left a step for the next one, because its process is shutting down. */
  hasYielded = false;
  /** Without one, the progress is only in memory. */
  store: CheckpointStore | undefined;

  constructor(records: readonly StepRecord[] = [], approved: readonly string[] = []) {
    this.records = new Map(records.map((record) => [record.path, record]));
    this.approved = new Set(approved);
  }

  get root(): Checkpoint {
    return new Checkpoint(this, '');
  }

  /** A step, or the call itself, that was cut off after it had begun an effect. */
  get cutOff(): StepRecord | undefined {
    return [...this.records.values()].find(({ begun }) => begun);
  }

  /** Adds the recorded steps and effects to a failure that ends the call between two runs. */
  describeFailure(failure: Failure): Pick<Failed, 'error' | 'steps'> {
    const log = new EffectLog(
      { id: '', idempotent: false, readOnly: false },
      { effectGuards: [], cancelled: undefined },
    );
    const steps: StepReport[] = [];
    for (const { path, report, begun, outcome, effects } of this.records.values()) {
      if (!report) {
        if (effects) failure = failure.with({ effects: effects.entries });
        continue;
      }
      const parent = path.slice(0, path.lastIndexOf('/'));
      const started = effects ?? (begun ? unknownEffect(report.skill) : undefined);
      // The record of a finished workflow includes the effects of its steps.
      if (started && !this.records.get(parent)?.outcome) log.include(started, !!outcome?.success);
      const hasFailed = begun || report.id === failure.body.step;
      if (parent === '')
        steps.push(outcome ? report : { ...report, outcome: hasFailed ? 'failed' : 'cancelled' });
    }
    return { error: log.annotate(failure).body, ...(steps.length > 0 && { steps }) };
  }
}

/** The place of one step, or of the call itself, in its `Checkpoints`. */
export class Checkpoint {
  readonly all: Checkpoints;
  readonly path: string;
  readonly report: StepReport | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(all: Checkpoints, path: string, report?: StepReport) {
    this.all = all;
    this.path = path;
    this.report = report;
  }

  /** The result of a step that must not start: an earlier run finished it, or a later run will. */
  resultWithoutRunning(call: Call): { outcome: Outcome; effects?: EffectRecord } | undefined {
    const { outcome, effects } = this.all.records.get(this.path) ?? {};
    if (outcome) return { outcome, effects };
    if (!this.all.store?.isStopping()) return undefined;
    this.all.hasYielded = true;
    const { skill } = this.report!;
    return { outcome: { id: call.id, skill, success: false, error: SUSPENDED.body, execution_ms: 0 } };
  }

  step(key: string, report: StepReport): Checkpoint {
    return new Checkpoint(this.all, `${this.path}/${key}`, report);
  }

  /** Records the start of the call's first unrepeatable effect before it happens. */
  begin(skill: Skill, call: Call): void {
    const { store } = this.all;
    const record = this.report && this.#record();
    if (!store) return;
    // A fast step is written only once, when it ends.
    if (record)
      this.#timer = setTimeout(() => {
        record.report = { ...this.report!, outcome: 'running' };
        store.save(record).catch(() => {});
      }, INVOKE_LIMITS.showStepAfterMs);
    if (skill.kind.delegates) return;
    const guarded = new Map<boolean, Promise<void>>();
    const guard = async (isRepeatable: boolean): Promise<void> => {
      if (!isRepeatable) await store.save(Object.assign(this.#record(), { begun: true }));
      await store.beforeEffect(isRepeatable);
    };
    call.effectGuards = [
      ...call.effectGuards,
      ({ idempotent }) => {
        const isRepeatable = idempotent || skill.idempotent;
        if (!guarded.has(isRepeatable)) guarded.set(isRepeatable, call.withoutTimeout(guard(isRepeatable)));
        return guarded.get(isRepeatable)!;
      },
    ];
  }

  /** Records how the call ended. One that waits, or was stopped from outside, has not finished and can run again. */
  async end(call: Call, outcome: Outcome): Promise<void> {
    clearTimeout(this.#timer);
    const record = this.#record();
    const { parent } = call;
    const wasStopped =
      !outcome.success && (!parent || !!parent.cancelled || call.cancelled?.code === 'CANCELLED');
    if (isSuspended(outcome)) {
      if (record.report?.outcome === 'waiting') return;
      record.report = this.report && { ...this.report, outcome: 'waiting' };
    } else if (wasStopped) {
      if (!record.begun) return;
      record.begun = !!call.effects?.isUnsafeToRepeat;
      record.effects = record.begun ? call.effects?.record : undefined;
    } else {
      const { execution_ms } = outcome;
      const result = outcome.success
        ? { outcome: 'succeeded' }
        : { outcome: 'failed', code: outcome.error.code };
      const report = { ...this.report, ...result, execution_ms };
      Object.assign(record, { report, outcome, begun: false, effects: call.effects?.record });
    }
    const saved = this.all.store?.save(record);
    await (saved && parent ? parent.withoutTimeout(saved) : saved);
  }

  #record(): StepRecord {
    const { path, all } = this;
    const report = this.report && ({ ...this.report, outcome: 'running' } as const);
    if (!all.records.has(path)) all.records.set(path, { path, seq: all.records.size, report, begun: false });
    return all.records.get(path)!;
  }
}

function unknownEffect(skill: string): EffectRecord {
  return { skill, entries: [{ skill, outcome: 'unknown' }], isUnsafeToRepeat: true };
}
