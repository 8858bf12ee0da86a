import { isJsonObject, stringifyJson, type Json } from '../../core/json.ts';
import { SCHEMA_LIMITS } from './limits.ts';

export const TYPES: readonly string[] = ['string', 'integer', 'number', 'boolean', 'array', 'object', 'null'];

function typeOf(value: Json): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return typeof value === 'bigint' ? 'number' : typeof value;
}

export function hasType(value: Json, type: Json): boolean {
  return type === 'integer' ? typeof value === 'bigint' || Number.isInteger(value) : typeOf(value) === type;
}

export function isNumeric(value: Json | undefined): value is number | bigint {
  return typeof value === 'bigint' || Number.isFinite(value);
}

/** Text that is the same for equal JSON values, whatever the order of their keys. */
export function canonical(value: Json): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (!isJsonObject(value)) return typeof value === 'string' ? JSON.stringify(value) : String(value);
  const members = Object.entries(value).map(([key, member]) => `${JSON.stringify(key)}:${canonical(member)}`);
  return `{${members.sort().join()}}`;
}

/** A value as JSON, short enough for a message. */
export function quote(value: Json): string {
  const { quotedChars } = SCHEMA_LIMITS;
  return shorten(stringifyJson(typeof value === 'string' ? value.slice(0, quotedChars) : value), quotedChars);
}

export function shorten(text: string, maxChars: number): string {
  return text.length <= maxChars ? text : `${headOf(text, maxChars - 1)}…`;
}

/** The first `chars` of a text, less one where that would split a character. */
export function headOf(text: string, chars: number): string {
  const splitsPair = (text.codePointAt(chars - 1) ?? 0) > 0xffff;
  return text.slice(0, splitsPair ? chars - 1 : chars);
}
