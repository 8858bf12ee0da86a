import type { JsonPath } from '../../core/arguments.ts';
import { isJsonObject, stringifyJson, type Json } from '../../core/json.ts';
import type { Problem } from '../../core/problem.ts';
import { likelyWord } from '../schema/likely-word.ts';
import { TextError, type Document } from './document.ts';
import type { Report } from './report.ts';

interface Origin {
  file: string;
  document: Document;
  report: Report;
}

/** A value at its place in a file, so that what is wrong with it can be reported with the line. */
export class Value {
  /** Undefined where the file has nothing. */
  readonly json: Json | undefined;
  readonly path: JsonPath;
  readonly #origin: Origin;

  private constructor(json: Json | undefined, path: JsonPath, origin: Origin) {
    this.json = json;
    this.path = path;
    this.#origin = origin;
  }

  /** The top of a file; or undefined, with the reason reported, if it cannot be parsed. */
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
    return this.#origin.file;
  }

  get line(): number {
    return this.#origin.document.lineOf(this.path);
  }

  /** A key with nothing after it counts as absent. */
  get isAbsent(): boolean {
    return this.json === undefined || this.json === null;
  }

  /** A scalar as it was typed. */
  get text(): string | undefined {
    const { json } = this;
    if (typeof json === 'object' || json === undefined) return undefined;
    const isNumber = typeof json === 'number' || typeof json === 'bigint';
    return (isNumber ? this.#origin.document.spellingOf(this.path) : undefined) ?? String(json);
  }

  get keys(): string[] {
    return isJsonObject(this.json) ? Object.keys(this.json) : [];
  }

  /** A list's items. One value stands for a list of one. */
  get items(): Value[] {
    if (Array.isArray(this.json)) return this.json.map((_item, index) => this.at(index));
    return this.isAbsent ? [] : [this];
  }

  at(...path: JsonPath): Value {
    let json = this.json;
    for (const key of path)
      json = json && typeof json === 'object' && Object.hasOwn(json, key) ? json[key as never] : undefined;
    return new Value(json, [...this.path, ...path], this.#origin);
  }

  report(severity: Problem['severity'], message: string): undefined {
    this.#origin.report.add(severity, this.file, message, () => this.line);
  }

  /** Reports that this is not what `expected` describes. */
  mustBe(expected: string): undefined {
    const name = this.path.join('.') || 'the file';
    const received = this.isAbsent ? 'empty' : (this.text ?? stringifyJson(this.json)).slice(0, 60);
    this.report('error', `${name} must be ${expected}, not ${received}`);
  }

  /** Reports the keys that are not known, each with the word that was probably meant. `x-…` keys are free. */
  checkKeys(known: readonly string[], severity: Problem['severity'] = 'warning'): void {
    for (const key of this.keys) {
      if (known.includes(key) || key.startsWith('x-')) continue;
      const likely = likelyWord(key, known);
      const advice = likely ? `; did you mean "${likely}"?` : severity === 'warning' ? ' is ignored' : '';
      this.at(key).report(severity, `unknown key "${key.slice(0, 80)}"${advice}`);
    }
  }
}
