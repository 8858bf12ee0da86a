import { catalogueCode } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, parseDocument, stringifyJson } from '../core/json.ts';
import { isUnresolved, type JournalEntry } from './journal.ts';

/** As in `tests/cases.json`. */
export interface ExportedCase {
  name: string;
  input: Json;
  context?: JsonObject;
  files?: Record<string, { base64: string }>;
  error?: string;
}

/**
 * One case for each distinct call. A deliberate refusal (wrong arguments, or the skill's own error code) is
 * expected again; any other failure was the skill's, and its case fails until the skill is mended.
 */
export function exportCases(entries: readonly JournalEntry[], { asRecorded = false } = {}): ExportedCase[] {
  const cases = new Map<string, ExportedCase>();
  for (const entry of entries) {
    const { id, skill, version, error, arguments: text, context, files } = entry;
    if (text === undefined || isUnresolved(entry)) continue;
    const call = {
      input: inputFrom(text),
      context,
      files: files && Object.fromEntries(files.map(({ path, base64 }) => [path, { base64 }])),
    };
    const isDeliberate = error.code === 'INVALID_PARAMS' || catalogueCode(error.code) !== error.code;
    const name = `${error.code} in ${skill}${version ? `@${version}` : ''} (${id})`;
    const key = stringifyJson([skill, call]);
    if (!cases.has(key))
      cases.set(key, { name, ...call, error: asRecorded || isDeliberate ? error.code : undefined });
  }
  return [...cases.values()];
}

/** What is not one plain JSON object stays text, as a model wrote it. */
function inputFrom(text: string): Json {
  try {
    const { value, repeatsKey } = parseDocument(text);
    return isJsonObject(value) && !repeatsKey ? value : text;
  } catch {
    return text;
  }
}

/** What came of running a failed call again. `changed` still fails, but with another code. */
export const REPLAY_VERDICTS = ['fixed', 'still_failing', 'changed', 'skipped'] as const;

export type ReplayVerdict = (typeof REPLAY_VERDICTS)[number];

export function countVerdicts(results: readonly { verdict: ReplayVerdict }[]): Record<ReplayVerdict, number> {
  const counts = { fixed: 0, still_failing: 0, changed: 0, skipped: 0 };
  for (const { verdict } of results) counts[verdict]++;
  return counts;
}
