import { type Kysely, type RawBuilder, sql } from 'kysely';
import pLimit from 'p-limit';
import type { Telemetry } from '../core/telemetry.ts';
import { DAY_MS } from '../core/units.ts';
import { notNull } from '../db/migrate.ts';
import { runPeriodically } from '../db/outages.ts';
import type { Store } from '../db/store.ts';
import type { Observer } from '../invoke/prepared-call.ts';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

export const CALL_STATS_LIMITS = {
  /** Counts are added to the database this often, and before each read. */
  flushMs: 30_000,
  /** The combinations of minute, version and caller that wait to be written. Further ones are not counted. */
  pendingRows: 20_000,
  resolutions: [
    { stepMs: MINUTE_MS, keptMs: 3 * HOUR_MS },
    { stepMs: HOUR_MS, keptMs: 14 * DAY_MS },
  ],
  /** At each resolution. The oldest are deleted first. */
  rows: 100_000,
  /** The busiest skills, callers and versions in one report. */
  groups: 100,
} as const;

/** Stored rows depend on these: bucket `i` counts run times up to `FIRST_BOUND_MS * GROWTH ** i`. */
const [FIRST_BOUND_MS, GROWTH] = [0.2, 1.5];
const BUCKETS = Array.from({ length: 40 }, (_, index) => `t${index}`);
const COUNTERS = ['calls', 'errors', ...BUCKETS];
const KEY = ['step', 'at', 'skill', 'version', 'caller'];
const ROWS_PER_INSERT = 200;

type Row = Record<string, string | number>;

export interface Figures {
  calls: number;
  errors: number;
  /** Estimated from a histogram. Null if no call ran. */
  p50_ms: number | null;
  p95_ms: number | null;
}

type Group = Figures & { name: string };

export interface StatsReport {
  step_seconds: number;
  total: Figures;
  series: (Figures & { at: string })[];
  skills: Group[];
  callers: Group[];
  /** Only in a report on one skill. */
  versions?: Group[];
}

/** Counts calls in memory, and adds the counts of every replica up in the database. It stores no value of a call. */
export class CallStats {
  readonly #db: Kysely<{ call_stats: Row }>;
  readonly #mutex = pLimit(1);
  readonly #stopFlushing: () => Promise<void>;
  #pending: { at: number; skill: string; version: string; caller: string; counts: number[] }[] = [];
  /** The current minute's counters by skill, version and caller. Nested maps spare each call a joined key. */
  readonly #current = new Map<string, Map<string, Map<string, number[]>>>();
  #minute = 0;

