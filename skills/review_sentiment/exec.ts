import { CUES } from './lexicon.ts';

interface Output {
  sentiment: 'positive' | 'negative' | 'neutral';
  confidence: number;
  summary: string;
}

/** How far past a negation, in characters, a cue is still turned round. */
const NEGATION_REACH = 20;
const SUMMARY_LENGTH = 160;

export function run({ text }: { text: string }): Output {
  const sentences = text
    .split(/(?<=[。！？\n])|(?<=[.!?])\s/)
    .map((sentence) => ({ sentence: sentence.trim(), weights: weigh(sentence) }));
  const weights = sentences.flatMap((scored) => scored.weights);
  const score = sum(weights);
  const evidence = sum(weights.map(Math.abs));
  const lean = ({ weights }: { weights: number[] }): number => sum(weights) * Math.sign(score);
  const strongest = sentences.reduce((best, next) =>
    !best.sentence || lean(next) > lean(best) ? next : best,
  );
  return {
    sentiment: score > 0 ? 'positive' : score < 0 ? 'negative' : 'neutral',
    confidence: Math.round(50 + (50 * Math.abs(score)) / (evidence + 1)) / 100,
    summary: [...strongest.sentence].slice(0, SUMMARY_LENGTH).join(''),
  };
}

/** One signed weight for each cue. What follows a "but" is what the writer means, so it counts double. */
function weigh(sentence: string): number[] {
  const weights: number[] = [];
  let emphasis = 1;
  let negatedUntil = -1;
  for (const { groups = {}, index, 0: cue } of sentence.matchAll(CUES)) {
    if (groups.contrast) emphasis = 2;
    if (groups.positive || groups.negative)
      weights.push((groups.positive ? emphasis : -emphasis) * (index <= negatedUntil ? -1 : 1));
    negatedUntil = groups.negation ? index + cue.length + NEGATION_REACH : -1;
  }
  return weights;
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
