import { type Arguments, argumentsAt } from '../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import type { InvokeRequest } from '../invoke/prepared-call.ts';
import { partition } from '../llm/tool-schemas.ts';
import { objectOf } from '../schema/keywords.ts';
import { parseLenientJson } from '../schema/lenient-json.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Skill } from '../skill/skill.ts';

export type InputFiles = Pick<InvokeRequest, 'files' | 'filesFrom'>;

/** In the REST API these fields are next to `input`. A model can send only arguments, so tools take them there. */
export const FILE_PARAMETERS: JsonObject = {
  files_from: {
    type: 'string',
    description: 'The call_id of an earlier call. Its output files are copied to the working folder first.',
  },
  files: {
    type: 'array',
    description: 'Text files to write to the working folder first.',
    items: {
      type: 'object',
      properties: { path: { type: 'string' }, text: { type: 'string' } },
      required: ['path', 'text'],
    },
  },
};

const SCRIPT_PARAMETERS: JsonObject = {
  ...FILE_PARAMETERS,
  read: {
    type: 'string',
    description: "The path of one of the skill's own files to return. No script is run.",
  },
};

const FILE_ARGUMENTS_SCHEMA: JsonObject = { type: 'object', properties: SCRIPT_PARAMETERS };

/** Returns the parameters that the tool for a `SKILL.md` skill accepts in addition to the skill's own. */
export function fileParametersOf({ kind, inputSchema }: Skill): JsonObject {
  if (!kind.runsScripts) return {};
  return partition(SCRIPT_PARAMETERS, (name) => !(name in objectOf(inputSchema.properties)))[0];
}

/** Validates and repairs a model's file arguments like any other input. */
export function parseFileArguments(args: Arguments): InputFiles & { read?: string } {
  const { input } = prepareInput({ inputSchema: FILE_ARGUMENTS_SCHEMA }, withFileList(args));
  const fields = input as { files_from?: string; files?: { path: string; text: string }[]; read?: string };
  const files = fields.files?.map(({ path, text }) => ({ path, content: Buffer.from(text) }));
  return { files, filesFrom: fields.files_from || undefined, read: fields.read || undefined };
}

interface SplitArguments {
  selected: Arguments;
  rest: Arguments;
  /** Returns the value of one property as the arguments for another call. */
  nested(name: string): Arguments;
}

/**
 * Separates the named properties from the rest, preserving the original text of numbers. Returns `undefined` if the
 * arguments cannot be parsed as an object.
 */
export function splitArguments(args: Arguments, names: readonly string[]): SplitArguments | undefined {
  const parsed = parseArguments(args);
  if (!parsed || !isJsonObject(parsed.value)) return undefined;
  const { value, text, losesFraction } = parsed;
  const [selected, rest] = partition(value, (name) => names.includes(name));
  return {
    selected: { source: 'parsed', value: selected, text },
    rest: { source: 'parsed', value: rest, text, losesFraction },
    nested: (name) => argumentsAt({ value, text: text(), repeatsKey: false, losesFraction }, [name]),
  };
}

export function parseArguments(
  args: Arguments,
): { value: Json; text: () => string; losesFraction?: boolean } | undefined {
  if (args.source !== 'text') return args.source === 'parsed' ? args : undefined;
  const parsed = parseLenientJson(args.text);
  if ('problem' in parsed) return undefined;
  if (typeof parsed.value === 'string') return parseArguments({ source: 'text', text: parsed.value });
  return { value: parsed.value, text: () => parsed.json, losesFraction: parsed.losesFraction };
}

/** Strict modes require `files` to be a list, but a model that knows the REST API may send a map from path to text. */
function withFileList(args: Arguments): Arguments {
  if (args.source !== 'parsed') return args;
  const { files, ...others } = objectOf(args.value);
  if (!isJsonObject(files) || ('path' in files && 'text' in files)) return args;
  const list = Object.entries(files).map(([path, text]) => ({ path, text }));
  return { ...args, value: { ...others, files: list } };
}