  constructor(store: Store, { log }: Telemetry) {
    this.#db = store.tables();
    this.#stopFlushing = runPeriodically(
      CALL_STATS_LIMITS.flushMs,
      () => this.#flush(),
      (err) => log.error({ err }, 'storing call statistics failed'),
    );
  }

  readonly observe: Observer = ({ request: { call }, outcome }) => {
    if (!call.isTraffic) return;
    const { version, execution_ms } = outcome;
    // An unknown name is the caller's choice, so it gets no row of its own.
    const counts = this.#countsOf(
      version === undefined ? '' : outcome.skill,
      version ?? '',
      call.caller.owner,
    );
    if (!counts) return;
    counts[0]!++;
    if (!outcome.success) counts[1]!++;
    if (execution_ms > 0) counts[2 + bucketOf(execution_ms)]!++;
  };

  async report({
    sinceMs,
    skill,
    caller,
  }: {
    sinceMs: number;
    skill?: string;
    caller?: string;
  }): Promise<StatsReport> {
    await this.#flush();
    const now = Date.now();
    const [fine, coarse] = CALL_STATS_LIMITS.resolutions;
    const { stepMs, keptMs } = now - sinceMs <= fine.keptMs ? fine : coarse;
    const start = floorTo(Math.min(now, Math.max(sinceMs, now - keptMs)), stepMs);
    const sums = this.#db
      .selectFrom('call_stats')
      .select(COUNTERS.map((name) => sql<number>`sum(${sql.ref(name)})`.as(name)))
      .where((row) => row.and({ step: stepMs, skill, caller }))
      .where('at', '>=', start);
    const busiest = async (column: string): Promise<Group[]> => {
      const query = sums
        .select(column)
        .groupBy(column)
        .orderBy(sql`sum(calls)`, 'desc')
        .orderBy(column);
      const rows: Row[] = await query.limit(CALL_STATS_LIMITS.groups).execute();
      return rows.map((row) => ({ name: String(row[column]), ...figuresOf([row]) }));
    };
    const steps: Row[] = await sums.select('at').groupBy('at').execute();
    const byTime = new Map(steps.map((row) => [Number(row.at), [row]]));
    const times = Array.from(
      { length: Math.floor((now - start) / stepMs) + 1 },
      (_, index) => start + index * stepMs,
    );
    return {
      step_seconds: stepMs / 1000,
      total: figuresOf(steps),
      series: times.map((at) => ({ at: new Date(at).toISOString(), ...figuresOf(byTime.get(at) ?? []) })),
      skills: await busiest('skill'),
      callers: await busiest('caller'),
      versions: skill === undefined ? undefined : await busiest('version'),
    };
  }

  /** Call this after the last call has finished, and before the store closes. */
  async close(): Promise<void> {
    await this.#stopFlushing();
    // The store logs its own outages.
    await this.#flush().catch(() => {});
  }

  #countsOf(skill: string, version: string, caller: string): number[] | undefined {
    const at = floorTo(Date.now(), MINUTE_MS);
    if (at !== this.#minute) this.#current.clear();
    this.#minute = at;
    const known = this.#current.get(skill)?.get(version)?.get(caller);
    if (known || this.#pending.length >= CALL_STATS_LIMITS.pendingRows) return known;
    const counts = COUNTERS.map(() => 0);
    const versions = this.#current.get(skill) ?? new Map<string, Map<string, number[]>>();
    const callers = versions.get(version) ?? new Map<string, number[]>();
    this.#current.set(skill, versions.set(version, callers.set(caller, counts)));
    this.#pending.push({ at, skill, version, caller, counts });
    return counts;
  }

  /** A batch that fails is not sent again, because it may have been added. */
  #flush(): Promise<void> {
    return this.#mutex(async () => {
      const pending = this.#pending;
      if (pending.length === 0) return;
      this.#pending = [];
      this.#current.clear();
      const added = COUNTERS.map((name): [string, RawBuilder<number>] => [
        name,
        sql`call_stats.${sql.ref(name)} + excluded.${sql.ref(name)}`,
      ]);
      for (const { stepMs, keptMs } of CALL_STATS_LIMITS.resolutions) {
        const merged = new Map<string, Row>();
        for (const { at, counts, ...labels } of pending) {
          const row: Row = { step: stepMs, at: floorTo(at, stepMs), ...labels };
          const key = KEY.map((name) => row[name]).join(' ');
          COUNTERS.forEach(
            (name, index) => (row[name] = counts[index]! + Number(merged.get(key)?.[name] ?? 0)),
          );
          merged.set(key, row);
        }
        // Replicas lock rows in the same order, so they cannot deadlock.
        const rows = [...merged.keys()].sort().map((key) => merged.get(key)!);
        while (rows.length > 0)
          await this.#db
            .insertInto('call_stats')
            .values(rows.splice(0, ROWS_PER_INSERT))
            .onConflict((conflict) => conflict.columns(KEY).doUpdateSet(Object.fromEntries(added)))
            .execute();
        await this.#prune(stepMs, keptMs);
      }
    });
  }

  async #prune(stepMs: number, keptMs: number): Promise<void> {
    const times = this.#db.selectFrom('call_stats').select('at').where('step', '=', stepMs);
    const overLimit = await times
      .orderBy('at', 'desc')
      .limit(1)
      .offset(CALL_STATS_LIMITS.rows)
      .executeTakeFirst();
    const last = Math.max(Number(overLimit?.at ?? 0), Date.now() - keptMs - stepMs);
    await this.#db.deleteFrom('call_stats').where('step', '=', stepMs).where('at', '<=', last).execute();
  }
}

function floorTo(time: number, stepMs: number): number {
  return time - (time % stepMs);
}

function bucketOf(ms: number): number {
  return Math.min(
    BUCKETS.length - 1,
    Math.max(0, Math.ceil(Math.log(ms / FIRST_BOUND_MS) / Math.log(GROWTH))),
  );
}

function figuresOf(rows: readonly Row[]): Figures {
  const sum = (name: string): number => rows.reduce((total, row) => total + Number(row[name]), 0);
  const histogram = BUCKETS.map(sum);
  return {
    calls: sum('calls'),
    errors: sum('errors'),
    p50_ms: quantile(histogram, 0.5),
    p95_ms: quantile(histogram, 0.95),
  };
}

/** Interpolates within the bucket that holds the quantile. */
function quantile(histogram: readonly number[], fraction: number): number | null {
  let rank = fraction * histogram.reduce((sum, count) => sum + count, 0);
  for (const [index, count] of histogram.entries()) {
    if (count > 0 && rank <= count)
      return Number((FIRST_BOUND_MS * GROWTH ** (index - 1 + rank / count)).toPrecision(3));
    rank -= count;
  }
  return null;
}

export async function createCallStatsTable({ schema }: Kysely<unknown>): Promise<void> {
  let table = schema
    .createTable('call_stats')
    .addColumn('step', 'integer', notNull)
    .addColumn('at', 'bigint', notNull);
  for (const name of ['skill', 'version', 'caller']) table = table.addColumn(name, 'text', notNull);
  for (const name of COUNTERS) table = table.addColumn(name, 'integer', notNull);
  await table.execute();
  await schema.createIndex('call_stats_by_time').unique().on('call_stats').columns(KEY).execute();
}
