import { isJsonObject, type JsonObject } from '../../core/json.ts';
import { normalizeSchema } from '../schema/normalize.ts';
import type { Value } from '../text/value.ts';
import type { Manifest } from './manifest.ts';
import { respellSchema } from './spelling.ts';

export function readInputSchema({ input_schema, parameters }: Manifest): JsonObject | undefined {
  if (input_schema && parameters)
    parameters.report('error', 'parameters is another name for input_schema; keep one');
  const value = input_schema ?? parameters;
  if (!value) return undefined;
  if (!isJsonObject(value.json))
    return value.mustBe('a JSON Schema, such as {type: object, properties: {…}}');
  const schema = readSchema(value);
  if (![schema.type ?? 'object'].flat().includes('object'))
    value.at('type').mustBe('object, since arguments have names');
  return { type: 'object', ...schema };
}

export function readSchema(value: Value): JsonObject {
  const { schema, findings } = normalizeSchema(respellSchema(value));
  for (const { path, severity, message } of findings) value.at(...path).report(severity, message);
  return schema;
}
