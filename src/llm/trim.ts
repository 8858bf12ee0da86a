import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import { headOf, shorten } from '../schema/values.ts';

export const TRIM_LIMITS = {
  /** A result whose JSON is longer than this is trimmed for a model. */
  resultChars: 16_000,
  /** The size after trimming. It is smaller, so that one long result leaves room in the context for others. */
  valueChars: 8000,
} as const;

const MAX_DEPTH = 12;
const CHARS_PER_ITEM = 50;
const MIN_KEYS = 30;

/** Do not reword: stored results contain this text, and `isTrimmed` identifies them by it. */
const NOTE = 'This result was trimmed. The whole of it is in `data`, beside `model_output`.';

/** Returns the short form of a result that is too long for a model's context, or `undefined` if it fits. */
export function trimResult(data: Json): JsonObject | undefined {
  const result = trimValue(data);
  if (result === undefined) return undefined;
  return { trimmed: true, note: NOTE, result };
}

export function isTrimmed(shortForm: Json): shortForm is JsonObject {
  return isJsonObject(shortForm) && shortForm.note === NOTE;
}

/** Keeps the first items, keys and characters of a long value, and marks each cut. Returns `undefined` if it fits. */
export function trimValue(value: Json): Json | undefined {
  if (fitsIn(value, TRIM_LIMITS.resultChars)) return undefined;
  const room = TRIM_LIMITS.valueChars;
  // All levels share one item limit, reduced until the value fits, so one long field cannot push out the others.
  for (let maxItems = 100; maxItems >= 1; maxItems = Math.floor(maxItems * 0.7)) {
    const trimmed = truncate(value, maxItems, { nodes: room }, 0);
    if (fitsIn(trimmed, room)) return trimmed;
  }
  return truncate(value, 1, { nodes: room }, MAX_DEPTH - 1);
}

function fitsIn(value: Json, chars: number): boolean {
  // The estimate is a cheap lower bound. A number or an escape sequence is at most 25 times its estimated size.
  const left = remainingChars(value, chars);
  return left >= 0 && ((chars - left) * 25 <= chars || stringifyJson(value).length <= chars);
}

/** Subtracts the value's estimated JSON length from `room`. Stops early when the result is negative. */
export function remainingChars(value: Json, room: number): number {
  if (typeof value === 'string') return room - value.length - 2;
  if (typeof value === 'bigint') return room - String(value).length;
  if (typeof value !== 'object' || value === null) return room - 1;
  if (Array.isArray(value)) {
    for (const item of value) if ((room = remainingChars(item, room - 1)) < 0) break;
  } else {
    for (const key in value)
      if ((room = remainingChars(value[key] as Json, room - key.length - 4)) < 0) break;
  }
  return room - 1;
}

/** `budget` stops the traversal when the result is clearly still too long. */
function truncate(value: Json, maxItems: number, budget: { nodes: number }, depth: number): Json {
  if (typeof value === 'string') {
    const head = headOf(value, (maxItems + 1) * CHARS_PER_ITEM);
    return head.length === value.length ? value : `${head}… ${value.length - head.length} more characters`;
  }
  if (typeof value !== 'object' || value === null) return value;
  const expand = depth < MAX_DEPTH && budget.nodes > 0;
  const truncateChild = (child: Json): Json => {
    budget.nodes--;
    return truncate(child, maxItems, budget, depth + 1);
  };
  if (!isJsonObject(value)) {
    const items = value.slice(0, expand ? maxItems : 0).map(truncateChild);
    return items.length === value.length ? items : [...items, `… ${value.length - items.length} more items`];
  }
  const keys = Object.keys(value);
  const shown = keys.slice(0, expand ? Math.max(maxItems, MIN_KEYS) : 0);
  const entries = shown.map((key) => [shorten(key, 2 * CHARS_PER_ITEM), truncateChild(value[key] as Json)]);
  if (shown.length < keys.length) entries.push(['…', `${keys.length - shown.length} more keys`]);
  return Object.fromEntries(entries) as JsonObject;
}
