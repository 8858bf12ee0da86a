import { forEachInSlices } from '../core/time-slice.ts';
import type { SearchableSkill } from './skill-text.ts';
import { parseQuery, type Profile, profileOf } from './term-weights.ts';
import { CONFIDENT_FIT, TextRanker, topPositions } from './text-ranker.ts';
import { SPACED_WORD } from './tokenizer.ts';

export interface Match {
  id: string;
  version: string;
  /** Below 1 for a match of words or meaning, and above 1 for a keyword. */
  score: number;
  reason: string;
}

export interface Ranking {
  matches: Match[];
  /** False: probably no skill does what was asked, whatever `matches` holds. */
  confident: boolean;
}

/** A share of the way from the catalog's usual similarity to a perfect one. */
const CONFIDENT_CLOSENESS = 0.3;
const CLOSENESS_WEIGHT = 2;
/** Among promoted skills, a longer keyword is better evidence: fit for each of its bytes, so for any script. */
const KEYWORD_BYTE_FIT = 0.05;
const REASON_WORDS = 5;

/** One list of skills, ready to be searched. */
export class SkillIndex {
  private constructor(
    private readonly skills: readonly SearchableSkill[],
    private readonly text: TextRanker,
    private readonly promoting: KeywordTable,
    private readonly excluding: KeywordTable,
  ) {}

  /** `known` carries the costly part from one index to the next. */
  static async build(
    skills: readonly SearchableSkill[],
    known = new WeakMap<SearchableSkill, Profile>(),
  ): Promise<SkillIndex> {
    const profiles: Profile[] = [];
    const [promoting, excluding] = [new KeywordTable(), new KeywordTable()];
    await forEachInSlices(skills, (skill, position) => {
      const profile = known.get(skill) ?? profileOf(skill);
      known.set(skill, profile);
      profiles.push(profile);
      promoting.add(position, skill.routingKeywords);
      excluding.add(position, skill.negativeKeywords);
    });
    return new SkillIndex(skills, await TextRanker.build(profiles), promoting, excluding);
  }

  /** `closeness` is each skill's nearness in meaning, from 0 to 1, where embeddings are at hand. */
  search(request: string, limit: number, closeness?: Float32Array): Ranking {
    const query = parseQuery(request);
    const excluded = this.excluding.find(request).map(({ skill }) => skill);
    const keywords = this.promoting.find(request);
    const fits = this.text.fit(query, excluded);

    const scores = fits.slice();
    closeness?.forEach((near, skill) => (scores[skill]! += CLOSENESS_WEIGHT * near));
    const promoted = new Uint8Array(scores.length);
    for (const { skill, keyword } of keywords) {
      scores[skill]! += KEYWORD_BYTE_FIT * Buffer.byteLength(keyword);
      promoted[skill] = 1;
    }
    for (let skill = 0; skill < scores.length; skill++)
      scores[skill] = promoted[skill]! + scores[skill]! / (scores[skill]! + CONFIDENT_FIT);
    for (const skill of excluded) scores[skill] = 0;

    const best = topPositions(scores, limit);
    const isSure = (skill: number): boolean =>
      promoted[skill] === 1 ||
      this.text.isConvincing(query, fits, skill) ||
      (closeness?.[skill] ?? 0) >= CONFIDENT_CLOSENESS;
    const matches = best.map((skill) => {
      const { id, version } = this.skills[skill]!;
      const own = promoted[skill]
        ? keywords.filter((hit) => hit.skill === skill).map((hit) => hit.keyword)
        : [];
      const reason = explain(own, this.text.evidence(query, skill), closeness?.[skill] ?? 0);
      return { id, version, score: Number(scores[skill]!.toPrecision(4)), reason };
    });
    return { matches, confident: best[0] !== undefined && isSure(best[0]) };
  }
}

function explain(keywords: string[], words: string[], closeness: number): string {
  const parts = keywords.map((keyword) => `keyword "${keyword}"`);
  if (words.length > 0) parts.push(`matches ${words.slice(0, REASON_WORDS).join(', ')}`);
  if (closeness > 0) parts.push(`similar in meaning by embeddings (${closeness.toFixed(2)})`);
  return parts.join('; ');
}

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
