import pLimit from 'p-limit';
import type { CatalogView } from '../catalog/view.ts';
import { ADMIN_CALLER } from '../core/call.ts';
import { catalogueCode, type ErrorBody, Failure } from '../core/errors.ts';
import { type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import {
  callFor,
  originOf,
  type FinishedCall,
  type InvokeRequest,
  type PreparedCall,
} from '../invoke/prepared-call.ts';
import { trimResult } from '../llm/trim.ts';
import { credentialNames } from '../sandbox/secrets.ts';
import type { Skill } from '../skill/skill.ts';
import {
  deserializeArguments,
  isUnresolved,
  type Journal,
  JOURNAL_LIMITS,
  type JournalEntry,
  type JournalQuery,
  parseInput,
  rootCause,
  serializeArguments,
  wasShedOrCancelled,
} from './journal.ts';

/** The results of replaying a failed call. `changed` means that it fails with a different error code. */
export const REPLAY_VERDICTS = ['fixed', 'still_failing', 'changed', 'skipped'] as const;

export type ReplayVerdict = (typeof REPLAY_VERDICTS)[number];

export interface ReplayResult {
  id: string;
  verdict: ReplayVerdict;
  before: { version?: string; error: ErrorBody };
  after?: { data: Json } | { error: ErrorBody };
  /** Why the call was skipped. */
  reason?: string;
}

export interface ReplayReport extends Record<ReplayVerdict, number> {
  against: string;
  results: ReplayResult[];
  next_cursor: string | null;
}

/** The part of a `PreparedCall` that does not depend on the version, and so can be run on another one. */
export type RepeatableCall = Omit<PreparedCall, 'skill' | 'catalog' | 'input' | 'repairs'>;

interface ReplayOptions {
  journal: Journal;
  catalog: CatalogView;
  confined: boolean;
  pipeline: Pipeline;
}

const OMISSION_REASONS = {
  not_recorded: 'its arguments were not recorded (record: false)',
  unknown_skill: 'its arguments were not recorded, because the skill failed to load',
  too_large: 'its arguments were too large to record',
};

/**
 * Runs one page of failed calls again on the version `against`, with effects off. Unless the query names a skill,
 * it replays the failures of that version's own id.
 */
export async function replayJournal(
  options: ReplayOptions,
  against: string,
  query: JournalQuery,
): Promise<ReplayReport> {
  const { journal, catalog, confined } = options;
  const target = catalog.resolveDependency(against);
  if (catalog.hasWriteGrants(target) && !confined)
    throw new Failure(
      'CONFLICT',
      `${target.id} has effects, which cannot be disabled for a replay with --sandbox off.`,
    );
  const { entries, next_cursor } = await journal.list({ ...query, skill: query.skill ?? target.id });
  const limit = pLimit(JOURNAL_LIMITS.replayConcurrency);
  const results = await Promise.all(
    entries.map(async (entry) => ({
      id: entry.id,
      before: { version: entry.version, error: entry.error },
      ...(await limit(replayEntry, options, target, entry)),
    })),
  );
  return { against: `${target.id}@${target.version}`, ...countVerdicts(results), results, next_cursor };
}

/** A call that failed validation was never prepared, but another version may accept it, so it is repeatable too. */
export function toRepeatableCall({ prepared, request }: FinishedCall): RepeatableCall {
  if (prepared) return prepared;
  const { call, files = [], filesFrom } = request;
  return { files, filesFrom, arguments: request.arguments, ...originOf(call) };
}

/**
 * Builds the request that repeats a call on `target`, with effects off. It uses a fresh copy of the original
 * arguments, not the validated input, because the target's schema and defaults may be different.
 */
export function repeatRequest(
  original: RepeatableCall,
  { target, catalog, purpose }: { target: Skill; catalog: CatalogView; purpose: 'replay' | 'shadow' },
): InvokeRequest {
  return {
    call: callFor(original, { purpose, effectsAllowed: false }),
    target,
    catalog,
    arguments: deserializeArguments(serializeArguments(original.arguments)),
    files: original.files,
    filesFrom: original.filesFrom,
  };
}

async function replayEntry(
  { catalog, pipeline }: ReplayOptions,
  target: Skill,
  entry: JournalEntry,
): Promise<Omit<ReplayResult, 'id' | 'before'>> {
  if (isUnresolved(entry)) return { verdict: 'skipped', reason: 'it requested a skill that was not found' };
  if (entry.arguments === undefined)
    return { verdict: 'skipped', reason: entry.omitted && OMISSION_REASONS[entry.omitted] };
  if (entry.redacted)
    return { verdict: 'skipped', reason: `its credentials were redacted (${entry.redacted.join(', ')})` };
  if (
    entry.had_secrets &&
    catalog.lock(target).skills.some((skill) => credentialNames(skill).secrets.length > 0)
  )
    return { verdict: 'skipped', reason: 'it needs its secrets, which are never recorded' };
  const original: RepeatableCall = {
    caller: ADMIN_CALLER,
    context: entry.context ?? {},
    recorded: true,
    arguments: deserializeArguments({ ...entry, arguments: entry.arguments }),
    files: (entry.files ?? []).map(({ path, base64 }) => ({ path, content: Buffer.from(base64, 'base64') })),
    filesFrom: entry.files_from,
  };
  const outcome = await pipeline.invoke(repeatRequest(original, { target, catalog, purpose: 'replay' }));
  if (outcome.success) return { verdict: 'fixed', after: { data: trimResult(outcome.data) ?? outcome.data } };
  const after = { error: outcome.error };
  const { code } = rootCause(outcome.error);
  if (wasShedOrCancelled(outcome)) return { verdict: 'skipped', after, reason: 'the service is overloaded' };
  if (code === 'PERMISSION_DENIED' && catalog.hasWriteGrants(target))
    return { verdict: 'skipped', after, reason: 'it needs effects, which are off' };
  const isSameError = outcome.error.code === entry.error.code && code === rootCause(entry.error).code;
  return { verdict: isSameError ? 'still_failing' : 'changed', after };
}

/** A case in the format of `tests/cases.json`. */
interface ExportedCase {
  name: string;
  input: Json;
  context?: JsonObject;
  files?: Record<string, { base64: string }>;
  error?: string;
}

/**
 * Creates one test case per distinct call. An intentional rejection (invalid arguments, or the skill's own error
 * code) is expected again. Any other failure is a bug in the skill, so its case fails until the skill is fixed.
 */
export function exportCases(entries: readonly JournalEntry[], { asRecorded = false } = {}): ExportedCase[] {
  const cases = new Map<string, ExportedCase>();
  for (const entry of entries) {
    const { id, skill, version, error, arguments: text, context, files } = entry;
    if (text === undefined || isUnresolved(entry)) continue;
    const call = {
      input: parseInput(text),
      context,
      files: files && Object.fromEntries(files.map(({ path, base64 }) => [path, { base64 }])),
    };
    const isIntentional = error.code === 'INVALID_PARAMS' || catalogueCode(error.code) !== error.code;
    const name = `${error.code} in ${skill}${version ? `@${version}` : ''} (${id})`;
    const key = stringifyJson([skill, call]);
    if (!cases.has(key))
      cases.set(key, { name, ...call, error: asRecorded || isIntentional ? error.code : undefined });
  }
  return [...cases.values()];
}

export function countVerdicts(results: readonly { verdict: ReplayVerdict }[]): Record<ReplayVerdict, number> {
  const counts = { fixed: 0, still_failing: 0, changed: 0, skipped: 0 };
  for (const { verdict } of results) counts[verdict]++;
  return counts;
}
