import { type Action, actionsIn, actionsOfSkill, type SkillActions } from './actions.ts';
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
const LENGTH_NORMALIZATION = 0.5;

export function profileOf(skill: SearchableSkill): Profile {
  const frequencies = new Map<Term, number>();
  const addFrequency = (term: Term, amount: number): unknown =>
    frequencies.set(term, (frequencies.get(term) ?? 0) + amount);
  for (const { text, weight, averageWords } of fieldsOf(skill)) {
    const words = tokenize(text);
    const length = words.reduce((sum, word) => sum + lengthOf(word), 0);
    const amount = weight / (1 - LENGTH_NORMALIZATION + (LENGTH_NORMALIZATION * length) / averageWords);
    for (const word of words) {
      addFrequency(word.term, amount);
      for (const topic of word.topics) addFrequency(topic.term, amount * topic.strength);
    }
  }
  const description = splitDisclaimers(skill.description.slice(0, SEARCH_LIMITS.fieldChars));
  const idWords = tokenize(skill.id).filter(({ kind }) => kind === 'word');
  const examples = skill.exampleRequests.slice(0, SEARCH_LIMITS.comparedExamples);
  return {
    actions: actionsOfSkill(
      idWords.map(({ text }) => text),
      description,
      examples,
    ),
    disclaimed: tokenize(description.disclaimers.join('\n'))
      .filter(({ term, kind, generic }) => kind !== 'character' && !generic && !frequencies.has(term))
      .map(({ term }) => term),
    terms: new Int32Array([...frequencies.keys()]),
    weights: new Uint8Array(
      [...frequencies.values()].map((n) => Math.ceil((FULL_WEIGHT * n) / (n + SATURATION))),
    ),
    idWords,
    examples: examples.map(distinctTerms),
    required: requiredParameters(skill.inputSchema),
  };
}

function distinctTerms(text: string): Term[] {
  return [
    ...new Set(
      tokenize(text)
        .slice(0, SEARCH_LIMITS.queryWords)
        .map(({ term }) => term),
    ),
  ];
}

export interface QueryTerm {
  /** The query word that this term comes from. */
  word: Word;
  /** Set if the term is a thesaurus topic of the word, rather than the word itself. */
  topic?: string;
  weight: number;
}

export type Query = ReadonlyMap<Term, QueryTerm> & {
  actions: ReadonlySet<Action>;
  valueKinds: readonly ValueKind[];
};

const TOPIC_WEIGHT = 0.9;
/** A skill that contains a word also has its topic, so the word's weight is reduced to avoid double counting. */
const TOPIC_OVERLAP = 0.6;
/** Bigrams overlap, so each weighs less than a word. Single characters and numbers weigh much less. */
export const KIND_WEIGHT = { word: 1, pair: 0.8, character: 0.25, number: 0.3 } as const;
/** A bigram that spans two words is often shared by chance. */
const SPANNING_PAIR_WEIGHT = 0.6;
const REPEAT_WEIGHT = 0.3;
/** Users state their intent first and details later, so weight decays: it is halved after this many words. */
const HALF_WEIGHT_WORDS = 40;

/** The weight of the words that a value implies, such as "date". */
const IMPLIED_WEIGHT = 0.5;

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
  const spansWords = ({ kind, text }: Word): boolean =>
    kind === 'pair' &&
    !(spaced ??= withWordBreaks(request.slice(0, SEARCH_LIMITS.grammarChars))).includes(text);
  for (const word of tokenize(request).slice(0, SEARCH_LIMITS.queryWords)) {
    const weight =
      (KIND_WEIGHT[word.kind] * (spansWords(word) ? SPANNING_PAIR_WEIGHT : 1)) /
      (1 + position / HALF_WEIGHT_WORDS);
    position += lengthOf(word);
    const topicStrength = Math.max(0, ...word.topics.map(({ strength }) => strength));
    add(word.term, { word, weight: weight * (1 - TOPIC_OVERLAP * topicStrength) });
    for (const { term, name, strength } of word.topics)
      add(term, { word, topic: name, weight: weight * strength * TOPIC_WEIGHT });
  }
  const valueKinds = valuesIn(request);
  for (const { implies } of valueKinds) {
    const words = tokenize(implies);
    for (const word of words) add(word.term, { word, weight: IMPLIED_WEIGHT / words.length });
  }
  return Object.assign(query, { actions: actionsIn(request), valueKinds });
}
