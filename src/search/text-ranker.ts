import { forEachInSlices } from '../core/time-slice.ts';
import { FULL_WEIGHT, KIND_WEIGHT, type Profile, type Query, type QueryTerm } from './term-weights.ts';
import type { Term } from './tokenizer.ts';

/** About the fit of a request of four rare words to a skill whose description has two of them. */
export const CONFIDENT_FIT = 0.41;

/** Rarity is judged as if the catalog had this many more skills, so that a catalog of three behaves too. */
const IMAGINED_SKILLS = 30;
/** The share of those that use any one generic word. */
const GENERIC_SHARE = 0.5;
/** The best by BM25F get a closer look. */
const SHORTLIST = 50;
/** A request that covers the whole of a skill's id raises its score by this share. */
const ID_BONUS = 0.7;
/** A request that repeats one of its example requests raises it by this share; a loose likeness, hardly at all. */
const EXAMPLE_BONUS = 5;
/** What each required parameter costs when the request shows no sign of it, in rare words. */
const MISSING_PARAMETER_COST = 0.2;
/** What a word of an id is worth when the request has only a related word. */
const RELATED_WORD = 0.7;
/** How many times the catalog's mean fit a skill can reach without fitting. */
const LUCK = 2;

/** Scores a catalog's skills by the words that they share with a request. */
export class TextRanker {
  readonly #profiles: readonly Profile[];
  readonly #postings: Postings;

  private constructor(profiles: readonly Profile[], postings: Postings) {
    this.#profiles = profiles;
    this.#postings = postings;
  }

  static async build(profiles: readonly Profile[]): Promise<TextRanker> {
    return new TextRanker(profiles, await Postings.build(profiles));
  }

  /**
   * Each skill's fit, by position. It is divided by the size of the request, as a cosine is, so it means the
   * same for a short request and a long one, in a small catalog and a large one.
   */
  fit(query: Query, excluded: Iterable<number> = []): Float32Array {
    const scores = new Float32Array(this.#profiles.length);
    let size = 0;
    for (const [term, { word, topic, weight }] of query) {
      const rarity = this.#rarity(term, word.generic);
      this.#postings.credit(term, weight * rarity, scores);
      // Numbers are values for a skill's parameters, and no skill is the worse for lacking them.
      if (!topic && word.kind !== 'number') size += rarity * KIND_WEIGHT[word.kind];
    }
    for (const skill of excluded) scores[skill] = 0;
    const scale = 1 / Math.sqrt(Math.max(size, 1));
    const shortlist = topPositions(scores, SHORTLIST).map(
      (skill) => [skill, this.#reconsider(this.#profiles[skill]!, query, scores[skill]!)] as const,
    );
    // The rest keep their order, below the shortlist.
    const ceiling = shortlist.reduce((least, [, score]) => Math.min(least, score), Infinity);
    const damping = Math.min(1, ceiling / (scores[shortlist.at(-1)?.[0] ?? 0] || 1));
    for (let skill = 0; skill < scores.length; skill++) scores[skill]! *= scale * damping;
    for (const [skill, score] of shortlist) scores[skill] = score * scale;
    return scores;
  }

  /** Whether a skill's fit is more than luck. */
  isConvincing(query: Query, fits: Float32Array, skill: number): boolean {
    // A long request shares something with every skill.
    const others = fits.reduce((sum, fit) => sum + fit, 0) - fits[skill]!;
    if (fits[skill]! - (LUCK * others) / (fits.length + IMAGINED_SKILLS) < CONFIDENT_FIT) return false;
    // "Create a sonnet" is no work for create_invoice.
    const isSpecific = (term: Term): boolean => query.get(term)?.word.generic === false;
    return this.#profiles[skill]!.terms.some(isSpecific) || ![...query.keys()].some(isSpecific);
  }

  /** The words of the request that a skill shares, the most telling first. */
  evidence(query: Query, skill: number): string[] {
    const { terms, weights } = this.#profiles[skill]!;
    const shared: (QueryTerm & { worth: number })[] = [];
    terms.forEach((term, at) => {
      const found = query.get(term);
      if (found)
        shared.push({
          ...found,
          worth: found.weight * weights[at]! * this.#rarity(term, found.word.generic),
        });
    });
    const direct = shared.filter(({ topic }) => !topic).map(({ word }) => word);
    const isSaid = ({ word, topic }: QueryTerm): boolean =>
      direct.some((other) =>
        topic
          ? other.term === word.term
          : word.kind === 'character' && other.kind === 'pair' && other.text.includes(word.text),
      );
    return shared
      .filter((each) => !isSaid(each))
      .sort((a, b) => b.worth - a.worth)
      .map(({ word, topic }) => (topic ? `${word.text} (${topic})` : word.text));
  }

  /** Inverse document frequency, scaled so that a term of one skill has 1 in a catalog of any size. */
  #rarity(term: Term, generic: boolean): number {
    const total = this.#profiles.length + IMAGINED_SKILLS;
    const inverse = (count: number): number => Math.log((total + 1) / (count + 0.5));
    const count = Math.max(1, this.#postings.count(term)) + (generic ? IMAGINED_SKILLS * GENERIC_SHARE : 0);
    return inverse(count) / inverse(1);
  }

  /** BM25 asks how much of the request a skill has; this asks how much of the skill the request has. */
  #reconsider({ idWords, examples, required }: Profile, query: Query, score: number): number {
    let whole = 0;
    let covered = 0;
    for (const { term, topics, generic } of idWords) {
      const rarity = this.#rarity(term, generic);
      whole += rarity;
      if (query.has(term)) covered += rarity;
      else if (topics.some((topic) => query.has(topic.term))) covered += rarity * RELATED_WORD;
    }
    const missing = required.filter((cues) => !cues.some((term) => query.has(term))).length;
    // Close to a subtraction for a good score, but it never reaches zero.
    const supported = score ** 2 / (score + missing * MISSING_PARAMETER_COST);
    return (
      supported *
      (1 + (ID_BONUS * covered) / (whole || 1)) *
      (1 + EXAMPLE_BONUS * likeness(query, examples) ** 4)
    );
  }
}

/** The share of their words that the request and the most similar example have in common. */
function likeness(query: Query, examples: Profile['examples']): number {
  if (examples.length === 0) return 0;
  let length = 0;
  for (const { topic } of query.values()) if (!topic) length++;
  const shares = examples.map(
    (terms) => (2 * terms.filter((term) => query.has(term)).length) / (terms.length + length),
  );
  return Math.max(...shares);
}

/** An inverted index: for each term, the skills that have it. */
export class Postings {
  readonly #slots: Map<Term, number>;
  /** Where each slot's entries begin; the next slot's start is their end. */
  readonly #starts: Uint32Array;
  /** A skill's position in the upper 24 bits and the term's weight in the lower 8. */
  readonly #entries: Uint32Array;

