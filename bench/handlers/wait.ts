import { setTimeout } from 'node:timers/promises';

export function run({ tag, ms }: { tag: number; ms: number }): Promise<{ tag: number; waited: number }> {
  return setTimeout(ms, { tag, waited: ms });
}
