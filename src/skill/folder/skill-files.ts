import { join } from 'node:path';
import type { Problem } from '../../core/problem.ts';
import { decodeText, type Document } from '../text/document.ts';
import { parseJsonDocument } from '../text/json.ts';
import type { Report } from '../text/report.ts';
import { Value } from '../text/value.ts';
import { parseYamlDocument } from '../text/yaml.ts';
import type { Contents } from './contents.ts';

/** Reads a skill's files by their formats, and reports those that cannot be read. */
export class SkillFiles {
  readonly folder: string;
  readonly contents: Contents;
  readonly report: Report;

  constructor(folder: string, contents: Contents, report: Report) {
    this.folder = folder;
    this.contents = contents;
    this.report = report;
  }

  first(names: readonly string[]): string | undefined {
    return names.find((name) => this.contents.has(name));
  }

  /** The same, with a warning for each that is passed over. */
  only(names: readonly string[]): string | undefined {
    const [first, ...others] = names.filter((name) => this.contents.has(name));
    for (const other of others) this.problem('warning', other, `is ignored, because there is ${first}`);
    return first;
  }

  text(path: string, content = this.contents.get(path)): string | undefined {
    const asDocument = (value: string): Document => ({ value, lineOf: () => 1, spellingOf: () => undefined });
    return this.#read(path, content, asDocument, 'error')?.text;
  }

  /** JSON or YAML, by the file's name. */
  data(path: string, severity: Problem['severity'] = 'error'): Value | undefined {
    return this.#read(
      path,
      this.contents.get(path),
      path.endsWith('.json') ? parseJsonDocument : parseYamlDocument,
      severity,
    );
  }

  problem(severity: Problem['severity'], path: string, message: string, line = 1): undefined {
    this.report.add(severity, join(this.folder, path), message, () => line);
  }

  #read(
    path: string,
    content: Buffer | undefined,
    parse: (text: string) => Document,
    severity: Problem['severity'],
  ): Value | undefined {
    return (
      content && Value.read(join(this.folder, path), this.report, () => parse(decodeText(content)), severity)
    );
  }
}
