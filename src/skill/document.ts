import { createRequire } from 'node:module';
import type * as Jsonc from 'jsonc-parser';
import type { JsonPath } from '../core/arguments.ts';
import { messageOf, type Problem } from '../core/errors.ts';
import { isJsonObject, type Json, JSON_LIMITS, parseJson, stringifyJson } from '../core/json.ts';
import { megabytes } from '../core/units.ts';
import { closestMatch, headOf } from '../schema/values.ts';
import { SKILL_LIMITS } from './limits.ts';

/** A parsed YAML or JSON file, which can map a value back to its source text. */
export interface Document {
  readonly value: Json;
  /** Places where the file may not mean what its author intended. */
  readonly warnings?: readonly { line: number; message: string }[];
  /** The line of the deepest part of `path` that exists. */
  lineOf(path: JsonPath): number;
  /** The source text of the number at `path`, if it may differ from the printed number: `1.10`, `007`. */
  spellingOf(path: JsonPath): string | undefined;
}

/** A file cannot be read or parsed. */
export class TextError extends Error {
  readonly line: number;

  constructor(message: string, line = 1) {
    super(message);
    this.line = line;
  }
}

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Decodes UTF-8, removes a BOM and normalizes line endings. Throws `TextError`. */
export function decodeText(content: Buffer, maxBytes: number = SKILL_LIMITS.textBytes): string {
  if (content.length > maxBytes) throw new TextError(`the file is larger than ${megabytes(maxBytes)}`);
  try {
    return utf8.decode(content).replace(/\r\n?/g, '\n');
  } catch {
    const text = content.toString();
    throw new TextError('the file is not UTF-8 text; save it as UTF-8', lineAt(text, text.indexOf('\uFFFD')));
  }
}

function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf('\n'); at !== -1 && at < offset; at = text.indexOf('\n', at + 1)) line++;
  return line;
}

/** Collects the problems of one skill or file. Problems over the limit are only counted. */
export class Report {
  failed = false;
  readonly #problems: Problem[] = [];
  #omitted = 0;

