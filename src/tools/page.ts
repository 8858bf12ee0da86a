import { isJsonObject, stringifyJson, type Json, type JsonObject } from '../core/json.ts';
import { TRIM_LIMITS } from '../skill/schema/limits.ts';
import { trimValue } from '../skill/schema/trim.ts';
import { headOf } from '../skill/schema/values.ts';

/** As much of a value as a model may be shown, from `offset` on: whole items, keys or characters. */
export function pageOf(value: Json, offset: number): JsonObject {
  if (typeof value === 'string') {
    const result = headOf(value.slice(offset), TRIM_LIMITS.resultChars / 2);
    return { result, ...position(offset + result.length, value.length) };
  }
  if (typeof value !== 'object' || value === null) return { result: value };
  const members: Json[] = isJsonObject(value) ? Object.entries(value) : value;
  let end = offset;
  for (let room = TRIM_LIMITS.valueChars; end < members.length; end++) {
    room -= stringifyJson(members[end]).length + 1;
    if (room < 0 && end > offset) break;
  }
  const page = members.slice(offset, end);
  const whole = isJsonObject(value) ? Object.fromEntries(page as [string, Json][]) : page;
  const cut = trimValue(whole);
  const note = 'This member is too long, and was trimmed. Ask for its parts with path.';
  return { result: cut ?? whole, ...(cut !== undefined && { note }), ...position(end, members.length) };
}

function position(end: number, total: number): JsonObject {
  return { total, next_offset: end < total ? end : null };
}
