import type { JsonObject } from '../../core/json.ts';
import { providerRefusals } from '../../skill/schema/providers/refusals.ts';
import { Shape } from '../../skill/schema/shape.ts';
import { TYPES } from '../../skill/schema/values.ts';
import { CHECKLIST } from '../limits.ts';
import type { Flaw, Subject } from './rule.ts';

/** Whether a model can tell what to send and what it will get. */
export function* interfaceFlaws({ skill }: Subject): Generator<Flaw> {
  // The host, not the author, says what a script takes and gives.
  if (skill.implementation.kind === 'script') return;
  yield* impossibleFields('input_schema', skill.inputSchema);
  yield* impossibleFields('output_schema', skill.outputSchema ?? {});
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

function* impossibleFields(key: string, schema: JsonObject): Generator<Flaw> {
  for (const { required, properties, otherProperties } of new Shape(schema).branches)
    for (const name of otherProperties.schemas.includes(false) ? required : []) {
      const message = `Nothing can satisfy the schema: it requires "${name}", and allows no such field.`;
      if (!properties.has(name)) yield { rule: 'impossible-schema', at: [key, 'required'], message };
    }
}
