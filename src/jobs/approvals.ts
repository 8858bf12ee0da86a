import { randomBytes } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import { Counter } from 'prom-client';
import { Failure } from '../core/errors.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { inGroups } from '../db/group-commit.ts';
import { STORE_LIMITS } from '../db/limits.ts';
import type { Store } from '../db/store.ts';
import { approvalDenied, type ApprovalRequest, type ShownCall } from '../invoke/approval.ts';
import type { JobEncryption } from './encryption.ts';
import { type ApprovalLink, toIsoString } from './job.ts';
import { JOB_LIMITS } from './limits.ts';
import { cursorOf, type PageQuery, parseCursor } from './queries.ts';
import type { ApprovalRow, ApprovalStatus, JobRow, JobTables } from './tables.ts';
import type { Webhook } from './webhook.ts';

export interface Approval extends ApprovalSummary, ShownCall {}

/** An approval without the values of its call. */
interface ApprovalSummary extends ApprovalLink, Pick<ShownCall, 'skill' | 'version' | 'step'> {
  call_id: string;
  caller: string;
  status: ApprovalStatus;
  created_at: string;
  decided_at?: string;
  decided_by?: string;
  comment?: string;
}

export interface Decision {
  decision: 'approve' | 'deny';
  comment?: string;
}

export interface ApprovalQuery extends PageQuery {
  status?: ApprovalStatus;
  skill?: string;
  caller?: string;
  call_id?: string;
}

/** Who decides. `who` is a caller's `owner`. */
interface Actor {
  who: string;
}

interface AuditEntry extends Actor {
  action: string;
  subject: string;
  detail: object;
}

export interface ApprovalsOptions {
  store: Store;
  /** The prefix of links: the public URL, or ''. */
  baseUrl: string;
  telemetry: Telemetry;
  audit: {
    rowFor(entry: AuditEntry): { table: string; row: object };
    logCommitted(entry: AuditEntry): void;
  };
}

type Trx = Kysely<JobTables>;
type SummaryRow = Omit<ApprovalRow, 'shown' | 'fingerprint'>;

const SUMMARY_COLUMNS = [
  ...(['id', 'job_id', 'owner', 'skill', 'version', 'step', 'status', 'size'] as const),
  ...(['created_at', 'expires_at', 'decided_at', 'decided_by', 'comment'] as const),
];

/**
 * The approvals that jobs wait for. Suspending a job and deciding an approval both write the job's row first. That
 * orders them, so a decision that arrives while the job is still running is never missed.
 */
export class Approvals {
  readonly #db: Kysely<JobTables>;
  readonly #options: ApprovalsOptions;
  readonly #webhook: Webhook;
  readonly #encryption: JobEncryption;
  readonly #ended: Counter<'status'>;

