import { credentialsOf } from '../auth/redaction.ts';
import type { VersionRetainer } from '../catalog/view.ts';
import { Call, type CallEvent, LOCAL_CALLER } from '../core/call.ts';
import type { EffectLog } from '../core/effects.ts';
import { Failure } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { retryWhileUnavailable } from '../db/outages.ts';
import type { Replica } from '../db/replica.ts';
import { Checkpoints, type CheckpointStore } from '../invoke/checkpoints.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import { callFor, deserializeCall, type PreparedCall } from '../invoke/prepared-call.ts';
import type { SkillLocks } from '../invoke/skill-locks.ts';
import { isSuspended } from '../kinds/kind.ts';
import { headOf } from '../schema/values.ts';
import { JOB_LIMITS } from './limits.ts';
import { type JobRef, suspendJob } from './queries.ts';
import {
  cancelledByShutdown,
  eventSeqBase,
  failedOutcome,
  type JobRecords,
  SHUTTING_DOWN,
  TOPICS,
} from './records.ts';
import type { JobRow } from './tables.ts';

export interface JobRunnerOptions {
  replica: Replica;
  locks: SkillLocks;
  pipeline: Pipeline;
  versions: VersionRetainer;
  telemetry: Telemetry;
}

/** Tells the scheduler that a job no longer occupies a worker. `runMs` is given if the job ran. */
export type ReleaseWorker = (runMs?: number) => void;

interface Attempt {
  /** Undefined if a shutdown interrupted the job. */
  outcome?: Outcome;
  started: boolean;
  effects?: EffectLog;
  checkpoints?: Checkpoints;
  hasInputFiles?: boolean;
  credentials?: readonly string[];
}

const TAKEN_OVER = new Failure('CANCELLED', 'Another replica has taken over this job.');
const TOO_MANY_RESULTS = new Failure(
  'RESOURCE_EXCEEDED',
  `The steps of a job may return at most ${JOB_LIMITS.stepCharacters} characters in total.`,
);

/** Claims a job, runs it and stores its result, retrying each database step through an outage. */
export class JobRunner {
  readonly #records: JobRecords;
  readonly #options: JobRunnerOptions;
  /** `record: false` jobs, which exist only in this process's memory. */
  readonly #unrecorded = new Map<string, { prepared: PreparedCall; stopHeartbeat: () => void }>();
  /** By job id: a `Call` that spans the whole run, from before the claim. Cancelling it stops the job. */
  readonly #controls = new Map<string, Call>();
  readonly #unclaimed = new Set<Call>();
  readonly #onSuspended: (id: string) => void;
  #isStopping = false;
  #gracePeriodOver = false;

  constructor(records: JobRecords, options: JobRunnerOptions, onSuspended: (id: string) => void) {
    this.#onSuspended = onSuspended;
    this.#records = records;
    this.#options = options;
  }

