export type Action = 'tell_user' | 'fix_and_retry' | 'try_another_way' | 'retry_later';

export const ERRORS = {
  SKILL_NOT_FOUND: {
    status: 404,
    action: 'tell_user',
    meaning: 'The reference matches no skill that this caller may use',
  },
  INVALID_PARAMS: { status: 400, action: 'fix_and_retry', meaning: 'The input is not valid' },
  EXEC_FAILED: { status: 422, action: 'try_another_way', meaning: "The skill's code raised an error" },
  SUB_SKILL_FAILED: {
    status: 424,
    action: 'try_another_way',
    meaning: 'A skill called by this one failed',
  },
  INVALID_OUTPUT: {
    status: 502,
    action: 'tell_user',
    meaning: "The result did not pass the skill's own checks",
  },
  TIMEOUT: { status: 504, action: 'retry_later', meaning: 'The timeout passed, and the call was stopped' },
  OVERLOADED: { status: 429, action: 'retry_later', meaning: 'There are too many calls at the moment' },
  UNAVAILABLE: {
    status: 503,
    action: 'tell_user',
    meaning: 'Something the call needs is unavailable, such as Python, a package or the database',
  },
  PERMISSION_DENIED: {
    status: 403,
    action: 'tell_user',
    meaning: 'The caller or the skill lacks the permission',
  },
  RESOURCE_EXCEEDED: {
    status: 500,
    action: 'try_another_way',
    meaning: 'The call used more than its limits allow',
  },
  UNEXPECTED_ERROR: {
    status: 500,
    action: 'tell_user',
    meaning: 'A worker crashed, or skillhost had an internal error',
  },
  UNAUTHORIZED: { status: 401, action: 'tell_user', meaning: 'The key is missing or wrong' },
  NOT_FOUND: { status: 404, action: 'tell_user', meaning: 'No such route, invocation or file' },
  CONFLICT: { status: 409, action: 'tell_user', meaning: 'The request conflicts with the stored state' },
  TOO_LARGE: { status: 413, action: 'try_another_way', meaning: 'The request is over a size limit' },
  CANCELLED: { status: 409, action: 'tell_user', meaning: 'The call was cancelled' },
  APPROVAL_REQUIRED: {
    status: 403,
    action: 'tell_user',
    meaning: 'The call needs approval, and cannot wait for it here',
  },
  APPROVAL_DENIED: { status: 403, action: 'tell_user', meaning: 'A person denied the call' },
  APPROVAL_EXPIRED: { status: 403, action: 'tell_user', meaning: 'Nobody approved the call in time' },
} as const satisfies Record<string, { status: number; action: Action; meaning: string }>;

export type ErrorCode = keyof typeof ERRORS;

/** A skill may also name a code of its own, such as `ORDER_NOT_FOUND`. */
export type AnyErrorCode = ErrorCode | (string & {});

export interface Issue {
  /** A JSON Pointer into the input or output. */
  path: string;
  expected: string;
  received: string;
}

export type EffectTarget = { skill: string } | { method: string; host: string };
export type EffectOutcome = 'succeeded' | 'refused' | 'unknown';
/** Something that a call started, and that may have changed external state. */
export type Effect = EffectTarget & { outcome: EffectOutcome; count?: number };

/** The `error` of every response. Callers and models read it, so private information goes in `detail`. */
export interface ErrorBody {
  code: AnyErrorCode;
  action: Action;
  message: string;
  issues?: Issue[];
  step?: string;
  cause?: ErrorBody;
  outcome_unknown?: true;
  effects?: Effect[];
  /** Seconds to wait, if the cause of an `OVERLOADED` gave a delay. */
  retry_after?: number;
  /** The id of the job that waits, for an `APPROVAL_REQUIRED`. */
  job?: string;
}

export interface FailureOptions extends Partial<Omit<ErrorBody, 'code' | 'message'>> {
  /** For the log only: a stack trace, a host path. */
  detail?: string;
  /** Why another attempt could succeed: the skill said so, or the network failed. */
  transient?: 'retryable' | 'network';
  /** The skill's code was stopped from outside or died, so it may have done part of its work. */
  interrupted?: boolean;
  /** `verdict`: the handler itself raised a `SkillError`. `load`: its code did not load, so it never ran. */
  origin?: 'verdict' | 'load';
}

/** An error whose `body` is safe to show to a caller. */
export class Failure extends Error {
  readonly code: AnyErrorCode;
  readonly body: ErrorBody;
  readonly detail: string | undefined;
  readonly transient: FailureOptions['transient'];
  readonly interrupted: boolean;
  readonly origin: FailureOptions['origin'];

  constructor(code: AnyErrorCode, message: string, options: FailureOptions = {}) {
    super(message);
    const { detail, transient, interrupted = false, origin, action, ...rest } = options;
    this.body = { code, action: action ?? ERRORS[catalogueCode(code)].action, message, ...rest };
    this.code = code;
    this.detail = detail;
    this.transient = transient;
    this.interrupted = interrupted;
    this.origin = origin;
  }

  /** A copy with some fields changed. */
  with(changes: FailureOptions): Failure {
    const { code, message, ...rest } = this.body;
    const { detail, transient, interrupted, origin } = this;
    return new Failure(code, message, { ...rest, detail, transient, interrupted, origin, ...changes });
  }

  static fromBody({ code, message, ...rest }: ErrorBody): Failure {
    return new Failure(code, message, rest);
  }

  /** Converts any thrown value to a failure. Internal information stays in `detail`. */
  static from(thrown: unknown): Failure {
    if (thrown instanceof Failure) return thrown;
    const detail = thrown instanceof Error ? thrown.stack : String(thrown);
    if ((thrown as NodeJS.ErrnoException | undefined)?.code === 'ENOSPC')
      return new Failure('UNAVAILABLE', "The data folder's disk is full.", { detail });
    return new Failure('UNEXPECTED_ERROR', 'The service failed; its log has the detail.', { detail });
  }
}

/** A skill's own code counts as `EXEC_FAILED` for status, action and metrics. */
export function catalogueCode(code: AnyErrorCode): ErrorCode {
  return Object.hasOwn(ERRORS, code) ? (code as ErrorCode) : 'EXEC_FAILED';
}

export function statusOf(error: ErrorBody): number {
  return ERRORS[catalogueCode(error.code)].status;
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** An error or warning about a skill's files. */
export interface Problem {
  severity: 'error' | 'warning';
  /** Absolute. */
  file: string;
  line?: number;
  message: string;
  skill?: string;
  version?: string;
}

export function formatProblem({ file, line, severity, message }: Problem): string {
  return `${file}${line === undefined ? '' : `:${line}`}: ${severity}: ${message}`;
}
