/** The positions of the `count` highest scores above zero, best first; a tie goes to the earlier one. */
export function topPositions(scores: Float32Array, count: number): number[] {
  const top: number[] = [];
  let floor = 0;
  for (let position = 0; position < scores.length; position++) {
    const score = scores[position]!;
    if (score <= floor) continue;
    let place = Math.min(top.length, count - 1);
    for (; place > 0 && scores[top[place - 1]!]! < score; place--) top[place] = top[place - 1]!;
    top[place] = position;
    if (top.length === count) floor = scores[top[count - 1]!]!;
  }
  return top;
}
