import type { Problem } from '../../core/problem.ts';
import { SKILL_LIMITS } from '../limits.ts';

/** The problems of one skill or file. Past the limit they are only counted. */
export class Report {
  failed = false;
  readonly #problems: Problem[] = [];
  #leftOut = 0;

  add(severity: Problem['severity'], file: string, message: string, line: () => number = () => 1): void {
    const isFirstError = severity === 'error' && !this.failed;
    this.failed ||= isFirstError;
    if (this.#problems.length >= SKILL_LIMITS.problems && !isFirstError) this.#leftOut++;
    else this.#problems.push({ severity, file, line: line(), message });
  }

  get problems(): Problem[] {
    const last = this.#problems.at(-1);
    if (!last || this.#leftOut === 0) return this.#problems;
    return [
      ...this.#problems,
      { ...last, severity: 'warning', message: `and ${this.#leftOut} more problems` },
    ];
  }
}
