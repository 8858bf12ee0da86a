/**
 * The protocol between the host and a worker, on file descriptor 3. A frame is one line of UTF-8:
 * `TYPE NUMBER JSON`. The number identifies a task (0 for none) or, in a `reply`, the request being answered.
 */
import type { Json, JsonObject } from '../core/json.ts';

export type Role = 'handler' | 'validator';
export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

/** Sent by the host. */
export interface HostFrames {
  setup: WorkerSetup;
  run: RunFrame;
  /** Asks a task to stop. The worker responds with `ack`, which shows that it is not blocked. */
  cancel: null;
  reply: { value: Json } | { error: { code: string; message: string; retryable: boolean } };
}

/** Sent by the worker. */
export interface GuestFrames {
  /** The runtime has started. `clockMs` is its monotonic clock; pipelining requires that it matches the host's. */
  ready: { clockMs: number };
  /** The skill's code has been imported. */
  loaded: null;
  done: DoneFrame;
  /** The task missed its `startByMs`. It did not run, and neither will the tasks pipelined behind it. */
  skipped: null;
  ack: null;
  /** Text exactly as printed, which may be several lines or part of one. */
  print: { level: LogLevel; text: string };
  /** Complete lines from `ctx.log`. */
  log: { level: LogLevel; text: string };
  progress: { fraction: number; message?: string };
  /** A `HostRequest`, and the number that its reply will carry. */
  request: { number: number; request: JsonObject };
}

export interface WorkerSetup {
  /** The skill's folder, and the file for each role. */
  codeDir: string;
  entries: Partial<Record<Role, string>>;
  /** Code to import immediately, without waiting for a task. */
  preload?: Role;
  /** Variables that a spare did not have when it was started. */
  env?: Record<string, string>;
  /** The worker's own folder, which contains its request folders. */
  root: string;
  /** JSON text, so that each call can parse its own copy. */
  config: string;
  concurrency: number;
  resultBytes: number;
  /** How many request folder names to use before reusing the first. */
  folderNames: number;
  /** Child processes outlive a task, and the worker is given time to stop a task without being killed. */
  keepsChildren?: boolean;
  /** The skill has TypeScript. Node would otherwise read its packages' source maps for nothing. */
  sourceMaps?: boolean;
  /** Run the handler under a debugger. Node's listens on this port. */
  inspectPort?: number;
}

export interface RunFrame {
  id: string;
  /** Defaults to `id`. */
  idempotencyKey?: string;
  role: Role;
  input: Json;
  context: JsonObject;
  secrets?: Readonly<Record<string, string>>;
  /** `null` means no limit. */
  timeLeftMs: number | null;
  /** Set on a pipelined task: the latest time at which it may start, on `CLOCK_MONOTONIC`. */
  startByMs?: number;
  /** The name of a request folder that the host has filled with input files. */
  folder?: string;
}

export interface DoneFrame {
  data?: Json;
  summary?: Json;
  thrown?: Thrown;
  /** Run time, excluding the import. */
  runMs: number;
  /** The files passed to `ctx.keep`: their paths and base64 contents if they are small, and else only paths. */
  files?: [path: string, base64: string][];
  keep?: string[];
  /** The request folder's name, unless it is empty. Pipelined tasks are then dropped, as after `skipped`. */
  used?: string;
  /** The process cannot be reused, for example because children are still running. Also drops pipelined tasks. */
  mustRestart?: true;
}

/** The raw facts about an error. The host interprets them, in one place for both languages. */
export interface Thrown {
  message: string;
  stack?: string;
  /** The code of a `SkillError`. */
  code?: string;
  retryable?: boolean;
  /** The number of the host request that failed with this error. */
  request?: number;
  /** The code of the underlying system error, such as `EACCES`. */
  errno?: string;
  path?: string;
  cause?: 'socket' | 'lookup' | 'memory' | 'result-size';
  missingModule?: string;
  missingVariable?: string;
  whileLoading?: true;
}

/** `ctx.config` of the built-in handlers that run Agent Skills scripts. */
export type ScriptConfig = {
  /** The copy of `snapshot` that is prepared for Node. All scripts run from it, because any may start Node. */
  root: string;
  snapshot: string;
  /** The limit for standard output and standard error together. */
  outputBytes: number;
  /** How long a script's children, such as `tee`, may keep writing after it exits. */
  lingerMs: number;
  /** Caches that tools create in their home folder. They are not output files. */
  cacheFolders: string[];
  /** Maps each file that Node might run to a copy with TypeScript transformed and imports resolved. */
  modules: Record<string, string>;
};

/** `ctx.config` of the built-in handler that runs an MCP server. `python` is the interpreter, if there is one. */
export type McpServerConfig = Pick<ScriptConfig, 'root' | 'modules'> & { python?: string };

/** A function or tool in a module, as the worker describes it. */
export interface Signature {
  /** Absent for a default export that has no name of its own. */
  name?: string;
  /** The attributes or keys that lead from the module to it. */
  path: string[];
  /** For Python: the name to import, after these folders are added to `sys.path`. */
  module?: { name: string; folders: string[] };
  /** Why it cannot be a handler. If this is set, there are no schemas. */
  problem?: string;
  description?: string;
  input_schema?: JsonObject;
  output_schema?: JsonObject | null;
}

const NEWLINE = 10;

/** `bytes` is the raw JSON. It is passed only for a frame that spanned several chunks. */
export type FrameListener = (type: string, number: number, json: string, bytes?: Buffer) => void;

export function encodeFrame(type: string, number: number, json: string): string {
  return `${type} ${number} ${json}\n`;
}

/** Splits a byte stream into frames, regardless of chunk boundaries. */
export class FrameReader {
  readonly #onFrame: FrameListener;
  #pending: Buffer[] = [];
  /** The size of the incomplete frame read so far. */
  pendingBytes = 0;

  constructor(onFrame: FrameListener) {
    this.#onFrame = onFrame;
  }

  /** Reads the first `length` bytes. The caller may reuse `buffer` afterwards. */
  push(buffer: Buffer, length: number = buffer.length): void {
    if (this.pendingBytes === 0 && buffer[length - 1] === NEWLINE)
      return this.#deliver(buffer.toString(undefined, 0, length));
    const chunk = buffer.subarray(0, length);
    // In UTF-8 a newline byte is never part of another character, so complete lines can be decoded safely.
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end === 0) {
      this.#pending.push(Buffer.from(chunk));
      this.pendingBytes += chunk.length;
      return;
    }
    const bytes = this.pendingBytes === 0 ? chunk : Buffer.concat([...this.#pending, chunk]);
    const spanned = this.pendingBytes > 0;
    const text = bytes.toString('utf8', 0, this.pendingBytes + end);
    this.pendingBytes = chunk.length - end;
    this.#pending = this.pendingBytes === 0 ? [] : [Buffer.from(chunk.subarray(end))];
    this.#deliver(text, spanned ? bytes : undefined);
  }

  /** `bytes`: the source of `text`, if its first frame spanned several chunks. */
  #deliver(text: string, bytes?: Buffer): void {
    for (let start = 0; start < text.length;) {
      const line = text.slice(start, text.indexOf('\n', start));
      const afterType = line.indexOf(' ');
      const afterNumber = line.indexOf(' ', afterType + 1);
      const number = Number(line.slice(afterType + 1, afterNumber));
      const raw = start === 0 ? bytes?.subarray(afterNumber + 1, bytes.indexOf(NEWLINE)) : undefined;
      this.#onFrame(line.slice(0, afterType), number, line.slice(afterNumber + 1), raw);
      start += line.length + 1;
    }
  }
}
