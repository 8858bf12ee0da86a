import type { JsonPath } from '../../../core/arguments.ts';
import type { JsonObject } from '../../../core/json.ts';
import { isRecursive, listOf, objectOf, subschemasOf } from '../keywords.ts';
import { pointerKeys } from '../pointer.ts';
import { ANTHROPIC_PARAMETER, portableSchema, REFUSED_AT_ROOT } from './portable.ts';
import { strictSchema } from './strict.ts';

export interface Refusal {
  provider: string;
  path: JsonPath;
  reason: string;
}

/** Why a provider would refuse an input schema as it is written. Tool lists offer a weaker one in its place. */
export function providerRefusals(schema: JsonObject, { strict = false } = {}): Refusal[] {
  const refusals: Refusal[] = [];
  const refuse = (provider: string, path: JsonPath, reason: string): void =>
    void refusals.push({ provider, path, reason });
  for (const keyword of [...REFUSED_AT_ROOT, '$ref'].filter((name) => name in schema))
    refuse(
      keyword.endsWith('Of') ? 'openai and anthropic' : 'openai',
      [keyword],
      `${keyword} at the root is refused`,
    );
  for (const name of Object.keys(objectOf(schema.properties)))
    if (!ANTHROPIC_PARAMETER.test(name))
      refuse(
        'anthropic',
        ['properties', name],
        'a parameter name is at most 64 ASCII letters, digits, _, . or -',
      );
  const parts = [...subschemasOf(schema)];
  for (const [part, pointer] of parts)
    if (listOf(part.type).includes('array') && part.items === undefined)
      refuse('openai', pointerKeys(pointer), 'an array needs items');
  const firstRef = parts.find(([part]) => part.$ref);
  if (firstRef && isRecursive(schema))
    refuse(
      'anthropic',
      pointerKeys(firstRef[1]),
      'a recursive schema is refused in strict mode, and is offered cut short',
    );
  const verdict = strict ? strictSchema(portableSchema(schema), 'openai') : undefined;
  if (verdict && 'reason' in verdict)
    refuse('openai and anthropic', [], `it cannot be strict: ${verdict.reason}`);
  return refusals;
}
