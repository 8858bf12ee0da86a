import { readFile } from 'node:fs/promises';
import { text as readText } from 'node:stream/consumers';
import { memberTexts, type Arguments } from '../core/arguments.ts';
import { Failure } from '../core/errors.ts';
import { tryJson } from '../core/json-values.ts';
import { isJsonObject } from '../core/json.ts';

/**
 * `--input` with each `--PARAM VALUE` laid over it. Values stay text: the pipeline gives each the type that
 * its schema asks for, as it does for a model's arguments. A repeated flag makes a list.
 */
export async function runArguments(input: string | undefined, words: string[]): Promise<Arguments> {
  const text = await readInput(input ?? '{}');
  if (words.length === 0) return { source: 'text', text };
  if (!isJsonObject(tryJson(text)))
    throw new Failure('INVALID_PARAMS', 'Beside --PARAM VALUE, --input must be a valid JSON object.');
  const members = memberTexts(text);
  for (const [name, values] of parameters(words.filter((word) => word !== '--')))
    members.set(name, JSON.stringify(values.length > 1 ? values : values[0]));
  const pairs = [...members].map(([name, value]) => `${JSON.stringify(String(name))}:${value}`);
  return { source: 'text', text: `{${pairs.join(',')}}` };
}

/** The text itself, a file's for `@FILE`, or standard input's for `-`. */
export async function readInput(input: string): Promise<string> {
  if (input === '-') return readText(process.stdin);
  return input.startsWith('@') ? new TextDecoder().decode(await readFile(input.slice(1))) : input;
}

function parameters(words: string[]): Map<string, string[]> {
  const found = new Map<string, string[]>();
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, name, inline] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    if (name === undefined) throw new Failure('INVALID_PARAMS', `Expected --PARAM VALUE, got "${word}".`);
    const value = inline ?? (words[0]?.startsWith('--') ? undefined : words.shift()) ?? 'true';
    found.set(name, [...(found.get(name) ?? []), value]);
  }
  return found;
}
