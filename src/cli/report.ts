import { relative } from 'node:path';
import { formatProblem, type Problem } from '../core/problem.ts';
import { print, printable } from './output.ts';

/** Prints text that came from a skill. */
export function printLines(text: string): void {
  print(printable(text, '\n'));
}

/** `file:line` as editors follow it, from the working folder where the file lies below it. */
export function placeOf(file: string, line?: number): string {
  const near = relative(process.cwd(), file) || '.';
  return `${near.startsWith('..') ? file : near}${line === undefined ? '' : `:${line}`}`;
}

/** Prints, on standard error, what keeps skills from loading, and gives those problems. */
export function showLoadErrors(problems: readonly Problem[]): Problem[] {
  const errors = problems.filter(({ severity }) => severity === 'error');
  for (const error of errors) console.error(printable(formatProblem(error), '\n'));
  return errors;
}
