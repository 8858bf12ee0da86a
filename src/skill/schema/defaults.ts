import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import type { Checker } from './checker.ts';
import type { Branch, Shape } from './shape.ts';

/** `value` with the schema's defaults. What gains a member is copied, and the rest is shared. */
export function withDefaults(checker: Checker, value: Json, shape: Shape = checker.shape): Json {
  if (!checker.hasDefaults || typeof value !== 'object' || value === null || shape.schemas.length === 0)
    return value;
  const branch = branchOf(checker, shape, value);
  if (!branch) return value;
  if (isJsonObject(value)) return fillObject(checker, value, branch);
  const items = value.map((item, index) => withDefaults(checker, item, branch.item(index)));
  return items.some((item, index) => item !== value[index]) ? items : value;
}

function branchOf(checker: Checker, { branches }: Shape, value: Json): Branch | undefined {
  if (branches.length === 1) return branches[0];
  const possible = branches.filter((branch) => branch.takesTypeOf(value));
  return possible.length === 1 ? possible[0] : possible.find((branch) => checker.fits(branch.parts, value));
}

function fillObject(checker: Checker, value: JsonObject, branch: Branch): JsonObject {
  const changes: [string, Json][] = [];
  for (const [name, fallback] of defaultsOf(checker, branch))
    if (!Object.hasOwn(value, name))
      changes.push([name, typeof fallback === 'object' ? structuredClone(fallback) : fallback]);
  for (const name in value) {
    const member = value[name] as Json;
    const filled = withDefaults(checker, member, branch.properties.get(name) ?? branch.otherProperties);
    if (filled !== member) changes.push([name, filled]);
  }
  return changes.length === 0 ? value : { ...value, ...Object.fromEntries(changes) };
}

const known = new WeakMap<Branch, [string, Json][]>();

/** A default that breaks its own schema, such as null for a string, is left out. */
function defaultsOf(checker: Checker, branch: Branch): [string, Json][] {
  let defaults = known.get(branch);
  if (defaults) return defaults;
  known.set(branch, []); // A recursive schema's default may hold its own kind.
  defaults = [...branch.properties].flatMap(([name, shape]): [string, Json][] => {
    const declared = shape.keyword('default');
    if (declared === undefined) return [];
    const filled = withDefaults(checker, declared, shape);
    return checker.fits(shape.schemas, filled) ? [[name, filled]] : [];
  });
  known.set(branch, defaults);
  return defaults;
}
