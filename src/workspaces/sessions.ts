import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit, { type LimitFunction } from 'p-limit';
import { Gauge } from 'prom-client';
import type { Call } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Signals } from '../db/database.ts';
import { runPeriodically } from '../db/outages.ts';
import type { Replica } from '../db/replica.ts';
import type { WorkerLease } from '../sandbox/pool/lease.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Skill } from '../skill/skill.ts';
import type { WorkspaceConfig } from './config.ts';
import { Environment, type Packages, packagesOf } from './environment.ts';
import { WORKSPACE_LIMITS } from './limits.ts';
import type { Entry, WorkspaceRow, WorkspaceStore } from './store.ts';
import { WorkingCopy } from './working-copy.ts';

/** A workspace's process and its files on disk. Both exist on one replica at most: the workspace's holder. */
export interface Session {
  readonly id: string;
  readonly owner: string;
  readonly config: WorkspaceConfig;
  readonly packages: Packages;
  readonly lease: WorkerLease;
  readonly environment: Environment;
  readonly files: WorkingCopy;
  /** The workspace had a process before, and no result has said so yet. */
  restarted: boolean;
  /** Why the process was killed. Its files are then not saved. */
  failure?: Failure;
  nextSizeCheckMs: number;
  stopHeartbeat(): void;
}

export interface SessionsOptions {
  rows: WorkspaceStore;
  signals: Signals;
  replica: Replica;
  sandbox: Pick<Sandbox, 'acquire' | 'runtimes' | 'runFolder'>;
  config(this: void): WorkspaceConfig;
  telemetry: Telemetry;
}

const WANTED_TOPIC = 'workspace_wanted';

/**
 * This replica's sessions, and the turns in which they are used. A replica stays the holder of a workspace until
 * the process ends or another replica asks for it, so a run that changes no file writes nothing to the database.
 * Methods that say so must be called in the workspace's turn.
 */
export class Sessions {
  readonly #options: SessionsOptions;
  /** The least recently used comes first. */
  readonly #sessions = new Map<string, Session>();
  readonly #turns = new Map<string, { queue: LimitFunction; size: number }>();
  readonly #stopFunctions: (() => unknown)[];

