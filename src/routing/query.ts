import { lengthOf, wordsOf, type Term, type Word } from './language/words.ts';
import { ROUTING_LIMITS } from './limits.ts';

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
  for (const word of wordsOf(request).slice(0, ROUTING_LIMITS.queryWords)) {
    const weight = KIND_WEIGHT[word.kind] / (1 + position / HALF_WEIGHT_WORDS);
    position += lengthOf(word);
    const inTopics = Math.max(0, ...word.topics.map(({ strength }) => strength));
    add(word.term, { word, weight: weight * (1 - TOPIC_OVERLAP * inTopics) });
    for (const { term, name, strength } of word.topics)
      add(term, { word, topic: name, weight: weight * strength * TOPIC_WEIGHT });
  }
  for (const [name, pattern] of IMPLIED_WORDS)
    for (const word of pattern.test(request) ? wordsOf(name) : [])
      add(word.term, { word, weight: IMPLIED_WEIGHT });
  return query;
}
