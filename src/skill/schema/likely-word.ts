import { distance } from 'fastest-levenshtein';

/** The known word that `word` is probably a misspelling of. */
export function likelyWord(word: string, known: Iterable<string>): string | undefined {
  const typed = simplify(word);
  let best: string | undefined;
  let fewestEdits = typed.length > 6 ? 3 : typed.length > 3 ? 2 : 1;
  for (const candidate of known) {
    const meant = simplify(candidate);
    if (Math.abs(meant.length - typed.length) >= fewestEdits) continue;
    const edits = distance(typed, meant);
    // Two swapped letters are one slip of the hand.
    const slips = edits === 2 && sorted(typed) === sorted(meant) ? 1 : edits;
    if (slips < fewestEdits) [best, fewestEdits] = [candidate, slips];
  }
  return best;
}

const simplify = (word: string): string => word.toLowerCase().replace(/[-_ ]/g, '');
const sorted = (word: string): string => [...word].sort().join('');
