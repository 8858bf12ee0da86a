export function run({ tag, rounds }: { tag: number; rounds: number }): { tag: number; hash: number } {
  let hash = tag;
  for (let round = 0; round < rounds; round++) hash = Math.imul(hash ^ round, 16777619) ^ (hash >>> 13);
  return { tag, hash };
}
