import { isJsonObject, type JsonObject } from '../core/json.ts';
import { fieldsOf, type Routable } from './fields.ts';
import { lengthOf, wordsOf, type Term, type Word } from './language/words.ts';
import { ROUTING_LIMITS } from './limits.ts';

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

export function profileOf(skill: Routable): Profile {
  const mentions = new Map<Term, number>();
  const mention = (term: Term, worth: number): unknown =>
    mentions.set(term, (mentions.get(term) ?? 0) + worth);
  for (const { text, weight, usualWords } of fieldsOf(skill)) {
    const words = wordsOf(text);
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
    idWords: wordsOf(skill.id).filter(({ kind }) => kind === 'word'),
    examples: skill.exampleRequests.slice(0, ROUTING_LIMITS.comparedExamples).map(distinctTerms),
    required: requiredCues(skill.inputSchema),
  };
}

function distinctTerms(text: string): Term[] {
  return [
    ...new Set(
      wordsOf(text)
        .slice(0, ROUTING_LIMITS.queryWords)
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
      const named = wordsOf(
        [name, choices]
          .flat()
          .filter((cue) => typeof cue === 'string')
          .join(' '),
      );
      // Parameter names are English; a Chinese request can only echo the description.
      const described = wordsOf(typeof description === 'string' ? description : '').filter(
        ({ kind }) => kind === 'pair',
      );
      return [...named, ...described].filter(({ kind }) => kind !== 'character').map(({ term }) => term);
    });
}
