import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import { TRIM_LIMITS } from '../schema/limits.ts';
import { headOf, shorten } from '../schema/values.ts';

/** The short form of a result that is too long for a model's context; `undefined` for one that is not. */
export function trimResult(data: Json): JsonObject | undefined {
  const result = trimValue(data);
  if (result === undefined) return undefined;
  return { trimmed: true, note: NOTE, result };
}

export function isTrimmed(shortForm: Json): shortForm is JsonObject {
  return isJsonObject(shortForm) && shortForm.note === NOTE;
}

const NOTE = 'This result was trimmed. The whole of it is in `data`, beside `model_output`.';

/** The first items, keys and characters of a long value, each cut marked with how much more there is. */
export function trimValue(value: Json): Json | undefined {
  if (fitsIn(value, TRIM_LIMITS.resultChars)) return undefined;
  const room = TRIM_LIMITS.valueChars;
  // One allowance for every level, lowered until the whole fits, so that no field is lost to a long neighbour.
  for (let allowance = 100; allowance >= 1; allowance = Math.floor(allowance * 0.7)) {
    const cut = cutDown(value, allowance, { members: room }, 0);
    if (fitsIn(cut, room)) return cut;
  }
  return cutDown(value, 1, { members: room }, MAX_DEPTH - 1);
}

const MAX_DEPTH = 12;
const CHARS_PER_ITEM = 50;
const MIN_KEYS = 30;

function fitsIn(value: Json, chars: number): boolean {
  // The estimate is never high and stops early; a number or an escape is at most 25 times its estimate.
  const left = roomLeft(value, chars);
  return left >= 0 && ((chars - left) * 25 <= chars || stringifyJson(value).length <= chars);
}

function roomLeft(value: Json, room: number): number {
  if (typeof value === 'string') return room - value.length - 2;
  if (typeof value === 'bigint') return room - String(value).length;
  if (typeof value !== 'object' || value === null) return room - 1;
  if (Array.isArray(value)) {
    for (const item of value) if ((room = roomLeft(item, room - 1)) < 0) break;
  } else {
    for (const key in value) if ((room = roomLeft(value[key] as Json, room - key.length - 4)) < 0) break;
  }
  return room - 1;
}

/** `budget` ends the walk of a value that is plainly still too long. */
function cutDown(value: Json, allowance: number, budget: { members: number }, depth: number): Json {
  if (typeof value === 'string') {
    const head = headOf(value, (allowance + 1) * CHARS_PER_ITEM);
    return head.length === value.length ? value : `${head}… ${value.length - head.length} more characters`;
  }
  if (typeof value !== 'object' || value === null) return value;
  const open = depth < MAX_DEPTH && budget.members > 0;
  const inner = (member: Json): Json => {
    budget.members--;
    return cutDown(member, allowance, budget, depth + 1);
  };
  if (!isJsonObject(value)) {
    const items = value.slice(0, open ? allowance : 0).map(inner);
    return items.length === value.length ? items : [...items, `… ${value.length - items.length} more items`];
  }
  const keys = Object.keys(value);
  const shown = keys.slice(0, open ? Math.max(allowance, MIN_KEYS) : 0);
  const entries = shown.map((key) => [shorten(key, 2 * CHARS_PER_ITEM), inner(value[key] as Json)]);
  if (shown.length < keys.length) entries.push(['…', `${keys.length - shown.length} more keys`]);
  return Object.fromEntries(entries) as JsonObject;
}
