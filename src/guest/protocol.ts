import type { Json, JsonObject } from '../core/json.ts';

/**
 * What the host and a worker say to each other on descriptor 3. A frame is one line of UTF-8,
 * `TYPE NUMBER JSON`. The number names a job (0: none), or for `reply` the question that it answers.
 */

export type Role = 'handler' | 'validator';
export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

export interface HostFrames {
  setup: WorkerSetup;
  run: RunFrame;
  /** Asks the job to stop. The worker says `heard`, which shows that it is not stuck. */
  cancel: null;
  reply: { value: Json } | { error: { code: string; message: string; retryable: boolean } };
}

export interface GuestFrames {
  /** The runtime is up. `clockMs` is its monotonic clock, which pipelining needs to be the host's too. */
  ready: { clockMs: number };
  /** The skill's code has been imported. */
  loaded: null;
  done: DoneFrame;
  /** The job came after its `startByMs`. It did not run, nor will any that was sent to wait behind it. */
  skipped: null;
  heard: null;
  /** Text as it was printed: it may hold several lines, or part of one. */
  print: { level: LogLevel; text: string };
  /** Whole lines, from `ctx.log`. */
  log: { level: LogLevel; text: string };
  progress: { fraction: number; message?: string };
  /** A `HostRequest`, with a number for the reply. */
  ask: { number: number; request: JsonObject };
}

export interface WorkerSetup {
  /** The skill's folder, and the file for each role. */
  codeDir: string;
  entries: Partial<Record<Role, string>>;
  /** Imported at once, without waiting for a job. */
  preload?: Role;
  /** The worker's own folder, which holds its request folders. */
  root: string;
  /** JSON text, so that each call can parse its own copy. */
  config: string;
  concurrency: number;
  resultBytes: number;
  /** How many names request folders take in turn. */
  folderNames: number;
}

export interface RunFrame {
  id: string;
  role: Role;
  input: Json;
  context: JsonObject;
  /** `null`: no limit. */
  timeLeftMs: number | null;
  /** Set on a job that waits behind another: on `CLOCK_MONOTONIC`, the last moment when it may start. */
  startByMs?: number;
  /** A request folder that the host has filled. */
  folder?: string;
}

export interface DoneFrame {
  data?: Json;
  summary?: Json;
  thrown?: Thrown;
  /** Run time, without the import. */
  runMs: number;
  keep?: string[];
  /** The request folder's name, if anything is in it. Waiting jobs are dropped, as after `skipped`. */
  used?: string;
  /** The process is unfit for another job: it has children left, say. Waiting jobs are dropped too. */
  spoiled?: true;
}

/** The facts about an error. The host decides what they mean, once for both languages. */
export interface Thrown {
  message: string;
  stack?: string;
  /** The code of a `SkillError`. */
  code?: string;
  retryable?: boolean;
  /** The question whose failed reply this is. */
  reply?: number;
  /** Of the system error at the root of it: `EACCES`. */
  errno?: string;
  path?: string;
  cause?: 'socket' | 'lookup' | 'memory' | 'result-size';
  missingModule?: string;
  missingVariable?: string;
  whileLoading?: true;
}

/** `ctx.config` of the built-in handler that runs Agent Skills scripts. */
export type ScriptConfig = {
  root: string;
  python: string | null;
  /** For each file that Node might run, the copy to run: TypeScript transformed, imports resolved. */
  modules: Record<string, string>;
};

/** `bytes` is the JSON as it came, given for a frame that took several chunks. */
export type FrameListener = (type: string, number: number, json: string, bytes?: Buffer) => void;

export function encodeFrame(type: string, number: number, json: string): string {
  return `${type} ${number} ${json}\n`;
}

/** Cuts a stream into frames, wherever its chunks end. */
export class FrameReader {
  readonly #onFrame: FrameListener;
  #pending: Buffer[] = [];
  /** The size of the frame that has begun and not ended. */
  pendingBytes = 0;

  constructor(onFrame: FrameListener) {
    this.#onFrame = onFrame;
  }

  push(chunk: Buffer): void {
    // A newline byte is never part of a longer character, so whole lines are whole characters.
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end === 0) {
      this.#pending.push(chunk);
      this.pendingBytes += chunk.length;
      return;
    }
    const bytes = this.pendingBytes === 0 ? chunk : Buffer.concat([...this.#pending, chunk]);
    const spanned = this.pendingBytes > 0;
    const text = bytes.toString('utf8', 0, this.pendingBytes + end);
    this.pendingBytes = chunk.length - end;
    this.#pending = this.pendingBytes === 0 ? [] : [chunk.subarray(end)];
    for (let start = 0; start < text.length;) {
      const line = text.slice(start, text.indexOf('\n', start));
      const afterType = line.indexOf(' ');
      const afterNumber = line.indexOf(' ', afterType + 1);
      const number = Number(line.slice(afterType + 1, afterNumber));
      const whole =
        spanned && start === 0 ? bytes.subarray(afterNumber + 1, bytes.indexOf(NEWLINE)) : undefined;
      this.#onFrame(line.slice(0, afterType), number, line.slice(afterNumber + 1), whole);
      start += line.length + 1;
    }
  }
}

const NEWLINE = 10;
