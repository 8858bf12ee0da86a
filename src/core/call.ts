import { randomBytes } from 'node:crypto';
import type { EffectGuard, EffectLog } from './effects.ts';
import { Failure } from './errors.ts';
import type { Json, JsonObject } from './json.ts';
import { KB } from './units.ts';

/** The maximum size of `context`, and of `secrets`, as JSON. */
export const CONTEXT_BYTES = 8 * KB;

/** Credentials that the caller sends with one call, by name. They are never stored in clear. */
export type Secrets = Readonly<Record<string, string>>;

export type CallEvent =
  | { type: 'progress'; fraction: number; message?: string }
  | { type: 'log'; level: 'debug' | 'info' | 'warn' | 'error'; message: string };

/** A line that a skill printed or logged, with its secrets masked. `at` is on the clock of `performance.now()`. */
export type LogLine = Omit<CallEvent & { type: 'log' }, 'type'> & { at: number };

/** A test case's replacements for external calls. Each may throw a `Failure`. */
export interface Stubs {
  /** `undefined` lets the real skill run. */
  skill?: (id: string, input: Json) => Json | undefined;
  model?: () => string;
  fetch?: (request: Request) => Response;
}

export interface CallOptions {
  caller: Caller;
  id?: string;
  /** Only `live` and `job` calls are traffic; the others stay out of metrics, the journal and reviews. */
  purpose?: 'live' | 'job' | 'test' | 'shadow' | 'replay';
  /** Set by the caller's own code; a model cannot write it. */
  context?: JsonObject;
  secrets?: Secrets;
  sessionId?: string;
  traceparent?: string;
  /** False: no write grants, no sockets, only GET and HEAD, for sub-skills too. */
  effectsAllowed?: boolean;
  stubs?: Stubs;
  onEvent?: (event: CallEvent) => void;
}

const NO_GUARDS: readonly EffectGuard[] = [];

/** One invocation's identity, clock and cancellation. Cancelling a call cancels its children. */
export class Call {
  readonly id: string;
  readonly caller: Caller;
  readonly purpose: NonNullable<CallOptions['purpose']>;
  readonly context: JsonObject;
  readonly secrets: Secrets | undefined;
  readonly effectsAllowed: boolean;
  readonly stubs: Stubs | undefined;
  readonly onEvent: CallOptions['onEvent'];
  readonly parent: Call | undefined;
  readonly depth: number;
  readonly createdAt: number = performance.now();
  sessionId: string | undefined;
  traceparent: string | undefined;
  /** The same on every attempt of this call. Undefined if `id` already is. */
  idempotencyKey: string | undefined;
  /** A person approved this call, or the code that made it, with everything that it calls. */
  approved: boolean;
  /** When the skill began to run, on the clock of `performance.now()`. */
  startedAt: number | undefined;
  /** Why the call must stop: `TIMEOUT` or `CANCELLED`. */
  cancelled: Failure | undefined;
  /** Set once the skill is known to have effects, which a client disconnect must not interrupt. */
  continuesAfterDisconnect = false;
  /** False under `record: false`: no value of the call may be stored or logged. */
  recorded: boolean;
  /** Finds the credentials in its input. Most calls print nothing and succeed, so it runs only when needed. */
  findCredentials: (() => readonly string[]) | undefined;
  /** What it has started. Undefined until it runs, and if it can have no effects. */
  effects: EffectLog | undefined;
  /** Under `run --inspect`: shows pdb's output, and resolves to the user's next command. */
  askDebugger: ((output: string) => Promise<string>) | undefined;
  /** What its own code printed, in every attempt. Undefined if it printed nothing or is not `recorded`. */
  logs: LogLine[] | undefined;
  /** Its children inherit them. */
  effectGuards: readonly EffectGuard[];