  add(severity: Problem['severity'], file: string, message: string, line: () => number = () => 1): void {
    const isFirstError = severity === 'error' && !this.failed;
    this.failed ||= isFirstError;
    if (this.#problems.length >= SKILL_LIMITS.problems && !isFirstError) this.#omitted++;
    else this.#problems.push({ severity, file, line: line(), message });
  }

  get problems(): Problem[] {
    const last = this.#problems.at(-1);
    if (!last || this.#omitted === 0) return this.#problems;
    return [
      ...this.#problems,
      { ...last, severity: 'warning', message: `and ${this.#omitted} more problems` },
    ];
  }
}

interface ValueSource {
  file: string;
  document: Document;
  report: Report;
}

/** A value with its location in a file, so that its problems can be reported with a line number. */
export class Value {
  /** Undefined if the path does not exist in the file. */
  readonly json: Json | undefined;
  readonly path: JsonPath;
  readonly #source: ValueSource;

  private constructor(json: Json | undefined, path: JsonPath, source: ValueSource) {
    this.json = json;
    this.path = path;
    this.#source = source;
  }

  /** Returns the root value of a file. If parsing fails, reports the error and returns undefined. */
  static read(
    file: string,
    report: Report,
    parse: () => Document,
    severity: Problem['severity'] = 'error',
  ): Value | undefined {
    try {
      const document = parse();
      return new Value(document.value, [], { file, document, report });
    } catch (thrown) {
      if (!(thrown instanceof TextError)) throw thrown;
      report.add(severity, file, thrown.message, () => thrown.line);
      return undefined;
    }
  }

  get file(): string {
    return this.#source.file;
  }

  get line(): number {
    return this.#source.document.lineOf(this.path);
  }

  /** A key with no value counts as absent. */
  get isAbsent(): boolean {
    return this.json === undefined || this.json === null;
  }

  /** The source text of a scalar. */
  get text(): string | undefined {
    const { json } = this;
    if (typeof json === 'object' || json === undefined) return undefined;
    const isNumber = typeof json === 'number' || typeof json === 'bigint';
    return (isNumber ? this.#source.document.spellingOf(this.path) : undefined) ?? String(json);
  }

  get keys(): string[] {
    return isJsonObject(this.json) ? Object.keys(this.json) : [];
  }

  /** The items of a list. A single value is treated as a list of one. */
  get items(): Value[] {
    if (Array.isArray(this.json)) return this.json.map((_item, index) => this.at(index));
    return this.isAbsent ? [] : [this];
  }

  at(...path: JsonPath): Value {
    let json = this.json;
    for (const key of path)
      json = json && typeof json === 'object' && Object.hasOwn(json, key) ? json[key as never] : undefined;
    return new Value(json, [...this.path, ...path], this.#source);
  }

  report(severity: Problem['severity'], message: string): undefined {
    this.#source.report.add(severity, this.file, message, () => this.line);
  }

  /** Reports the warnings of the value's whole file. */
  reportWarnings(): this {
    const { file, document, report } = this.#source;
    for (const { line, message } of document.warnings ?? []) report.add('warning', file, message, () => line);
    return this;
  }

  /** Reports an error: the value is not what `expected` describes. */
  mustBe(expected: string): undefined {
    const name = this.path.join('.') || 'the file';
    const received = this.isAbsent ? 'empty' : headOf(this.text ?? stringifyJson(this.json), 60);
    this.report('error', `${name} must be ${expected}, not ${received}`);
  }

  /** Reports unknown keys, and suggests the closest known key. Keys that start with `x-` are allowed. */
  checkKeys(known: readonly string[], severity: Problem['severity'] = 'warning'): void {
    for (const key of this.keys) {
      if (known.includes(key) || key.startsWith('x-')) continue;
      const suggestion = closestMatch(key, known);
      const advice = suggestion
        ? `; did you mean "${suggestion}"?`
        : severity === 'warning'
          ? ' is ignored'
          : '';
      this.at(key).report(severity, `unknown key "${headOf(key, 80)}"${advice}`);
    }
  }
}

const JSON_ERROR_HINTS: Record<string, string> = {
  InvalidSymbol: 'keys and strings need straight double quotes',
  InvalidCommentToken: 'comments are not allowed',
  PropertyNameExpected: 'a key is missing, or there is an extra comma before this',
  ValueExpected: 'a value is missing, or there is an extra comma before this',
  InvalidEscapeCharacter: 'a backslash must be escaped as \\\\',
};

/** Throws `TextError`. */
export function parseJsonDocument(text: string): Document {
  let value: Json;
  try {
    value = parseJson(text);
  } catch (thrown) {
    throw locateJsonError(text, thrown);
  }
  let tree: Jsonc.Node | undefined;
  const find = (path: JsonPath): Jsonc.Node | undefined => {
    tree ??= jsonc().parseTree(text);
    return tree && jsonc().findNodeAtLocation(tree, [...path]);
  };
  const lineOf = (path: JsonPath): number => {
    const node = find(path);
    return node || path.length === 0 ? lineAt(text, node?.offset ?? 0) : lineOf(path.slice(0, -1));
  };
  const spellingOf = (path: JsonPath): string | undefined => {
    const node = find(path);
    return node && text.slice(node.offset, node.offset + node.length);
  };
  return { value, lineOf, spellingOf };
}

/** `JSON.parse` does not always report the position of an error. */
function locateJsonError(text: string, thrown: unknown): TextError {
  if (!text.trim()) return new TextError('the file is empty');
  let error: TextError | undefined;
  let depth = 0;
  const enter = (): void => {
    if (++depth > JSON_LIMITS.depth) throw thrown;
  };
  const leave = (): void => void depth--;
  const onError: Jsonc.JSONVisitor['onError'] = (code, _offset, _length, line) => {
    const name = jsonc().printParseErrorCode(code);
    const cause = JSON_ERROR_HINTS[name] ?? name.replace(/\B[A-Z]/g, ' $&').toLowerCase();
    error ??= new TextError(`not valid JSON: ${cause}`, line + 1);
    throw error;
  };
  const visitor = {
    onError,
    onObjectBegin: enter,
    onArrayBegin: enter,
    onObjectEnd: leave,
    onArrayEnd: leave,
  };
  try {
    jsonc().visit(text, visitor, { disallowComments: true });
  } catch {
    // Throwing is the only way to end the visit early.
  }
  return error ?? new TextError(`not valid JSON: ${messageOf(thrown)}`);
}

/** The path of the first key that an object in valid JSON text names twice. */
export function findRepeatedKey(text: string): JsonPath | undefined {
  const open: Set<string>[] = [];
  let found: JsonPath | undefined;
  jsonc().visit(text, {
    onObjectBegin: () => void open.push(new Set()),
    onObjectEnd: () => void open.pop(),
    onObjectProperty(key, _offset, _length, _line, _column, path) {
      if (open.at(-1)!.has(key)) found ??= [...path(), key];
      open.at(-1)!.add(key);
    },
  });
  return found;
}

/** Loaded lazily, because most files never need source positions. */
function jsonc(): typeof Jsonc {
  return createRequire(import.meta.url)('jsonc-parser') as typeof Jsonc;
}
