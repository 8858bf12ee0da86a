import type { Logger } from 'pino';
import type { Call, CallEvent } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import type { LogLevel } from '../../guest/protocol.ts';
import { CALL_LIMITS, megabytes, TEXT_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';

export function printedTooMuch(): Failure {
  const limit = `${megabytes(CALL_LIMITS.printedBytes)} or ${CALL_LIMITS.printedLines} lines`;
  return new Failure('RESOURCE_EXCEEDED', `The skill's log output passed its limit of ${limit}.`);
}

export interface PrintTarget {
  log: Logger;
  program: Program;
  id: string | undefined;
  sink: Call['sink'];
}

/** Turns what one call prints into log lines. A secret is masked even if it came in pieces. */
export class Prints {
  readonly #target: PrintTarget;
  readonly #unfinished = new Map<LogLevel, string>();
  #bytes = 0;
  #lines = 0;
  #loggedLength = 0;
  #loggedLines = 0;

  constructor(target: PrintTarget) {
    this.#target = target;
  }

  /** False once the call has printed more than it may. Text that is not `recorded` only counts. */
  write(level: LogLevel, text: string, recorded: boolean): boolean {
    const lines = text.split('\n');
    this.#bytes += Buffer.byteLength(text);
    this.#lines += lines.length - 1;
    if (recorded && !this.#isFull) {
      lines[0] = (this.#unfinished.get(level) ?? '') + lines[0];
      this.#unfinished.set(level, lines.pop()!);
      for (const line of lines) this.#line(level, line);
    }
    return this.#bytes <= CALL_LIMITS.printedBytes && this.#lines <= CALL_LIMITS.printedLines;
  }

  end(): void {
    for (const [level, line] of this.#unfinished) this.#line(level, line);
    this.#unfinished.clear();
  }

  get #isFull(): boolean {
    return this.#loggedLines >= TEXT_LIMITS.loggedLines || this.#loggedLength >= TEXT_LIMITS.loggedBytes;
  }

  #line(level: LogLevel, line: string): void {
    if (this.#isFull || line.trim() === '') return;
    const masked = this.#target.program.mask(line).trimEnd();
    const message =
      masked.length > TEXT_LIMITS.lineLength ? `${masked.slice(0, TEXT_LIMITS.lineLength)}…` : masked;
    this.#loggedLines++;
    this.#loggedLength += message.length;
    this.#emit({ type: 'log', level, message });
    if (this.#isFull) this.#emit({ type: 'log', level: 'warn', message: 'Further output is not logged.' });
  }

  #emit(event: CallEvent & { type: 'log' }): void {
    const { log, program, id, sink } = this.#target;
    log[event.level]({ id, skill: program.skill.id, source: 'skill' }, event.message);
    sink?.(event);
  }
}
