import { SHADOW_LIMITS } from '../limits.ts';
import type { Difference } from './compare.ts';
import type { ShadowRun, Side } from './run.ts';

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
