import { LRUCache } from 'lru-cache';
import { stem } from 'porter2';
import { SEARCH_LIMITS } from './limits.ts';
import { GENERIC_WORDS, HAN_STOP_WORDS, STOP_WORDS, TOPICS } from './word-lists.ts';

/** A hash of a stem or a topic. Numbers keep the index in typed arrays, with no vocabulary to clean up. */
export type Term = number;

export interface Word {
  readonly text: string;
  /** Unspaced scripts give every `pair` of neighbours and every `character`; a `number` has a digit in it. */
  readonly kind: 'word' | 'number' | 'pair' | 'character';
  readonly term: Term;
  readonly topics: readonly Topic[];
  readonly generic: boolean;
}

export interface Topic {
  readonly term: Term;
  readonly name: string;
  /** 1 for a name of the subject; less for a word that only suggests it, or that has other meanings. */
  readonly strength: number;
}

/** Scripts that put no spaces between words, and Korean, whose particles cling to them. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;
export const SPACED_WORD = String.raw`(?:(?![${UNSPACED}])[\p{L}\p{M}\p{N}])+`;

const RUNS = new RegExp(`([${UNSPACED}]+)|${SPACED_WORD}`, 'gu');
const CAMEL_HUMP = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u;
const SUGGESTED = 0.7;

/** The words of a text that carry meaning, in order. */
export function tokenize(text: string): Word[] {
  const words: Word[] = [];
  for (const [run, unspaced] of text.normalize('NFKC').matchAll(RUNS)) {
    if (!unspaced) for (const word of spacedWords(run)) words.push(word);
    else for (const phrase of unspaced.split(HAN_STOP_WORDS)) addUnspaced([...phrase], words);
  }
  return words;
}

/** How many words of running text this one stands for: two Chinese characters make about one. */
export function lengthOf({ kind }: Word): number {
  return kind === 'pair' || kind === 'character' ? 0.25 : 1;
}

const recentRuns = new LRUCache<string, Word[]>({ max: SEARCH_LIMITS.cachedWords, memoMethod: splitRun });

function spacedWords(run: string): Word[] {
  return run.length > SEARCH_LIMITS.cachedWordChars ? splitRun(run) : recentRuns.memo(run);
}

function splitRun(run: string): Word[] {
  const parts = run.split(CAMEL_HUMP);
  // "GitHub" has to meet both "github" and "git hub".
  return (parts.length > 1 ? [run, ...parts] : parts)
    .map((part) => part.toLowerCase())
    .filter((text) => !STOP_WORDS.has(text) && /..|\d/.test(text))
    .map((text) => describe(text, /\d/.test(text) ? 'number' : 'word'));
}

function addUnspaced(characters: string[], words: Word[]): void {
  characters.forEach((character, index) => {
    const next = characters[index + 1];
    words.push(describe(character, 'character'));
    if (next) words.push(describe(character + next, 'pair'));
  });
}

function describe(text: string, kind: Word['kind']): Word {
  const term = hash(kind === 'word' ? stemOf(text) : text);
  return { text, kind, term, topics: topicsByTerm.get(term) ?? [], generic: genericTerms.has(term) };
}

function stemOf(word: string): string {
  return stem(word.normalize('NFD').replace(/(?<=[a-z])\p{M}+/gu, ''));
}

/** FNV-1a, cut to 30 bits so that V8 keeps it as a small integer. */
function hash(text: string): Term {
  let value = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) value = Math.imul(value ^ text.charCodeAt(at), 0x01000193);
  return (value ^ (value >>> 30)) & 0x3fffffff;
}

function termsIn(list: string): Set<Term> {
  return new Set(list.match(/\S+/g)?.map((word) => hash(stemOf(word))));
}

function readTopics(): Map<Term, Topic[]> {
  const found = new Map<Term, Topic[]>();
  for (const line of TOPICS.trim().split('\n')) {
    const [names = '', hints = ''] = line.split(':');
    const topic = { term: hash(line), name: names.replace(/ .*/, '') };
    const named = termsIn(names);
    for (const term of new Set([...named, ...termsIn(hints)]))
      found.set(term, [...(found.get(term) ?? []), { ...topic, strength: named.has(term) ? 1 : SUGGESTED }]);
  }
  for (const [term, topics] of found) {
    const share = 1 / Math.sqrt(topics.length);
    found.set(
      term,
      topics.map((topic) => ({ ...topic, strength: topic.strength * share })),
    );
  }
  return found;
}

const topicsByTerm = readTopics();
const genericTerms = termsIn(GENERIC_WORDS);
