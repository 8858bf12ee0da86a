import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { compileSchema } from '../schema/compiled-schema.ts';
import { issuesOf } from '../schema/validate.ts';

/** `{success: true, data, raw_output, model_output}`, the counterpart of a returned failure. */
export interface ResultWrapper {
  data: Json;
  raw_output?: Json;
  model_output?: Json;
}

/** A dataclass for both outcomes also has the fields of a failure, and often a timing. */
const WRAPPER_KEY = /^(?:success|data|(?:raw|model)_output|error_(?:code|message)|retryable|execution_\w+)$/;

/** Returns undefined for ordinary data: a bare `{success, data}`, or a wrapper that the output schema describes. */
export function asResultWrapper(
  value: Json,
  outputSchema: JsonObject | undefined,
): ResultWrapper | undefined {
  if (!isJsonObject(value) || value.success !== true) return undefined;
  const { data, raw_output, model_output } = value;
  if (data === undefined || (raw_output === undefined && model_output === undefined)) return undefined;
  // Unwrapping would lose any other field.
  if (Object.keys(value).some((key) => !WRAPPER_KEY.test(key) && !isEmpty(value[key]))) return undefined;
  return outputSchema && describesWrapper(outputSchema, value)
    ? undefined
    : { data, raw_output, model_output };
}

function isEmpty(value: Json | undefined): boolean {
  return typeof value === 'object' && Object.keys(value ?? {}).length === 0;
}

/** If the schema names only fields that the inner data has too, it describes that data, provided that it fits. */
function describesWrapper(schema: JsonObject, wrapper: JsonObject): boolean {
  const { names } = compileSchema(schema, 'output').arguments;
  const inner = isJsonObject(wrapper.data) ? wrapper.data : {};
  const named = Object.keys(wrapper).filter((key) => names.has(key));
  if (named.length === 0 || !isValid(schema, wrapper)) return false;
  return named.some((key) => !(key in inner)) || !isValid(schema, inner);
}

function isValid(schema: JsonObject, value: Json): boolean {
  return issuesOf(schema, value, 'output').length === 0;
}
