import { Failure } from '../../core/errors.ts';
import type { Answer, Thrown } from '../../guest/protocol.ts';
import { readKeptFiles } from '../folders/files.ts';
import type { RunFolder } from '../folders/run-folder.ts';
import { folderFull, isOverfull } from '../folders/size.ts';
import { TEXT_LIMITS } from '../limits.ts';
import type { Job } from '../pool/job.ts';
import type { Program } from '../program/program.ts';
import type { TaskResult } from '../task.ts';
import { callerMessage } from './message.ts';
import { problemsOf } from './problems.ts';
import { judgeThrown, returnedFailure } from './thrown.ts';

/** Where an answer came from. */
export interface Origin {
  readonly program: Program;
  readonly root: string;
}

export function resultOf(
  job: Job,
  answer: Answer,
  fault: string | undefined,
  origin: Origin,
): TaskResult | Failure {
  const { data = null, summary } = answer;
  if (job.stopped) return job.stopped.with({ interrupted: true });
  if (fault) return new Failure('RESOURCE_EXCEEDED', `The result is past a limit: ${fault}.`);
  if (answer.thrown) return failureOf(job, answer.thrown, origin);
  if (job.task.role === 'validator')
    return {
      data: problemsOf(data).map((problem) =>
        typeof problem === 'string' ? callerMessage(problem, origin.program, origin.root) : problem,
      ),
    };
  const returned = returnedFailure(data);
  return returned ? failureOf(job, returned, origin) : { data, summary: summary ?? undefined };
}

/** Takes the call's folder from the worker at once; then checks it, reads what was kept, and deletes it. */
export async function withFolder(
  result: TaskResult | Failure,
  { used, keep }: Answer,
  origin: Origin,
  run: RunFolder,
): Promise<TaskResult | Failure> {
  const folder = used === undefined ? undefined : run.takeAway(`${origin.root}/${used}`);
  try {
    if (result instanceof Failure) return result;
    if (folder && (await isOverfull(folder))) return folderFull();
    return keep ? { ...result, kept: await readKeptFiles(folder, keep) } : result;
  } catch (error) {
    const { code, message, detail } = Failure.from(error);
    return new Failure(code, callerMessage(message, origin.program, origin.root), { detail });
  } finally {
    if (folder) void run.remove(folder);
  }
}

function failureOf(job: Job, thrown: Thrown, { program, root }: Origin): Failure {
  const refusal = job.failedReplies?.get(thrown.reply ?? 0);
  if (refusal) return refusal;
  const [code, message, options] = judgeThrown(thrown, program, root);
  const stack = job.task.call.recorded ? thrown.stack : undefined;
  return new Failure(code, callerMessage(message, program, root) || 'The handler failed.', {
    ...options,
    detail: stack && program.mask(stack).slice(0, TEXT_LIMITS.lineLength),
  });
}
