import { isJsonObject, type JsonObject } from '../core/json.ts';
import { SEARCH_LIMITS } from './limits.ts';
import { fieldsOf, type SearchableSkill } from './skill-text.ts';
import { lengthOf, type Term, tokenize, type Word } from './tokenizer.ts';

/** A skill's side of BM25F. It depends on no catalog, so every view and every reload shares it. */
export interface Profile {
  readonly terms: Int32Array;
  /** How strongly the skill is about each term, from 0 to `FULL_WEIGHT`. */
  readonly weights: Uint8Array;
  readonly idWords: readonly Word[];
  /** The distinct terms of each example request. */
  readonly examples: readonly (readonly Term[])[];
  /** For each required parameter, the terms by which a request would show that it has a value for it. */
  readonly required: readonly (readonly Term[])[];
}

export const FULL_WEIGHT = 255;

// BM25's k1 and b: how soon repeats stop counting, and how much a field's length matters.
const SATURATION = 1.2;
const LENGTH_EFFECT = 0.5;

export function profileOf(skill: SearchableSkill): Profile {
  const mentions = new Map<Term, number>();
  const mention = (term: Term, worth: number): unknown =>
    mentions.set(term, (mentions.get(term) ?? 0) + worth);
  for (const { text, weight, usualWords } of fieldsOf(skill)) {
    const words = tokenize(text);
    const length = words.reduce((sum, word) => sum + lengthOf(word), 0);
    const worth = weight / (1 - LENGTH_EFFECT + (LENGTH_EFFECT * length) / usualWords);
    for (const word of words) {
      mention(word.term, worth);
      for (const topic of word.topics) mention(topic.term, worth * topic.strength);
    }
  }
  return {
    terms: new Int32Array([...mentions.keys()]),
    weights: new Uint8Array(
      [...mentions.values()].map((n) => Math.ceil((FULL_WEIGHT * n) / (n + SATURATION))),
    ),
    idWords: tokenize(skill.id).filter(({ kind }) => kind === 'word'),
    examples: skill.exampleRequests.slice(0, SEARCH_LIMITS.comparedExamples).map(distinctTerms),
    required: requiredCues(skill.inputSchema),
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

function requiredCues({ required, properties }: JsonObject): Term[][] {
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
          .filter((cue) => typeof cue === 'string')
          .join(' '),
      );
      // Parameter names are English; a Chinese request can only echo the description.
      const described = tokenize(typeof description === 'string' ? description : '').filter(
        ({ kind }) => kind === 'pair',
      );
      return [...named, ...described].filter(({ kind }) => kind !== 'character').map(({ term }) => term);
    });
}

export interface QueryTerm {
  /** The word of the request that it comes from. */
  word: Word;
  /** Set when the term is not the word itself, but a subject that the word belongs to. */
  topic?: string;
  weight: number;
}

export type Query = ReadonlyMap<Term, QueryTerm>;

const TOPIC_WEIGHT = 1.2;
/** A skill that has a word has its topic too, so the word gives up this share rather than count twice. */
const TOPIC_OVERLAP = 0.6;
/** Pairs of characters overlap, so each says less than a word; a lone character or a number says far less. */
export const KIND_WEIGHT = { word: 1, pair: 0.8, character: 0.25, number: 0.3 } as const;
const REPEAT_WEIGHT = 0.3;
/** People say what they want first and give the particulars later: this many words in, a word counts half. */
const HALF_WEIGHT_WORDS = 40;

/** A value shows which kind of parameter it is for, without naming it. */
const IMPLIED_WORDS = [
  [
    'date',
    /\d{4}[-/]\d\d?[-/]\d|\d\/\d\d?\/\d|\b(?:january|february|march|april|june|july|august|(?:septem|octo|novem|decem)ber|tomorrow|(?:to|yester|mon|tues|wednes|thurs|fri|satur|sun)day)\b/i,
  ],
  ['time', /\d:\d\d|\d ?[ap]m\b/i],
] as const;
const IMPLIED_WEIGHT = 0.5;

export function parseQuery(request: string): Query {
  const query = new Map<Term, QueryTerm>();
  const add = (term: Term, next: QueryTerm): void => {
    const known = query.get(term);
    const [weaker, stronger] = known && known.weight >= next.weight ? [next, known] : [known, next];
    query.set(term, { ...stronger, weight: stronger.weight + REPEAT_WEIGHT * (weaker?.weight ?? 0) });
  };
  let position = 0;
  for (const word of tokenize(request).slice(0, SEARCH_LIMITS.queryWords)) {
    const weight = KIND_WEIGHT[word.kind] / (1 + position / HALF_WEIGHT_WORDS);
    position += lengthOf(word);
    const inTopics = Math.max(0, ...word.topics.map(({ strength }) => strength));
    add(word.term, { word, weight: weight * (1 - TOPIC_OVERLAP * inTopics) });
    for (const { term, name, strength } of word.topics)
      add(term, { word, topic: name, weight: weight * strength * TOPIC_WEIGHT });
  }
  for (const [name, pattern] of IMPLIED_WORDS)
    for (const word of pattern.test(request) ? tokenize(name) : [])
      add(word.term, { word, weight: IMPLIED_WEIGHT });
  return query;
}
