import { isJsonObject, type Json } from '../../core/json.ts';

/** The JSON Pointer of a member of the value at `pointer`. */
export function childPointer(pointer: string, key: string | number): string {
  return `${pointer}/${String(key).replaceAll('~', '~0').replaceAll('/', '~1')}`;
}

export function pointerKeys(pointer: string): string[] {
  const keys = pointer.split('/').slice(1);
  return keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function valueAt(root: Json | undefined, pointer: string): Json | undefined {
  return pointerKeys(pointer).reduce(memberOf, root);
}

/** An own member only, so that `constructor` and `__proto__` are keys like any other. */
export function memberOf(container: Json | undefined, key: string): Json | undefined {
  if (Array.isArray(container)) return container[Number(key)];
  return isJsonObject(container) && Object.hasOwn(container, key) ? container[key] : undefined;
}
