import { forEachInSlices } from '../core/time-slice.ts';
import type { SearchableSkill } from './skill-text.ts';
import { parseQuery, type Profile, profileOf } from './term-weights.ts';
import { CONFIDENT_SCORE, TextRanker, topPositions } from './text-ranker.ts';
import { SPACED_WORD } from './tokenizer.ts';

export interface Match {
  id: string;
  version: string;
  /** Below 1 for a text or embedding match, and above 1 for a keyword match. */
  score: number;
  reason: string;
}

export interface Ranking {
  matches: Match[];
  /** False if probably no skill can handle the request, even when `matches` is not empty. */
  confident: boolean;
}

/** On a scale where 0 is the catalog's median similarity and 1 is identical. */
const CONFIDENT_SIMILARITY = 0.3;
const SIMILARITY_WEIGHT = 2;
/** A longer keyword is stronger evidence. Length is in UTF-8 bytes, so it is comparable across scripts. */
const KEYWORD_BYTE_SCORE = 0.05;
const REASON_WORDS = 5;

/** A search index over one list of skills. Combines keyword rules, text ranking and embedding similarity. */
export class SkillIndex {
  private constructor(
    private readonly skills: readonly SearchableSkill[],
    private readonly text: TextRanker,
    private readonly routingKeywords: KeywordTable,
    private readonly negativeKeywords: KeywordTable,
  ) {}

  /** Profiles are expensive to compute, so `cache` reuses them from one index to the next. */
  static async build(
    skills: readonly SearchableSkill[],
    cache = new WeakMap<SearchableSkill, Profile>(),
  ): Promise<SkillIndex> {
    const profiles: Profile[] = [];
    const [routingKeywords, negativeKeywords] = [new KeywordTable(), new KeywordTable()];
    await forEachInSlices(skills, (skill, position) => {
      const profile = cache.get(skill) ?? profileOf(skill);
      cache.set(skill, profile);
      profiles.push(profile);
      routingKeywords.add(position, skill.routingKeywords);
      negativeKeywords.add(position, skill.negativeKeywords);
    });
    return new SkillIndex(skills, await TextRanker.build(profiles), routingKeywords, negativeKeywords);
  }

  /** `similarities` has each skill's embedding similarity, from 0 to 1, if embeddings are available. */
  search(request: string, limit: number, similarities?: Float32Array): Ranking {
    const query = parseQuery(request);
    const excluded = this.negativeKeywords.find(request).map(({ skill }) => skill);
    const keywords = this.routingKeywords.find(request);
    const textScores = this.text.score(query, excluded);

    const scores = textScores.slice();
    similarities?.forEach((similarity, skill) => (scores[skill]! += SIMILARITY_WEIGHT * similarity));
    const hasKeyword = new Uint8Array(scores.length);
    for (const { skill, keyword } of keywords) {
      scores[skill]! += KEYWORD_BYTE_SCORE * Buffer.byteLength(keyword);
      hasKeyword[skill] = 1;
    }
    for (let skill = 0; skill < scores.length; skill++)
      scores[skill] = hasKeyword[skill]! + scores[skill]! / (scores[skill]! + CONFIDENT_SCORE);
    for (const skill of excluded) scores[skill] = 0;

    const best = topPositions(scores, limit);
    const isConfident = (skill: number): boolean =>
      hasKeyword[skill] === 1 ||
      this.text.isConfident(query, textScores, skill) ||
      (similarities?.[skill] ?? 0) >= CONFIDENT_SIMILARITY;
    const matches = best.map((skill) => {
      const { id, version } = this.skills[skill]!;
      const ownKeywords = hasKeyword[skill]
        ? keywords.filter((hit) => hit.skill === skill).map((hit) => hit.keyword)
        : [];
      const reason = formatReason(
        ownKeywords,
        this.text.matchedWords(query, skill),
        similarities?.[skill] ?? 0,
      );
      return { id, version, score: Number(scores[skill]!.toPrecision(4)), reason };
    });
    return { matches, confident: best[0] !== undefined && isConfident(best[0]) };
  }
}

function formatReason(keywords: string[], words: string[], similarity: number): string {
  const parts = keywords.map((keyword) => `keyword "${keyword}"`);
  if (words.length > 0) parts.push(`matches ${words.slice(0, REASON_WORDS).join(', ')}`);
  if (similarity > 0) parts.push(`similar in meaning by embeddings (${similarity.toFixed(2)})`);
  return parts.join('; ');
}

interface KeywordHit {
  /** The skill's position in its catalog. */
  skill: number;
  keyword: string;
}

/** Finds keywords in a request. Matching is case-insensitive, and by whole words in scripts that use spaces. */
export class KeywordTable {
  /** Has every keyword, plus every prefix of one with an empty list, so that a lookup can stop early. */
  readonly #phrases = new Map<string, KeywordHit[]>();

  add(skill: number, keywords: readonly string[]): void {
    for (const keyword of keywords) {
      let phrase = '';
      for (const token of keywordTokens(keyword)) {
        phrase += ` ${token}`;
        if (!this.#phrases.has(phrase)) this.#phrases.set(phrase, []);
      }
      this.#phrases.get(phrase)?.push({ skill, keyword });
    }
  }

  find(request: string): KeywordHit[] {
    if (this.#phrases.size === 0) return [];
    const tokens = keywordTokens(request);
    const found = new Set<KeywordHit[]>();
    for (let start = 0; start < tokens.length; start++) {
      let phrase = '';
      for (let end = start; end < tokens.length; end++) {
        const hits = this.#phrases.get((phrase += ` ${tokens[end]}`));
        if (!hits) break;
        found.add(hits);
      }
    }
    return ([] as KeywordHit[]).concat(...found);
  }
}

// A token is a word or any other single character: "C++" has three and "订单" two. Hyphens count as spaces.
const TOKEN = new RegExp(`${SPACED_WORD}|[^\\s_-]`, 'gu');

function keywordTokens(text: string): string[] {
  // Upper case, not lower, so that "Straße" matches "STRASSE".
  return text.normalize('NFKC').toUpperCase().replaceAll('’', "'").match(TOKEN) ?? [];
}
