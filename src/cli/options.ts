import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { flagOf, type Settings, SETTINGS, variableOf } from '../app/settings.ts';
import { mergeSecrets, parseSecrets } from '../auth/call-secrets.ts';
import { type Arguments, memberTexts } from '../core/arguments.ts';
import type { Secrets } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type JsonObject, tryParseJson } from '../core/json.ts';
import type { CallFile } from '../core/outcome.ts';

/** Adds a flag for each setting. `readSettings` parses them and applies variables and defaults. */
export function withSettings(command: Command, names: readonly (keyof Settings)[]): Command {
  for (const name of names) {
    const { value, help, default: fallback } = SETTINGS[name];
    const notes = [variableOf(name), ...(fallback ? [`default ${fallback}`] : [])].join('; ');
    const option = new Option(`${flagOf(name)} ${value}`, `${help} (${notes})`);
    command.addOption(
      name === 'skills' ? option.argParser((dir, previous: string[] = []) => [...previous, dir]) : option,
    );
  }
  return command;
}

export interface RunOptions {
  input?: string;
  context?: JsonObject;
  secrets?: string;
  secret?: Secrets;
  attach?: string[];
  saveTo?: string;
}

/** Adds the arguments and options shared by commands that call a skill. */
export function withRunOptions(command: Command): Command {
  return withAttach(withSecrets(withSaveTo(command)))
    .usage('<ref> [options] [--PARAM VALUE]... [-- --PARAM VALUE...]')
    .argument('<ref>', 'id, id@1.2.0 or id@RANGE')
    .argument('[parameters...]', 'arguments as --PARAM VALUE; put them after -- if they clash with an option')
    .option('--input <json>', 'the arguments: JSON, @FILE, or - for standard input')
    .option('--context <json>', 'the value of ctx.context', parseContext)
    .option(
      '--secret <name[=value]>',
      'a per-call secret; without a value, the variable of that name',
      addSecret,
    )
    .allowUnknownOption();
}

export function withAttach(command: Command): Command {
  const append = (file: string, previous: string[] = []): string[] => [...previous, file];
  return command.option('--attach <file>', 'copy a file into the working folder', append);
}

export function withSaveTo(command: Command): Command {
  return command.option('--save-to <dir>', 'save the output files to this folder');
}

export function withSecrets(command: Command): Command {
  return command.option(
    '--secrets <json>',
    'per-call secrets: JSON, or @FILE to keep them out of the process list',
  );
}

export async function readSecrets(json: string | undefined, named?: Secrets): Promise<Secrets | undefined> {
  return mergeSecrets(named, parseSecrets(json && (await readInput(json))));
}

function addSecret(text: string, earlier: Secrets = {}): Secrets {
  const [, name = '', value = process.env[name]] = /^([^=]*)(?:=(.*))?$/s.exec(text)!;
  if (value === undefined) throw new InvalidArgumentError('Write NAME=VALUE, or set that variable.');
  return { ...earlier, [name]: value };
}

export function readAttachments(files: string[] = []): Promise<CallFile[]> {
  return Promise.all(files.map(async (file) => ({ path: basename(file), content: await readFile(file) })));
}

/**
 * Merges each `--PARAM VALUE` into `--input`. Values stay strings: the pipeline converts them to the schema's
 * types, as it does for a model's arguments. A repeated flag becomes a list.
 */
export async function runArguments(input: string | undefined, words: string[]): Promise<Arguments> {
  const text = await readInput(input ?? '{}');
  if (words.length === 0) return { source: 'text', text };
  if (!isJsonObject(tryParseJson(text)))
    throw new Failure(
      'INVALID_PARAMS',
      'When combined with --PARAM VALUE, --input must be a valid JSON object.',
    );
  const members = memberTexts(text);
  for (const [name, values] of parseParameters(words.filter((word) => word !== '--')))
    members.set(name, JSON.stringify(values.length > 1 ? values : values[0]));
  const pairs = [...members].map(([name, value]) => `${JSON.stringify(String(name))}:${value}`);
  return { source: 'text', text: `{${pairs.join(',')}}` };
}

/** Reads a file for `@FILE` and standard input for `-`. Returns any other value unchanged. */
export async function readInput(input: string): Promise<string> {
  if (input === '-') return readText(process.stdin);
  return input.startsWith('@') ? new TextDecoder().decode(await readFile(input.slice(1))) : input;
}

function parseParameters(words: string[]): Map<string, string[]> {
  const found = new Map<string, string[]>();
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, name, inline] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    if (name === undefined) throw new Failure('INVALID_PARAMS', `Expected --PARAM VALUE, got "${word}".`);
    const value = inline ?? (words[0]?.startsWith('--') ? undefined : words.shift()) ?? 'true';
    found.set(name, [...(found.get(name) ?? []), value]);
  }
  return found;
}

export function parseContext(text: string): JsonObject {
  const context = tryParseJson(text);
  if (isJsonObject(context)) return context;
  throw new InvalidArgumentError('It must be a JSON object.');
}
