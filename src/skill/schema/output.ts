import type { Issue } from '../../core/errors.ts';
import { isJsonObject, type Json } from '../../core/json.ts';
import { forgetBytes } from '../../core/json-bytes.ts';
import type { Skill } from '../definition.ts';
import { validate } from './validate.ts';

/** How `data` breaks the skill's output schema. A valid object or array gains the schema's defaults in place. */
export function checkOutput({ outputSchema }: Pick<Skill, 'outputSchema'>, data: Json): Issue[] {
  if (!outputSchema) return [];
  const { value, issues } = validate(outputSchema, data);
  if (value !== data && (isJsonObject(data) || Array.isArray(data))) {
    forgetBytes(data);
    Object.defineProperties(data, Object.getOwnPropertyDescriptors(value as object));
  }
  return issues;
}