  /** Never rejects. */
  async run({ id, skill, sharing }: JobRef, releaseWorker: ReleaseWorker): Promise<void> {
    const { replica, locks, telemetry } = this.#options;
    const control = new Call({ id, caller: LOCAL_CALLER, purpose: 'job' });
    this.#controls.set(id, control);
    this.#unclaimed.add(control);
    let unlock: (() => void) | undefined;
    let released = false;
    const release: ReleaseWorker = (runMs) => {
      if (released) return;
      released = true;
      unlock?.();
      releaseWorker(runMs);
    };
    try {
      // Lock before claiming, so that a job stays `queued`, and survives a crash, while it waits for the lock.
      if (sharing === 0) unlock = await locks.acquire(skill, control);
      await retryWhileUnavailable(
        () => replica.withHeartbeat(() => this.#claimAndRun(control, release)),
        () => !control.waitsForDatabase,
      );
    } catch (thrown) {
      if (!control.cancelled) telemetry.log.error({ id, detail: Failure.from(thrown).detail }, 'job failed');
    } finally {
      release();
      this.#controls.delete(id);
      this.#unclaimed.delete(control);
      this.#dropUnrecorded(id);
    }
  }

  /** Holds a `record: false` job in memory until it runs. Heartbeats keep its row from becoming an orphan. */
  addUnrecorded(id: string, prepared: PreparedCall): void {
    const dropped = new Promise<void>((stopHeartbeat) =>
      this.#unrecorded.set(id, { prepared, stopHeartbeat }),
    );
    this.#options.replica.withHeartbeat(() => dropped).catch(() => {});
  }

  get unrecordedCount(): number {
    return this.#unrecorded.size;
  }

  isUnrecorded(id: string): boolean {
    return this.#unrecorded.has(id);
  }

  cancel(id: string): void {
    this.#controls.get(id)?.cancel();
    this.#dropUnrecorded(id);
  }

  /** Abandons the stored jobs that have not been claimed yet, and workflows after their current steps. All stay queued. */
  stopClaiming(): void {
    this.#isStopping = true;
    for (const control of this.#unclaimed) if (!this.isUnrecorded(control.id)) control.cancel(SHUTTING_DOWN);
  }

  /** Cancels the running jobs too, and stops waiting for an unavailable database. */
  interruptAll(): void {
    this.#gracePeriodOver = true;
    for (const control of this.#controls.values()) control.cancel(SHUTTING_DOWN);
  }

  async #claimAndRun(control: Call, release: ReleaseWorker): Promise<void> {
    const records = this.#records;
    const { writes, metrics, signals } = records;
    const { id } = control;
    if (control.cancelled) return;
    this.#unclaimed.delete(control);
    const unrecorded = this.#unrecorded.get(id)?.prepared;
    const row = await this.#retry(() => writes.claim(id));
    if (!row) return;
    if (row.cancelling) control.cancel();
    signals.send(TOPICS.status, id);
    metrics.wait.observe(Math.max(0, row.started_at! - row.created_at) / 1000);

    const events = new EventLog(records, row);
    metrics.running.inc();
    const { outcome, started, effects, checkpoints, hasInputFiles, credentials } = await this.#execute(
      row,
      control,
      events,
      unrecorded,
    );
    metrics.running.dec();
    // The next job may start while this result is written, unless only one may have the status `running`.
    if (row.sharing > 0) release(started ? outcome?.execution_ms : undefined);

    await events.written;
    if (!outcome) return this.#retry(() => records.handleInterruption(row, started, effects));
    if (isSuspended(outcome)) return this.#retry(() => this.#suspend(row, checkpoints!));
    const options = { recorded: row.request !== null, eventBytes: events.bytes, credentials };
    if (!(await this.#retry(() => records.finish(row, outcome, options)))) return;
    // If these fail, the periodic sweep deletes the rows.
    if (checkpoints?.records.size) await records.steps.delete(id).catch(() => {});
    if (hasInputFiles) await writes.deleteInputFiles(id).catch(() => {});
  }

  async #execute(row: JobRow, control: Call, events: EventLog, prepared?: PreparedCall): Promise<Attempt> {
    const mayHaveProgress = row.runs > 1 || row.call_hash !== null;
    let checkpoints = new Checkpoints();
    let handlerKey: string | undefined;
    try {
      if (mayHaveProgress) {
        const progress = await this.#retry(() => this.#records.progressOf(row));
        checkpoints = progress.checkpoints;
        if (progress.failure) throw progress.failure;
      }
      prepared ??= await this.#retry(() => this.#load(row));
      handlerKey = this.#records.handlerKeyOf(row);
    } catch (thrown) {
      const outcome = this.#gracePeriodOver
        ? undefined
        : failedOutcome(row, Failure.from(thrown), checkpoints);
      return { outcome, started: false, checkpoints };
    }
    const call = callFor(prepared, { id: row.id, purpose: 'job', onEvent: (event) => events.add(event) });
    const credentials = credentialsOf(call, prepared);
    control.onCancel((reason) => call.cancel(reason));
    call.idempotencyKey = handlerKey;
    if (row.retained !== null) checkpoints.store = this.#checkpointStore(row, call, credentials);
    const root = checkpoints.store && checkpoints.root;
    const outcome = await this.#options.pipeline.execute(prepared, call, root);
    const started = call.startedAt !== undefined;
    // The policy may have gained a rule since the job was accepted.
    if (checkpoints.requests.length > 0) row.call_hash ??= this.#records.callHashes(prepared)[0];
    if (outcome.success || !cancelledByShutdown(call))
      return { outcome, started, checkpoints, credentials, hasInputFiles: prepared.files.length > 0 };
    // If this fails, the effects still count as begun.
    await root?.end(call, outcome).catch(() => {});
    return { started, effects: call.effects };
  }

  #checkpointStore(run: JobRow, call: Call, credentials: readonly string[]): CheckpointStore {
    const { steps, copies } = this.#records;
    let characters = 0;
    let advanced: Promise<void> | undefined;
    const advance = (): Promise<void> => this.#retry(() => copies.advance());
    return {
      isStopping: () => this.#isStopping,
      save: async (record) => {
        // Serialized on each attempt, so that a late retry cannot store an older state.
        const isHeld = await this.#retry(() => {
          const row = steps.toRow(run, record, credentials);
          if (characters + row.result.length > JOB_LIMITS.stepCharacters) throw TOO_MANY_RESULTS;
          return steps.save({ run, row }).then((saved) => ((characters += row.result.length), saved));
        });
        if (isHeld) return;
        call.cancel(TAKEN_OVER);
        throw TAKEN_OVER;
      },
      // A backup that lacks the record of an unrepeatable effect must be recognisable as a backup.
      beforeEffect: (isRepeatable) => (isRepeatable ? (advanced ??= advance()) : advance()),
    };
  }

  async #suspend(row: JobRow, { requests, hasYielded }: Checkpoints): Promise<void> {
    const records = this.#records;
    const columns = { status: hasYielded ? 'queued' : 'waiting', call_hash: row.call_hash } as const;
    if (await records.approvals.suspend(row, requests, (trx) => suspendJob(trx, row, columns)))
      records.signals.send(TOPICS.status, row.id);
    // It is being cancelled, or else it is no longer this replica's, and then this changes nothing.
    else await records.handleInterruption({ ...row, cancelling: 1 }, false);
    if (!hasYielded) this.#onSuspended(row.id);
  }

  async #load({ id, request, retained }: JobRow): Promise<PreparedCall> {
    const versions = await this.#options.versions.restore(retained!);
    const { encryption, reads } = this.#records;
    const { text, secrets } = encryption.decryptRequest(id, request!);
    const prepared = await deserializeCall(text, versions, (files) =>
      encryption.decryptFiles({ id, request }, files, (stored) => reads.inputFiles(id, stored)),
    );
    return { ...prepared, secrets };
  }

  #dropUnrecorded(id: string): void {
    this.#unrecorded.get(id)?.stopHeartbeat();
    this.#unrecorded.delete(id);
  }

  #retry<Result>(work: () => Promise<Result>): Promise<Result> {
    return retryWhileUnavailable(work, () => this.#gracePeriodOver);
  }
}

