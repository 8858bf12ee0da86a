import { LRUCache } from 'lru-cache';
import { Converter } from 'opencc-js/t2cn';
import { stem } from 'porter2';
import { toNfkc } from '../core/unicode.ts';
import { SEARCH_LIMITS } from './limits.ts';
import { GENERIC_WORDS, HAN_FUNCTION_CHARACTERS, HAN_STOP_WORDS, STOP_WORDS, TOPICS } from './word-lists.ts';

/** A hash of a stem or a topic. Hashes let the index use typed arrays, with no vocabulary to maintain. */
export type Term = number;

export interface Word {
  readonly text: string;
  /** Scripts without spaces produce every bigram (`pair`) and every `character`. A `number` contains a digit. */
  readonly kind: 'word' | 'number' | 'pair' | 'character';
  readonly term: Term;
  readonly topics: readonly Topic[];
  readonly generic: boolean;
}

interface Topic {
  readonly term: Term;
  readonly name: string;
  /** 1 for a name of the topic. Lower for a word that is only related to it, or that has other meanings. */
  readonly strength: number;
}

/** Scripts that have no spaces between words, plus Korean, which attaches particles to words. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;
export const SPACED_WORD = String.raw`(?:(?![${UNSPACED}])[\p{L}\p{M}\p{N}])+`;

const RUNS = new RegExp(`([${UNSPACED}]+)|${SPACED_WORD}`, 'gu');
const CAMEL_CASE_BOUNDARY = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u;
const RELATED_WORD_STRENGTH = 0.7;

type Convert = (text: string) => string;
let convertHan: Convert | undefined;

/** Converts traditional Chinese characters to simplified ones, so that the two scripts match each other. */
export function toSimplified(text: string): string {
  return /\p{sc=Han}/u.test(text)
    ? (convertHan ??= Converter({ from: 'tw', to: 'cn' }) as Convert)(text)
    : text;
}

/** Splits a text into stemmed words, in order, without stop words. */
export function tokenize(text: string): Word[] {
  const words: Word[] = [];
  for (const [run, unspaced] of toSimplified(toNfkc(text)).matchAll(RUNS)) {
    if (!unspaced) for (const word of spacedWords(run)) words.push(word);
    else for (const phrase of unspaced.split(HAN_STOP_WORDS)) addUnspaced([...phrase], words);
  }
  return words;
}

const segmenter = new Intl.Segmenter('zh', { granularity: 'word' });

/** Puts spaces between the dictionary words of a short text. It is too slow for indexing. */
export function withWordBreaks(text: string): string {
  return Array.from(segmenter.segment(toSimplified(toNfkc(text))), ({ segment }) => segment).join(' ');
}

/** A token's contribution to a text's length in words. Two Chinese characters count as about one word. */
export function lengthOf({ kind }: Word): number {
  return kind === 'pair' || kind === 'character' ? 0.25 : 1;
}

const wordCache = new LRUCache<string, Word[]>({ max: SEARCH_LIMITS.cachedWords, memoMethod: splitRun });

function spacedWords(run: string): Word[] {
  return run.length > SEARCH_LIMITS.cachedWordChars ? splitRun(run) : wordCache.memo(run);
}

function splitRun(run: string): Word[] {
  const parts = run.split(CAMEL_CASE_BOUNDARY);
  // "GitHub" must match both "github" and "git hub".
  return (parts.length > 1 ? [run, ...parts] : parts)
    .map((part) => part.toLowerCase())
    .filter((text) => !STOP_WORDS.has(text) && /..|\d/.test(text))
    .map((text) => toWord(text, /\d/.test(text) ? 'number' : 'word'));
}

function addUnspaced(characters: string[], words: Word[]): void {
  characters.forEach((character, index) => {
    const next = characters[index + 1];
    if (!HAN_FUNCTION_CHARACTERS.includes(character)) words.push(toWord(character, 'character'));
    if (next) words.push(toWord(character + next, 'pair'));
  });
}

function toWord(text: string, kind: Word['kind']): Word {
  const term = hash(kind === 'word' ? stemOf(text) : text);
  return { text, kind, term, topics: topicsByTerm.get(term) ?? [], generic: genericTerms.has(term) };
}

function stemOf(word: string): string {
  const unaccented = word.normalize('NFD').replace(/(?<=[a-z])\p{M}+/gu, '');
  // Porter2 gives "notification" and "notify" different stems.
  return stem(unaccented.replace(/(?<=if|ipl)ications?$/, 'y'));
}

/** FNV-1a, folded to 30 bits so that V8 stores it as a small integer. */
export function hash(text: string): Term {
  let value = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) value = Math.imul(value ^ text.charCodeAt(at), 0x01000193);
  return (value ^ (value >>> 30)) & 0x3fffffff;
}

function termsIn(list: string): Set<Term> {
  return new Set(list.match(/\S+/g)?.map((word) => hash(stemOf(word))));
}

function parseTopics(): Map<Term, Topic[]> {
  const found = new Map<Term, Topic[]>();
  for (const line of TOPICS.trim().split('\n')) {
    const [names = '', related = ''] = line.split(':');
    const topic = { term: hash(line), name: names.replace(/ .*/, '') };
    const named = termsIn(names);
    for (const term of new Set([...named, ...termsIn(related)]))
      found.set(term, [
        ...(found.get(term) ?? []),
        { ...topic, strength: named.has(term) ? 1 : RELATED_WORD_STRENGTH },
      ]);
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

const topicsByTerm = parseTopics();
const genericTerms = termsIn(GENERIC_WORDS);
