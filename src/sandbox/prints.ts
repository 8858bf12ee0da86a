import type { Logger } from 'pino';
import type { Call, CallEvent } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { megabytes } from '../core/units.ts';
import type { LogLevel } from '../guest/protocol.ts';
import { CALL_LIMITS, TEXT_LIMITS } from './limits.ts';
import type { Program } from './program/program.ts';

export function printedTooMuch(): Failure {
  const limit = `${megabytes(CALL_LIMITS.printedBytes)} or ${CALL_LIMITS.printedLines} lines`;
  return new Failure('RESOURCE_EXCEEDED', `The skill's log output passed its limit of ${limit}.`);
}

export interface PrintTarget {
  log: Logger;
  program: Program;
  call: Pick<Call, 'id' | 'traceparent'> | undefined;
  sink: Call['onEvent'];
}

export interface Printed {
  /** Each has its own unfinished line. `pipe` is the process's own descriptors. */
  source: 'print' | 'log' | 'pipe';
  level: LogLevel;
  text: string;
}

/** Turns what one call prints into log lines. A secret is masked even if it came in pieces. */
export class Prints {
  readonly #target: PrintTarget;
  readonly #unfinished = new Map<string, { level: LogLevel; line: string }>();
  #bytes = 0;
  #lines = 0;
  #loggedLength = 0;
  #loggedLines = 0;

  constructor(target: PrintTarget) {
    this.#target = target;
  }

  /** False once the call has printed more than it may. Text that is not `recorded` only counts. */
  write({ source, level, text }: Printed, recorded: boolean): boolean {
    const lines = text.split('\n');
    this.#bytes += Buffer.byteLength(text);
    this.#lines += lines.length - 1;
    if (recorded && !this.#isFull) {
      lines[0] = (this.#unfinished.get(source + level)?.line ?? '') + lines[0];
      this.#unfinished.set(source + level, { level, line: lines.pop()! });
      for (const line of lines) this.#line(level, line);
    }
    return this.#bytes <= CALL_LIMITS.printedBytes && this.#lines <= CALL_LIMITS.printedLines;
  }

  end(): void {
    for (const { level, line } of this.#unfinished.values()) this.#line(level, line);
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
    const { log, program, call, sink } = this.#target;
    const trace = call?.traceparent?.split('-')[1];
    log[event.level](
      { id: call?.id, skill: program.skill.id, trace_id: trace, source: 'skill' },
      event.message,
    );
    sink?.(event);
  }
}
