import { isJsonObject, type Json, stringifyJson } from '../core/json.ts';
import { toNfkc } from '../core/unicode.ts';
import type { Shape } from '../schema/shape.ts';

export interface Claim {
  words: UserText;
  required: boolean;
  /** The user's words that the model says it took the value from. */
  quote: Json | undefined;
}

const TIMES = ['date', 'time', 'date-time', 'iso-time', 'iso-date-time', 'duration'];

/**
 * Whether the user gave this value. Ids, names and other free text must appear in the user's text. A choice,
 * a flag, a time or a spelt number may be an interpretation ("tomorrow"), and then needs a quotation from the text.
 * Numbers are never converted: 10 does not support 100, whatever the unit.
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
  const isInterpreted =
    typeof value === 'boolean' ||
    shape?.keyword('enum') !== undefined ||
    TIMES.some((time) => time === format);
  return isInterpreted && (quoted || !required);
}

function memberShape(shape: Shape | undefined, container: Json, key: string): Shape | undefined {
  const branch = shape?.branches.find((candidate) => candidate.acceptsTypeOf(container));
  return isJsonObject(container) ? branch?.properties.get(key) : branch?.item(Number(key));
}

/** A script without spaces counts character by character; elsewhere a word or a run of digits is the unit. */
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]`;
const UNIT = new RegExp(String.raw`${UNSPACED}|\p{N}+|(?:(?!${UNSPACED})[\p{L}\p{M}])+`, 'gu');

/** A minus sign counts only where it cannot be a hyphen. */
const NUMERAL = /(?:(?<![\p{L}\p{N}])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?/gu;

const ENGLISH = 'zero one two three four five six seven eight nine ten eleven twelve'.split(' ');
const CHINESE = [...'零一二三四五六七八九十'];
const NUMBER_WORD = new RegExp(
  String.raw`[零一二两三四五六七八九十百千万半]|\b(?:${ENGLISH.join('|')}|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|dozen|half|couple)\b`,
  'i',
);

/** A user's text, indexed on first use to test whether it contains a value. */
export class UserText {
  /** The units without what separates them, and a 1 at each place where a unit begins or ends. */
  #units: { joined: string; edges: Uint8Array } | undefined;
  #numbers: Set<string> | undefined;

  constructor(readonly text: string) {}

  /** Letter case, spaces and punctuation are ignored, but part of a word or number does not match. */
  hasText(phrase: string): boolean {
    const wanted = unitsOf(phrase).join('');
    if (wanted === '') return phrase.trim() !== '' && this.text.includes(phrase);
    const { joined, edges } = (this.#units ??= joinUnits(unitsOf(this.text)));
    for (let at = joined.indexOf(wanted); at !== -1; at = joined.indexOf(wanted, edges.indexOf(1, at + 1)))
      if (edges[at] && edges[at + wanted.length]) return true;
    return false;
  }

  hasNumber(value: number | bigint): boolean {
    return (this.#numbers ??= numbersIn(toNfkc(this.text))).has(stringifyJson(value));
  }
}

function joinUnits(units: string[]): { joined: string; edges: Uint8Array } {
  const joined = units.join('');
  const edges = new Uint8Array(joined.length + 1).fill(1, 0, 1);
  let at = 0;
  for (const unit of units) edges[(at += unit.length)] = 1;
  return { joined, edges };
}

function numbersIn(text: string): Set<string> {
  const numerals = (text.match(NUMERAL) ?? []).map((numeral) => {
    const [whole = '', fraction = ''] = numeral.replaceAll(',', '').split('.');
    // Anchored at the start, since a search for trailing zeros takes quadratic time.
    return [whole.replace(/^0+(?=\d)/, ''), ...(/^\d*[1-9]/.exec(fraction) ?? [])].join('.');
  });
  const spelt = (
    text
      .toLowerCase()
      .replaceAll('两', '二')
      .match(/[a-z]+|[零一二三四五六七八九十百千万]+/g) ?? []
  )
    .map((word) => Math.max(ENGLISH.indexOf(word), CHINESE.indexOf(word)))
    .filter((number) => number >= 0);
  return new Set([...numerals, ...spelt.map(String)]);
}

function spellsNumber(phrase: string): boolean {
  return NUMBER_WORD.test(toNfkc(phrase));
}

function unitsOf(text: string): string[] {
  return toNfkc(text).toLowerCase().match(UNIT) ?? [];
}
