import { catalogueCode } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, parseDocument, stringifyJson } from '../core/json.ts';
import { isUnresolved, type JournalEntry } from './journal.ts';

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

/** Anything other than a single valid JSON object stays a string, exactly as the model wrote it. */
function parseInput(text: string): Json {
  try {
    const { value, repeatsKey } = parseDocument(text);
    return isJsonObject(value) && !repeatsKey ? value : text;
  } catch {
    return text;
  }
}

/** The results of replaying a failed call. `changed` means that it fails with a different error code. */
export const REPLAY_VERDICTS = ['fixed', 'still_failing', 'changed', 'skipped'] as const;

export type ReplayVerdict = (typeof REPLAY_VERDICTS)[number];

export function countVerdicts(results: readonly { verdict: ReplayVerdict }[]): Record<ReplayVerdict, number> {
  const counts = { fixed: 0, still_failing: 0, changed: 0, skipped: 0 };
  for (const { verdict } of results) counts[verdict]++;
  return counts;
}
