import type { JsonPath } from '../../core/arguments.ts';
import type { JsonObject } from '../../core/json.ts';
import { type Branch, Shape } from '../../schema/shape.ts';
import type { Skill } from '../../skill/skill.ts';
import type { Step } from './definition.ts';

/** What is known at load about a value. */
export interface Source {
  /** It meets one of these. */
  shapes: readonly Shape[];
  /** It is a list of such values, as a `for_each` gives. */
  collected?: boolean;
  /** It is a call's input, which is refused for a name that the schema does not list. */
  isInput?: boolean;
}

/** `unlisted`: the schema allows the field, but lists others. */
const PRESENCES = ['declared', 'unknown', 'unlisted', 'impossible'] as const;

export interface Field extends Source {
  presence: (typeof PRESENCES)[number];
  /** The names that are declared beside it. */
  known: string[];
}

export function sourceOf(schema: JsonObject = {}): Source {
  return { shapes: [new Shape(schema)] };
}

/** A step's output may be its fallback's. */
export function outputOfStep({ target, fallback, forEach }: Step, skillOf: (ref: string) => Skill): Source {
  const called = fallback ? [target, fallback] : [target];
  const shapes = called.flatMap(({ ref }) => sourceOf(skillOf(ref).outputSchema).shapes);
  return { shapes, collected: forEach !== undefined };
}

export function inputOf({ inputSchema }: Skill): Source {
  return { ...sourceOf(inputSchema), isInput: true };
}

/** The field at `path`, or the first on the way to it that is unlisted or impossible. */
export function follow(source: Source, [key, ...rest]: JsonPath): Field {
  if (key === undefined) return { ...source, presence: 'declared', known: [] };
  const field = fieldOf(source, String(key));
  const astray = field.presence === 'unlisted' || field.presence === 'impossible';
  return astray || rest.length === 0 ? field : follow(field, rest);
}

export function hasDefault(schema: JsonObject, name: string): boolean {
  return follow(sourceOf(schema), [name]).shapes.some((shape) => shape.keyword('default') !== undefined);
}

function fieldOf({ shapes, collected, isInput }: Source, key: string): Field {
  if (collected) return ofList(key, shapes) ?? { presence: 'impossible', shapes: [], known: [] };
  const fields = shapes.flatMap(({ branches }): Field[] =>
    // A schema with too many branches to look into shows none.
    branches.length === 0
      ? [{ ...sourceOf(), presence: 'unknown', known: [] }]
      : branches.map((branch) => ofBranch(branch, key, isInput)),
  );
  return {
    presence: PRESENCES.find((best) => fields.some(({ presence }) => presence === best)) ?? 'impossible',
    shapes: fields.flatMap((field) => field.shapes),
    known: [...new Set(fields.flatMap((field) => field.known))],
  };
}

function ofList(key: string, items: readonly Shape[]): Field | undefined {
  if (key === 'length') return { ...sourceOf({ type: 'integer' }), presence: 'unknown', known: [] };
  return /^\d+$/.test(key) ? { shapes: items, presence: 'unknown', known: [] } : undefined;
}

/** With one of these, a schema may name more than its `properties` show. */
const CONDITIONAL = ['if', 'dependentSchemas', 'dependencies', 'patternProperties', '$dynamicRef'];

function ofBranch(branch: Branch, key: string, isInput = false): Field {
  const known = [...branch.properties.keys()];
  const property = branch.properties.get(key);
  if (property) return { presence: 'declared', shapes: [property], known };
  const ofArray = branch.types.includes('array') && known.length === 0 && !branch.types.includes('object');
  const item = ofArray ? ofList(key, [branch.item(Number(key))]) : undefined;
  if (item) return item;
  const shapes = [branch.otherProperties];
  if (branch.required.has(key)) return { presence: 'declared', shapes, known };
  if (CONDITIONAL.some((name) => branch.keyword(name))) return { ...sourceOf(), presence: 'unknown', known };
  const others = branch.keyword('additionalProperties') ?? branch.keyword('unevaluatedProperties');
  const unlisted = others === undefined && known.length > 0;
  if (!branch.types.includes('object') || others === false || (unlisted && isInput))
    return { presence: 'impossible', shapes: [], known };
  return { presence: unlisted ? 'unlisted' : 'unknown', shapes, known };
}
