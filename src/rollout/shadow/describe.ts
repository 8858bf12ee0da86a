import { Failure } from '../../core/errors.ts';
import type { Catalog } from '../../registry/catalog.ts';
import type { Log } from '../../store/rollout/log.ts';
import { knownEntries } from '../draft.ts';
import { SHADOW_LIMITS } from '../limits.ts';
import { summarise, type ShadowFigures } from './report.ts';
import type { ShadowRun } from './run.ts';

export interface ShadowReport extends ShadowFigures {
  skill: string;
  /** The share of calls that is sampled now: 0 once the shadow has ended. */
  percent: number;
  /** What limits the comparison, in words. */
  notes: string[];
}

export interface ReportParts {
  catalog: Catalog;
  runs: Log<ShadowRun>;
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
