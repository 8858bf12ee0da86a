import { isJsonObject, type Json } from '../../core/json.ts';
import type { Shape } from '../../skill/schema/shape.ts';
import { spellsNumber, type Words } from './words.ts';

export interface Claim {
  words: Words;
  required: boolean;
  /** The user's words that the model says it took the value from. */
  quote: Json | undefined;
}

const TIMES = ['date', 'time', 'date-time', 'iso-time', 'iso-date-time', 'duration'];

/**
 * Whether the user gave this value. Ids, names and other free text must stand in the user's words. A choice,
 * a flag, a time or a spelt number may be a reading of them ("tomorrow"), and then needs a quotation that does.
 * Digits are never worked on: 10 does not bear out 100, whatever the unit.
 */
export function isGrounded(value: Json, shape: Shape | undefined, claim: Claim): boolean {
  const { words, required, quote } = claim;
  if (value === null) return true;
  if (typeof value === 'object') {
    const members = Object.entries(value);
    return (
      members.some(([, member]) => member !== null) &&
      members.every(([key, member]) => isGrounded(member, memberShape(shape, value, key), claim))
    );
  }
  if (value === shape?.keyword('default') || value === shape?.keyword('const')) return true;
  const quoted = typeof quote === 'string' && words.hasText(quote);
  if (typeof value === 'number' || typeof value === 'bigint')
    return words.hasNumber(value) || (quoted && spellsNumber(quote));
  if (words.hasText(String(value))) return true;
  const format = shape?.keyword('format');
  const isReading =
    typeof value === 'boolean' ||
    shape?.keyword('enum') !== undefined ||
    TIMES.some((time) => time === format);
  return isReading && (quoted || !required);
}

function memberShape(shape: Shape | undefined, container: Json, key: string): Shape | undefined {
  const branch = shape?.branches.find((candidate) => candidate.takesTypeOf(container));
  return isJsonObject(container) ? branch?.properties.get(key) : branch?.item(Number(key));
}