  constructor(options: SessionsOptions) {
    this.#options = options;
    const gauge: Gauge = new Gauge({
      name: 'skillhost_workspace_processes',
      help: 'Workspaces that have a process on this replica.',
      registers: [options.telemetry.metrics],
      collect: () => gauge.set(this.#sessions.size),
    });
    this.#stopFunctions = [
      runPeriodically(WORKSPACE_LIMITS.watchMs, () => this.#watch(), this.#logError),
      options.signals.on(WANTED_TOPIC, (id) => this.#sessions.has(id) && this.#handOver(id)),
    ];
  }

  /** Runs `work` after all earlier work on the workspace in this process. */
  inTurn<Result>(id: string, work: () => Promise<Result>): Promise<Result> {
    if ((this.#turns.get(id)?.size ?? 0) > WORKSPACE_LIMITS.waiting)
      return Promise.reject(new Failure('OVERLOADED', 'Too many requests are waiting for this workspace.'));
    return this.#enqueue(id, work);
  }

  isBusy(id: string): boolean {
    return this.#turns.has(id);
  }

  /** Returns a session that has the workspace's current files and these skills. Call it in turn. */
  async open(row: WorkspaceRow, skills: readonly Skill[], call: Call): Promise<Session> {
    const { replica, sandbox } = this.#options;
    const config = this.#options.config();
    const packages = await packagesOf([...config.packages, ...skills], sandbox);
    let session = this.#sessions.get(row.id);
    if (session && row.holder !== replica.id) this.abort(row.id, takenOver());
    if (
      session &&
      (session.failure || session.config !== config || !isDeepStrictEqual(session.packages, packages))
    )
      await this.end(row.id);
    session = this.#sessions.get(row.id);
    if (session) this.#sessions.delete(row.id);
    else ({ session, row } = await this.#start(row, config, packages, call));
    this.#sessions.set(row.id, session);
    try {
      await session.files.pull(row.revision);
      await session.environment.linkSkills(skills);
    } catch (error) {
      await this.end(row.id);
      throw error;
    }
    return session;
  }

  /** Stores the changed files, if the workspace has a session here, and returns them. Call it in turn. */
  async save(id: string): Promise<Entry[]> {
    const session = this.#sessions.get(id);
    if (!session || session.failure) return [];
    try {
      return await session.files.save(this.#options.replica.id, session.config);
    } catch (error) {
      throw this.#abortIfTooLarge(session, error);
    }
  }

  /** Gives a session here the changes that were made in the store, before any later work in the workspace. */
  pullLater(id: string): void {
    const session = this.#sessions.get(id);
    if (!session) return;
    void this.#enqueue(id, async () => {
      if (this.#sessions.get(id) === session) await session.files.pull().catch(this.#logError);
    });
  }

  /** Ends the process, stores its files and gives up the workspace. Never rejects. Call it in turn. */
  async end(id: string): Promise<void> {
    const session = this.#sessions.get(id);
    await session?.lease.release();
    await this.save(id).catch(this.#logError);
    this.#sessions.delete(id);
    session?.environment.remove();
    await this.#release(id);
    session?.stopHeartbeat();
  }

  /** Kills the process now, and discards the files that are not stored. A run in it fails with `failure`. */
  abort(id: string, failure: Failure): void {
    const session = this.#sessions.get(id);
    if (!session) return;
    session.failure ??= failure;
    void session.lease.release();
  }

  async close(): Promise<void> {
    for (const stop of this.#stopFunctions) await stop();
    const ids = new Set([...this.#sessions.keys(), ...this.#turns.keys()]);
    await Promise.all([...ids].map((id) => this.#enqueue(id, () => this.end(id))));
  }

  async #start(
    { id, owner }: WorkspaceRow,
    config: WorkspaceConfig,
    packages: Packages,
    call: Call,
  ): Promise<{ session: Session; row: WorkspaceRow }> {
    const { rows, replica, sandbox } = this.#options;
    this.#makeRoom(owner);
    const environment = new Environment(id, sandbox);
    let stopHeartbeat!: () => void;
    const ended = new Promise<void>((resolve) => (stopHeartbeat = resolve));
    const claimed = new Promise<WorkspaceRow>((resolve, reject) => {
      replica
        .withHeartbeat(() =>
          this.#claim(id, call)
            .then(resolve)
            .then(() => ended),
        )
        .catch(reject);
    });
    const request = {
      skill: config.skill,
      role: 'handler',
      call,
      idleMs: config.idleMs,
      evictable: true,
    } as const;
    const started = environment.create(config, packages).then((program) => sandbox.acquire(request, program));
    try {
      const [row, lease] = await Promise.all([claimed, started]);
      const files = new WorkingCopy(id, environment.files, rows, sandbox.runFolder);
      const state = { restarted: row.starts > 1, nextSizeCheckMs: 0, stopHeartbeat };
      const session: Session = { id, owner, config, packages, lease, environment, files, ...state };
      void lease.ended.then(() => this.#endLater(session));
      return { session, row };
    } catch (error) {
      await Promise.allSettled([claimed, started.then((lease) => lease.release())]);
      environment.remove();
      await this.#release(id);
      stopHeartbeat();
      throw error;
    }
  }

  async #claim(id: string, call: Call): Promise<WorkspaceRow> {
    const { rows, replica, signals } = this.#options;
    const deadline = performance.now() + WORKSPACE_LIMITS.handOverMs;
    for (let isFirst = true; performance.now() < deadline; isFirst = false) {
      const row = await rows.claim(id, replica.id);
      if (row) return row;
      if (call.cancelled) throw call.cancelled;
      if (!(await rows.find(id))) throw takenOver();
      if (isFirst) signals.send(WANTED_TOPIC, id);
      await sleep(WORKSPACE_LIMITS.handOverPollMs);
    }
    throw new Failure('OVERLOADED', 'The workspace is busy with a run on another replica.');
  }

  /** If this fails, `#watch` tries again. */
  #release(id: string): Promise<void> {
    return this.#options.rows.release(id, this.#options.replica.id).catch(() => {});
  }

  #makeRoom(owner: string): void {
    const own = [...this.#sessions.values()].filter((session) => session.owner === owner);
    const excess = own.length + 1 - WORKSPACE_LIMITS.processesPerCaller;
    if (excess > 0)
      for (const session of own.filter(({ id }) => !this.isBusy(id)).slice(0, excess))
        this.#endLater(session);
  }

  #endLater(session: Session): void {
    const { id } = session;
    void this.#enqueue(id, async () => this.#sessions.get(id) === session && this.end(id));
  }

  #handOver(id: string): void {
    void this.#enqueue(id, async () => {
      const row = await this.#options.rows.find(id).catch(() => undefined);
      const isAskedFor = row?.wanted && row.holder === this.#options.replica.id;
      if (!isAskedFor) return;
      await this.end(id);
      // Without a pause, the next run here would claim the workspace again before the other replica does.
      await sleep(2 * WORKSPACE_LIMITS.handOverPollMs);
    });
  }

  async #watch(): Promise<void> {
    const sessions = [...this.#sessions.values()];
    for (const session of sessions) void this.#checkSize(session);
    const { rows, replica, config } = this.#options;
    const held = new Map((await rows.heldBy(replica.id)).map(({ id, wanted }) => [id, wanted]));
    for (const [id, wanted] of held) {
      if (wanted) this.#handOver(id);
      else if (!this.#sessions.has(id) && !this.isBusy(id)) void this.#enqueue(id, () => this.#release(id));
    }
    for (const session of sessions.filter((each) => this.#sessions.get(each.id) === each)) {
      if (!held.has(session.id)) this.abort(session.id, takenOver());
      // Background processes must not keep the grants of an earlier policy.
      else if (!this.isBusy(session.id) && !isCurrent(session, config)) this.#endLater(session);
    }
  }

  async #checkSize(session: Session): Promise<void> {
    const startedMs = performance.now();
    const { idleSizeCheckMs, sizeCheckShare } = WORKSPACE_LIMITS;
    if (startedMs < session.nextSizeCheckMs + (this.isBusy(session.id) ? 0 : idleSizeCheckMs)) return;
    session.nextSizeCheckMs = Infinity;
    await session.files.scan(session.config).catch((error) => this.#abortIfTooLarge(session, error));
    session.nextSizeCheckMs = startedMs + (performance.now() - startedMs) / sizeCheckShare;
  }

  /** Returns the failure to report. */
  #abortIfTooLarge(session: Session, error: unknown): Failure {
    const cause = Failure.from(error);
    if (cause.code !== 'TOO_LARGE') return cause;
    const message = `${cause.message} The changes since the last finished run were discarded.`;
    const failure = new Failure('RESOURCE_EXCEEDED', message);
    if (this.#sessions.get(session.id) === session) this.abort(session.id, failure);
    return failure;
  }

  async #enqueue<Result>(id: string, work: () => Promise<Result>): Promise<Result> {
    const turns = this.#turns.get(id) ?? { queue: pLimit(1), size: 0 };
    this.#turns.set(id, turns);
    turns.size++;
    try {
      return await turns.queue(work);
    } finally {
      if (--turns.size === 0) this.#turns.delete(id);
    }
  }

  readonly #logError = (error: unknown): void => {
    const { code, message, detail } = Failure.from(error);
    this.#options.telemetry.log.warn({ code, detail: detail ?? message }, 'workspace maintenance failed');
  };
}

function isCurrent(session: Session, config: () => WorkspaceConfig): boolean {
  try {
    return session.config === config();
  } catch {
    // The reloaded grants are not valid, which each new request reports.
    return false;
  }
}

function takenOver(): Failure {
  return new Failure('CONFLICT', 'The workspace was deleted, or another replica took it over.');
}
