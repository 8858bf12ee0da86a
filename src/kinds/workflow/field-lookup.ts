import type { JsonPath } from '../../core/arguments.ts';
import type { JsonObject } from '../../core/json.ts';
import { Shape, type Branch } from '../../schema/shape.ts';
import type { Skill } from '../../skill/skill.ts';
import type { Step } from './definition.ts';

/** What the schemas say about a value before the workflow runs. */
export interface StaticType {
  /** The value matches one of these. */
  shapes: readonly Shape[];
  /** The value is a list of such values, like the output of a `for_each` step. */
  isList?: boolean;
  /** The value is a call's input, in which names that the schema does not list are rejected. */
  isInput?: boolean;
}

/** From most to least likely to exist. `unlisted` means that the schema allows the field but lists only others. */
const PRESENCES = ['declared', 'unknown', 'unlisted', 'impossible'] as const;

interface FieldType extends StaticType {
  presence: (typeof PRESENCES)[number];
  /** The field names that the parent object declares. */
  known: string[];
}

/** Returns the field at `path`, or the first field along the path that is unlisted or impossible. */
export function lookUpField(type: StaticType, [key, ...rest]: JsonPath): FieldType {
  if (key === undefined) return { ...type, presence: 'declared', known: [] };
  const field = fieldOf(type, String(key));
  const isUndeclared = field.presence === 'unlisted' || field.presence === 'impossible';
  return isUndeclared || rest.length === 0 ? field : lookUpField(field, rest);
}

export function schemaType(schema: JsonObject = {}): StaticType {
  return { shapes: [new Shape(schema)] };
}

export function inputType({ inputSchema }: Skill): StaticType {
  return { ...schemaType(inputSchema), isInput: true };
}

/** The output of a step can also come from its fallback. */
export function stepOutputType(
  { target, fallback, forEach }: Step,
  skillOf: (ref: string) => Skill,
): StaticType {
  const targets = fallback ? [target, fallback] : [target];
  const shapes = targets.flatMap(({ ref }) => schemaType(skillOf(ref).outputSchema).shapes);
  return { shapes, isList: forEach !== undefined };
}

export function hasDefault(schema: JsonObject, name: string): boolean {
  return lookUpField(schemaType(schema), [name]).shapes.some(
    (shape) => shape.keyword('default') !== undefined,
  );
}

function fieldOf({ shapes, isList, isInput }: StaticType, key: string): FieldType {
  if (isList) return fieldOfList(key, shapes) ?? { presence: 'impossible', shapes: [], known: [] };
  const fields = shapes.flatMap(({ branches }): FieldType[] =>
    // `branches` is empty for a schema that has too many to analyze.
    branches.length === 0
      ? [{ ...schemaType(), presence: 'unknown', known: [] }]
      : branches.map((branch) => fieldOfBranch(branch, key, isInput)),
  );
  return {
    presence: PRESENCES.find((best) => fields.some(({ presence }) => presence === best)) ?? 'impossible',
    shapes: fields.flatMap((field) => field.shapes),
    known: [...new Set(fields.flatMap((field) => field.known))],
  };
}

function fieldOfList(key: string, items: readonly Shape[]): FieldType | undefined {
  if (key === 'length') return { ...schemaType({ type: 'integer' }), presence: 'unknown', known: [] };
  return /^\d+$/.test(key) ? { shapes: items, presence: 'unknown', known: [] } : undefined;
}

/** A schema with one of these keywords can declare fields that are not in its `properties`. */
const CONDITIONAL_KEYWORDS = ['if', 'dependentSchemas', 'dependencies', 'patternProperties', '$dynamicRef'];

function fieldOfBranch(branch: Branch, key: string, isInput = false): FieldType {
  const known = [...branch.properties.keys()];
  const property = branch.properties.get(key);
  if (property) return { presence: 'declared', shapes: [property], known };
  const isArray = branch.types.includes('array') && known.length === 0 && !branch.types.includes('object');
  const item = isArray ? fieldOfList(key, [branch.item(Number(key))]) : undefined;
  if (item) return item;
  const shapes = [branch.otherProperties];
  if (branch.required.has(key)) return { presence: 'declared', shapes, known };
  if (CONDITIONAL_KEYWORDS.some((name) => branch.keyword(name)))
    return { ...schemaType(), presence: 'unknown', known };
  const additional = branch.keyword('additionalProperties') ?? branch.keyword('unevaluatedProperties');
  const isUnlisted = additional === undefined && known.length > 0;
  if (!branch.types.includes('object') || additional === false || (isUnlisted && isInput))
    return { presence: 'impossible', shapes: [], known };
  return { presence: isUnlisted ? 'unlisted' : 'unknown', shapes, known };
}
