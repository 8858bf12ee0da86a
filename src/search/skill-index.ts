import { forEachInSlices } from '../core/time-slice.ts';
import { toNfkc } from '../core/unicode.ts';
import { SEARCH_LIMITS } from './limits.ts';
import type { SearchableSkill } from './skill-text.ts';
import { parseQuery, type Profile, profileOf, type Query } from './term-weights.ts';
import { TextRanker, topPositions } from './text-ranker.ts';
import { SPACED_WORD, toSimplified } from './tokenizer.ts';

export interface Match {
  id: string;
  version: string;
  /** Below 1 for a text or embedding match, and above 1 for a keyword match. */
  score: number;
  reason: string;
}

export interface Ranking {
  matches: Match[];
  /** True if the first match fits the request, and clearly better than the second. */
  confident: boolean;
  /** The ids of the best matches that could handle the request. */
  candidates: string[];
  /** The candidates that may do something else than the request's verb asks for. */
  doubtful: string[];
  /** How many of the candidates match about as well as the first, itself included. */
  tied: number;
  /** The candidates are close enough for a model to choose among them. Never true for a keyword match. */
  isClose: boolean;
}

/** Reported as a score of 0.5. Roughly a query with four rare words, against a description that has two of them. */
const MIDDLE_STRENGTH = 0.41;
/** On a scale where 0 is the catalog's median similarity and 1 is identical. */
const CONFIDENT_SIMILARITY = 0.3;
const SIMILARITY_WEIGHT = 2;
/** The fractions of the best score that another must reach to be tied with it, and to be close to it. */
const TIED = 0.95;
const CLOSE = 0.75;
/** A longer keyword is stronger evidence. Length is in UTF-8 bytes, so it is comparable across scripts. */
const KEYWORD_BYTE_SCORE = 0.05;
const REASON_WORDS = 5;

/** Each array has a value for each skill. */
interface Evidence {
  textScores: Float32Array;
  /** The text, embedding and keyword scores together, before they are scaled for the response. */
  strengths: Float32Array;
  hasKeyword: Uint8Array;
  similarities: Float32Array | undefined;
}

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
    const strengths = scores.slice();
    for (let skill = 0; skill < scores.length; skill++)
      scores[skill] = hasKeyword[skill]! + scores[skill]! / (scores[skill]! + MIDDLE_STRENGTH);
    for (const skill of excluded) scores[skill] = 0;

    const best = topPositions(scores, Math.max(limit, SEARCH_LIMITS.candidates));
    const matches = best.slice(0, limit).map((skill) => {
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
    return { matches, ...this.#assess(query, best, { textScores, strengths, hasKeyword, similarities }) };
  }

  #assess(query: Query, best: number[], evidence: Evidence): Omit<Ranking, 'matches'> {
    const { textScores, strengths, hasKeyword, similarities } = evidence;
    const isSimilar = (skill: number): boolean => (similarities?.[skill] ?? 0) >= CONFIDENT_SIMILARITY;
    const relative = (skill: number | undefined, to: number): number =>
      skill === undefined || hasKeyword[skill] !== hasKeyword[to] ? 0 : strengths[skill]! / strengths[to]!;
    const isConfident = (skill: number): boolean => {
      if (hasKeyword[skill]) return true;
      if (relative(best[1], skill) >= TIED || this.text.hasOtherAction(query, skill)) return false;
      // A close second that has another action casts no doubt on the first.
      const skipsSecond = best[1] !== undefined && this.text.hasOtherAction(query, best[1]);
      const lead = 1 - relative(best[skipsSecond ? 2 : 1], skill);
      return isSimilar(skill) || this.text.isConfident(query, textScores, skill, lead);
    };
    const isCandidate = (skill: number): boolean =>
      hasKeyword[skill] === 1 ||
      (!this.text.hasOtherAction(query, skill) &&
        (isSimilar(skill) || this.text.isPlausible(query, textScores, skill)));

    const confident = best[0] !== undefined && isConfident(best[0]);
    const candidates = best
      .slice(0, SEARCH_LIMITS.candidates)
      .filter((skill, rank) => (confident && rank === 0) || isCandidate(skill));
    const isDoubtful = (skill: number): boolean =>
      !hasKeyword[skill] && !isSimilar(skill) && this.text.mayHaveOtherAction(query, skill);
    const first = candidates[0]!;
    return {
      confident,
      candidates: candidates.map((skill) => this.skills[skill]!.id),
      doubtful: candidates.filter(isDoubtful).map((skill) => this.skills[skill]!.id),
      tied: candidates.filter((skill) => relative(skill, first) >= TIED).length,
      isClose: !hasKeyword[first] && relative(candidates[1], first) >= CLOSE,
    };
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
  return toSimplified(toNfkc(text)).toUpperCase().replaceAll('’', "'").match(TOKEN) ?? [];
}
