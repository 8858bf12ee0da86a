import { Failure } from '../../core/errors.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { memberOf } from '../../skill/schema/pointer.ts';
import { requiredNames } from '../../skill/schema/required.ts';
import { canonical } from '../../skill/schema/values.ts';
import { hasDefault } from '../../skill/workflow/fields.ts';
import type { Scope } from './scope.ts';

/** The required arguments of a step that has no `inputs`, taken by name from what came before it. */
export function fillByName(schema: JsonObject, earlier: readonly string[], scope: Scope): JsonObject {
  const entries: [string, Json][] = [];
  for (const name of requiredNames(schema)) {
    const value = findValue(name, earlier, scope);
    if (value !== undefined) entries.push([name, value]);
    else if (!hasDefault(schema, name)) refuseIfSkipped(name, earlier, scope);
  }
  return Object.fromEntries(entries);
}

/** Otherwise the step's own validation says what is missing. */
function refuseIfSkipped(name: string, earlier: readonly string[], scope: Scope): void {
  const skipped = earlier.findLast((id) => !scope.outputs.has(id));
  if (skipped !== undefined)
    throw new Failure('EXEC_FAILED', `Nothing gives the argument "${name}"; step "${skipped}" was skipped.`);
}

function findValue(name: string, earlier: readonly string[], scope: Scope): Json | undefined {
  const ofItem = memberOf(scope.item, name);
  if (ofItem !== undefined) return ofItem;
  if (name === 'item' && scope.item !== undefined) return scope.item;
  let value = memberOf(scope.request, name);
  let source = 'the request';
  for (const id of earlier) {
    const candidate = memberOf(scope.outputs.get(id), name);
    if (candidate === undefined) continue;
    // A skill with no output schema can give a second candidate that no check at load could see.
    if (value !== undefined && canonical(value) !== canonical(candidate))
      throw new Failure(
        'EXEC_FAILED',
        `The argument "${name}" is ambiguous: ${source} and step "${id}" give different values. The step needs inputs.`,
      );
    [value, source] = [candidate, `step "${id}"`];
  }
  return value;
}
