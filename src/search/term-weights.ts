import { isJsonObject, type JsonObject } from '../core/json.ts';
import { type Action, actionsIn, actionsOfSkill, type SkillActions } from './actions.ts';
import { SEARCH_LIMITS } from './limits.ts';
import { fieldsOf, type SearchableSkill, splitDisclaimers } from './skill-text.ts';
import { lengthOf, type Term, tokenize, type Word } from './tokenizer.ts';

/** A skill's BM25F term weights. They do not depend on the catalog, so all views and reloads share them. */
export interface Profile {
  readonly terms: Int32Array;
  /** The weight of each term in this skill, from 0 to `FULL_WEIGHT`. */
  readonly weights: Uint8Array;
  readonly idWords: readonly Word[];
  /** The distinct terms of each example request. */
  readonly examples: readonly (readonly Term[])[];
  /** For each required parameter, the terms that suggest a query contains a value for it. */
  readonly required: readonly (readonly Term[])[];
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
    required: requiredParameterHints(skill.inputSchema),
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

function requiredParameterHints({ required, properties }: JsonObject): Term[][] {
  if (!Array.isArray(required) || !isJsonObject(properties)) return [];
  return required
    .filter((name) => typeof name === 'string')
    .map((name) => {
      const { enum: choices, description } = isJsonObject(properties[name])
        ? properties[name]
        : ({} as JsonObject);
      const named = tokenize(
        [name, choices]
          .flat()
          .filter((hint) => typeof hint === 'string')
          .join(' '),
      );
      // Parameter names are usually English, so a Chinese query can match only the description.
      const described = tokenize(typeof description === 'string' ? description : '').filter(
        ({ kind }) => kind === 'pair',
      );
      return [...named, ...described].filter(({ kind }) => kind !== 'character').map(({ term }) => term);
    });
}

export interface QueryTerm {
  /** The query word that this term comes from. */
  word: Word;
  /** Set if the term is a thesaurus topic of the word, rather than the word itself. */
  topic?: string;
  weight: number;
}

export type Query = ReadonlyMap<Term, QueryTerm> & { actions: ReadonlySet<Action> };

const TOPIC_WEIGHT = 0.9;
/** A skill that contains a word also has its topic, so the word's weight is reduced to avoid double counting. */
const TOPIC_OVERLAP = 0.6;
/** Bigrams overlap, so each weighs less than a word. Single characters and numbers weigh much less. */
export const KIND_WEIGHT = { word: 1, pair: 0.8, character: 0.25, number: 0.3 } as const;
const REPEAT_WEIGHT = 0.3;
/** Users state their intent first and details later, so weight decays: it is halved after this many words. */
const HALF_WEIGHT_WORDS = 40;

/** A query that contains a date or a time also matches the word "date" or "time". */
const IMPLIED_WORDS = [
  [
    'date',
    /\d{4}[-/]\d\d?[-/]\d|\d\/\d\d?\/\d|\b(?:january|february|march|april|june|july|august|(?:septem|octo|novem|decem)ber|tomorrow|(?:to|yester|mon|tues|wednes|thurs|fri|satur|sun)day)\b/i,
  ],
  ['time', /\d:\d\d|\d ?[ap]m\b/i],
] as const;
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
  for (const word of tokenize(request).slice(0, SEARCH_LIMITS.queryWords)) {
    const weight = KIND_WEIGHT[word.kind] / (1 + position / HALF_WEIGHT_WORDS);
    position += lengthOf(word);
    const topicStrength = Math.max(0, ...word.topics.map(({ strength }) => strength));
    add(word.term, { word, weight: weight * (1 - TOPIC_OVERLAP * topicStrength) });
    for (const { term, name, strength } of word.topics)
      add(term, { word, topic: name, weight: weight * strength * TOPIC_WEIGHT });
  }
  for (const [name, pattern] of IMPLIED_WORDS)
    for (const word of pattern.test(request) ? tokenize(name) : [])
      add(word.term, { word, weight: IMPLIED_WEIGHT });
  return Object.assign(query, { actions: actionsIn(request) });
}
