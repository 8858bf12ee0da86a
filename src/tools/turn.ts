import { argumentsAt, type Arguments, type JsonPath } from '../core/arguments.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonDocument, type JsonObject } from '../core/json.ts';
import { objectOf } from '../skill/schema/keywords.ts';
import { quote } from '../skill/schema/values.ts';
import { textOf, type Answer } from './answer.ts';
import { TOOL_LIMITS } from './limits.ts';
import { idOfGeminiName, type Format } from './providers.ts';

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

type Answered = TurnCall & { answer: Answer };

/** What to append to the conversation, in the order of the calls. */
export function messagesFor<F extends Format>(format: F, answered: Answered[]): ProviderMessage[F][] {
  return answered.length === 0 ? [] : WRITERS[format](answered);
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

const WRITERS: { [F in Format]: (answered: Answered[]) => ProviderMessage[F][] } = {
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
