import { type Kysely, sql } from 'kysely';
import { parseJson, stringifyJson } from '../core/json.ts';
import type { StepReport } from '../core/outcome.ts';
import { groupCommit, inGroups } from '../db/group-commit.ts';
import type { Store } from '../db/store.ts';
import type { StepRecord } from '../invoke/checkpoints.ts';
import type { JobEncryption } from './encryption.ts';
import type { JobRow, JobTables, StepRow } from './tables.ts';

type Run = Pick<JobRow, 'id' | 'replica' | 'runs'>;

/** The steps of unfinished jobs. They are deleted when the job ends, since its outcome then lists them. */
export class StoredSteps {
  readonly #db: Kysely<JobTables>;
  readonly #encryption: JobEncryption;
  /** Makes a takeover wait for a write in progress, so that the next run sees it. SQLite has one writer anyway. */
  readonly #lockJob;

  constructor(store: Store, encryption: JobEncryption) {
    this.#db = store.tables();
    this.#encryption = encryption;
    this.#lockJob = sql.raw(store.kind === 'postgres' ? 'for share of jobs' : '');
  }

  toRow({ id, runs }: Run, record: StepRecord, credentials: readonly string[]): StepRow {
    const { path, seq, report, begun, outcome, effects } = record;
    const result = stringifyJson({ outcome, effects });
    return {
      job_id: id,
      path,
      seq,
      begun: begun ? 1 : 0,
      finished_in_run: outcome ? runs : null,
      report: report ? stringifyJson(report) : null,
      result: this.#encryption.encryptResult(id, result, credentials),
    };
  }

  /** Returns false if the run has lost its job, to another replica for example. */
  readonly save = groupCommit(
    async (writes: { run: Run; row: StepRow }[]) => {
      // One statement cannot change a row twice.
      const latest = new Map(writes.map((write) => [write.row.job_id + write.row.path, write]));
      const values = [...latest.values()].map(
        ({ run, row }) =>
          sql`(${row.job_id}, ${run.replica}, ${run.runs}, ${row.path}, ${row.seq}, ${row.begun},
            ${row.finished_in_run}, ${row.report}, ${row.result})`,
      );
      const { rows } = await sql<{ job_id: string }>`
        with step (job, holder, run, path, seq, begun, finished_in_run, report, result) as (values ${sql.join(values)})
        insert into job_steps (job_id, path, seq, begun, finished_in_run, report, result)
        select job, path, cast(seq as integer), cast(begun as integer), cast(finished_in_run as integer), report, result
        from step join jobs on id = job
        where replica = holder and runs = cast(run as integer) ${this.#lockJob}
        on conflict (job_id, path) do update set begun = excluded.begun,
          finished_in_run = excluded.finished_in_run, report = excluded.report, result = excluded.result
        returning job_id`.execute(this.#db);
      const held = new Set(rows.map(({ job_id }) => job_id));
      return ({ run }: { run: Run }) => held.has(run.id);
    },
    ({ row }) => row.result.length,
  );

  /** For a synchronous call that becomes a job. */
  async insert(trx: Kysely<JobTables>, rows: readonly StepRow[]): Promise<void> {
    for (const group of inGroups([...rows], ({ result }) => result.length))
      await trx.insertInto('job_steps').values(group).execute();
  }

  /** `lastProgress` is the last run in which a step finished, or 0. */
  async read(id: string): Promise<{ records: StepRecord[]; lastProgress: number }> {
    const rows = await this.#stepsOf(id).selectAll().execute();
    const records = rows.map(({ path, seq, begun, report, result }) => ({
      path,
      seq,
      begun: begun === 1,
      report: report === null ? undefined : (JSON.parse(report) as StepReport),
      ...(parseJson(this.#encryption.decrypt(id, result), Infinity) as Pick<StepRecord, never>),
    }));
    return { records, lastProgress: rows.reduce((last, row) => Math.max(last, row.finished_in_run ?? 0), 0) };
  }

  /** The job's own steps. As in a result, those of a nested workflow are not listed. */
  async reports(id: string): Promise<StepReport[]> {
    const rows = await this.#stepsOf(id)
      .select('report')
      .where('path', 'like', '/%')
      .where('path', 'not like', '/%/%')
      .execute();
    return rows.map(({ report }) => JSON.parse(report!) as StepReport);
  }

  readonly delete = groupCommit(async (ids: string[]) => {
    await this.#db.deleteFrom('job_steps').where('job_id', 'in', ids).execute();
  });

  #stepsOf(id: string) {
    return this.#db.selectFrom('job_steps').where('job_id', '=', id).orderBy('seq');
  }
}