  #maskedValues: readonly string[];
  #timeoutMs = Infinity;
  #timer: NodeJS.Timeout | undefined;
  #pauses = 0;
  #pausedAt = 0;
  #pausedMs = 0;
  // A plain set and a lazy signal: an AbortController for each call costs more than validation does.
  #listeners: Set<(reason: Failure) => void> | undefined;
  #signal: AbortSignal | undefined;
  #unlink: (() => void) | undefined;

  constructor(options: CallOptions, parent?: Call) {
    this.id = options.id ?? newCallId();
    this.caller = options.caller;
    this.purpose = options.purpose ?? 'live';
    const { user } = options.caller;
    this.context = user ? { ...options.context, user } : (options.context ?? {});
    this.secrets = parent ? parent.secrets : options.secrets;
    this.sessionId = options.sessionId;
    this.traceparent = options.traceparent;
    this.effectsAllowed = options.effectsAllowed ?? true;
    this.stubs = options.stubs;
    this.onEvent = options.onEvent;
    this.parent = parent;
    this.depth = parent ? parent.depth + 1 : 0;
    this.approved = parent?.approved ?? false;
    this.recorded = parent?.recorded ?? true;
    this.#maskedValues = parent?.maskedValues ?? (options.secrets ? Object.values(options.secrets) : []);
    this.effectGuards = parent?.effectGuards ?? NO_GUARDS;
    this.#unlink = parent?.onCancel((reason) => this.cancel(reason));
  }

  get root(): Call {
    return this.parent?.root ?? this;
  }

  /** The secrets, credentials and granted variables of this call and its ancestors, to mask in errors and logs. */
  get maskedValues(): readonly string[] {
    const find = this.findCredentials;
    this.findCredentials = undefined;
    if (find) this.mask(find());
    return this.#maskedValues;
  }

