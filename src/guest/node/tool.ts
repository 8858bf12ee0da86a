/** Recognizes the tool objects of the AI SDK, LangChain and similar libraries, and runs one as a handler. */
import type { Context } from '../../../types/index.d.ts';
import { SkillError } from './skill-error.ts';

/** The parts of a Standard Schema, and of the AI SDK's `jsonSchema()`, that are used. */
export interface ToolSchema {
  '~standard'?: {
    vendor: string;
    validate(value: unknown): Validation | Promise<Validation>;
    jsonSchema?: { input(options: object): object };
  };
  jsonSchema?: object | Promise<object>;
}

type Key = PropertyKey | { key: PropertyKey };
type Validation = { value?: unknown; issues?: readonly { message: string; path?: readonly Key[] }[] };
type Method = (input: unknown, options: object) => unknown;

export interface Tool {
  name?: unknown;
  description?: unknown;
  input: ToolSchema;
  output: ToolSchema | undefined;
  /** Undefined for a tool that its library leaves to the application to run. */
  run: ((input: unknown, ctx: Context) => Promise<unknown>) | undefined;
}

export function asTool(value: unknown): Tool | undefined {
  if (typeof value !== 'object' || value === null || '~standard' in value) return undefined;
  const tool = value as Record<string, unknown>;
  const method = ['execute', 'invoke', 'handler'].find((name) => typeof tool[name] === 'function');
  const input = schemaOf(tool.inputSchema ?? (method ? (tool.parameters ?? tool.schema) : undefined));
  if (!input) return undefined;
  const run: Tool['run'] = async (received, ctx) => {
    const parsed = await parseInput(input, received);
    const call = (tool[method!] as Method).bind(tool);
    // LangChain's `invoke` parses the input itself, and a transform must not be applied twice.
    return method === 'invoke'
      ? call(received, { signal: ctx.signal })
      : lastValue(await call(parsed, { toolCallId: ctx.id, messages: [], abortSignal: ctx.signal }));
  };
  const { name = tool.id, description } = tool;
  return { name, description, input, output: schemaOf(tool.outputSchema), run: method ? run : undefined };
}

/** The AI SDK's lazy schema is a function that returns one. An ArkType schema is a function itself. */
function schemaOf(value: unknown): ToolSchema | undefined {
  if (typeof value === 'function')
    return ('~standard' in value ? value : (value as () => unknown)()) as ToolSchema;
  return typeof value === 'object' && value !== null ? value : undefined;
}

/** The schema's refinements and transforms have no equivalent in the manifest. */
async function parseInput(schema: ToolSchema, input: unknown): Promise<unknown> {
  const { value, issues } = (await schema['~standard']?.validate(input)) ?? { value: input };
  if (!issues) return value;
  const problems = issues.map(({ path = [], message }) => {
    const place = path.map((key) => String(typeof key === 'object' ? key.key : key)).join('.');
    return place ? `${place}: ${message}` : message;
  });
  throw new SkillError(problems.join('; '), 'INVALID_PARAMS');
}

/** A tool may yield preliminary results before its final one. */
async function lastValue(result: unknown): Promise<unknown> {
  if (typeof result !== 'object' || result === null || !(Symbol.asyncIterator in result)) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>);
  return last;
}
