import type { JsonObject } from '../../core/json.ts';

/** Keeps what `derive` makes of a schema for as long as that schema lives. */
export function oncePerSchema<T extends object>(
  derive: (schema: JsonObject) => T,
): (schema: JsonObject) => T {
  const derived = new WeakMap<JsonObject, T>();
  return (schema) => {
    let value = derived.get(schema);
    if (!value) derived.set(schema, (value = derive(schema)));
    return value;
  };
}
