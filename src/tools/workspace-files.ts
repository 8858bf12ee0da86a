/** What a model's file tools do with paths and text. */
import { isUtf8 } from 'node:buffer';
import { Failure } from '../core/errors.ts';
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

export type Page = { content: string; total_lines: number; next_offset: number | null };
export type Parts = AsyncIterable<Buffer> | Iterable<Buffer>;

const BOM = '\uFEFF';
const NEWLINE = 0x0a;
/** More than a page in any script, so the line at which it cuts the file never fits. */
const WINDOW_BYTES = 4 * TOOL_LIMITS.pageChars;

/** Returns as many whole lines as fit, from a file of any size. `numbered` starts each with its line number. */
export async function pageOfLines(
  path: string,
  parts: Parts,
  { offset = 0, limit = Infinity }: LineRange,
  numbered = false,
): Promise<Page> {
  const { window, total_lines } = await windowAt(parts, offset);
  const isCut = window.length === WINDOW_BYTES;
  const whole = isCut ? window.subarray(0, window.findLastIndex(startsCharacter)) : window;
  const text = decodeUtf8(path, whole);
  const { pageChars } = TOOL_LIMITS;
  let [content, end] = ['', offset];
  for (const each of splitLines(offset === 0 ? withoutBom(text) : text).slice(0, limit)) {
    const line = (numbered ? `${end + 1}: ` : '') + each;
    if (end > offset && content.length + line.length > pageChars) break;
    content +=
      line.length > pageChars ? `${headOf(line, pageChars)}… use code to read the rest of this line\n` : line;
    end++;
  }
  return { content, total_lines, next_offset: end < total_lines ? end : null };
}

/** Applies `change` to a file's text. Every byte that it does not change is kept, and a BOM stays first. */
export function editText(path: string, bytes: Buffer, change: (text: string) => string): Buffer {
  const text = decodeUtf8(path, bytes);
  const edited = change(withoutBom(text));
  if (/\p{Surrogate}/u.test(edited))
    throw new Failure('INVALID_PARAMS', 'The edit would leave half of a character in the file.');
  return Buffer.from(text.startsWith(BOM) ? BOM + edited : edited);
}

/** Replaces the one occurrence of `old`, or every one. */
export function replaceExact(text: string, old: string, replacement: string, all = false): string {
  if (old === '') throw new Failure('INVALID_PARAMS', 'The string to replace is empty.');
  // Models write \n, whatever the file has. Only in a file with mixed line ends can the string match as it is.
  if (text.includes(withLineEndsOf(text, old))) {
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
  const block = `${/[^\r\n]$/.test(head.slice(-1)) ? '\n' : ''}${inserted.replace(/\n?$/, '\n')}`;
  return head + withLineEndsOf(text, block) + lines.slice(after).join('');
}

/** Counts the lines, and keeps only the first bytes after `offset` of them. */
async function windowAt(parts: Parts, offset: number): Promise<{ window: Buffer; total_lines: number }> {
  let window = Buffer.alloc(0);
  let [lineEnds, lastByte] = [0, NEWLINE];
  for await (const part of parts) {
    let start = lineEnds >= offset ? 0 : part.length;
    for (let at = 0; at < part.length; at++)
      if (part[at] === NEWLINE && ++lineEnds === offset) start = at + 1;
    window = Buffer.concat([window, part.subarray(start, start + WINDOW_BYTES - window.length)]);
    lastByte = part.at(-1) ?? lastByte;
  }
  return { window, total_lines: lineEnds + (lastByte === NEWLINE ? 0 : 1) };
}

/** UTF-16 without a BOM is often valid UTF-8, but has NUL bytes. */
function decodeUtf8(path: string, bytes: Buffer): string {
  if (isUtf8(bytes) && !bytes.includes(0)) return bytes.toString();
  const { imageBytes, imageSide } = TOOL_LIMITS;
  const message =
    `${quote(path)} is not UTF-8 text. Use code to read, change or convert it. ` +
    `An image can be viewed if it has at most ${imageBytes} bytes and ${imageSide} pixels a side.`;
  throw new Failure('INVALID_PARAMS', message, { action: 'try_another_way' });
}

function startsCharacter(byte: number): boolean {
  return (byte & 0xc0) !== 0x80;
}

function withoutBom(text: string): string {
  return text.startsWith(BOM) ? text.slice(1) : text;
}

function splitLines(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

function withLineEndsOf(text: string, added: string): string {
  const lineEnd = /\r?\n/.exec(text)?.[0] ?? (text.includes('\r') ? '\r' : '\n');
  return lineEnd === '\n' ? added : added.replace(/\r?\n/g, lineEnd);
}