  mask(values: readonly string[]): void {
    const added = values.filter((value) => !this.#maskedValues.includes(value));
    if (added.length > 0) this.#maskedValues = [...this.#maskedValues, ...added];
  }

  get isTraffic(): boolean {
    return this.purpose === 'live' || this.purpose === 'job';
  }

  /** A job has no waiting client, so it waits out a database outage. */
  get waitsForDatabase(): boolean {
    return this.purpose === 'job' && !this.cancelled;
  }

  get signal(): AbortSignal {
    if (!this.#signal) {
      const controller = new AbortController();
      this.onCancel((reason) => controller.abort(reason));
      this.#signal = controller.signal;
    }
    return this.#signal;
  }

  child(): Call {
    const { caller, purpose, context, sessionId, traceparent, effectsAllowed, stubs, onEvent } = this;
    // A step's progress is not the whole call's.
    const logsOnly = onEvent && ((event: CallEvent) => void (event.type === 'log' && onEvent(event)));
    return new Call(
      { caller, purpose, context, sessionId, traceparent, effectsAllowed, stubs, onEvent: logsOnly },
      this,
    );
  }

  setTimeout(timeoutMs: number): void {
    this.#timeoutMs = timeoutMs;
  }

  /** Starts the timeout, once. It is called after queueing, so that waiting does not count as run time. */
  start(): void {
    if (this.startedAt !== undefined) return;
    this.startedAt = performance.now();
    if (this.#timeoutMs !== Infinity) this.#startTimer(this.#timeoutMs);
  }

  /** Stops the timeouts of this call and its ancestors while it waits for the service's own `work`. */
  async withoutTimeout<Result>(work: Promise<Result>): Promise<Result> {
    if (!this.#timer) return this.parent?.withoutTimeout(work) ?? work;
    if (this.#pauses++ === 0) this.#pausedAt = performance.now();
    clearTimeout(this.#timer);
    try {
      return await (this.parent?.withoutTimeout(work) ?? work);
    } finally {
      if (--this.#pauses === 0 && this.#timer) {
        this.#pausedMs += performance.now() - this.#pausedAt;
        this.#startTimer(Math.max(0, this.#ownRemainingMs()));
      }
    }
  }

  #startTimer(delayMs: number): void {
    this.#timer = setTimeout(() => {
      this.cancel(
        new Failure('TIMEOUT', `The skill did not finish in ${this.#timeoutMs} ms and was stopped.`),
      );
    }, delayMs);
  }

  remainingMs(): number {
    return Math.min(this.#ownRemainingMs(), this.parent?.remainingMs() ?? Infinity);
  }

  #ownRemainingMs(): number {
    const usedMs = this.startedAt === undefined ? 0 : performance.now() - this.startedAt;
    return this.#timeoutMs + this.#pausedMs - usedMs;
  }

  /** Runs `listener` on cancellation, immediately if already cancelled. Returns an unsubscribe function. */
  onCancel(listener: (reason: Failure) => void): () => void {
    if (this.cancelled) listener(this.cancelled);
    else (this.#listeners ??= new Set()).add(listener);
    return () => void this.#listeners?.delete(listener);
  }

  cancel(reason: Failure = new Failure('CANCELLED', 'The call was cancelled.')): void {
    if (this.cancelled) return;
    this.cancelled = reason;
    for (const listener of this.#listeners ?? []) listener(reason);
    this.#listeners = undefined;
  }

  clientDisconnected(): void {
    if (!this.continuesAfterDisconnect) this.cancel(new Failure('CANCELLED', 'The client disconnected.'));
  }

  /** Clears the timeout and cancels anything still running, such as a child that was not awaited. */
  finish(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // It holds the input, which may be large.
    this.findCredentials = undefined;
    this.#unlink?.();
    if (this.#listeners?.size) this.cancel();
  }
}

const DIGITS = 32;
const IDS_PER_BATCH = 128;
let randomDigits = '';

/** 128 random bits. They are generated in bulk, since one `randomBytes` costs as much as validating a call. */
export function newCallId(): string {
  if (!randomDigits) randomDigits = randomBytes((DIGITS / 2) * IDS_PER_BATCH).toString('hex');
  const id = `req_${randomDigits.slice(0, DIGITS)}`;
  randomDigits = randomDigits.slice(DIGITS);
  return id;
}

/** The roles of named keys. All of them can read every caller's data. */
export const OPERATOR_ROLES = ['admin', 'approver', 'viewer'] as const;
export type OperatorRole = (typeof OPERATOR_ROLES)[number];

export interface Caller {
  /** `local` is keyless use on loopback, and the command line. */
  readonly role: 'local' | 'api' | 'agent' | 'metrics' | OperatorRole;
  /**
   * Who is calling: the role, `agent:NAME`, `key:NAME` or `user:SUB`. It owns the caller's invocations, files,
   * workers and idempotency keys.
   */
  readonly owner: string;
  readonly agent?: string;
  /** Set if the agent may use workspaces. */
  readonly workspaces?: true;
  /** From a verified OAuth token. It is `context.user` in each of the caller's calls. */
  readonly user?: { readonly sub: string; readonly email?: string };
}

export const LOCAL_CALLER: Caller = { role: 'local', owner: 'local' };
export const API_CALLER: Caller = { role: 'api', owner: 'api' };
export const ADMIN_CALLER: Caller = { role: 'admin', owner: 'admin' };

export function agentCaller(agent: string, predecessors = 0): Caller {
  return { role: 'agent', owner: ownerName('agent', agent, predecessors), agent };
}

/** An agent or key that reuses a deleted one's name is `agent:NAME:2` and so on, and inherits nothing from it. */
export function ownerName(kind: 'agent' | 'key', name: string, predecessors = 0): string {
  return `${kind}:${name}${predecessors > 0 ? `:${predecessors + 1}` : ''}`;
}

export function isOperator(caller: Caller): boolean {
  return OPERATOR_ROLES.some((role) => role === caller.role);
}

export function mayRead(caller: Caller, owner: string): boolean {
  return caller.owner === owner || isOperator(caller);
}
