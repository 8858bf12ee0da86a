import pLimit from 'p-limit';
import type { CatalogView } from '../catalog/view.ts';
import { ADMIN_CALLER, Call } from '../core/call.ts';
import { type ErrorBody, Failure } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import { trimResult } from '../llm/trim.ts';
import { countVerdicts, type ReplayVerdict } from './entries.ts';
import {
  deserializeArguments,
  isUnresolved,
  type Journal,
  JOURNAL_LIMITS,
  type JournalEntry,
  type JournalQuery,
  rootCause,
  wasShedOrCancelled,
} from './journal.ts';

export interface ReplayResult {
  id: string;
  verdict: ReplayVerdict;
  before: { version?: string; error: ErrorBody };
  after?: { data: Json } | { error: ErrorBody };
  /** Why it was skipped. */
  reason?: string;
}

export interface ReplayReport extends Record<ReplayVerdict, number> {
  against: string;
  results: ReplayResult[];
  next_cursor: string | null;
}

export interface ReplayOptions {
  journal: Journal;
  catalog: CatalogView;
  confined: boolean;
  pipeline: Pipeline;
}

const OMISSIONS = {
  not_recorded: 'its arguments were not recorded (record: false)',
  unknown_skill: 'its arguments were not recorded, since the skill did not load',
  too_large: 'its arguments were too large to record',
};

/** Runs one page of the journal again on a version, with effects off. The default is the failures of its own id. */
export async function replayJournal(
  { journal, catalog, confined, pipeline }: ReplayOptions,
  against: string,
  query: JournalQuery,
): Promise<ReplayReport> {
  const target = catalog.resolveDependency(against);
  const hasEffects = catalog.hasEffects(target);
  if (hasEffects && !confined)
    throw new Failure(
      'CONFLICT',
      `${target.id} has effects, and with --sandbox off they cannot be turned off for a replay.`,
    );
  const { entries, next_cursor } = await journal.list({ ...query, skill: query.skill ?? target.id });

  const rerun = async (entry: JournalEntry): Promise<Omit<ReplayResult, 'id' | 'before'>> => {
    if (isUnresolved(entry)) return { verdict: 'skipped', reason: 'it asked for a skill that was not found' };
    if (entry.arguments === undefined)
      return { verdict: 'skipped', reason: entry.omitted && OMISSIONS[entry.omitted] };
    const outcome = await pipeline.invoke({
      call: new Call({
        caller: ADMIN_CALLER,
        purpose: 'replay',
        context: entry.context,
        effectsAllowed: false,
      }),
      target,
      catalog,
      arguments: deserializeArguments({ ...entry, arguments: entry.arguments }),
      files: entry.files?.map(({ path, base64 }) => ({ path, content: Buffer.from(base64, 'base64') })),
      filesFrom: entry.files_from,
    });
    if (outcome.success)
      return { verdict: 'fixed', after: { data: trimResult(outcome.data) ?? outcome.data } };
    const after = { error: outcome.error };
    const { code } = rootCause(outcome.error);
    if (wasShedOrCancelled(outcome)) return { verdict: 'skipped', after, reason: 'the service is too busy' };
    if (hasEffects && code === 'PERMISSION_DENIED')
      return { verdict: 'skipped', after, reason: 'it needs effects, which are off' };
    const isSame = outcome.error.code === entry.error.code && code === rootCause(entry.error).code;
    return { verdict: isSame ? 'still_failing' : 'changed', after };
  };
  const limit = pLimit(JOURNAL_LIMITS.replayConcurrency);
  const results = await Promise.all(
    entries.map(async (entry) => ({
      id: entry.id,
      before: { version: entry.version, error: entry.error },
      ...(await limit(rerun, entry)),
    })),
  );
  return { against: `${target.id}@${target.version}`, ...countVerdicts(results), results, next_cursor };
}
