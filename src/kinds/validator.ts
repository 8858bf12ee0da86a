import { Failure } from '../core/errors.ts';
import { textOf, type Json } from '../core/json.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { headOf } from '../schema/values.ts';
import type { RunContext } from './kind.ts';

const MAX_PROBLEMS = 20;
const MAX_PROBLEM_LENGTH = 500;

/** Runs the `validate` function of a skill of any kind in the sandbox. Returns the problems that it returned or threw. */
export async function runValidator(
  sandbox: Pick<Sandbox, 'run'>,
  { call, skill, input }: RunContext,
  output: Json,
): Promise<string[]> {
  const { data } = await sandbox.run({
    call,
    skill,
    role: 'validator',
    input: { output, input },
    serve: denyHostRequest,
  });
  return [data]
    .flat()
    .slice(0, MAX_PROBLEMS)
    .map((problem) => headOf(textOf(problem), MAX_PROBLEM_LENGTH));
}

function denyHostRequest(): Promise<never> {
  return Promise.reject(
    new Failure('PERMISSION_DENIED', 'A validator cannot use fetch, or call a skill or a model.'),
  );
}
