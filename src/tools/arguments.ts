import { type Arguments, argumentsAt } from '../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import type { InvokeRequest } from '../invoke/prepared-call.ts';
import { partition } from '../llm/tool-schemas.ts';
import { objectOf } from '../schema/keywords.ts';
import { parseLenientJson } from '../schema/lenient-json.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Skill } from '../skill/skill.ts';

export interface Split {
  taken: Arguments;
  rest: Arguments;
  /** One member, as arguments in their own right. */
  member(name: string): Arguments;
}

/** Parts the named members from the others. Each number keeps its spelling. Unreadable text has no parts. */
export function splitArguments(received: Arguments, names: readonly string[]): Split | undefined {
  const read = readArguments(received);
  if (!read || !isJsonObject(read.value)) return undefined;
  const { value, text } = read;
  const [taken, rest] = partition(value, (name) => names.includes(name));
  return {
    taken: { source: 'parsed', value: taken, text },
    rest: { source: 'parsed', value: rest, text },
    member: (name) => argumentsAt({ value, text: text(), repeatsKey: false }, [name]),
  };
}

export function readArguments(received: Arguments): { value: Json; text: () => string } | undefined {
  if (received.source !== 'text') return received.source === 'parsed' ? received : undefined;
  const reading = parseLenientJson(received.text);
  if ('problem' in reading) return undefined;
  if (typeof reading.value === 'string') return readArguments({ source: 'text', text: reading.value });
  return { value: reading.value, text: () => reading.json };
}

/** REST has these beside `input`. A model has only the arguments, so they travel there. */
export const FILE_PARAMETERS: JsonObject = {
  files_from: {
    type: 'string',
    description: 'The call_id of an earlier call, whose files are put in the working folder first.',
  },
  files: {
    type: 'array',
    description: 'Text files to write into the working folder first.',
    items: {
      type: 'object',
      properties: { path: { type: 'string' }, text: { type: 'string' } },
      required: ['path', 'text'],
    },
  },
};

const SCRIPT_PARAMETERS: JsonObject = {
  ...FILE_PARAMETERS,
  read: { type: 'string', description: "Run nothing, and return this one of the skill's own files." },
};

/** What the tool of an Agent Skills folder takes beyond the skill's own arguments. */
export function fileParametersOf({ implementation, inputSchema }: Skill): JsonObject {
  if (implementation.kind !== 'script') return {};
  return partition(SCRIPT_PARAMETERS, (name) => !(name in objectOf(inputSchema.properties)))[0];
}

const FILE_ARGUMENTS: JsonObject = { type: 'object', properties: SCRIPT_PARAMETERS };

/** The file parameters among a model's arguments, checked like any others. */
export function readFileArguments(
  received: Arguments,
): Pick<InvokeRequest, 'files' | 'filesFrom'> & { read?: string } {
  const { input } = prepareInput({ inputSchema: FILE_ARGUMENTS }, withFileList(received));
  const given = input as { files_from?: string; files?: { path: string; text: string }[]; read?: string };
  const files = given.files?.map(({ path, text }) => ({ path, content: Buffer.from(text) }));
  return { files, filesFrom: given.files_from || undefined, read: given.read || undefined };
}

/** Strict modes need `files` to be a list; a model that knows the REST form writes a map from path to text. */
function withFileList(received: Arguments): Arguments {
  if (received.source !== 'parsed') return received;
  const { files, ...others } = objectOf(received.value);
  if (!isJsonObject(files) || ('path' in files && 'text' in files)) return received;
  const list = Object.entries(files).map(([path, text]) => ({ path, text }));
  return { ...received, value: { ...others, files: list } };
}
