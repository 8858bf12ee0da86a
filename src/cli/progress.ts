import type { CallEvent } from '../core/call.ts';
import { printable } from './output.ts';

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
