import { parseJson, stringifyJson, type Json } from './json.ts';

/** Nothing for a text that is not JSON. */
export function tryJson(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/** A string as it is, and any other value as JSON. */
export function textOf(value: Json): string {
  return typeof value === 'string' ? value : stringifyJson(value);
}
