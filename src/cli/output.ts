import { relative } from 'node:path';
import type { CallEvent } from '../core/call.ts';
import { formatProblem, type Problem } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(stringifyJson(value, 2));
}

/** Prints rows in aligned columns. */
export function printTable(rows: readonly (readonly string[])[]): void {
  const widths = rows[0]?.map((_, column) =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  for (const row of rows) {
    const line = row.map((cell, column) => cell.padEnd(widths?.[column] ?? 0)).join('  ');
    print(printable(line).trimEnd());
  }
}

/**
 * Replaces control characters, except those in `allowed`, with spaces so that a skill's text cannot inject
 * terminal escape sequences.
 */
export function printable(text: string, allowed = ''): string {
  return text.replace(/\p{Cc}/gu, (control) => (allowed.includes(control) ? control : ' '));
}

/** Prints untrusted text from a skill, keeping its line breaks. */
export function printLines(text: string): void {
  print(printable(text, '\n'));
}

/** Formats `file:line` for editors. Files inside the working directory get a relative path. */
export function formatLocation(file: string, line?: number): string {
  const relativePath = relative(process.cwd(), file) || '.';
  return `${relativePath.startsWith('..') ? file : relativePath}${line === undefined ? '' : `:${line}`}`;
}

/** Prints the errors that prevent skills from loading to standard error, and returns them. */
export function showLoadErrors(problems: readonly Problem[]): Problem[] {
  const errors = problems.filter(({ severity }) => severity === 'error');
  for (const error of errors) console.error(printable(formatProblem(error), '\n'));
  return errors;
}

const BAR_CELLS = 24;

type Terminal = Pick<NodeJS.WriteStream, 'write'> & { isTTY?: boolean };

/**
 * Shows a call's progress and log on standard error. Redraws one bar on a terminal, and otherwise prints a
 * line per update.
 */
export class ProgressBar {
  readonly #out: Terminal;
  #bar = '';

  constructor(out: Terminal = process.stderr) {
    this.#out = out;
  }

  /** A bound function, so it can be passed as a call's `onEvent`. */
  readonly show = (event: CallEvent): void => {
    const text = printable(event.message ?? '', event.type === 'log' ? '\n\t' : '');
    if (event.type === 'log') return this.#draw(`${text}\n`);
    const fraction = Math.min(Math.max(event.fraction, 0), 1);
    const cells = '#'.repeat(Math.round(fraction * BAR_CELLS)).padEnd(BAR_CELLS, '-');
    const bar = `[${cells}] ${String(Math.round(fraction * 100)).padStart(3)}% ${text}`.trimEnd();
    if (bar === this.#bar) return;
    this.#bar = bar;
    this.#draw(this.#out.isTTY ? '' : `${bar}\n`);
  };

  /** Keeps the last bar visible and moves the cursor to a new line. */
  end(): void {
    if (this.#out.isTTY && this.#bar) this.#out.write('\n');
    this.#bar = '';
  }

  #draw(lines: string): void {
    // Disable line wrapping while drawing, so that a long bar stays on one line and can be erased.
    this.#out.write(this.#out.isTTY ? `\r\x1b[K${lines}\x1b[?7l${this.#bar}\x1b[?7h` : lines);
  }
}
