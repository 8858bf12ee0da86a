import { actionsIn, actionsOfSkill, type SkillActions, type TextActions } from './actions.ts';
import { SEARCH_LIMITS } from './limits.ts';
import { type RequiredParameter, requiredParameters, type ValueKind, valuesIn } from './parameters.ts';
import { fieldsOf, type SearchableSkill, splitDisclaimers } from './skill-text.ts';
import { lengthOf, type Term, tokenize, withWordBreaks, type Word } from './tokenizer.ts';

/** A skill's BM25F term weights. They do not depend on the catalog, so all views and reloads share them. */
export interface Profile {
  readonly terms: Int32Array;
  /** The weight of each term in this skill, from 0 to `FULL_WEIGHT`. */
  readonly weights: Uint8Array;
  readonly idWords: readonly Word[];
  /** The words of the description's first clause, which says what the skill is for. */
  readonly purpose: readonly Word[];
  /** Whether its id or first clause says that it handles many items. */
  readonly isPlural: boolean;
  /** Whether its id says so, as in `remove_all_labels`. It then suits a request for one item less well. */
  readonly isBulk: boolean;
  /** The bigrams that start the description. A Chinese request cannot contain an id, so these stand in for it. */
  readonly headline: readonly Term[];
  /** The distinct terms of each example request. */
  readonly examples: readonly (readonly Term[])[];
  readonly required: readonly RequiredParameter[];
  readonly actions: SkillActions;
  /** The terms that appear only in the description's "not for" text. */
  readonly disclaimed: readonly Term[];
}

export const FULL_WEIGHT = 255;

// BM25's k1 and b: term frequency saturation, and field length normalization.
const SATURATION = 1.2;
const LENGTH_NORMALIZATION = 0.35;
const TOPIC_CEILING_EXPONENT = 0.7;

const CLAUSE_END = /[.,;] /;
const BULK = /(?<![a-z])(?:all|batch|bulk)(?![a-z])/;
const PLURAL = /(?<![a-z])(?:all|every|lists?|multiple|several|batch|bulk)(?![a-z])/i;

export function profileOf(skill: SearchableSkill): Profile {
  const frequencies = new Map<Term, number>();
  // A skill that names a topic covers all of it. One that has only related words covers a part, however many.
  const ceilings = new Map<Term, number>();
  const addFrequency = (term: Term, amount: number): unknown =>
    frequencies.set(term, (frequencies.get(term) ?? 0) + amount);
  for (const { text, weight, averageWords } of fieldsOf(skill)) {
    const words = tokenize(text);
    const length = words.reduce((sum, word) => sum + lengthOf(word), 0);
    const amount = weight / (1 - LENGTH_NORMALIZATION + (LENGTH_NORMALIZATION * length) / averageWords);
    for (const word of words) {
      addFrequency(word.term, amount);
      for (const { term, strength } of word.topics) {
        addFrequency(term, amount * strength);
        ceilings.set(term, Math.max(ceilings.get(term) ?? 0, strength ** TOPIC_CEILING_EXPONENT));
      }
    }
  }
  const description = splitDisclaimers(skill.description.slice(0, SEARCH_LIMITS.fieldChars));
  const idWords = tokenize(skill.id).filter(({ kind }) => kind === 'word');
  const examples = skill.exampleRequests.slice(0, SEARCH_LIMITS.comparedExamples);
  const purpose = description.claims.slice(0, SEARCH_LIMITS.purposeChars).split(CLAUSE_END)[0]!;
  return {
    actions: actionsOfSkill(
      idWords.map(({ text }) => text),
      description,
      examples,
    ),
    disclaimed: distinctTerms(
      tokenize(description.disclaimers.join('\n')).filter(
        ({ term, kind, generic }) => kind !== 'character' && !generic && !frequencies.has(term),
      ),
    ),
    terms: new Int32Array([...frequencies.keys()]),
    weights: new Uint8Array(
      [...frequencies].map(([term, n]) =>
        Math.ceil((FULL_WEIGHT * (ceilings.get(term) ?? 1) * n) / (n + SATURATION)),
      ),
    ),
    idWords,
    purpose: tokenize(purpose).filter(({ kind }) => kind === 'word'),
    isBulk: BULK.test(skill.id),
    isPlural: PLURAL.test(`${skill.id} ${purpose}`),
    headline: distinctTerms(
      tokenize(description.claims.slice(0, SEARCH_LIMITS.headlineChars)).filter(
        ({ kind }) => kind === 'pair',
      ),
    ),
    examples: examples.map((example) => distinctTerms(requestWords(example))),
    required: requiredParameters(skill.inputSchema),
  };
}

