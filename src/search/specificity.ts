import table from './common-stems.json' with { type: 'json' };
import { hash, type Word } from './tokenizer.ts';

/** The frequency rank of each common English stem, from 0. See scripts/build-common-stems.ts. */
const RANKS = new Map(table.stems.split(' ').map((stem, rank) => [hash(stem), rank]));
const UNLISTED_RANK = 16_000;
/** The rank at which a word has a specificity of 1. */
const NEUTRAL_RANK = 3000;
/** Evens out the first ranks, whose order depends on the corpus. */
const RANK_OFFSET = 100;
const RANK_EXPONENT = 0.16;
/** Endings of adjectives, adverbs and participles, which qualify a subject and seldom name one. */
const QUALIFIER = /...(?:ly|ive|ous|ful|[ai]ble|[ae]nt|est|al|ic|ed)$/;
const QUALIFIER_FACTOR = 0.7;

/**
 * How much a word says about a request's subject, from 0.4 to 1.3. IDF cannot tell: in a catalog of a few
 * hundred skills, "good" may be as rare as "flashcard".
 */
export function specificity({ kind, term, text }: Word): number {
  if (kind !== 'word') return 1;
  const rank = RANKS.get(term) ?? UNLISTED_RANK;
  return (
    ((rank + RANK_OFFSET) / (NEUTRAL_RANK + RANK_OFFSET)) ** RANK_EXPONENT *
    (QUALIFIER.test(text) ? QUALIFIER_FACTOR : 1)
  );
}
