import { forEachInSlices } from '../core/time-slice.ts';
import { actionsDiffer, actionsMayDiffer, mainActionsAgree } from './actions.ts';
import { dot, Lexicon } from './lexicon.ts';
import { FULL_WEIGHT, KIND_WEIGHT, type Profile, type Query, type QueryTerm } from './term-weights.ts';
import type { Term } from './tokenizer.ts';

/** IDF smoothing: computed as if the catalog had this many more skills, so that it works for tiny catalogs. */
const SMOOTHING_SKILLS = 30;
/** The fraction of those extra skills that are assumed to contain each generic word. */
const GENERIC_SHARE = 0.5;
/** How many of the best BM25F results are reranked. */
const RERANK_COUNT = 50;
/** What is added to a score if the word vectors of the query and the skill have a cosine of 1. */
const WORD_VECTOR_WEIGHT = 0.6;
/** The part of a skill's word vector that comes from its id and first clause alone. */
const PURPOSE_SHARE = 0.5;
/** The relative boost for a query that contains every word of a skill's id. */
const ID_BONUS = 0.7;
/** The relative boost for a query that contains every bigram of a skill's headline. */
const HEADLINE_BONUS = 0.9;
/** What a topic is worth to a skill that also has the word which led to it, and so has already scored. */
const REDUNDANT_TOPIC_FACTOR = 0.6;
/** The relative boost for a query that equals an example request. A partial match gets very little. */
const EXAMPLE_BONUS = 5;
/** The penalty for each required parameter that the query does not mention, where one rare word is 1. */
const MISSING_PARAMETER_COST = 0.7;
/** A parameter that more skills than this require costs less. Like a project's name, it goes without saying. */
const COMMON_PARAMETER_SKILLS = 20;
/** The credit for a word of an id when the query contains only a related word. */
const RELATED_WORD_CREDIT = 0.8;
/** The credit for another form of the word. `get_order` and `get_orders` differ in nothing else. */
const OTHER_FORM_CREDIT = 0.6;
/** The relative boost for a query that has two adjacent words of a skill's id, in their order. */
const ID_PHRASE_BONUS = 0.15;
/** What a score is multiplied by if the request asks for many items and the skill handles many. */
const PLURAL_FACTOR = 1.15;
/** What a score is multiplied by if the request is for one item and the skill acts on all. */
const UNWANTED_BULK_FACTOR = 0.75;
/** The multiple of the catalog's mean score that an irrelevant skill can reach by chance. */
const CHANCE_FACTOR = 2;
/** What a score is multiplied by if the skill's action differs from the request's, and if it is the same. */
const OTHER_ACTION_FACTOR = 0.75;
const SAME_ACTION_FACTOR = 1.12;
/** The relative penalty for each rare word that the query shares with a skill's "not for" text. */
const DISCLAIMED_WORD_COST = 0.6;
/** The weights of the evidence for a match, fitted on catalogs with half of the skills removed. */
const EVIDENCE = { matchedWords: 0.9, otherTopic: 0.2, lead: 2, idCoverage: 1.2, missingParameter: 0.7 };
/** A short request, such as "Where is my order?", has few words to match and no arguments. */
const EVERY_WORD_FACTOR = 4;
const PLAUSIBLE_SUPPORT = 0.7;
const CONFIDENT_SUPPORT = 5.5;

/** Ranks skills against a query with BM25F, and then reranks the best results. */
export class TextRanker {
  readonly #profiles: readonly Profile[];
  readonly #index: InvertedIndex;
  readonly #lexicon: Lexicon;
  /** The vectors of the skills that have been reranked, by position. */
  readonly #vectors = new Map<number, Float32Array>();
  /** How many skills require a parameter of each name. */
  readonly #requiredBy = new Map<string, number>();

  private constructor(profiles: readonly Profile[], index: InvertedIndex, lexicon: Lexicon) {
    this.#profiles = profiles;
    this.#index = index;
    this.#lexicon = lexicon;
    for (const { required } of profiles)
      for (const { name } of required) this.#requiredBy.set(name, (this.#requiredBy.get(name) ?? 0) + 1);
  }

  static async build(profiles: readonly Profile[]): Promise<TextRanker> {
    return new TextRanker(profiles, await InvertedIndex.build(profiles), await Lexicon.load());
  }

