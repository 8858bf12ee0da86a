import { type Arguments, argumentsAt, type JsonPath } from '../core/arguments.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonDocument, type JsonObject } from '../core/json.ts';
import {
  ANTHROPIC_PARAMETER,
  portableSchema,
  type Strict,
  type StrictProvider,
  strictSchema,
  withoutParameters,
} from '../llm/tool-schemas.ts';
import { memoizeBySchema, objectOf } from '../schema/keywords.ts';
import { quote } from '../schema/values.ts';
import type { Tool } from './definitions.ts';
import { ANTHROPIC_STRICT, TOOL_LIMITS } from './limits.ts';
import { textOf, type ToolResult } from './results.ts';

export const FORMATS = ['openai', 'openai-responses', 'anthropic', 'gemini'] as const;
export type Format = (typeof FORMATS)[number];

/** Past this many, the meta-tools are offered instead. Anthropic sets no number; this one spares the context. */
export const MOST_TOOLS: Record<Format, number> = {
  openai: 128,
  'openai-responses': 128,
  anthropic: 512,
  gemini: 128,
};

type Parameters = JsonObject & { type: 'object' };

interface Declaration {
  name: string;
  description: string;
  parameters: Parameters;
  strict: boolean;
}

export interface ProviderTool {
  openai: { type: 'function'; function: Omit<Declaration, 'strict'> & { strict?: boolean } };
  'openai-responses': Declaration & { type: 'function' };
  anthropic: { name: string; description: string; input_schema: Parameters; strict?: boolean };
  gemini: { functionDeclarations: { name: string; description: string; parametersJsonSchema: Parameters }[] };
}

/** The `tools` of a request to a provider. A tool whose schema cannot be strict is offered as it is. */
export function toolsFor<F extends Format>(
  format: F,
  tools: readonly Tool[],
  { strict }: { strict: boolean },
): ProviderTool[F][] {
  return WRITERS[format](tools, strict);
}

/** Gemini wants a name to begin with a letter or an underscore. */
function geminiName(id: string): string {
  return /^_*[\d-]/.test(id) ? `_${id}` : id;
}

export function idOfGeminiName(name: string): string {
  return /^_+[\d-]/.test(name) ? name.slice(1) : name;
}

const WRITERS: { [F in Format]: (tools: readonly Tool[], strict: boolean) => ProviderTool[F][] } = {
  openai: (tools, wanted) =>
    tools.map((tool) => {
      const { strict, ...declaration } = forOpenAi(tool, wanted);
      return { type: 'function', function: { ...declaration, ...(wanted && { strict }) } };
    }),
  'openai-responses': (tools, wanted) =>
    tools.map((tool) => ({ type: 'function', ...forOpenAi(tool, wanted) })),
  anthropic: forAnthropic,
  gemini: (tools) => {
    const functionDeclarations = tools.map(({ name, description, inputSchema }) => ({
      name: geminiName(name),
      description,
      parametersJsonSchema: portable(inputSchema),
    }));
    return tools.length > 0 ? [{ functionDeclarations }] : [];
  },
};

function forOpenAi(tool: Tool, wanted: boolean): Declaration {
  const { name, description, inputSchema } = tool;
  const strict = wanted ? strictOf(tool, 'openai') : undefined;
  return {
    name,
    description,
    parameters: (strict?.schema as Parameters) ?? portable(inputSchema),
    strict: !!strict,
  };
}

function forAnthropic(tools: readonly Tool[], wanted: boolean): ProviderTool['anthropic'][] {
  const left: Record<keyof typeof ANTHROPIC_STRICT, number> = { ...ANTHROPIC_STRICT };
  return tools.map((tool) => {
    const { name, description } = tool;
    const whole = portable(tool.inputSchema);
    const plain = withoutParameters(whole, ANTHROPIC_PARAMETER) as Parameters;
    const strict = wanted && left.tools > 0 && plain === whole ? strictOf(tool, 'anthropic') : undefined;
    if (!strict || strict.optional > left.optional || strict.unions > left.unions)
      return { name, description, input_schema: plain };
    left.tools--;
    left.optional -= strict.optional;
    left.unions -= strict.unions;
    return { name, description, input_schema: strict.schema as Parameters, strict: true };
  });
}

function strictOf(tool: Tool, provider: StrictProvider): Exclude<Strict, { reason: string }> | undefined {
  const strict = STRICT[provider](portable(tool.strictSchema ?? tool.inputSchema));
  return 'schema' in strict ? strict : undefined;
}

const portable = memoizeBySchema((schema) => portableSchema(schema) as Parameters);

const STRICT = {
  openai: memoizeBySchema((schema) => strictSchema(schema, 'openai')),
  anthropic: memoizeBySchema((schema) => strictSchema(schema, 'anthropic')),
};

