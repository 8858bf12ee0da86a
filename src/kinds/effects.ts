// How the two kinds of effect that a skill can start get into its call's `EffectLog`.
import type { SettleEffect } from '../core/effects.ts';
import { type EffectOutcome, Failure } from '../core/errors.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Task, TaskResult } from '../sandbox/task.ts';

/** Runs a handler or a script. The server cannot see what it does with write or socket grants, so its start is an effect. */
export function runRecorded(sandbox: Pick<Sandbox, 'run'>, task: Task): Promise<TaskResult> {
  const { id, permissions } = task.skill;
  const hasDirectAccess = permissions.write.length > 0 || permissions.network === true;
  const begin = hasDirectAccess ? task.call.effects?.recorder() : undefined;
  return begin
    ? begin({ skill: id }).then((settle) => runAndSettle(sandbox, task, settle))
    : sandbox.run(task);
}

/** What a response says about a request other than GET or HEAD. */
export function outcomeOfStatus(status: number): EffectOutcome {
  if (status >= 500) return 'unknown';
  // 307 and 308 ask for the same request elsewhere. Other redirects commonly lead to the result of a finished one.
  return status >= 400 || status === 307 || status === 308 ? 'refused' : 'succeeded';
}

async function runAndSettle(
  sandbox: Pick<Sandbox, 'run'>,
  task: Task,
  settle: SettleEffect,
): Promise<TaskResult> {
  try {
    const result = await sandbox.run(task);
    settle('succeeded');
    return result;
  } catch (thrown) {
    const { interrupted, origin } = Failure.from(thrown);
    // A pipelined task can be interrupted before the server learns that it has started.
    const started = interrupted || (task.call.startedAt !== undefined && origin !== 'load');
    settle(started ? 'unknown' : undefined);
    throw thrown;
  }
}
