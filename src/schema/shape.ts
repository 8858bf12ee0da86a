import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { listOf, memoizeBySchema, objectOf, resolveRef } from './keywords.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import { hasType, memberOf, TYPES } from './values.ts';

/** All that a schema says about one place in a value, with `$ref`, `allOf`, `anyOf` and `oneOf` unfolded. */
export class Shape {
  readonly root: JsonObject;
  /** A value here must satisfy every one. */
  readonly schemas: readonly Json[];
  #branches: Branch[] | undefined;

  constructor(root: JsonObject, schemas: readonly Json[] = [root]) {
    this.root = root;
    this.schemas = schemas;
  }

  /** The ways to satisfy it. None when there are too many to look into. */
  get branches(): readonly Branch[] {
    return (this.#branches ??= unfoldAll(this.root, this.schemas, [])
      .map((parts) => new Branch(this.root, parts))
      .filter((branch) => branch.types.length > 0));
  }

  /** The first value that any branch gives a keyword. */
  keyword(name: string): Json | undefined {
    return this.branches.map((branch) => branch.keyword(name)).find((value) => value !== undefined);
  }
}

/** One way to satisfy a shape: schema objects that all apply. */
export class Branch {
  readonly parts: readonly JsonObject[];
  readonly types: readonly string[];
  /** From `enum` or `const`. */
  readonly allowed: readonly Json[] | undefined;
  readonly properties: ReadonlyMap<string, Shape>;
  readonly required: ReadonlySet<string>;
  /** For the members of an object that `properties` does not name. */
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
    const only = this.keyword('const');
    this.allowed = only === undefined ? (this.keyword('enum') as Json[] | undefined) : [only];
    this.types = TYPES.filter(
      (type) =>
        parts.every((part) => admits(part, type)) &&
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

function admits({ type: declared }: JsonObject, type: string): boolean {
  const types = listOf(declared);
  return declared === undefined || types.includes(type) || (type === 'integer' && types.includes('number'));
}

function tupleOf(part: JsonObject): Json[] {
  return Array.isArray(part.items) ? part.items : listOf(part.prefixItems);
}

function unfoldAll(root: JsonObject, schemas: readonly Json[], within: JsonObject[]): JsonObject[][] {
  return combinations(schemas.map((schema) => unfold(root, schema, within)));
}

function unfold(root: JsonObject, schema: Json, within: JsonObject[]): JsonObject[][] {
  if (!isJsonObject(schema)) return schema === false ? [] : [[]];
  if (within.includes(schema)) return [];
  const path = [...within, schema];
  const target = typeof schema.$ref === 'string' ? resolveRef(root, schema.$ref) : undefined;
  const choices = [schema.anyOf, schema.oneOf].filter((options) => Array.isArray(options));
  return combinations([
    [[schema]],
    unfoldAll(root, [target ?? true, ...listOf(schema.allOf)], path),
    ...choices.map((options) => options.flatMap((option) => unfold(root, option, path))),
  ]);
}

/** Each way to take one option of every choice. */
function combinations(choices: JsonObject[][][]): JsonObject[][] {
  const count = choices.reduce((product, options) => product * options.length, 1);
  if (count === 0 || count > SCHEMA_LIMITS.branches) return [];
  return choices.reduce(
    (taken, options) => taken.flatMap((parts) => options.map((option) => [...parts, ...option])),
    [[]],
  );
}

/** The arguments that every valid call gives. */
export const requiredNames = memoizeBySchema((schema): readonly string[] => {
  const { branches } = new Shape(schema);
  return [...(branches[0]?.required ?? [])].filter((name) =>
    branches.every(({ required }) => required.has(name)),
  );
});
