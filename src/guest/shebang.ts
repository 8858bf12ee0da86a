import { basename } from 'node:path';

/** The interpreter's name and options. Its folder is dropped, because that was a path on the author's machine. */
export function shebangOf(source: string): string[] {
  const words = /^\uFEFF?#!\s*(\S.*)/.exec(source)?.[1]?.trim().split(/\s+/) ?? [];
  const start = words.findIndex((word) => basename(word) !== 'env' && !/^-|=/.test(word));
  return start === -1 ? [] : [basename(words[start] ?? ''), ...words.slice(start + 1)];
}
