import { type Arguments, argumentsAt, type JsonPath } from '../core/arguments.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonDocument, type JsonObject, stringifyJson } from '../core/json.ts';
import {
  portableSchema,
  type StrictProvider,
  type StrictSchema,
  strictSchema,
  withAnthropicNames,
} from '../llm/tool-schemas.ts';
import { memoizeBySchema, objectOf } from '../schema/keywords.ts';
import { quote } from '../schema/values.ts';
import { parseArguments } from './arguments.ts';
import type { ImageType } from './attachments.ts';
import type { Tool } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';
import { resultText, type ToolResult } from './results.ts';
import { OPENAI_SHELL } from './workspace-definitions.ts';
import { failedCommand } from './workspace-tools.ts';

export const FORMATS = ['openai', 'openai-responses', 'anthropic', 'gemini'] as const;
export type Format = (typeof FORMATS)[number];

/** Above this count, the meta-tools are listed instead. Anthropic has no documented limit; 512 saves context. */
export const MAX_TOOLS: Record<Format, number> = {
  openai: 128,
  'openai-responses': 128,
  anthropic: 512,
  gemini: 128,
};

/** Anthropic's strict-mode limits for one request. Tools over a limit are listed without `strict`. */
const ANTHROPIC_STRICT_LIMITS = { tools: 20, optional: 24, unions: 16 };

type Parameters = JsonObject & { type: 'object' };

interface OpenAiFunction {
  name: string;
  description: string;
  parameters: Parameters;
  strict: boolean;
}

export interface ProviderTool {
  openai: { type: 'function'; function: Omit<OpenAiFunction, 'strict'> & { strict?: boolean } };
  'openai-responses': OpenAiFunction & { type: 'function' };
  anthropic: { name: string; description: string; input_schema: Parameters; strict?: boolean };
  gemini: { functionDeclarations: { name: string; description: string; parametersJsonSchema: Parameters }[] };
}

interface Image {
  mimeType: ImageType;
  /** Base64. */
  data: string;
}

type AnthropicBlock =
  | { type: 'text'; text: string }
  | { type: 'image'; source: { type: 'base64'; media_type: ImageType; data: string } };

interface ShellCallOutput {
  type: 'shell_call_output';
  call_id: string;
  max_output_length?: number;
  output: {
    stdout: string;
    stderr: string;
    outcome: { type: 'timeout' } | { type: 'exit'; exit_code: number };
  }[];
}

export interface ProviderMessage {
  openai:
    | { role: 'tool'; tool_call_id: string; content: string }
    | {
        role: 'user';
        content: ({ type: 'text'; text: string } | { type: 'image_url'; image_url: { url: string } })[];
      };
  'openai-responses':
    | ShellCallOutput
    | {
        type: 'function_call_output';
        call_id: string;
        output:
          string | ({ type: 'input_text'; text: string } | { type: 'input_image'; image_url: string })[];
      };
  anthropic: {
    role: 'user';
    content: {
      type: 'tool_result';
      tool_use_id: string;
      content: string | AnthropicBlock[];
      is_error?: true;
    }[];
  };
  gemini: {
    role: 'user';
    parts: {
      functionResponse: { id?: string; name: string; response: JsonObject; parts?: { inlineData: Image }[] };
    }[];
  };
}

/** One tool call from a model's response. */
interface ProviderCall {
  /** The provider's call id, which the result must echo. Gemini may omit it. */
  id: string | undefined;
  /** The name that the model used. For Gemini it can differ from `name`. */
  originalName: string;
  name: string;
  arguments: Arguments;
}

type CompletedCall = ProviderCall & { result: ToolResult };

/** Builds the `tools` value for a provider request. A tool whose schema cannot be strict is listed as non-strict. */
export function toolsFor<F extends Format>(
  format: F,
  tools: readonly Tool[],
  { strict }: { strict: boolean },
): ProviderTool[F][] {
  return TOOL_FORMATTERS[format](tools, strict);
}

/** Parses the `calls` array of a request body. Text, reasoning and the tools that the provider runs are skipped. */
export function parseToolCalls(format: Format, document: JsonDocument): ProviderCall[] {
  const { calls: listed, workspace } = objectOf(document.value);
  const items = listed as Json[];
  const acceptsShell = format === 'openai-responses' && workspace !== undefined;
  const calls = items.flatMap((item, index): ProviderCall[] => {
    const fields = isJsonObject(item)
      ? (acceptsShell && parseShellCall(item)) || CALL_PARSERS[format](item)
      : {};
    if (!fields) return [];
    const { id, name, argumentsPath = [] } = fields;
    if (typeof name !== 'string' || (typeof id !== 'string' && format !== 'gemini')) {
      const issue = { path: `/calls/${index}`, expected: EXPECTED_CALLS[format], received: quote(item) };
      const message = `calls[${index}] must be ${issue.expected} for the format ${format}, got ${issue.received}`;
      throw new Failure('INVALID_PARAMS', message, { issues: [issue] });
    }
    return [
      {
        id: typeof id === 'string' ? id : undefined,
        originalName: name,
        name: format === 'gemini' ? fromGeminiName(name) : name,
        arguments: argumentsAt(document, ['calls', index, ...argumentsPath]),
      },
    ];
  });
  if (calls.length > TOOL_LIMITS.callsPerRequest)
    throw new Failure(
      'TOO_LARGE',
      `A request can contain at most ${TOOL_LIMITS.callsPerRequest} tool calls.`,
    );
  return calls;
}

