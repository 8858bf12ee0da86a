import { inspect } from 'node:util';
import type { Thrown } from '../protocol.ts';
import { failedReplies } from './questions.ts';
import { SkillError } from './skill-error.ts';

const MAX_CAUSES = 5;
const SOCKET_CALLS = /^(connect|listen|bind|send)/;
// Node names the missing package only in the message.
const MISSING_PACKAGE = /^Cannot find (?:package|module) '([^./][^']*)'/;
const FAILED_ALLOCATION = 'Array buffer allocation failed';

export function describeThrown(thrown: unknown): Thrown {
  if (!(thrown instanceof Error)) return { message: messageOfValue(thrown) };
  const message = String(thrown.message || thrown.name);
  const { stack } = thrown;
  if (thrown instanceof SkillError)
    return {
      message,
      stack,
      code: thrown.code,
      retryable: thrown.retryable,
      reply: failedReplies.get(thrown),
    };
  return {
    message,
    stack,
    retryable: (thrown as { retryable?: boolean }).retryable,
    ...rootCause(thrown, 0),
  };
}

function messageOfValue(value: unknown): string {
  const message = typeof value === 'string' ? value : (value as { message?: unknown } | null)?.message;
  return typeof message === 'string' ? message : inspect(value);
}

function rootCause(error: NodeJS.ErrnoException, depth: number): Partial<Thrown> {
  const { code, syscall, path, message } = error;
  if (failedReplies.has(error)) return { reply: failedReplies.get(error) };
  if (code === 'ERR_MODULE_NOT_FOUND' || code === 'MODULE_NOT_FOUND')
    return { missingModule: MISSING_PACKAGE.exec(message)?.[1] };
  if (
    code === 'ERR_MEMORY_ALLOCATION_FAILED' ||
    (error instanceof RangeError && message === FAILED_ALLOCATION)
  )
    return { cause: 'memory' };
  if (typeof syscall === 'string') {
    if (syscall === 'getaddrinfo' || syscall.startsWith('query')) return { errno: code, cause: 'lookup' };
    return SOCKET_CALLS.test(syscall) ? { errno: code, cause: 'socket' } : { errno: code, path };
  }
  const inner: unknown = error instanceof AggregateError ? error.errors[0] : error.cause;
  return inner instanceof Error && depth < MAX_CAUSES ? rootCause(inner, depth + 1) : { errno: code };
}
