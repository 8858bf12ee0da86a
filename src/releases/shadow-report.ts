import type { Catalog } from '../catalog/catalog.ts';
import { Failure } from '../core/errors.ts';
import { SHADOW_LIMITS } from './limits.ts';
import { knownEntries } from './records.ts';
import type { FieldDifference, ShadowRun, ShadowRunner, VersionResult } from './shadow.ts';

export interface ShadowReport {
  skill: string;
  /** The percentage of calls that is currently sampled. 0 after the shadow has ended. */
  percent: number;
  compared: number;
  agreed: number;
  /** From 0 to 1, or null if no call has been compared. */
  agreement: number | null;
  /** Calls that the candidate could not complete with effects off. */
  not_run: number;
  /** Samples that were discarded because the service was under load. */
  dropped: number;
  stable: VersionStats;
  candidate: VersionStats;
  differences: FieldStats[];
  /** Human-readable caveats about the comparison. */
  notes: string[];
}

interface VersionStats {
  version: string;
  errors: number;
  error_rate: number | null;
  error_codes: Record<string, number>;
  latency_ms: { p50: number | null; p95: number | null; p99: number | null };
}

interface FieldStats {
  field: string;
  count: number;
  samples: (Omit<FieldDifference, 'field'> & { id: string; input: string })[];
}

/** Summarizes the skill's current shadow, or its most recent one if none is active. */
export async function shadowReport(
  { catalog, shadows, confined }: { catalog: Catalog; shadows: ShadowRunner; confined: boolean },
  id: string,
): Promise<ShadowReport> {
  knownEntries(catalog, id);
  const release = catalog.state.releases.get(id);
  const { runs: allRuns, dropped } = await shadows.readRuns(id, release?.shadow?.version);
  const stable = release?.shadow ? release.stable : allRuns[0]?.stable.version;
  const candidate = release?.shadow?.version ?? allRuns[0]?.candidate.version;
  if (stable === undefined || candidate === undefined)
    throw new Failure('NOT_FOUND', `${id} has no active shadow and no stored shadow runs.`);

  const runs = allRuns.filter((run) => run.stable.version === stable && run.candidate.version === candidate);
  const compared = runs.filter((run) => !run.not_run);
  const agreed = compared.filter((run) => run.differences.length === 0).length;
  const notRun = runs.length - compared.length;
  const skill = catalog.runnable(id, candidate);
  const notes = [
    !confined && 'Shadow runs are disabled, because this service runs with --sandbox off.',
    !skill && `${candidate} cannot run: it was revoked or removed, or it fails to load.`,
    notRun > 0 && `${candidate} could not run ${notRun} calls: ${runs.find((run) => run.not_run)?.not_run}.`,
    skill &&
      catalog.view.hasWriteGrants(skill) &&
      `${candidate} has effects, which are off in shadow runs. If it catches the permission error, the call is reported as a difference or an error.`,
    skill && !catalog.view.mayRecord(skill) && 'There are no samples, because of record: false.',
  ].filter((note) => typeof note === 'string');
  return {
    skill: id,
    percent: release?.shadow?.percent ?? 0,
    compared: compared.length,
    agreed,
    agreement: ratio(agreed, compared.length),
    not_run: notRun,
    dropped: runs.reduce((sum, run) => sum + run.dropped, dropped),
    stable: versionStats(
      stable,
      compared.map((run) => run.stable),
    ),
    candidate: versionStats(
      candidate,
      compared.map((run) => run.candidate),
    ),
    differences: fieldStats(compared),
    notes,
  };
}

function versionStats(version: string, results: readonly VersionResult[]): VersionStats {
  const failures = results.filter(({ code }) => code !== 'OK');
  const codes = new Map<string, number>();
  for (const { code } of failures) codes.set(code, (codes.get(code) ?? 0) + 1);
  const times = results.map(({ ms }) => ms).sort((a, b) => a - b);
  const quantile = (fraction: number): number | null => times[Math.ceil(times.length * fraction) - 1] ?? null;
  return {
    version,
    errors: failures.length,
    error_rate: ratio(failures.length, results.length),
    error_codes: Object.fromEntries(codes),
    latency_ms: { p50: quantile(0.5), p95: quantile(0.95), p99: quantile(0.99) },
  };
}

/** Most frequent first. `runs` is newest first, so the samples are the most recent ones. */
function fieldStats(runs: readonly ShadowRun[]): FieldStats[] {
  const byField = new Map<string, FieldStats>();
  for (const { id, input, differences } of runs) {
    for (const { field, ...values } of differences) {
      const stats = byField.get(field) ?? { field, count: 0, samples: [] };
      byField.set(field, stats);
      stats.count++;
      if (input !== undefined && stats.samples.length < SHADOW_LIMITS.samplesPerField)
        stats.samples.push({ id, input, ...values });
    }
  }
  return [...byField.values()].sort((a, b) => b.count - a.count).slice(0, SHADOW_LIMITS.fieldsPerReport);
}

function ratio(part: number, whole: number): number | null {
  return whole === 0 ? null : Math.round((part / whole) * 10_000) / 10_000;
}
