import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { packageRoot } from '../core/files.ts';
import { forEachInSlices } from '../core/time-slice.ts';
import { hash, type Term, type Word } from './tokenizer.ts';

const DIMENSIONS = 128;
/** Each dimension has two bits, which stand for -1.5 to 1.5. */
const ROW_BYTES = DIMENSIONS / 4;
const LEVEL_OFFSET = 1.5;

/** Stems from this frequency rank on count as equally rare. */
const RARE_RANK = 16_000;
/** The rank at which a word has a specificity of 1. */
const NEUTRAL_RANK = 3000;
/** Evens out the first ranks, whose order depends on the corpus. */
const RANK_OFFSET = 100;
const RANK_EXPONENT = 0.16;
/** Endings of adjectives, adverbs and participles, which qualify a subject and seldom name one. */
const QUALIFIER = /...(?:ly|ive|ous|ful|[ai]ble|[ae]nt|est|al|ic|ed)$/;
const QUALIFIER_FACTOR = 0.7;

type WeightedTerms = readonly (readonly [term: Term, weight: number])[];

let loading: Promise<Lexicon> | undefined;

/** The common English stems in order of frequency, each with a word vector. See scripts/build-lexicon.py. */
export class Lexicon {
  private constructor(
    private readonly ranks: ReadonlyMap<Term, number>,
    private readonly vectors: Uint8Array,
  ) {}

  static load(): Promise<Lexicon> {
    return (loading ??= Lexicon.#read().catch((error: unknown) => {
      loading = undefined;
      throw error;
    }));
  }

  static async #read(): Promise<Lexicon> {
    const file = await readFile(join(packageRoot, 'assets/lexicon.bin'));
    const end = file.indexOf('\n');
    const ranks = new Map<Term, number>();
    await forEachInSlices(file.toString('utf8', 0, end).split(' '), (stem, rank) =>
      ranks.set(hash(stem), rank),
    );
    return new Lexicon(ranks, file.subarray(end + 1));
  }

  /**
   * How much a word says about a request's subject, from 0.4 to 1.3. IDF cannot tell: in a catalog of a few
   * hundred skills, "good" may be as rare as "flashcard".
   */
  specificity({ kind, term, text }: Word): number {
    return kind === 'word' ? this.rarity(term) * (QUALIFIER.test(text) ? QUALIFIER_FACTOR : 1) : 1;
  }

  rarity(term: Term): number {
    const rank = Math.min(this.ranks.get(term) ?? RARE_RANK, RARE_RANK);
    return ((rank + RANK_OFFSET) / (NEUTRAL_RANK + RANK_OFFSET)) ** RANK_EXPONENT;
  }

  /** The share of the terms' squared weights that belongs to listed stems, from 0 to 1. */
  coverage(terms: WeightedTerms): number {
    const total = (some: WeightedTerms): number => some.reduce((sum, [, weight]) => sum + weight ** 2, 0);
    return total(terms.filter(([term]) => this.ranks.has(term))) / (total(terms) || 1);
  }

  /** The weighted sum of the terms' vectors, scaled to a length of 1. It is zero if none of them is listed. */
  vectorOf(terms: WeightedTerms): Float32Array {
    const sum = new Float32Array(DIMENSIONS);
    for (const [term, weight] of terms) {
      const rank = this.ranks.get(term);
      if (rank === undefined) continue;
      for (let at = 0; at < DIMENSIONS; at++) {
        const level = (this.vectors[rank * ROW_BYTES + (at >> 2)]! >> (2 * (at & 3))) & 3;
        sum[at]! += weight * (level - LEVEL_OFFSET);
      }
    }
    const length = Math.sqrt(dot(sum, sum)) || 1;
    return sum.map((value) => value / length);
  }
}

export function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at]! * b[at]!;
  return sum;
}
