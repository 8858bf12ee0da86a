import type { Failure } from '../core/errors.ts';
import type { Run } from '../runners/runner.ts';
import { DEFAULT_RETRY } from '../skill/definition.ts';

/** How long to wait before the next attempt, or `undefined` if there must be none. */
export function retryDelayMs(
  { call, skill, catalog }: Run,
  failure: Failure,
  attempts: number,
): number | undefined {
  if (!failure.transient || call.cancelled || failure.body.outcome_unknown) return undefined;
  if (failure.code === 'INVALID_PARAMS') return undefined;
  const safe =
    failure.transient === 'retryable' || skill.retry || skill.idempotent || !catalog.hasEffects(skill);
  const policy = skill.retry ?? DEFAULT_RETRY;
  if (!safe || attempts >= policy.attempts) return undefined;
  const delayMs = policy.backoffMs * 2 ** (attempts - 1);
  return delayMs < call.remainingMs() ? delayMs : undefined;
}

/** Marks a failure after which nobody can tell whether the effects happened, so that none is repeated. */
export function markUnknownOutcome({ call, skill, catalog }: Run, failure: Failure): Failure {
  if (call.startedAt === undefined || !call.effects || skill.idempotent || !catalog.hasEffects(skill))
    return failure;
  // A workflow knows which of its steps started, and marks its own failures.
  const failedAfterActing =
    skill.implementation.kind !== 'workflow' && ['SUB_SKILL_FAILED', 'INVALID_OUTPUT'].includes(failure.code);
  const cutShort = failure.interrupted || failure.code === 'TIMEOUT' || call.cancelled !== undefined;
  return cutShort || failedAfterActing
    ? failure.with({ outcome_unknown: true, action: 'tell_user' })
    : failure;
}