function distinctTerms(words: readonly Word[]): Term[] {
  return [...new Set(words.map(({ term }) => term))];
}

function requestWords(request: string): Word[] {
  return tokenize(request).slice(0, SEARCH_LIMITS.queryWords);
}

export interface QueryTerm {
  /** The query word that this term comes from. */
  word: Word;
  /** Set if the term is a thesaurus topic of the word, rather than the word itself. */
  topic?: string;
  /** Set for a bigram whose characters belong to different words. */
  spansWords?: boolean;
  weight: number;
}

export type Query = ReadonlyMap<Term, QueryTerm> & {
  /** Each word as it is written, before stemming, with the terms that follow it. */
  forms: ReadonlyMap<string, readonly Term[]>;
  isPlural: boolean;
  actions: TextActions;
  valueKinds: readonly ValueKind[];
};

const TOPIC_WEIGHT = 0.85;
/** A skill that contains a word also has its topic, so the word's weight is reduced to limit double counting. */
const TOPIC_OVERLAP = 0.3;
/** Bigrams overlap, so each weighs less than a word. Single characters and numbers weigh much less. */
export const KIND_WEIGHT = { word: 1, pair: 0.8, character: 0.4, number: 0.3 } as const;
/** A bigram that spans two words is often shared by chance. */
const SPANNING_PAIR_WEIGHT = 0.6;
const REPEAT_WEIGHT = 0.4;
/** Users put details after their intent, so weight decays: it is halved after this many words. */
const HALF_WEIGHT_WORDS = 25;
/** In English, the sentences before the last usually give background: "I am in Rome. Find me a hotel." */
const BACKGROUND_WEIGHT = 0.75;
const SENTENCE_BREAK = /[.?!]\s+(?=\p{Lu})/u;

/** The weight of the words that a value implies, such as "date". */
const IMPLIED_WEIGHT = 0.25;

/** Converts a request to weighted terms: its words, their topics, and the words that its values imply. */
export function parseQuery(request: string): Query {
  const query = new Map<Term, QueryTerm>();
  const add = (term: Term, next: QueryTerm): void => {
    const existing = query.get(term);
    const [weaker, stronger] =
      existing && existing.weight >= next.weight ? [next, existing] : [existing, next];
    query.set(term, { ...stronger, weight: stronger.weight + REPEAT_WEIGHT * (weaker?.weight ?? 0) });
  };
  let position = 0;
  let spaced: string | undefined;
  const isSpanning = ({ kind, text }: Word): boolean =>
    kind === 'pair' &&
    !(spaced ??= withWordBreaks(request.slice(0, SEARCH_LIMITS.grammarChars))).includes(text);
  const lastSentence = new Set(distinctTerms(requestWords(request.split(SENTENCE_BREAK).at(-1)!)));
  const forms = new Map<string, Term[]>();
  const words = requestWords(request);
  for (const [at, word] of words.entries()) {
    const next = words[at + 1];
    forms.set(word.text, [...(forms.get(word.text) ?? []), ...(next ? [next.term] : [])]);
    const spansWords = isSpanning(word);
    const weight =
      (KIND_WEIGHT[word.kind] *
        (spansWords ? SPANNING_PAIR_WEIGHT : 1) *
        (lastSentence.has(word.term) ? 1 : BACKGROUND_WEIGHT)) /
      (1 + position / HALF_WEIGHT_WORDS);
    position += lengthOf(word);
    const topicStrength = Math.max(0, ...word.topics.map(({ strength }) => strength));
    add(word.term, { word, spansWords, weight: weight * (1 - TOPIC_OVERLAP * topicStrength) });
    for (const { term, name } of word.topics) add(term, { word, topic: name, weight: weight * TOPIC_WEIGHT });
  }
  const valueKinds = valuesIn(request);
  for (const { implies } of valueKinds) {
    const implied = tokenize(implies);
    for (const word of implied) add(word.term, { word, weight: IMPLIED_WEIGHT / implied.length });
  }
  return Object.assign(query, {
    forms,
    isPlural: PLURAL.test(request),
    actions: actionsIn(request),
    valueKinds,
  });
}