/** Builds the messages to append to the conversation, in the order of the calls. */
export function messagesFor<F extends Format>(format: F, calls: CompletedCall[]): ProviderMessage[F][] {
  return calls.length === 0 ? [] : MESSAGE_FORMATTERS[format](calls);
}

const TOOL_FORMATTERS: { [F in Format]: (tools: readonly Tool[], useStrict: boolean) => ProviderTool[F][] } =
  {
    openai: (tools, useStrict) =>
      tools.map((tool) => {
        const { strict, ...definition } = toOpenAiFunction(tool, useStrict);
        return { type: 'function', function: { ...definition, ...(useStrict && { strict }) } };
      }),
    'openai-responses': (tools, useStrict) =>
      tools.map((tool) => ({ type: 'function', ...toOpenAiFunction(tool, useStrict) })),
    anthropic: toAnthropicTools,
    gemini: (tools) => {
      const functionDeclarations = tools.map(({ name, description, inputSchema }) => ({
        name: toGeminiName(name),
        description,
        parametersJsonSchema: portableSchema(inputSchema) as Parameters,
      }));
      return tools.length > 0 ? [{ functionDeclarations }] : [];
    },
  };

function toOpenAiFunction(tool: Tool, useStrict: boolean): OpenAiFunction {
  const { name, description, inputSchema } = tool;
  const strict = useStrict ? strictSchemaOf(tool, 'openai') : undefined;
  const parameters = (strict?.schema ?? portableSchema(inputSchema)) as Parameters;
  return { name, description, parameters, strict: !!strict };
}

function toAnthropicTools(tools: readonly Tool[], useStrict: boolean): ProviderTool['anthropic'][] {
  const remaining = { ...ANTHROPIC_STRICT_LIMITS };
  return tools.map((tool) => {
    const { name, description } = tool;
    const portable = portableSchema(tool.inputSchema);
    const nonStrict = withAnthropicNames(portable) as Parameters;
    const canBeStrict = useStrict && remaining.tools > 0 && nonStrict === portable;
    const strict = canBeStrict ? strictSchemaOf(tool, 'anthropic') : undefined;
    if (!strict || strict.optional > remaining.optional || strict.unions > remaining.unions)
      return { name, description, input_schema: nonStrict };
    remaining.tools--;
    remaining.optional -= strict.optional;
    remaining.unions -= strict.unions;
    return { name, description, input_schema: strict.schema as Parameters, strict: true };
  });
}

/** Gemini requires a name to start with a letter or an underscore. */
function toGeminiName(id: string): string {
  return /^_*[\d-]/.test(id) ? `_${id}` : id;
}

function fromGeminiName(name: string): string {
  return /^_+[\d-]/.test(name) ? name.slice(1) : name;
}

function strictSchemaOf(tool: Tool, provider: StrictProvider): StrictSchema | undefined {
  const strict = cachedStrict[provider](portableSchema(tool.strictSchema ?? tool.inputSchema));
  return 'schema' in strict ? strict : undefined;
}

const cachedStrict = {
  openai: memoizeBySchema((schema) => strictSchema(schema, 'openai')),
  anthropic: memoizeBySchema((schema) => strictSchema(schema, 'anthropic')),
};

/** For error messages. */
const EXPECTED_CALLS: Record<Format, string> = {
  openai: '{id, function: {name, arguments}}',
  'openai-responses': '{type: "function_call", call_id, name, arguments}',
  anthropic: '{type: "tool_use", id, name, input}',
  gemini: '{functionCall: {name, args}} or {name, args}',
};

/** The `type` values of calls in any format. A call in the wrong format must be reported, not skipped. */
const CALL_TYPES: (Json | undefined)[] = [undefined, 'function', 'function_call', 'tool_use'];

type CallFields = { id?: Json; name?: Json; argumentsPath?: JsonPath };

