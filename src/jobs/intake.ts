import type { Outcome } from '../core/outcome.ts';
import { overlayFiles } from '../invoke/files.ts';
import type { Prepared } from '../invoke/request.ts';
import { mayHaveRun, persist } from '../store/faults.ts';
import type { JobRow } from '../store/jobs/tables.ts';
import type { Backlog } from './backlog.ts';
import { endInterrupted, endJob, STOPPING, wasStopped } from './endings.ts';
import type { Job } from './job.ts';
import { preparedRow, type Keyed } from './new-row.ts';
import type { JobParts } from './parts.ts';
import type { JobQueue } from './queue.ts';

import { workOf } from './stored-request.ts';

/** Stores a call before anything runs. Each method gives `undefined` if another call was first with the key. */
export class Intake {
  readonly #parts: JobParts;
  readonly #backlog: Backlog;
  readonly #queue: JobQueue;

  constructor(parts: JobParts, backlog: Backlog, queue: JobQueue) {
    this.#parts = parts;
    this.#backlog = backlog;
    this.#queue = queue;
  }

  async enqueue(prepared: Prepared, keyed?: Keyed): Promise<Job | undefined> {
    const { keptFiles, versions, replica, results } = this.#parts;
    const { request, catalog, skill } = prepared;
    const { call, filesFrom, files: sent = [] } = request;
    // Copied now: they may have expired by the time that the job runs.
    const files =
      filesFrom === undefined ? sent : overlayFiles(await keptFiles.load(filesFrom, call.caller), sent);
    const { text, ...work } = workOf(prepared, files);
    const size = files.reduce((sum, { content }) => sum + content.length, Buffer.byteLength(text));
    const row = preparedRow(prepared, { ...keyed, size });

    if (call.recorded) {
      row.request = text;
      row.retained = await versions.retain(catalog, skill, call.sessionId);
      if (!(await this.#backlog.admit(size, () => this.#insert(row, files)))) return undefined;
      this.#queue.send(row);
    } else {
      if (this.#queue.isDraining) throw STOPPING;
      row.replica = replica.id;
      if (!(await this.#backlog.admit(size, () => replica.holding(() => this.#insert(row)))))
        return undefined;
      this.#queue.keep(row, work);
    }
    return results.jobOf(row);
  }

  /** A synchronous call with an idempotency key. */
  runOnce(prepared: Prepared, keyed: Keyed): Promise<Outcome | undefined> {
    const { replica, pipeline } = this.#parts;
    const { call } = prepared.request;
    const row = preparedRow(prepared, {
      ...keyed,
      status: 'running',
      replica: replica.id,
      started_at: Date.now(),
    });
    const run = async (): Promise<Outcome | undefined> => {
      // A client that left will ask again with the same key.
      call.outlivesClient = true;
      if (!(await this.#insert(row))) return undefined;
      const outcome = await pipeline.execute(prepared);
      const started = call.startedAt !== undefined;
      // What never began leaves the key free for another try.
      const record =
        outcome.success || (started && !wasStopped(call))
          ? () => endJob(this.#parts, row, outcome, { recorded: call.recorded })
          : () => endInterrupted(this.#parts, row, started);
      await record().catch(() => this.#inBackground(record));
      return outcome;
    };
    return this.#queue.track(call, replica.holding(run));
  }

  async #insert(row: JobRow, files?: Prepared['request']['files']): Promise<boolean> {
    try {
      return await this.#parts.writes.insert(row, files);
    } catch (error) {
      if (mayHaveRun(error)) this.#disown(row);
      throw error;
    }
  }

  /** The connection dropped, perhaps after the commit, and the caller is about to be told that it failed. */
  #disown(row: JobRow): void {
    if (row.replica !== null) this.#inBackground(() => endInterrupted(this.#parts, row, false));
    // A job with a key stays: a repeat may already have been given its id.
    else if (row.idempotency_key === null) this.#inBackground(() => this.#parts.writes.discard(row));
  }

  #inBackground(write: () => Promise<void>): void {
    const { replica } = this.#parts;
    persist(
      () => replica.holding(write),
      () => replica.hasLeft,
    ).catch(() => {});
  }
}
