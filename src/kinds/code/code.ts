import satisfies from 'semver/functions/satisfies.js';
import { Failure } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { FetchRequest, FetchResponse, HostRequest } from '../../sandbox/task.ts';
import type { RunContext, Runner } from '../kind.ts';

/** What the host does on behalf of a skill's code. */
export interface HostServices {
  fetch(run: RunContext, request: FetchRequest): Promise<FetchResponse>;
  model(run: RunContext, messages: Json): Promise<string>;
}

/** Each failure that a sub-skill gave the handler, with that skill's id. */
type FailedSteps = Map<Failure, string>;

export function createCodeRunner(sandbox: Pick<Sandbox, 'run'>, services: HostServices): Runner {
  return async (run) => {
    const { call, skill, input, files } = run;
    let failedSteps: FailedSteps | undefined;
    const serve = (request: HostRequest): Promise<Json> => {
      if (request.type === 'fetch') return services.fetch(run, request.request);
      if (request.type === 'model') return services.model(run, request.messages);
      return invokeFromCode(run, request.ref, request.input, (failedSteps ??= new Map<Failure, string>()));
    };
    try {
      return await sandbox.run({ call, skill, role: 'handler', input, files, serve });
    } catch (thrown) {
      throw failedSteps ? blameStep(Failure.from(thrown), failedSteps) : thrown;
    }
  };
}

/** The handler sees the sub-skill's own code, so that it can branch on it. */
async function invokeFromCode(
  run: RunContext,
  ref: string,
  input: Json,
  failedSteps: FailedSteps,
): Promise<Json> {
  const id = idOf(ref);
  const grants = run.skill.permissions.skills.filter((granted) => idOf(granted) === id);
  // A grant that names versions chooses among them for a bare id, and bounds any other reference.
  const target = ref === id && !grants.includes(id) ? grants[0] : ref;
  if (target === undefined || !grants.some((granted) => covers(run, granted, target)))
    throw new Failure(
      'PERMISSION_DENIED',
      `${run.skill.id} may not call ${ref}: add it to permissions.skills.`,
    );
  const outcome = await run.invoke(target, input);
  if (outcome.success) return outcome.data;
  const failure = Failure.fromBody(outcome.error);
  failedSteps.set(failure, outcome.skill);
  throw failure;
}

function covers({ catalog, call }: RunContext, granted: string, ref: string): boolean {
  const range = rangeOf(granted);
  if (range === undefined || granted === ref) return true;
  return satisfies(catalog.resolveDependency(ref, call.sessionId).version, range);
}

/** A sub-skill's failure that the handler let through is the step's, not a fault in the caller's arguments. */
function blameStep(failure: Failure, failedSteps: FailedSteps): Failure {
  const step = failedSteps.get(failure);
  const { body: cause } = failure;
  const reported = step
    ? new Failure('SUB_SKILL_FAILED', `${step} failed: ${cause.message}`, {
        step,
        cause,
        action: cause.action,
      })
    : failure;
  const unknown = [...failedSteps.keys()].some(({ body }) => body.outcome_unknown);
  return unknown ? reported.with({ outcome_unknown: true, action: 'tell_user' }) : reported;
}
