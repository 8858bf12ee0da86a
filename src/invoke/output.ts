import { Failure, type Issue } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Run } from '../runners/runner.ts';
import { checkOutput } from '../skill/schema/output.ts';
import { describeIssues } from '../skill/schema/validate.ts';

/** Runs a skill's own validator, and gives the problems that it found. */
export type Validator = (run: Run, output: Json) => Promise<string[]>;

/** The output schema, then the skill's validator. */
export async function checkResult(
  run: Run,
  output: Json,
  validator: Validator,
): Promise<Failure | undefined> {
  const issues = checkOutput(run.skill, output);
  if (issues.length > 0) return refusal('its output schema', describeIssues(issues), issues);
  if (!run.skill.validator) return undefined;
  const problems = await validator(run, output);
  if (problems.length === 0) return undefined;
  const asIssue = (problem: string): Issue => ({
    path: '',
    expected: 'a result that the validator accepts',
    received: problem,
  });
  return refusal('its validator', problems.join('; '), problems.map(asIssue));
}

function refusal(judge: string, reason: string, issues: Issue[]): Failure {
  return new Failure('INVALID_OUTPUT', `The skill's result was refused by ${judge}: ${reason}`, { issues });
}
