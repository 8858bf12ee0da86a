/** Unicode's stream-safe format allows 30 combining marks in a row. The half-width sound marks become such marks. */
const EXCESS_MARKS = /([\p{M}\uFF9E\uFF9F]{30})[\p{M}\uFF9E\uFF9F]+/gu;

/** NFKC for a caller's text. `normalize` sorts a run of combining marks in quadratic time, so long runs are cut. */
export function toNfkc(text: string): string {
  return text.replace(EXCESS_MARKS, '$1').normalize('NFKC');
}