  constructor(options: ApprovalsOptions, webhook: Webhook, encryption: JobEncryption) {
    this.#db = options.store.tables();
    this.#options = options;
    this.#webhook = webhook;
    this.#encryption = encryption;
    this.#ended = new Counter({
      name: 'skillhost_approvals_total',
      help: 'Approvals that are no longer pending.',
      labelNames: ['status'],
      registers: [options.telemetry.metrics],
    });
  }

  /**
   * Stores the requests of a job that `park` makes `waiting`, and queues it again if one has been decided meanwhile.
   * Returns false if `park` does.
   */
  suspend(
    { id, owner }: Pick<JobRow, 'id' | 'owner'>,
    requests: readonly ApprovalRequest[],
    park: (trx: Trx) => Promise<boolean>,
  ): Promise<boolean> {
    return this.#db.transaction().execute(async (trx) => {
      if (!(await park(trx))) return false;
      const known = await this.#ofJob(id, trx).select(['fingerprint', 'status']).execute();
      const statuses = new Map(
        known.map(({ fingerprint, status }) => [this.#encryption.decrypt(id, fingerprint), status]),
      );
      const rows = requests
        .filter((each) => !statuses.has(each.fingerprint))
        .map((each) => {
          const row = newRow(id, owner, each);
          if (each.coversCredentials) row.fingerprint = this.#encryption.encrypt(id, row.fingerprint);
          return row;
        });
      await this.#webhook.add(
        trx,
        rows.map((row) => ({ type: 'approval.requested', data: this.#summarize(row) })),
      );
      for (const group of inGroups(rows, ({ size }) => size))
        await trx.insertInto('approvals').values(group).execute();
      if (requests.some(({ fingerprint }) => (statuses.get(fingerprint) ?? 'pending') !== 'pending'))
        await wake(trx, id).execute();
      return true;
    });
  }

  /** Throws `CONFLICT` unless this is the first decision, and is in time. */
  async decide(id: string, { decision, comment }: Decision, actor: Actor): Promise<Approval> {
    const row = await this.#find(id);
    if (decision === 'approve' && actor.who === row.owner)
      throw new Failure(
        'PERMISSION_DENIED',
        `${actor.who} made this call, and cannot approve it. Use another key, with the role approver or admin.`,
      );
    const isLate = row.expires_at <= Date.now();
    const decided =
      !isLate && (await this.#end(row, decision === 'approve' ? 'approved' : 'denied', actor, comment));
    const approval = await this.get(id);
    if (decided) return approval;
    const state = approval.status !== 'pending' ? approval.status : isLate ? 'expired' : 'cancelled';
    throw new Failure('CONFLICT', `This approval is no longer pending: it is ${state}.`);
  }

  /** Ends the pending approvals that have expired or whose job has ended. Returns the ids of their jobs. */
  async endOverdue(): Promise<string[]> {
    const rows = await this.#db
      .selectFrom('approvals')
      .select(SUMMARY_COLUMNS)
      .where('decided_at', 'is', null)
      .where((where) => where.or([where('expires_at', '<=', Date.now()), where.not(hasUnfinishedJob)]))
      .limit(STORE_LIMITS.groupRows)
      .execute();
    for (const row of rows)
      await this.#end(row, row.expires_at <= Date.now() ? 'expired' : 'cancelled', { who: 'system' });
    return [...new Set(rows.map(({ job_id }) => job_id))];
  }

  async get(id: string): Promise<Approval> {
    return this.#toApproval(await this.#find(id));
  }

  /** Oldest first, since those expire first. */
  async list(query: ApprovalQuery): Promise<{ approvals: Approval[]; next_cursor: string | null }> {
    const { status = 'pending', skill, caller, call_id, limit, cursor } = query;
    const after = cursor && parseCursor(cursor);
    const sizes = await this.#db
      .selectFrom('approvals')
      .select(['id', 'size', 'created_at'])
      .where((where) => where.and({ status, skill, owner: caller, job_id: call_id }))
      .$if(status === 'pending', (pending) =>
        pending.where('decided_at', 'is', null).where('expires_at', '>', Date.now()).where(hasUnfinishedJob),
      )
      .$if(!!after, (rest) => rest.where(sql<boolean>`(created_at, id) > ${after}`))
      .orderBy('created_at')
      .orderBy('id')
      .limit(limit + 1)
      .execute();
    let bytes = 0;
    const page = sizes
      .slice(0, limit)
      .filter(({ size }) => (bytes += size) - size < JOB_LIMITS.approvalPageBytes);
    if (page.length === 0) return { approvals: [], next_cursor: null };
    const rows = await this.#db
      .selectFrom('approvals')
      .selectAll()
      .where(
        'id',
        'in',
        page.map(({ id }) => id),
      )
      .orderBy('created_at')
      .orderBy('id')
      .execute();
    return {
      approvals: rows.map((row) => this.#toApproval(row)),
      next_cursor: sizes.length > page.length ? cursorOf(page.at(-1)!) : null,
    };
  }

  /** The oldest approval that a job waits for. */
  async pendingLink(jobId: string): Promise<ApprovalLink | undefined> {
    const row = await this.#ofJob(jobId)
      .select(['id', 'expires_at'])
      .where('status', '=', 'pending')
      .orderBy('created_at')
      .orderBy('id')
      .limit(1)
      .executeTakeFirst();
    return row && this.#link(row);
  }

  async hasManyPending(jobId: string): Promise<boolean> {
    const pending = this.#ofJob(jobId).select('id').where('status', '=', 'pending');
    return !!(await pending.limit(1).offset(JOB_LIMITS.pendingForImmediateRun).executeTakeFirst());
  }

  /** The fingerprints that a job may run, and the failure that ends it if one was denied or has expired. */
  async decisions(jobId: string): Promise<{ approved: string[]; refusal?: Failure }> {
    const rows = await this.#ofJob(jobId)
      .select(['fingerprint', 'status', 'skill', 'step', 'comment'])
      .execute();
    const approved = rows
      .filter(({ status }) => status === 'approved')
      .map(({ fingerprint }) => this.#encryption.decrypt(jobId, fingerprint));
    const refused =
      rows.find(({ status }) => status === 'denied') ?? rows.find(({ status }) => status === 'expired');
    if (!refused) return { approved };
    const { skill, status, comment } = refused;
    const step = refused.step ?? undefined;
    const expired = `Nobody approved the call to ${skill} in time, so it did not run.`;
    const refusal =
      status === 'denied'
        ? approvalDenied({ skill, step }, comment)
        : new Failure('APPROVAL_EXPIRED', expired, { step });
    return { approved, refusal };
  }

  /** Returns false if the approval had already ended, or if a person decides after its job has. */
  async #end(row: SummaryRow, status: ApprovalStatus, actor: Actor, comment?: string): Promise<boolean> {
    const { audit } = this.#options;
    const { id, job_id, skill, version, owner } = row;
    const changes = { status, decided_at: Date.now(), decided_by: actor.who, comment: comment || null };
    const detail = { approval: id, call_id: job_id, version, caller: owner, comment };
    const entry = { action: `approval.${status}`, subject: skill, ...actor, detail };
    const ended = await this.#db.transaction().execute(async (trx) => {
      const job = await trx
        .updateTable('jobs')
        .set({ runs: sql`runs` })
        .where('id', '=', job_id)
        .returning(['finished_at', 'cancelling'])
        .executeTakeFirst();
      const isLive = job?.finished_at === null && job.cancelling === 0;
      if (!isLive && (status === 'approved' || status === 'denied')) return false;
      const { numUpdatedRows } = await trx
        .updateTable('approvals')
        .set(changes)
        .where((where) => where.and({ id, status: 'pending' }))
        .executeTakeFirst();
      if (numUpdatedRows === 0n) return false;
      await wake(trx, job_id).execute();
      await this.#webhook.add(trx, [
        { type: `approval.${status}`, data: this.#summarize({ ...row, ...changes }) },
      ]);
      const { table, row: auditRow } = audit.rowFor(entry);
      await (trx as unknown as Kysely<Record<string, object>>).insertInto(table).values(auditRow).execute();
      return true;
    });
    if (!ended) return false;
    audit.logCommitted(entry);
    this.#ended.inc({ status });
    return true;
  }

  #find(id: string): Promise<ApprovalRow> {
    return this.#db
      .selectFrom('approvals')
      .selectAll()
      .where('id', '=', id)
      .executeTakeFirstOrThrow(() => new Failure('NOT_FOUND', 'There is no such approval.'));
  }

  #ofJob(id: string, db: Trx = this.#db) {
    return db.selectFrom('approvals').where('job_id', '=', id);
  }

  #toApproval(row: ApprovalRow): Approval {
    return { ...this.#summarize(row), ...(parseJson(row.shown, Infinity) as unknown as ShownCall) };
  }

  #summarize(row: SummaryRow): ApprovalSummary {
    const { job_id, owner, skill, version, status, decided_at } = row;
    return {
      ...this.#link(row),
      call_id: job_id,
      skill,
      version,
      step: row.step ?? undefined,
      caller: owner,
      status,
      created_at: toIsoString(row.created_at),
      decided_at: decided_at === null ? undefined : toIsoString(decided_at),
      decided_by: row.decided_by ?? undefined,
      comment: row.comment ?? undefined,
    };
  }

  #link({ id, expires_at }: Pick<ApprovalRow, 'id' | 'expires_at'>): ApprovalLink {
    return {
      id,
      url: `${this.#options.baseUrl}/console/#/approvals/${id}`,
      expires_at: toIsoString(expires_at),
    };
  }
}

const hasUnfinishedJob = sql<boolean>`exists (select 1 from jobs where jobs.id = job_id and finished_at is null)`;

function wake(trx: Trx, id: string) {
  return trx
    .updateTable('jobs')
    .set({ status: 'queued', started_at: null })
    .where((where) => where.and({ id, status: 'waiting' }));
}

function newRow(
  job_id: string,
  owner: string,
  { fingerprint, expiresMs, call }: ApprovalRequest,
): ApprovalRow {
  const shown = stringifyJson(call);
  const now = Date.now();
  return {
    id: `apr_${randomBytes(16).toString('hex')}`,
    job_id,
    fingerprint,
    owner,
    skill: call.skill,
    version: call.version,
    step: call.step ?? null,
    status: 'pending',
    size: Buffer.byteLength(shown),
    created_at: now,
    expires_at: now + expiresMs,
    decided_at: null,
    decided_by: null,
    comment: null,
    shown,
  };
}
