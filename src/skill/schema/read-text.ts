import { messageOf } from '../../core/errors.ts';
import { parseDocument, parseJson, type Json } from '../../core/json.ts';
import { toStrictJson, UnreadableText, type StrictText } from './lenient-json.ts';

export type Reading = (StrictText & { value: Json }) | { problem: string };

/** The one value that a model's text can mean, or why there is none. */
export function readText(text: string): Reading {
  try {
    const { value, repeatsKey } = parseDocument(text);
    if (!repeatsKey) return { value, json: text, slips: [] };
  } catch {
    // The lenient reader either mends it or says more exactly what is wrong.
  }
  try {
    const strict = toStrictJson(text);
    return { ...strict, value: parseJson(strict.json) };
  } catch (error) {
    return {
      problem: error instanceof UnreadableText ? error.message : `cannot be read: ${messageOf(error)}`,
    };
  }
}
