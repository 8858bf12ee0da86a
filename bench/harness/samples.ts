import { randomInt } from 'node:crypto';
import { run as split } from '../handlers/split.ts';

/** A request, and text that its response must contain. The tag pairs the two. */
export interface Sample {
  tag: number;
  path: string;
  body: string;
  answer: string;
  /** Sent as a bearer token. */
  key?: string;
}

const WORDS =
  'order parcel late crash login refund great slow invoice screen 订单 物流 很慢 naïve "quoted" 42'.split(
    ' ',
  );

/** Random on every run, so that nothing can be tuned to it. */
export function sentence(): string {
  return `${Array.from({ length: randomInt(3, 12) }, () => WORDS[randomInt(WORDS.length)]).join(' ')}.`;
}

export function sample(
  id: string,
  input: { tag: number } & Record<string, unknown>,
  output: unknown,
): Sample {
  return {
    tag: input.tag,
    path: `/v1/skills/${id}/invoke`,
    body: JSON.stringify({ input }),
    answer: JSON.stringify(output),
  };
}

export function splitSamples(ids: string | string[] = 'split', count = 300): Sample[] {
  const all = [ids].flat();
  return Array.from({ length: count }, (_, tag) => {
    const input = { tag, text: Array.from({ length: randomInt(1, 6) }, sentence).join(' ') };
    return sample(all[tag % all.length] ?? '', input, split(input));
  });
}

export function largeSample(bytes: number): Sample {
  const sentences: string[] = [];
  for (let size = 0; size < bytes; size += Buffer.byteLength(JSON.stringify(sentences.at(-1))) - 1)
    sentences.push(sentence());
  const input = { tag: 0, text: sentences.join(' ') };
  return sample('split', input, split(input));
}

export function waitSamples(id: string, ms: number): Sample[] {
  return Array.from({ length: 100 }, (_, tag) => sample(id, { tag, ms }, { tag, waited: ms }));
}
