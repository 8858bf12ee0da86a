import { Failure } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import type { Skill } from '../../skill/definition.ts';
import { prepareInput } from '../../skill/schema/input.ts';
import { childPointer } from '../../skill/schema/pointer.ts';
import { Shape } from '../../skill/schema/shape.ts';
import { describeIssues, issuesOf } from '../../skill/schema/validate.ts';
import { argumentsOf } from '../cases/call.ts';
import { CHECKLIST } from '../limits.ts';
import type { Flaw, Subject } from './rule.ts';

/** A model copies its examples, mistakes and all. */
export function* brokenExamples({ skill, cases }: Subject): Generator<Flaw> {
  for (const { name, file, line, origin, input, output, error } of cases) {
    if (error !== undefined || input === undefined) continue;
    // A test may send what has to be mended; an example teaches a model, so it has to be right as written.
    const faults =
      origin === 'examples' ? exampleFaults(skill, input, output) : caseFaults(skill, input, output);
    for (const fault of faults)
      yield { rule: 'invalid-example', at: { file, line }, message: `In "${name}", ${fault}` };
  }
  // A model-backed skill's examples end with those of its files, which were reported in place above.
  const filed = cases.filter(
    ({ origin, input, output }) => origin === 'examples' && input !== undefined && output !== undefined,
  );
  const declared = skill.examples.length - (skill.implementation.kind === 'model' ? filed.length : 0);
  for (const [index, example] of skill.examples.slice(0, declared).entries())
    for (const fault of typeof example === 'string'
      ? []
      : exampleFaults(skill, example.input, example.output))
      yield {
        rule: 'invalid-example',
        at: ['examples', index],
        message: `In example ${index + 1}, ${fault}`,
      };
  yield* parameterExamples(skill);
  const count = declared + filed.length;
  if (count > CHECKLIST.mostExamples) {
    const message = `The skill has ${count} examples; more than ${CHECKLIST.mostExamples} fill a model's context for little gain.`;
    yield { rule: 'too-many-examples', at: ['examples'], message };
  }
}

/** Where the schema wants an object, text is a description of one, and is exempt. */
function exampleFaults(skill: Skill, input: Json, output: Json | undefined): string[] {
  const takesText =
    skill.outputSchema && new Shape(skill.outputSchema).branches.some((b) => b.takesTypeOf(''));
  return [
    ...(typeof input === 'string' ? [] : inputFaults(skill, { source: 'program', value: input })),
    ...(typeof output === 'string' && !takesText ? [] : outputFaults(skill, output)),
  ];
}

function caseFaults(skill: Skill, input: Json, output: Json | undefined): string[] {
  return [...inputFaults(skill, argumentsOf(input)), ...outputFaults(skill, output)];
}

function inputFaults(...call: Parameters<typeof prepareInput>): string[] {
  try {
    prepareInput(...call);
    return [];
  } catch (thrown) {
    return [`the input breaks the input schema: ${Failure.from(thrown).message}`];
  }
}

function outputFaults({ outputSchema }: Skill, output: Json | undefined): string[] {
  const issues = outputSchema && output !== undefined ? issuesOf(outputSchema, output) : [];
  return issues.length > 0 ? [`the output breaks the output schema: ${describeIssues(issues)}`] : [];
}

function* parameterExamples({ parameterExamples, inputSchema }: Skill): Generator<Flaw> {
  for (const [name, values] of Object.entries(parameterExamples))
    for (const [index, value] of values.entries()) {
      const place = `${childPointer('', name)}/`;
      const issues = issuesOf(inputSchema, { [name]: value }).filter(({ path }) =>
        `${path}/`.startsWith(place),
      );
      const message = `A parameter example breaks the input schema: ${describeIssues(issues)}`;
      if (issues.length > 0)
        yield { rule: 'invalid-example', at: ['parameter_examples', name, index], message };
    }
}