  /**
   * Returns each skill's score, by position. Scores are normalized by the query's length, as in cosine
   * similarity, so they are comparable across query lengths and catalog sizes.
   */
  score(query: Query, excluded: Iterable<number> = []): Float32Array {
    const scores = new Float32Array(this.#profiles.length);
    const weighted: [Term, number][] = [];
    let size = 0;
    for (const [term, { word, topic, weight }] of query) {
      const idf = this.#idf(term, word.generic);
      if (topic) {
        this.#index.accumulate(term, weight * idf, scores, word.term);
        continue;
      }
      const specific = this.#lexicon.specificity(word);
      weighted.push([term, weight * idf * specific]);
      this.#index.accumulate(term, weight * idf * specific, scores);
      // Numbers are usually argument values, so a skill is not penalized for lacking them.
      if (word.kind !== 'number') size += idf * KIND_WEIGHT[word.kind] * specific ** 2;
    }
    for (const skill of excluded) scores[skill] = 0;
    const scale = 1 / Math.sqrt(Math.max(size, 1));
    const vector = this.#lexicon.vectorOf(weighted);
    // If the query's main words have no vectors, the others must not decide in their place.
    const vectorWeight = WORD_VECTOR_WEIGHT * this.#lexicon.coverage(weighted);
    const reranked = topPositions(scores, RERANK_COUNT).map((skill) => {
      const similarity = Math.max(0, dot(vector, this.#vectorOf(skill)));
      const score = this.#rerank(this.#profiles[skill]!, query, scores[skill]!);
      return [skill, score * scale + vectorWeight * similarity] as const;
    });
    // The other skills keep their order, and are scaled to rank below the reranked ones.
    const ceiling = reranked.reduce((min, [, score]) => Math.min(min, score), Infinity);
    const damping = Math.min(scale, ceiling / (scores[reranked.at(-1)?.[0] ?? 0] || 1));
    for (let skill = 0; skill < scores.length; skill++) scores[skill]! *= damping;
    for (const [skill, score] of reranked) scores[skill] = score;
    return scores;
  }

  /** Whether a skill's match is too good to be chance. */
  isPlausible(query: Query, scores: Float32Array, skill: number): boolean {
    return this.#support(query, scores, skill) >= PLAUSIBLE_SUPPORT;
  }

  /** Whether the best skill is probably the right one. `lead` is 0 for a tie, and 1 if nothing else matches. */
  isConfident(query: Query, scores: Float32Array, skill: number, lead: number): boolean {
    const profile = this.#profiles[skill]!;
    if (this.mayHaveOtherAction(query, skill)) return false;
    const boost = Math.exp(
      EVIDENCE.lead * lead +
        EVIDENCE.idCoverage * this.#idCoverage(profile, query) -
        EVIDENCE.missingParameter * Math.min(this.#missingParameters(profile, query), 3),
    );
    return this.#support(query, scores, skill) * boost >= CONFIDENT_SUPPORT;
  }

  hasOtherAction(query: Query, skill: number): boolean {
    return actionsDiffer(query.actions, this.#profiles[skill]!.actions);
  }

  mayHaveOtherAction(query: Query, skill: number): boolean {
    const profile = this.#profiles[skill]!;
    return actionsMayDiffer(query.actions, profile.actions, (word) => claimsWord(profile, query, word));
  }

  /**
   * The score, adjusted for what it hides. One shared word can score as high as several, but is weaker evidence.
   * A word that the skill lacks may be an argument's value, but one from the thesaurus suggests another subject.
   */
  #support(query: Query, scores: Float32Array, skill: number): number {
    const { terms } = this.#profiles[skill]!;
    // A generic word is not enough: "create a sonnet" must not match create_invoice.
    const isSpecific = (term: Term): boolean => query.get(term)?.word.generic === false;
    if (!terms.some(isSpecific) && [...query.keys()].some(isSpecific)) return 0;

    const shared = new Set(terms.filter((term) => query.has(term)));
    let matched = 0;
    let otherTopics = 0;
    let hasEveryWord = true;
    for (const [term, { word, topic, weight, spansWords }] of query) {
      if (topic || word.kind === 'number' || word.kind === 'character') continue;
      if (shared.has(term) || word.topics.some((each) => shared.has(each.term))) {
        matched += weight * this.#idf(term, word.generic);
      } else if (!spansWords) {
        hasEveryWord = false;
        if (word.topics.length > 0 && !word.generic) otherTopics++;
      }
    }
    return (
      scoreAboveChance(scores, skill) *
      (hasEveryWord ? EVERY_WORD_FACTOR : 1) *
      (1 + matched) ** EVIDENCE.matchedWords *
      Math.exp(-EVIDENCE.otherTopic * Math.min(otherTopics, 2))
    );
  }

  /** Returns the query words that a skill contains, the most significant first. */
  matchedWords(query: Query, skill: number): string[] {
    const { terms, weights } = this.#profiles[skill]!;
    const shared: (QueryTerm & { value: number })[] = [];
    terms.forEach((term, at) => {
      const found = query.get(term);
      if (found)
        shared.push({
          ...found,
          value: found.weight * weights[at]! * this.#idf(term, found.word.generic),
        });
    });
    const direct = shared.filter(({ topic }) => !topic).map(({ word }) => word);
    const isRedundant = ({ word, topic }: QueryTerm): boolean =>
      direct.some((other) =>
        topic
          ? other.term === word.term
          : word.kind === 'character' && other.kind === 'pair' && other.text.includes(word.text),
      );
    return shared
      .filter((each) => !isRedundant(each))
      .sort((a, b) => b.value - a.value)
      .map(({ word, topic }) => (topic ? `${word.text} (${topic})` : word.text));
  }

  /** Inverse document frequency, scaled so that a term in exactly one skill has 1 at any catalog size. */
  #idf(term: Term, generic: boolean): number {
    const total = this.#profiles.length + SMOOTHING_SKILLS;
    const inverse = (count: number): number => Math.log((total + 1) / (count + 0.5));
    const count = Math.max(1, this.#index.count(term)) + (generic ? SMOOTHING_SKILLS * GENERIC_SHARE : 0);
    return inverse(count) / inverse(1);
  }

  #vectorOf(skill: number): Float32Array {
    let vector = this.#vectors.get(skill);
    if (!vector) {
      const { terms, weights, idWords, purpose, examples } = this.#profiles[skill]!;
      const weightOf = (term: Term, generic = false): number =>
        this.#idf(term, generic) * this.#lexicon.rarity(term);
      const whole = this.#lexicon.vectorOf(
        Array.from(terms, (term, at) => [term, weights[at]! * weightOf(term)]),
      );
      // Details must not hide the skill's purpose. Example requests already state it, in users' own words.
      const share = PURPOSE_SHARE / (1 + examples.length);
      vector = this.#lexicon
        .vectorOf([...idWords, ...purpose].map(({ term, generic }) => [term, weightOf(term, generic)]))
        .map((value, at) => share * value + (1 - share) * whole[at]!);
      this.#vectors.set(skill, vector);
    }
    return vector;
  }

  /** BM25 measures how much of the query a skill covers. This adds how much of the skill the query covers. */
  #rerank(profile: Profile, query: Query, score: number): number {
    const { headline, examples, actions, disclaimed } = profile;
    const idfOf = (terms: readonly Term[]): number =>
      terms.reduce((sum, term) => sum + this.#idf(term, false), 0);
    const inQuery = (term: Term): boolean => query.has(term);
    const against = idfOf(disclaimed.filter(inQuery));
    // Approximately subtracts the penalty from a high score, but never reaches zero.
    const penalized = score ** 2 / (score + this.#missingParameters(profile, query) * MISSING_PARAMETER_COST);
    return (
      (penalized / (1 + DISCLAIMED_WORD_COST * against)) *
      (actionsDiffer(query.actions, actions) ? OTHER_ACTION_FACTOR : 1) *
      (mainActionsAgree(query.actions, actions, profile.idWords) ? SAME_ACTION_FACTOR : 1) *
      (query.isPlural && profile.isPlural ? PLURAL_FACTOR : 1) *
      (!query.isPlural && profile.isBulk ? UNWANTED_BULK_FACTOR : 1) *
      (1 + ID_BONUS * this.#idCoverage(profile, query)) *
      (1 + ID_PHRASE_BONUS * Math.sqrt(sharedIdPairs(profile, query))) *
      (1 + (HEADLINE_BONUS * idfOf(headline.filter(inQuery))) / (idfOf(headline) || 1)) *
      (1 + EXAMPLE_BONUS * exampleSimilarity(query, examples) ** 4)
    );
  }

  #missingParameters({ required }: Profile, query: Query): number {
    return required
      .filter(
        ({ kind, hints }) =>
          !(kind && query.valueKinds.includes(kind)) && !hints.some((term) => query.has(term)),
      )
      .reduce(
        (sum, { name, weight }) =>
          sum + weight * Math.min(1, COMMON_PARAMETER_SKILLS / this.#requiredBy.get(name)!),
        0,
      );
  }

  /** The share of a skill's id that the query contains, from 0 to 1. */
  #idCoverage({ idWords }: Profile, query: Query): number {
    let total = 0;
    let covered = 0;
    for (const { text, term, topics, generic } of idWords) {
      const idf = this.#idf(term, generic);
      total += idf;
      if (query.has(term)) covered += query.forms.has(text) ? idf : idf * OTHER_FORM_CREDIT;
      else if (topics.some((topic) => query.has(topic.term))) covered += idf * RELATED_WORD_CREDIT;
    }
    return covered / (total || 1);
  }
}

/** A long query shares some words with every skill, so that baseline is subtracted. */
function scoreAboveChance(scores: Float32Array, skill: number): number {
  const others = scores.reduce((sum, score) => sum + score, 0) - scores[skill]!;
  return scores[skill]! - (CHANCE_FACTOR * others) / (scores.length + SMOOTHING_SKILLS);
}

/** Whether a word of the query is in the skill's id, first clause or example requests, and not just a detail. */
function claimsWord({ idWords, purpose, examples }: Profile, query: Query, word: string): boolean {
  const terms = [...[...idWords, ...purpose].map(({ term }) => term), ...examples.flat()];
  return terms.some((term) => query.get(term)?.word.text === word);
}

function sharedIdPairs({ idWords }: Profile, { forms }: Query): number {
  return idWords.slice(1).filter(({ term }, at) => forms.get(idWords[at]!.text)?.includes(term)).length;
}

/** The Dice coefficient between the query and the most similar example request. */
function exampleSimilarity(query: Query, examples: Profile['examples']): number {
  if (examples.length === 0) return 0;
  let length = 0;
  for (const { topic } of query.values()) if (!topic) length++;
  const similarities = examples.map(
    (terms) => (2 * terms.filter((term) => query.has(term)).length) / (terms.length + length),
  );
  return Math.max(...similarities);
}

/** Maps each term to the skills that contain it, in compact typed arrays. */
class InvertedIndex {
  readonly #slots: Map<Term, number>;
  /** The offset of each slot's first entry. Its entries end at the next slot's offset. */
  readonly #starts: Uint32Array;
  /** A skill's position in the upper 24 bits and the term's weight in the lower 8. */
  readonly #entries: Uint32Array;

  private constructor(slots: Map<Term, number>, starts: Uint32Array, entries: Uint32Array) {
    this.#slots = slots;
    this.#starts = starts;
    this.#entries = entries;
  }

  static async build(profiles: readonly Profile[]): Promise<InvertedIndex> {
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
    return new InvertedIndex(slots, starts, entries);
  }

  /** The number of skills that contain the term. */
  count(term: Term): number {
    const [start, end] = this.#range(term);
    return end - start;
  }

  /**
   * For each skill that contains the term, adds `value` times the term's weight to the skill's score.
   * If the term is a topic, `source` is the query's word that led to it.
   */
  accumulate(term: Term, value: number, scores: Float32Array, source?: Term): void {
    const entries = this.#entries;
    const unit = value / FULL_WEIGHT;
    // Both lists are in the order of the skills, so one pass finds those that are in both.
    const [sourceStart, sourceEnd] = this.#range(source);
    const [start, end] = this.#range(term);
    for (let at = start, other = sourceStart; at < end; at++) {
      const skill = entries[at]! >>> 8;
      while (other < sourceEnd && entries[other]! >>> 8 < skill) other++;
      const hasSource = other < sourceEnd && entries[other]! >>> 8 === skill;
      scores[skill]! += unit * (entries[at]! & 0xff) * (hasSource ? REDUNDANT_TOPIC_FACTOR : 1);
    }
  }

  #range(term: Term | undefined): [start: number, end: number] {
    const slot = term === undefined ? undefined : this.#slots.get(term);
    return slot === undefined ? [0, 0] : [this.#starts[slot]!, this.#starts[slot + 1]!];
  }
}

/** Returns the positions of the `count` highest positive scores, best first. Ties keep their original order. */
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
