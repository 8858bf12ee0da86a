/** A JSON value. An integer beyond 2^53 is a BigInt, so that no digit is lost. */
export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** The second argument of a handler: `export function run(input, ctx)`. */
export interface Context<Config = Record<string, Json>> {
  /** This call's id, as the caller and the log see it. */
  readonly id: string;
  /** This call's own folder, deleted afterwards. With `concurrency: 1` it is the working directory. */
  readonly workdir: string;
  /** Put it before names in other systems, so that two calls never collide there. */
  readonly namespace: string;
  /** The skill's `config.json`, with `${VAR}` expanded. */
  readonly config: Config;
  /** Facts from the caller's own code, which a model cannot write: who the user is, for one. */
  readonly context: Record<string, Json>;
  /** When the call will be stopped, on the clock of `Date.now()`. */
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
  /** Calls a skill in `permissions.skills` and gives its data. Rejects with a `SkillError`. */
  readonly invoke: <Data = Json>(ref: string, input?: object) => Promise<Data>;
  /** Asks the service's model and gives its text. Needs `permissions.model`. */
  readonly model: (messages: string | readonly Message[]) => Promise<string>;
}

export interface Message {
  role: 'system' | 'user' | 'assistant';
  content: string;
}

/** Takes what `console.log` takes. Called by itself, it logs at the level `info`. */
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

/** Throw it to choose the error's code, such as `ORDER_NOT_FOUND`, and whether another try may help. */
export class SkillError extends Error {
  constructor(message: string, code?: string | SkillErrorOptions, retryable?: boolean);
  readonly code: string;
  readonly retryable: boolean;
}