/** Stores one run's progress and log events, so any replica can stream them. Events during an outage are lost. */
class EventLog {
  bytes = 0;
  /** Resolves when all events added so far have been written. */
  written: Promise<void> | undefined;
  readonly #records: JobRecords;
  readonly #row: JobRow;
  readonly #counts = { log: 0, progress: 0 };
  #seq: number;
  #lastProgressAt = 0;

  constructor(records: JobRecords, row: JobRow) {
    this.#records = records;
    this.#row = row;
    this.#seq = eventSeqBase(row);
  }

  add(emitted: CallEvent): void {
    const event = this.#filter(emitted);
    if (!event) return;
    const { id } = this.#row;
    const text = stringifyJson({
      ...event,
      message: event.message && headOf(event.message, JOB_LIMITS.eventMessageLength),
    });
    this.bytes += text.length;
    this.written = this.#records.writes
      .addEvent({ job_id: id, seq: ++this.#seq, type: event.type, event: text })
      .then(
        () => this.#records.signals.send(TOPICS.event, id),
        () => {},
      );
  }

  /** Returns the event as it should be stored, or undefined to drop it. */
  #filter(event: CallEvent): CallEvent | undefined {
    // Messages from a `record: false` skill are not stored, because they may quote its input.
    const recorded = this.#row.request !== null;
    const overLimit = ++this.#counts[event.type] - JOB_LIMITS.eventsPerType;
    if (event.type === 'log') {
      if (!recorded || overLimit > 1) return undefined;
      return overLimit === 1
        ? { type: 'log', level: 'warn', message: 'Further log lines are dropped.' }
        : event;
    }
    if (overLimit > 0 && performance.now() - this.#lastProgressAt < JOB_LIMITS.throttledProgressMs)
      return undefined;
    this.#lastProgressAt = performance.now();
    return recorded ? event : { type: 'progress', fraction: event.fraction };
  }
}