/** One call of a model's turn. */
export interface TurnCall {
  /** The provider's, to be echoed. Gemini may give none. */
  id: string | undefined;
  /** As the model wrote it. */
  writtenName: string;
  name: string;
  arguments: Arguments;
}

/** The tool calls in the `calls` of a request body. Text, reasoning and a provider's own tools are passed over. */
export function callsOf(format: Format, document: JsonDocument): TurnCall[] {
  const items = objectOf(document.value).calls as Json[];
  const calls = items.flatMap((item, index): TurnCall[] => {
    const found = isJsonObject(item) ? READERS[format](item) : {};
    if (!found) return [];
    const { id, name, argumentsPath = [] } = found;
    if (typeof name !== 'string' || (typeof id !== 'string' && format !== 'gemini')) {
      const issue = { path: `/calls/${index}`, expected: SHAPES[format], received: quote(item) };
      const message = `calls[${index}] must be ${issue.expected} for the format ${format}, got ${issue.received}`;
      throw new Failure('INVALID_PARAMS', message, { issues: [issue] });
    }
    return [
      {
        id: typeof id === 'string' ? id : undefined,
        writtenName: name,
        name: format === 'gemini' ? idOfGeminiName(name) : name,
        arguments: argumentsAt(document, ['calls', index, ...argumentsPath]),
      },
    ];
  });
  if (calls.length > TOOL_LIMITS.callsPerTurn)
    throw new Failure('TOO_LARGE', `A turn holds at most ${TOOL_LIMITS.callsPerTurn} calls.`);
  return calls;
}

export interface ProviderMessage {
  openai: { role: 'tool'; tool_call_id: string; content: string };
  'openai-responses': { type: 'function_call_output'; call_id: string; output: string };
  anthropic: {
    role: 'user';
    content: { type: 'tool_result'; tool_use_id: string; content: string; is_error?: true }[];
  };
  gemini: {
    role: 'user';
    parts: { functionResponse: { id?: string; name: string; response: JsonObject } }[];
  };
}

type Answered = TurnCall & { answer: ToolResult };

/** What to append to the conversation, in the order of the calls. */
export function messagesFor<F extends Format>(format: F, answered: Answered[]): ProviderMessage[F][] {
  return answered.length === 0 ? [] : MESSAGE_WRITERS[format](answered);
}

const SHAPES: Record<Format, string> = {
  openai: '{id, function: {name, arguments}}',
  'openai-responses': '{type: "function_call", call_id, name, arguments}',
  anthropic: '{type: "tool_use", id, name, input}',
  gemini: '{functionCall: {name, args}} or {name, args}',
};

type Found = { id?: Json; name?: Json; argumentsPath?: JsonPath };

/** The types of other formats' calls, which are a mistake and not something to pass over. */
const CALL_TYPES: (Json | undefined)[] = [undefined, 'function', 'function_call', 'tool_use'];

const READERS: Record<Format, (item: JsonObject) => Found | undefined> = {
  openai: (item) => ({
    id: item.id,
    name: objectOf(item.function).name,
    argumentsPath: ['function', 'arguments'],
  }),
  'openai-responses': ({ type, call_id: id, name }) =>
    CALL_TYPES.includes(type) ? { id, name, argumentsPath: ['arguments'] } : undefined,
  anthropic: ({ type, id, name, input }) => {
    if (!CALL_TYPES.includes(type)) return undefined;
    return input === undefined && type !== 'tool_use' ? {} : { id, name, argumentsPath: ['input'] };
  },
  gemini: (item) => {
    // Google's Python SDK writes its fields in snake case.
    const key = ['functionCall', 'function_call'].find((name) => isJsonObject(item[name]));
    if (item.type !== undefined) return {};
    if (!key) return 'name' in item ? { id: item.id, name: item.name, argumentsPath: ['args'] } : undefined;
    const { id, name } = objectOf(item[key]);
    return { id, name, argumentsPath: [key, 'args'] };
  },
};

const MESSAGE_WRITERS: { [F in Format]: (answered: Answered[]) => ProviderMessage[F][] } = {
  openai: (answered) =>
    answered.map(({ id = '', answer }) => ({ role: 'tool', tool_call_id: id, content: textOf(answer) })),
  'openai-responses': (answered) =>
    answered.map(({ id = '', answer }) => ({
      type: 'function_call_output',
      call_id: id,
      output: textOf(answer),
    })),
  anthropic: (answered) => [
    {
      role: 'user',
      content: answered.map(({ id = '', answer }) => ({
        type: 'tool_result',
        tool_use_id: id,
        content: textOf(answer),
        ...(answer.kind === 'error' && { is_error: true }),
      })),
    },
  ],
  gemini: (answered) => [
    {
      role: 'user',
      parts: answered.map(({ id, writtenName: name, answer }) => ({
        functionResponse: {
          id,
          name,
          response: answer.kind === 'error' ? answer.shown : { output: answer.shown },
        },
      })),
    },
  ],
};
