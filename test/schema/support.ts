import { Failure } from '../../src/core/errors.ts';
import { normalizeSchema } from '../../src/schema/normalize.ts';
import { prepareInput } from '../../src/schema/validate.ts';

export function schemaOf(raw: unknown) {
  const { schema, findings } = normalizeSchema(raw);
  const error = findings.find(({ severity }) => severity === 'error');
  if (error) throw new Error(error.message);
  return schema;
}

/** What becomes of a model's text: `{input, repairs}`, or `{error}`. */
export function send(schema: unknown, text: string): any {
  try {
    return prepareInput({ inputSchema: schemaOf(schema) }, { source: 'text', text });
  } catch (thrown) {
    if (thrown instanceof Failure) return { error: thrown.body };
    throw thrown;
  }
}

/** The same for one required argument, `x`. */
export function sendOne(schema: unknown, text: string): any {
  return send({ type: 'object', properties: { x: schema }, required: ['x'] }, `{"x": ${text}}`);
}
