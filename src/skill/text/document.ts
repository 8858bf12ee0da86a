import type { JsonPath } from '../../core/arguments.ts';
import type { Json } from '../../core/json.ts';
import { megabytes } from '../../core/units.ts';
import { SKILL_LIMITS } from '../limits.ts';

/** A YAML or JSON file, with the way back from a value to its text. */
export interface Document {
  readonly value: Json;
  /** The line of the deepest part of `path` that exists. */
  lineOf(path: JsonPath): number;
  /** How the number at `path` was typed, if that may differ from how it prints: `1.10`, `007`. */
  spellingOf(path: JsonPath): string | undefined;
}

/** A file that cannot be read as its format. */
export class TextError extends Error {
  readonly line: number;

  constructor(message: string, line = 1) {
    super(message);
    this.line = line;
  }
}

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** The text of a file, without a BOM and with plain line feeds. Throws `TextError`. */
export function decodeText(content: Buffer, maxBytes: number = SKILL_LIMITS.textBytes): string {
  if (content.length > maxBytes) throw new TextError(`the file is larger than ${megabytes(maxBytes)}`);
  try {
    return utf8.decode(content).replace(/\r\n?/g, '\n');
  } catch {
    const text = content.toString();
    throw new TextError('the file is not UTF-8 text; save it as UTF-8', lineAt(text, text.indexOf('\uFFFD')));
  }
}

export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf('\n'); at !== -1 && at < offset; at = text.indexOf('\n', at + 1)) line++;
  return line;
}
