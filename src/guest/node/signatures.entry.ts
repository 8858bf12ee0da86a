/** Describes the tools that a module exports, for `import functions` and `lint`. */
import { toJsonSchema } from '@valibot/to-json-schema';
import { zodToJsonSchema } from 'zod-to-json-schema';
import type { JsonObject } from '../../core/json.ts';
import type { Signature } from '../protocol.ts';
import { asTool, type Tool, type ToolSchema } from './tool.ts';

/** Imports one of the skill's own packages. */
type Load = (name: string) => Promise<unknown>;

/** A tool is exported by itself, or as a member of an exported object or list. */
export async function describe(
  module: Record<string, unknown>,
  handlerOnly: boolean,
  load: Load,
): Promise<Signature[]> {
  const exported = Object.entries(handlerOnly ? { default: module.run ?? module.default } : module);
  const members = exported.flatMap(([name, value]) =>
    !handlerOnly && isCollection(value) && !asTool(value)
      ? Object.entries(value).map(([key, member]) => ({ path: [name, key], value: member as unknown }))
      : [],
  );
  const candidates = [...exported.map(([name, value]) => ({ path: [name], value })), ...members];
  const seen = new Set<unknown>();
  const signatures: Signature[] = [];
  // A tool that is exported twice takes the name that its author chose.
  for (const { path, value } of candidates.sort(
    (a, b) => Number(isUnnamed(a.path)) - Number(isUnnamed(b.path)),
  )) {
    const tool = seen.has(value) ? undefined : asTool(value);
    seen.add(value);
    const name = isUnnamed(path) ? undefined : path.at(-1);
    if (tool)
      signatures.push({
        name: typeof tool.name === 'string' ? tool.name : name,
        path,
        ...(await describeTool(tool, load)),
      });
    else if (typeof value === 'function' && path.length === 1 && !handlerOnly && !('~standard' in value))
      signatures.push({
        name,
        path,
        problem: 'It is a plain function. Export a tool that has an input schema.',
      });
  }
  return signatures;
}

function isCollection(value: unknown): value is object {
  return Array.isArray(value) || (!!value && Object.getPrototypeOf(value) === Object.prototype);
}

function isUnnamed(path: string[]): boolean {
  return /^(?:default|module\.exports|\d+)$/.test(path.at(-1)!);
}

async function describeTool(
  { description, input, output, run }: Tool,
  load: Load,
): Promise<Omit<Signature, 'path'>> {
  if (!run) return { problem: 'It has no execute function.' };
  try {
    return {
      description: typeof description === 'string' ? description : undefined,
      input_schema: await jsonSchemaOf(input, load),
      // The tool's result is what its output schema would parse, not what that would produce.
      output_schema: output && (await jsonSchemaOf(output, load).catch(() => undefined)),
    };
  } catch (error) {
    return { problem: `Its input schema has no JSON Schema form: ${(error as Error).message}` };
  }
}

async function jsonSchemaOf(schema: ToolSchema, load: Load): Promise<JsonObject> {
  const converted = { ...(await convert(schema, load)) } as JsonObject;
  delete converted.$schema;
  return converted;
}

async function convert(schema: ToolSchema, load: Load): Promise<object> {
  const standard = schema['~standard'];
  if (!standard) {
    if ('jsonSchema' in schema || 'type' in schema) return schema.jsonSchema ?? schema;
    throw new Error('it is neither a Standard Schema nor a JSON Schema');
  }
  if (standard.jsonSchema) return standard.jsonSchema.input({ target: 'draft-2020-12' });
  // These do not implement Standard JSON Schema: zod/mini, zod before 4.2, and Valibot.
  if ('_zod' in schema) {
    const zod = (await load('zod/v4/core')) as { toJSONSchema(schema: object, options: object): object };
    return zod.toJSONSchema(schema, { io: 'input' });
  }
  if (standard.vendor === 'zod')
    return zodToJsonSchema(schema as never, { pipeStrategy: 'input', removeAdditionalStrategy: 'strict' });
  if (standard.vendor === 'valibot')
    return toJsonSchema(schema as never, { typeMode: 'input', errorMode: 'ignore' });
  throw new Error(`${standard.vendor} does not implement Standard JSON Schema`);
}
