import type { Catalog } from '../catalog/catalog.ts';
import { Failure } from '../core/errors.ts';
import type { LogTable } from '../history/log.ts';
import { SHADOW_LIMITS } from './limits.ts';
import { knownEntries } from './records.ts';
import type { Difference, ShadowRun, Side } from './shadow.ts';

export interface ShadowReport extends ShadowFigures {
  skill: string;
  /** The share of calls that is sampled now: 0 once the shadow has ended. */
  percent: number;
  /** What limits the comparison, in words. */
  notes: string[];
}

export interface ReportParts {
  catalog: Catalog;
  runs: LogTable<ShadowRun>;
  confined: boolean;
  /** By this process, since the last stored run. */
  dropped: number;
}

/** The report on the current shadow, or else on the last one. */
export async function shadowReport(
  { catalog, runs, confined, dropped }: ReportParts,
  id: string,
): Promise<ShadowReport> {
  knownEntries(catalog, id);
  const release = catalog.state.releases.get(id);
  const { rowsPerSkill, ageMs } = SHADOW_LIMITS.retention;
  const where = { subject: id, version: release?.shadow?.version };
  const { entries } = await runs.read({ where, sinceMs: Date.now() - ageMs, limit: rowsPerSkill });
  const stable = release?.shadow ? release.stable : entries[0]?.stable.version;
  const candidate = release?.shadow?.version ?? entries[0]?.candidate.version;
  if (stable === undefined || candidate === undefined)
    throw new Failure('NOT_FOUND', `${id} has had no shadow.`);

  const pair = entries.filter((run) => run.stable.version === stable && run.candidate.version === candidate);
  const figures = summarise(pair, stable, candidate);
  const skill = catalog.runnable(id, candidate);
  const notes = [
    !confined && 'This service runs with --sandbox off, so it makes no shadow runs.',
    !skill && `${candidate} cannot run: it was revoked or removed, or does not load.`,
    figures.not_run > 0 &&
      `${candidate} could not run ${figures.not_run} calls: ${pair.find((run) => run.not_run)?.not_run}.`,
    skill &&
      catalog.view.hasEffects(skill) &&
      `${candidate} has effects, which are off here; if it catches the refusal, that shows as a difference or an error.`,
    skill && !catalog.view.mayRecord(skill) && 'There are no samples, because of record: false.',
  ].filter((note) => typeof note === 'string');
  return {
    skill: id,
    percent: release?.shadow?.percent ?? 0,
    ...figures,
    dropped: figures.dropped + dropped,
    notes,
  };
}

export interface ShadowFigures {
  compared: number;
  agreed: number;
  /** From 0 to 1; null until a call has been compared. */
  agreement: number | null;
  /** The candidate could not run with effects off. */
  not_run: number;
  /** Left out because the service was loaded. */
  dropped: number;
  stable: SideFigures;
  candidate: SideFigures;
  differences: {
    field: string;
    count: number;
    samples: (Omit<Difference, 'field'> & { id: string; input: string })[];
  }[];
}

export interface SideFigures {
  version: string;
  errors: number;
  error_rate: number | null;
  error_codes: Record<string, number>;
  latency_ms: { p50: number | null; p95: number | null; p99: number | null };
}

/** Sums up the runs of one pair of versions, given newest first. */
export function summarise(runs: readonly ShadowRun[], stable: string, candidate: string): ShadowFigures {
  const compared = runs.filter((run) => !run.not_run);
  const agreed = compared.filter((run) => run.differences.length === 0).length;
  return {
    compared: compared.length,
    agreed,
    agreement: shareOf(agreed, compared.length),
    not_run: runs.length - compared.length,
    dropped: runs.reduce((sum, run) => sum + run.dropped, 0),
    stable: sideFigures(
      stable,
      compared.map((run) => run.stable),
    ),
    candidate: sideFigures(
      candidate,
      compared.map((run) => run.candidate),
    ),
    differences: byField(compared),
  };
}

function sideFigures(version: string, sides: readonly Side[]): SideFigures {
  const failures = sides.filter(({ code }) => code !== 'OK');
  const codes = new Map<string, number>();
  for (const { code } of failures) codes.set(code, (codes.get(code) ?? 0) + 1);
  const times = sides.map(({ ms }) => ms).sort((a, b) => a - b);
  const percentile = (share: number): number | null => times[Math.ceil(times.length * share) - 1] ?? null;
  return {
    version,
    errors: failures.length,
    error_rate: shareOf(failures.length, sides.length),
    error_codes: Object.fromEntries(codes),
    latency_ms: { p50: percentile(0.5), p95: percentile(0.95), p99: percentile(0.99) },
  };
}

function byField(runs: readonly ShadowRun[]): ShadowFigures['differences'] {
  const fields = new Map<string, ShadowFigures['differences'][number]>();
  for (const { id, input, differences } of runs) {
    for (const { field, ...values } of differences) {
      const total = fields.get(field) ?? { field, count: 0, samples: [] };
      fields.set(field, total);
      total.count++;
      if (input !== undefined && total.samples.length < SHADOW_LIMITS.samplesPerField)
        total.samples.push({ id, input, ...values });
    }
  }
  return [...fields.values()].sort((a, b) => b.count - a.count).slice(0, SHADOW_LIMITS.fieldsPerReport);
}

function shareOf(part: number, whole: number): number | null {
  return whole === 0 ? null : Math.round((part / whole) * 10_000) / 10_000;
}
