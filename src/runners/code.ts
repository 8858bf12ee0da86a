import satisfies from 'semver/functions/satisfies.js';
import { Failure, type ErrorBody } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { FetchRequest, FetchResponse, HostRequest } from '../sandbox/task.ts';
import type { Run, Runner } from './runner.ts';

/** What the host does on behalf of a skill's code. */
export interface HostServices {
  fetch(run: Run, request: FetchRequest): Promise<FetchResponse>;
  model(run: Run, messages: Json): Promise<string>;
}

interface FailedStep {
  step: string;
  cause: ErrorBody;
}

export function createCodeRunner(sandbox: Pick<Sandbox, 'run'>, services: HostServices): Runner {
  return async (run) => {
    const { call, skill, input, files } = run;
    const failedSteps: FailedStep[] = [];
    const serve = (request: HostRequest): Promise<Json> => {
      if (request.type === 'fetch') return services.fetch(run, request.request);
      if (request.type === 'model') return services.model(run, request.messages);
      return invokeFromCode(run, request.ref, request.input, failedSteps);
    };
    try {
      return await sandbox.run({ call, skill, role: 'handler', input, files, serve });
    } catch (thrown) {
      throw blameStep(Failure.from(thrown), failedSteps);
    }
  };
}

/** The handler sees the sub-skill's own code, so that it can branch on it. */
async function invokeFromCode(run: Run, ref: string, input: Json, failedSteps: FailedStep[]): Promise<Json> {
  const [id = ''] = ref.split('@');
  const grants = run.skill.permissions.skills.filter((granted) => granted.split('@')[0] === id);
  // A grant that names versions chooses among them for a bare id, and bounds any other reference.
  const target = ref === id && !grants.includes(id) ? grants[0] : ref;
  if (target === undefined || !grants.some((granted) => covers(run, granted, target)))
    throw new Failure(
      'PERMISSION_DENIED',
      `${run.skill.id} may not call ${ref}: add it to permissions.skills.`,
    );
  const outcome = await run.invoke(target, input);
  if (outcome.success) return outcome.data;
  failedSteps.push({ step: outcome.skill, cause: outcome.error });
  throw Failure.fromBody(outcome.error);
}

function covers({ catalog, call }: Run, granted: string, ref: string): boolean {
  const [, range] = granted.split('@');
  if (range === undefined || granted === ref) return true;
  return satisfies(catalog.resolveDependency(ref, call.sessionId).version, range);
}

/** A sub-skill's failure that the handler let through is the step's, not a fault in the caller's arguments. */
function blameStep(failure: Failure, failedSteps: FailedStep[]): Failure {
  const blamed = failedSteps.find(
    ({ cause }) => cause.code === failure.code && cause.message === failure.message,
  );
  const unknown = failedSteps.some(({ cause }) => cause.outcome_unknown);
  const reported = blamed
    ? new Failure('SUB_SKILL_FAILED', `${blamed.step} failed: ${failure.message}`, {
        ...blamed,
        action: blamed.cause.action,
      })
    : failure;
  return unknown ? reported.with({ outcome_unknown: true, action: 'tell_user' }) : reported;
}
