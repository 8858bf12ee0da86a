/** A JSON value. An integer beyond 2^53 is a BigInt, so that no digit is lost. */
export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** The second argument of a handler: `export function run(input, ctx)`. */
export interface Context<Config = Record<string, Json>> {
  /** This call's id, as shown in the result and the log. */
  readonly id: string;
  /** This call's own folder, deleted afterwards. With `concurrency: 1` it is the working directory. */
  readonly workdir: string;
  /** A unique prefix for names in other systems, so that two calls never collide there. */
  readonly namespace: string;
  /** The same on every attempt of this call or workflow step. Send it to an API as its `Idempotency-Key`. */
  readonly idempotencyKey: string;
  /** The skill's `config.json`, with `${VAR}` expanded. */
  readonly config: Config;
  /** Values set by the calling program, such as the user's identity. A model cannot set them. */
  readonly context: Record<string, Json>;
  /** The secrets that were sent with this call, if they are listed in `permissions.secrets`. */
  readonly secrets: Readonly<Record<string, string>>;
  /** When the call will be stopped, comparable with `Date.now()`. */
  readonly deadline: number;
  /** Aborts when the call times out or is cancelled. */
  readonly signal: AbortSignal;
  /** Writes a line to the service's log, under this call's id. */
  readonly log: Log;
  /** Reports how much of the work is done, from 0 to 1. */
  readonly progress: (fraction: number, message?: string) => void;
  /** Returns a file in `workdir` to the caller, as it is when the handler returns. */
  readonly keep: (path: string) => void;
  /** The standard `fetch`, for the hosts in `permissions.network`. */
  readonly fetch: typeof fetch;
  /** Calls a skill in `permissions.skills` and returns its data. Rejects with a `SkillError`. */
  readonly invoke: <Data = Json>(ref: string, input?: object | string) => Promise<Data>;
  /** Calls the service's model and returns its text. Requires `permissions.model`. */
  readonly model: (messages: string | readonly Message[]) => Promise<string>;
}

export interface Message {
  role: 'system' | 'user' | 'assistant';
  content: string;
}

/** Accepts the same arguments as `console.log`. Calling it directly logs at `info`. */
export interface Log {
  (...values: unknown[]): void;
  debug(...values: unknown[]): void;
  info(...values: unknown[]): void;
  warn(...values: unknown[]): void;
  error(...values: unknown[]): void;
}

export interface SkillErrorOptions {
  code?: string;
  retryable?: boolean;
  cause?: unknown;
}

/** Throw it to set the error code, such as `ORDER_NOT_FOUND`, and whether a retry may help. */
export class SkillError extends Error {
  constructor(message: string, code?: string | SkillErrorOptions, retryable?: boolean);
  readonly code: string;
  readonly retryable: boolean;
}

/** Throw it in a validator to report several problems at once. */
export class SkillValidationError extends SkillError {
  constructor(problems: string | readonly string[]);
  readonly problems: string[];
}
