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

/** Rows in aligned columns. */
export function printTable(rows: readonly (readonly string[])[]): void {
  const widths = rows[0]?.map((_, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  for (const row of rows) {
    const line = row.map((cell, column) => cell.padEnd(widths?.[column] ?? 0)).join('  ');
    print(printable(line).trimEnd());
  }
}

/** Blanks the control characters but those in `kept`, so that a skill's text cannot drive the terminal. */
export function printable(text: string, kept = ''): string {
  return text.replace(/\p{Cc}/gu, (control) => (kept.includes(control) ? control : ' '));
}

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

const BAR_CELLS = 24;

type Terminal = Pick<NodeJS.WriteStream, 'write'> & { isTTY?: boolean };

/** Shows a call's progress and log on standard error: one bar redrawn on a terminal, a line a step elsewhere. */
export class ProgressBar {
  readonly #out: Terminal;
  #bar = '';

  constructor(out: Terminal = process.stderr) {
    this.#out = out;
  }

  /** Fit to be a call's sink. */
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

  /** Leaves the last bar standing, and the cursor on a new line. */
  end(): void {
    if (this.#out.isTTY && this.#bar) this.#out.write('\n');
    this.#bar = '';
  }

  #draw(lines: string): void {
    // Wrapping is off while the bar is drawn, so that a long one still takes a single line to erase.
    this.#out.write(this.#out.isTTY ? `\r\x1b[K${lines}\x1b[?7l${this.#bar}\x1b[?7h` : lines);
  }
}
