import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { listOf, memoizeBySchema, objectOf, resolveRef } from './keywords.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { hasType, memberOf, TYPES } from './values.ts';

/** The constraints on one location in a value, with `$ref`, `allOf`, `anyOf` and `oneOf` expanded. */
export class Shape {
  readonly root: JsonObject;
  /** A value at this location must match all of these. */
  readonly schemas: readonly Json[];
  #branches: Branch[] | undefined;

  constructor(root: JsonObject, schemas: readonly Json[] = [root]) {
    this.root = root;
    this.schemas = schemas;
  }

  /** The alternatives that a value can match. Empty if there are more than `SCHEMA_LIMITS.branches`. */
  get branches(): readonly Branch[] {
    return (this.#branches ??= expandAll(this.root, this.schemas, [])
      .map((parts) => new Branch(this.root, parts))
      .filter((branch) => branch.types.length > 0));
  }

  /** Returns a keyword's value from the first branch that has it. */
  keyword(name: string): Json | undefined {
    return this.branches.map((branch) => branch.keyword(name)).find((value) => value !== undefined);
  }
}

/** One alternative of a shape: a list of schema objects that must all match. */
export class Branch {
  readonly parts: readonly JsonObject[];
  readonly types: readonly string[];
  /** From `enum` or `const`. */
  readonly allowed: readonly Json[] | undefined;
  readonly properties: ReadonlyMap<string, Shape>;
  readonly required: ReadonlySet<string>;
  /** Applies to the members that are not listed in `properties`. */
  readonly otherProperties: Shape;
  readonly firstItems: readonly Shape[];
  readonly otherItems: Shape;

  constructor(root: JsonObject, parts: readonly JsonObject[]) {
    const shapeOf = (pick: (part: JsonObject) => Json | undefined): Shape =>
      new Shape(
        root,
        parts.map(pick).filter((schema) => schema !== undefined),
      );
    const names = new Set(parts.flatMap((part) => Object.keys(objectOf(part.properties))));
    this.parts = parts;
    const constant = this.keyword('const');
    this.allowed = constant === undefined ? (this.keyword('enum') as Json[] | undefined) : [constant];
    this.types = TYPES.filter(
      (type) =>
        parts.every((part) => allowsType(part, type)) &&
        (this.allowed?.some((item) => hasType(item, type)) ?? true),
    );
    this.properties = new Map(
      [...names].map((name) => [name, shapeOf((part) => memberOf(part.properties, name))]),
    );
    this.required = new Set(parts.flatMap((part) => listOf(part.required) as string[]));
    this.otherProperties = shapeOf((part) =>
      part.patternProperties ? undefined : part.additionalProperties,
    );
    const length = Math.max(0, ...parts.map((part) => tupleOf(part).length));
    this.firstItems = Array.from({ length }, (_, index) => shapeOf((part) => tupleOf(part)[index]));
    this.otherItems = shapeOf((part) => (Array.isArray(part.items) ? part.additionalItems : part.items));
  }

  keyword(name: string): Json | undefined {
    return this.parts.find((part) => part[name] !== undefined)?.[name];
  }

  acceptsTypeOf(value: Json): boolean {
    return this.types.some((type) => hasType(value, type));
  }

  item(index: number): Shape {
    return this.firstItems[index] ?? this.otherItems;
  }
}

/** The arguments that are required in every branch of the schema. */
export const requiredNames = memoizeBySchema((schema): readonly string[] => {
  const { branches } = new Shape(schema);
  return [...(branches[0]?.required ?? [])].filter((name) =>
    branches.every(({ required }) => required.has(name)),
  );
});

function allowsType({ type: declared }: JsonObject, type: string): boolean {
  const types = listOf(declared);
  return declared === undefined || types.includes(type) || (type === 'integer' && types.includes('number'));
}

function tupleOf(part: JsonObject): Json[] {
  return Array.isArray(part.items) ? part.items : listOf(part.prefixItems);
}

function expandAll(root: JsonObject, schemas: readonly Json[], ancestors: JsonObject[]): JsonObject[][] {
  return combinations(schemas.map((schema) => expand(root, schema, ancestors)));
}

function expand(root: JsonObject, schema: Json, ancestors: JsonObject[]): JsonObject[][] {
  if (!isJsonObject(schema)) return schema === false ? [] : [[]];
  if (ancestors.includes(schema)) return [];
  const path = [...ancestors, schema];
  const target = typeof schema.$ref === 'string' ? resolveRef(root, schema.$ref) : undefined;
  const choices = [schema.anyOf, schema.oneOf].filter((options) => Array.isArray(options));
  return combinations([
    [[schema]],
    expandAll(root, [target ?? true, ...listOf(schema.allOf)], path),
    ...choices.map((options) => options.flatMap((option) => expand(root, option, path))),
  ]);
}

/** The Cartesian product: every way to pick one option from each choice. */
function combinations(choices: JsonObject[][][]): JsonObject[][] {
  const count = choices.reduce((product, options) => product * options.length, 1);
  if (count === 0 || count > SCHEMA_LIMITS.branches) return [];
  return choices.reduce(
    (picked, options) => picked.flatMap((parts) => options.map((option) => [...parts, ...option])),
    [[]],
  );
}