/** Each parser returns `undefined` for an item to skip, and incomplete fields for an invalid call. */
const CALL_PARSERS: Record<Format, (item: JsonObject) => CallFields | undefined> = {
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
    // Google's Python SDK uses snake_case field names.
    const key = ['functionCall', 'function_call'].find((name) => isJsonObject(item[name]));
    if (item.type !== undefined) return {};
    if (!key) return 'name' in item ? { id: item.id, name: item.name, argumentsPath: ['args'] } : undefined;
    const { id, name } = objectOf(item[key]);
    return { id, name, argumentsPath: [key, 'args'] };
  },
};

/** A call to a hosted shell has a container as its environment, and OpenAI has already run it. */
function parseShellCall({ type, call_id: id, environment }: JsonObject): CallFields | undefined {
  const isLocal = type === 'shell_call' && (objectOf(environment).type ?? 'local') === 'local';
  return isLocal ? { id, name: OPENAI_SHELL, argumentsPath: ['action'] } : undefined;
}

const MESSAGE_FORMATTERS: { [F in Format]: (calls: CompletedCall[]) => ProviderMessage[F][] } = {
  openai: (calls) => [
    ...calls.map(({ id = '', result }) => ({
      role: 'tool' as const,
      tool_call_id: id,
      content: resultText(result),
    })),
    ...viewedImageMessages(calls),
  ],
  'openai-responses': (calls) =>
    calls.map((call) =>
      call.name === OPENAI_SHELL
        ? toShellOutput(call)
        : { type: 'function_call_output', call_id: call.id ?? '', output: toResponsesOutput(call.result) },
    ),
  anthropic: (calls) => [
    {
      role: 'user',
      content: calls.map(({ id = '', result }) => ({
        type: 'tool_result',
        tool_use_id: id,
        content: toAnthropicContent(result),
        ...(result.kind === 'error' && { is_error: true }),
      })),
    },
  ],
  gemini: (calls) => [
    {
      role: 'user',
      parts: calls.map(({ id, originalName: name, result }) => ({
        functionResponse: { id, name, ...toGeminiResponse(result) },
      })),
    },
  ],
};

/** A `tool` message cannot hold an image, so a `user` message follows the last of them. */
function viewedImageMessages(calls: CompletedCall[]): ProviderMessage['openai'][] {
  const content = calls.flatMap(({ id, result }) =>
    (result.kind === 'result' && result.isViewed ? imagesOf(result) : []).flatMap((image) => [
      { type: 'text' as const, text: `The image from the tool call ${id}:` },
      { type: 'image_url' as const, image_url: { url: dataUrl(image) } },
    ]),
  );
  return content.length > 0 ? [{ role: 'user', content }] : [];
}

/** OpenAI applies `max_output_length` itself, if the output repeats it. */
function toShellOutput({ id = '', arguments: action, result }: CompletedCall): ShellCallOutput {
  const { max_output_length } = objectOf(parseArguments(action)?.value);
  const output = result.kind === 'error' ? [failedCommand(result.error)] : result.modelOutput;
  return {
    type: 'shell_call_output',
    call_id: id,
    ...(typeof max_output_length === 'number' && { max_output_length }),
    output: output as ShellCallOutput['output'],
  };
}

function dataUrl({ mimeType, data }: Image): string {
  return `data:${mimeType};base64,${data}`;
}

function toResponsesOutput(
  result: ToolResult,
): Exclude<ProviderMessage['openai-responses'], ShellCallOutput>['output'] {
  const text = resultText(result);
  const images = imagesOf(result).map((image) => ({
    type: 'input_image' as const,
    image_url: dataUrl(image),
  }));
  return images.length > 0 ? [{ type: 'input_text', text }, ...images] : text;
}

function toAnthropicContent(result: ToolResult): string | AnthropicBlock[] {
  const text = resultText(result);
  const images = imagesOf(result).map(({ mimeType, data }): AnthropicBlock => ({
    type: 'image',
    source: { type: 'base64', media_type: mimeType, data },
  }));
  return images.length > 0 ? [{ type: 'text', text }, ...images] : text;
}

function toGeminiResponse(result: ToolResult): { response: JsonObject; parts?: { inlineData: Image }[] } {
  if (result.kind === 'error') return { response: result.modelOutput };
  // Gemini reads a `$ref` key as a reference to an attachment and rejects the request, so such a result is sent as text.
  const json = stringifyJson(result.modelOutput);
  const output = json.includes('"$ref":') ? json : result.modelOutput;
  const parts = imagesOf(result)
    .filter(({ mimeType }) => mimeType !== 'image/gif')
    .map((inlineData) => ({ inlineData }));
  return { response: { output }, ...(parts.length > 0 && { parts }) };
}

function imagesOf(result: ToolResult): Image[] {
  const attachments = (result.kind === 'result' && result.attachments) || [];
  return attachments.flatMap(({ imageType, bytes }) =>
    imageType ? [{ mimeType: imageType, data: bytes.toString('base64') }] : [],
  );
}