  private constructor(slots: Map<Term, number>, starts: Uint32Array, entries: Uint32Array) {
    this.#slots = slots;
    this.#starts = starts;
    this.#entries = entries;
  }

  static async build(profiles: readonly Profile[]): Promise<Postings> {
    const slots = new Map<Term, number>();
    const counts: number[] = [];
    await forEachInSlices(profiles, ({ terms }) => {
      for (const term of terms) {
        const slot = slots.get(term);
        if (slot === undefined) slots.set(term, counts.push(1) - 1);
        else counts[slot]!++;
      }
    });
    const starts = new Uint32Array(counts.length + 1);
    counts.forEach((count, slot) => (starts[slot + 1] = starts[slot]! + count));
    const entries = new Uint32Array(starts[counts.length]!);
    const next = starts.slice();
    await forEachInSlices(profiles, ({ terms, weights }, skill) => {
      terms.forEach((term, at) => (entries[next[slots.get(term)!]!++] = (skill << 8) | weights[at]!));
    });
    return new Postings(slots, starts, entries);
  }

  /** How many skills have the term. */
  count(term: Term): number {
    const slot = this.#slots.get(term);
    return slot === undefined ? 0 : this.#starts[slot + 1]! - this.#starts[slot]!;
  }

  /** Adds `worth`, times the term's weight in each skill that has it, to that skill's score. */
  credit(term: Term, worth: number, scores: Float32Array): void {
    const slot = this.#slots.get(term);
    if (slot === undefined) return;
    const entries = this.#entries;
    const unit = worth / FULL_WEIGHT;
    for (let at = this.#starts[slot]!, end = this.#starts[slot + 1]!; at < end; at++)
      scores[entries[at]! >>> 8]! += unit * (entries[at]! & 0xff);
  }
}

/** The positions of the `count` highest scores above zero, best first; a tie goes to the earlier one. */
export function topPositions(scores: Float32Array, count: number): number[] {
  const top: number[] = [];
  let floor = 0;
  for (let position = 0; position < scores.length; position++) {
    const score = scores[position]!;
    if (score <= floor) continue;
    let place = Math.min(top.length, count - 1);
    for (; place > 0 && scores[top[place - 1]!]! < score; place--) top[place] = top[place - 1]!;
    top[place] = position;
    if (top.length === count) floor = scores[top[count - 1]!]!;
  }
  return top;
}
