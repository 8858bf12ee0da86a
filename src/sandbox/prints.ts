import type { Logger } from 'pino';
import type { Call, CallEvent } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { megabytes } from '../core/units.ts';
import type { LogLevel } from '../guest/protocol.ts';
import { detached, shorten } from '../schema/values.ts';
import { CALL_LIMITS, TEXT_LIMITS } from './limits.ts';
import type { Program } from './program/program.ts';
import { maskText, withRecent } from './secrets.ts';
import type { Task } from './task.ts';

export interface Printed {
  /** Each source buffers its own partial line. `pipe` is the process's standard output or standard error. */
  source: 'print' | 'log' | 'pipe';
  /** The number of the task that the worker says printed it. It may have finished. */
  task?: number;
  level: LogLevel;
  text: string;
}

/** Logs what one worker prints, under the id of the call that printed it. */
export class WorkerOutput {
  /** The process or a child has written directly to descriptor 1 or 2. */
  usesPipes = false;
  /** It has served several callers, so text of unknown origin must not reach the running call's events. */
  isShared = false;
  #owner: string | undefined;
  readonly #program: Program;
  readonly #log: Logger;
  /** Output that belongs to no running task. */
  #unattributed: PrintLog | undefined;
  /** Output of `#lastTask` that arrived after its result. */
  #late: PrintLog | undefined;
  /** The task that finished last, while no other has been sent. */
  #lastTask: { number: number; call: Call } | undefined;
  /** After an unrecorded call, any output that is not certain to be another call's could contain its data. */
  #ranUnrecordedCall: boolean;
  /** Code can keep a secret after its call, and print it late or during another call. */
  #recentSecrets: readonly string[] = [];
  readonly #mask = (text: string): string => maskText(text, this.#recentSecrets);

  constructor(program: Program, log: Logger) {
    this.#program = program;
    this.#log = log;
    this.#ranUnrecordedCall = !program.skill.record;
  }

  onTaskSent(call: Call): void {
    this.#ranUnrecordedCall ||= !call.recorded;
    if (call.secrets) this.#recentSecrets = withRecent(this.#recentSecrets, Object.values(call.secrets));
    this.isShared ||= call.caller.owner !== (this.#owner ??= call.caller.owner);
    this.#lastTask = undefined;
  }

  /** A child process's output comes through another pipe, and may be read just after the call's result. */
  onTaskDone(last: { number: number; task: Task } | undefined): void {
    this.flush();
    this.#lastTask = last && { number: last.number, call: last.task.call };
  }

  /** Returns false once the print limit is exceeded. */
  write(owner: { task: Task; prints: PrintLog | undefined } | undefined, printed: Printed): boolean {
    const call = owner?.task.call;
    const prints = owner
      ? (owner.prints ??= new PrintLog(this.#log, this.#program, call, call?.onEvent, this.#mask))
      : this.#withoutTask(printed);
    this.usesPipes ||= printed.source === 'pipe';
    return prints.write(
      printed,
      call && printed.source !== 'pipe' ? call.recorded : !this.#ranUnrecordedCall,
    );
  }

  flush(): void {
    this.#unattributed?.end();
    this.#late?.end();
    this.#unattributed = this.#late = undefined;
  }

  #withoutTask({ source, task }: Printed): PrintLog {
    const last = this.#lastTask;
    const isLate = source === 'pipe' ? this.#program.slots === 1 && !this.isShared : task === last?.number;
    return last && isLate
      ? (this.#late ??= new PrintLog(this.#log, this.#program, last.call, undefined, this.#mask))
      : (this.#unattributed ??= new PrintLog(this.#log, this.#program, undefined, undefined, this.#mask));
  }
}

/** Turns one call's output into log lines. It masks whole lines, so a secret printed in pieces is masked too. */
export class PrintLog {
  readonly #log: Logger;
  readonly #program: Program;
  readonly #call: Call | undefined;
  readonly #onEvent: Call['onEvent'];
  readonly #maskRecent: (text: string) => string;
  readonly #partialLines = new Map<string, { level: LogLevel; line: string }>();
  #bytes = 0;
  #lines = 0;
  #loggedLength = 0;
  #loggedLines = 0;

  constructor(
    log: Logger,
    program: Program,
    call: Call | undefined,
    onEvent: Call['onEvent'],
    maskRecent: (text: string) => string,
  ) {
    this.#maskRecent = maskRecent;
    this.#log = log;
    this.#program = program;
    this.#call = call;
    this.#onEvent = onEvent;
  }

  /** Returns false once the print limit is exceeded. Text that is not `recorded` is counted but not logged. */
  write({ source, level, text }: Printed, recorded: boolean): boolean {
    const lines = text.split('\n');
    this.#bytes += Buffer.byteLength(text);
    this.#lines += lines.length - 1;
    if (recorded && !this.#isFull) {
      lines[0] = (this.#partialLines.get(source + level)?.line ?? '') + lines[0];
      this.#partialLines.set(source + level, { level, line: lines.pop()! });
      for (const line of lines) this.#logLine(level, line);
    }
    return this.#bytes <= CALL_LIMITS.printedBytes && this.#lines <= CALL_LIMITS.printedLines;
  }

  end(): void {
    for (const { level, line } of this.#partialLines.values()) this.#logLine(level, line);
    this.#partialLines.clear();
  }

  get #isFull(): boolean {
    return this.#loggedLines >= TEXT_LIMITS.loggedLines || this.#loggedLength >= TEXT_LIMITS.loggedBytes;
  }

  #logLine(level: LogLevel, line: string): void {
    if (this.#isFull || line.trim() === '') return;
    const masked = this.#program
      .mask(this.#maskRecent(maskText(line, this.#call?.maskedValues ?? [])))
      .trimEnd();
    const message = detached(shorten(masked, TEXT_LIMITS.lineLength));
    this.#loggedLines++;
    this.#loggedLength += message.length;
    this.#emit({ type: 'log', level, message });
    if (this.#isFull) this.#emit({ type: 'log', level: 'warn', message: 'Further output is not logged.' });
  }

  #emit(event: CallEvent & { type: 'log' }): void {
    const traceId = this.#call?.traceparent?.split('-')[1];
    const fields = { id: this.#call?.id, skill: this.#program.skill.id, trace_id: traceId, source: 'skill' };
    this.#log[event.level](fields, event.message);
    if (this.#call?.recorded)
      (this.#call.logs ??= []).push({ at: performance.now(), level: event.level, message: event.message });
    this.#onEvent?.(event);
  }
}

export function printLimitFailure(): Failure {
  const limit = `${megabytes(CALL_LIMITS.printedBytes)} or ${CALL_LIMITS.printedLines} lines`;
  return new Failure('RESOURCE_EXCEEDED', `The skill's log output exceeded its limit of ${limit}.`);
}
