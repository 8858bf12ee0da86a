import { providerRefusals } from '../../skill/schema/providers/refusals.ts';
import { Shape } from '../../skill/schema/shape.ts';
import { TYPES } from '../../skill/schema/values.ts';
import { CHECKLIST } from '../limits.ts';
import type { Flaw, Subject } from './rule.ts';

/** Whether a model can tell what to send and what it will get. */
export function* interfaceFlaws({ skill }: Subject): Generator<Flaw> {
  // The host, not the author, says what a script takes and gives.
  if (skill.implementation.kind === 'script') return;
  const parameters = new Map(
    new Shape(skill.inputSchema).branches.flatMap(({ properties }) => [...properties]),
  );
  for (const [name, shape] of parameters) {
    const at = ['input_schema', 'properties', name];
    if (shape.branches.some(({ types }) => types.length === TYPES.length))
      yield { rule: 'parameter-type', at, message: `The parameter "${name}" has no type.` };
    if (!shape.keyword('description'))
      yield { rule: 'parameter-description', at, message: `The parameter "${name}" has no description.` };
  }
  if (parameters.size > CHECKLIST.mostParameters) {
    const message = `The skill has ${parameters.size} parameters; models fill more than ${CHECKLIST.mostParameters} badly.`;
    yield { rule: 'too-many-parameters', at: ['input_schema'], message };
  }
  if (!skill.outputSchema)
    yield { rule: 'no-output-schema', at: ['output_schema'], message: 'The skill has no output schema.' };
  for (const { provider, path, reason } of skill.internal ? [] : providerRefusals(skill.inputSchema)) {
    const message = `${provider} would refuse the input schema as it is written: ${reason}`;
    yield { rule: 'provider-schema', at: ['input_schema', ...path], message };
  }
}
