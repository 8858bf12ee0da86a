import { SPACED_WORD } from './language/words.ts';

export interface KeywordHit {
  /** The skill's position in its catalog. */
  skill: number;
  keyword: string;
}

/** Finds keywords in a request: in any letter case, and as whole words where the script has spaces. */
export class KeywordTable {
  /** Every keyword, and with no hits each beginning of one, so that a search knows when to stop. */
  readonly #phrases = new Map<string, KeywordHit[]>();

  add(skill: number, keywords: readonly string[]): void {
    for (const keyword of keywords) {
      let phrase = '';
      for (const atom of atomsOf(keyword)) {
        phrase += ` ${atom}`;
        if (!this.#phrases.has(phrase)) this.#phrases.set(phrase, []);
      }
      this.#phrases.get(phrase)?.push({ skill, keyword });
    }
  }

  find(request: string): KeywordHit[] {
    if (this.#phrases.size === 0) return [];
    const atoms = atomsOf(request);
    const found = new Set<KeywordHit[]>();
    for (let start = 0; start < atoms.length; start++) {
      let phrase = '';
      for (let end = start; end < atoms.length; end++) {
        const hits = this.#phrases.get((phrase += ` ${atoms[end]}`));
        if (!hits) break;
        found.add(hits);
      }
    }
    return ([] as KeywordHit[]).concat(...found);
  }
}

// A word, or any other single character: "C++" and "订单" are three and two. Hyphens count as spaces.
const ATOM = new RegExp(`${SPACED_WORD}|[^\\s_-]`, 'gu');

function atomsOf(text: string): string[] {
  // Through upper case, so that "Straße" meets "STRASSE".
  return text.normalize('NFKC').toUpperCase().replaceAll('’', "'").match(ATOM) ?? [];
}
