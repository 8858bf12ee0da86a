import type { Logger } from 'pino';
import type { Call } from '../core/call.ts';
import type { Failure } from '../core/errors.ts';
import type { Outcome } from '../core/outcome.ts';

/** One line for each call. It never holds the input or output. */
export function logCall(log: Logger, call: Call, outcome: Outcome, failure: Failure | undefined): void {
  const line = {
    id: call.id,
    skill: outcome.skill,
    version: outcome.version,
    code: failure?.code ?? 'OK',
    execution_ms: outcome.execution_ms,
    caller: call.caller.owner,
    parent: call.parent?.id,
    purpose: call.purpose === 'live' ? undefined : call.purpose,
    trace_id: call.traceparent?.slice(3, 35),
  };
  if (!failure) return log.info(line, 'call');
  // Messages and stack traces quote values.
  const cause = call.recorded ? { error: failure.message, detail: failure.detail } : {};
  log[failure.code === 'UNEXPECTED_ERROR' ? 'error' : 'warn']({ ...line, ...cause }, 'call');
}
