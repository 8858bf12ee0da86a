/** What a model's file tools do with paths and text. */
import { Failure } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import { headOf, quote } from '../schema/values.ts';
import { TOOL_LIMITS } from './limits.ts';

/** A path below `$SKILLS_DIR`, where it starts with a skill's id, or below `$WORKSPACE`. It is '' for the folder itself. */
export interface Location {
  root: 'skills' | 'files';
  path: string;
}

/** Accepts the forms that a model writes: relative, with a variable, or absolute as the code printed it. */
export function locate(requested: string, workspace: string): Location {
  const absolute = new RegExp(`^/.*?/${workspace}/(files|skills)(?=/|$)`).exec(requested);
  const variable = /^\$\{?(WORKSPACE|SKILLS_DIR)\}?(?=\/|$)/.exec(requested);
  const [prefix = '', name] = absolute ?? variable ?? [];
  if (!name && /^(?:\/|~\/)/.test(requested))
    throw new Failure('INVALID_PARAMS', `${quote(requested)} is outside the workspace. Use a relative path.`);
  const parts = requested.slice(prefix.length).split('/');
  const root = name === 'skills' || name === 'SKILLS_DIR' ? 'skills' : 'files';
  return { root, path: parts.filter((part) => part !== '' && part !== '.').join('/') };
}

export interface LineRange {
  /** The number of lines to skip. */
  offset?: number;
  limit?: number;
}

/** Returns as many whole lines as fit. `numbered` starts each with its line number. */
export function pageOfLines(
  text: string,
  { offset = 0, limit = Infinity }: LineRange,
  numbered = false,
): JsonObject & { content: string; total_lines: number; next_offset: number | null } {
  const lines = splitLines(text);
  const { pageChars } = TOOL_LIMITS;
  let [content, end] = ['', offset];
  for (; end < Math.min(lines.length, offset + limit); end++) {
    const line = (numbered ? `${end + 1}: ` : '') + lines[end]!;
    if (end > offset && content.length + line.length > pageChars) break;
    const rest = line.length - pageChars;
    content +=
      rest > 0 ? `${headOf(line, pageChars)}… ${rest} more characters; use code to read them\n` : line;
  }
  return { content, total_lines: lines.length, next_offset: end < lines.length ? end : null };
}

/** Replaces the one occurrence of `old`, or every one. */
export function replaceExact(text: string, old: string, replacement: string, all = false): string {
  if (old === '') throw new Failure('INVALID_PARAMS', 'The string to replace is empty.');
  // Models write \n, whatever the file has.
  if (!text.includes(old) || !old.includes('\n')) {
    old = withLineEndsOf(text, old);
    replacement = withLineEndsOf(text, replacement);
  }
  const first = text.indexOf(old);
  if (first === -1)
    throw new Failure(
      'INVALID_PARAMS',
      'The file does not contain the string. It must match exactly, with its spaces.',
    );
  const parts = text.split(old);
  if (!all && text.includes(old, first + 1))
    throw new Failure(
      'INVALID_PARAMS',
      `The string occurs ${Math.max(2, parts.length - 1)} times in the file. Add surrounding text to make it unique.`,
    );
  return parts.join(replacement);
}

/** Inserts whole lines after line number `after`. 0 is the start of the file. */
export function insertLines(text: string, after: number, inserted: string): string {
  const lines = splitLines(text);
  if (after > lines.length) throw new Failure('INVALID_PARAMS', `The file has only ${lines.length} lines.`);
  const head = lines.slice(0, after).join('');
  const block = `${head === '' || head.endsWith('\n') ? '' : '\n'}${inserted.replace(/\n?$/, '\n')}`;
  return head + withLineEndsOf(text, block) + lines.slice(after).join('');
}

function splitLines(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

function withLineEndsOf(text: string, added: string): string {
  return /^[^\n]*\r\n/.test(text) ? added.replace(/\r?\n/g, '\r\n') : added;
}
