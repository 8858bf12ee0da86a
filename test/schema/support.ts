import { Failure } from '../../src/core/errors.ts';
import { normalizeSchema } from '../../src/schema/normalize.ts';
import { prepareInput } from '../../src/schema/validate.ts';

export function schemaOf(raw: unknown) {
  const { schema, findings } = normalizeSchema(raw);
  const error = findings.find(({ severity }) => severity === 'error');
  if (error) throw new Error(error.message);
  return schema;
}

/** Prepares a model's argument text. Returns `{input, repairs}` or `{error}`. */
export function send(schema: unknown, text: string): any {
  try {
    return prepareInput({ inputSchema: schemaOf(schema) }, { source: 'text', text });
  } catch (thrown) {
    if (thrown instanceof Failure) return { error: thrown.body };
    throw thrown;
  }
}

/** Like `send`, for a schema with one required argument, `x`. */
export function sendOne(schema: unknown, text: string): any {
  return send({ type: 'object', properties: { x: schema }, required: ['x'] }, `{"x": ${text}}`);
}
