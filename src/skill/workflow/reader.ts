import type { JsonPath } from '../../core/arguments.ts';
import type { JsonObject } from '../../core/json.ts';
import { likelyWord } from '../schema/likely-word.ts';
import type { Place } from './definition.ts';

export interface WorkflowFinding {
  path: JsonPath;
  severity: 'error' | 'warning';
  message: string;
}

export type Locate = (path: JsonPath) => Place;

/** Collects what is wrong with a workflow as it is read, so that its author sees all of it at once. */
export class Reader {
  readonly findings: WorkflowFinding[] = [];
  readonly stepIds = new Set<string>();

  constructor(readonly locate: Locate) {}

  error(path: JsonPath, message: string): void {
    this.findings.push({ path, severity: 'error', message });
  }

  /** An unknown key is an error: with `when` misspelt, a step would run that should not. */
  allowKeys(raw: JsonObject, path: JsonPath, known: readonly string[]): void {
    for (const key of Object.keys(raw).filter((key) => !known.includes(key))) {
      const likely = likelyWord(key, known);
      const hint = likely ? `did you mean "${likely}"?` : `the keys here are ${known.join(', ')}`;
      this.error([...path, key], `unknown key "${key}"; ${hint}`);
    }
  }
}
