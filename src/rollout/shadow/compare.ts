import { isJsonObject, stringifyJson, type Json } from '../../core/json.ts';
import type { Outcome } from '../../core/outcome.ts';
import { childPointer } from '../../skill/schema/pointer.ts';
import { SHADOW_LIMITS } from '../limits.ts';

export interface Difference {
  /** A JSON Pointer into `data`, with `*` for an array's index; or `(outcome)` when a side failed. */
  field: string;
  /** Absent where that side has no such field. */
  stable?: Json;
  candidate?: Json;
}

/** The fields in which two results differ, each once. Two failures agree if their codes do. */
export function differences(stable: Outcome, candidate: Outcome): Difference[] {
  if (!stable.success || !candidate.success) {
    const [before, after] = [codeOf(stable), codeOf(candidate)];
    return before === after ? [] : [{ field: '(outcome)', stable: before, candidate: after }];
  }
  const found = new Map<string, Difference>();
  const walk = (field: string, before: Json | undefined, after: Json | undefined): void => {
    if (before === after || found.size >= SHADOW_LIMITS.fieldsPerCall) return;
    if (isJsonObject(before) && isJsonObject(after)) {
      const [was, is] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
      for (const key of new Set([...was.keys(), ...is.keys()]))
        walk(childPointer(field, key.slice(0, SHADOW_LIMITS.keyLength)), was.get(key), is.get(key));
    } else if (Array.isArray(before) && Array.isArray(after)) {
      for (let at = 0; at < Math.max(before.length, after.length); at++)
        walk(`${field}/*`, before[at], after[at]);
    } else if (!found.has(field))
      found.set(field, { field, stable: sampleOf(before), candidate: sampleOf(after) });
  };
  walk('', stable.data, candidate.data);
  return [...found.values()];
}

export function codeOf(outcome: Outcome): string {
  return outcome.success ? 'OK' : outcome.error.code;
}

export function shortened(text: string): string {
  return text.length > SHADOW_LIMITS.sampleLength ? `${text.slice(0, SHADOW_LIMITS.sampleLength)}…` : text;
}

/** A short value as it is; of a long one, the start of its text. */
function sampleOf(value: Json | undefined): Json | undefined {
  if (value === undefined) return undefined;
  const text = stringifyJson(value);
  return text.length > SHADOW_LIMITS.sampleLength ? shortened(text) : value;
}
