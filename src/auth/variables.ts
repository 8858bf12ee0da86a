import { readFileSync, statSync } from 'node:fs';
import { messageOf } from '../core/errors.ts';
import { KB } from '../core/units.ts';

const SECRET_FILE_BYTES = 64 * KB;

const SUFFIX = '_FILE';

/**
 * Returns a copy of `env` in which each `NAME_FILE` supplies `NAME`, unless that is set. Throws if a file is bad and
 * the variable is the service's own or is in `required`. Others are skipped: `LOG_FILE` may mean something else.
 *
 * The values are not enumerable, so code that passes on a whole environment leaves them out.
 */
export function withFileVariables(
  env: NodeJS.ProcessEnv,
  required: readonly string[] = [],
): NodeJS.ProcessEnv {
  const result = { ...env };
  for (const [name, file] of variableFiles(env)) {
    try {
      if (!result[name]) defineVariable(result, name, readSecretFile(file));
      else if (isServiceVariable(name)) throw new Error(`${name} is set too; use only one of them`);
    } catch (error) {
      if (isServiceVariable(name) || required.includes(name))
        throw new Error(`${name}${SUFFIX} cannot be used: ${messageOf(error)}`, { cause: error });
    }
  }
  return result;
}

/** Copies the values that come from files into `env`, which the whole service shares. Returns the changed names. */
export function updateFileVariables(env: NodeJS.ProcessEnv, next: NodeJS.ProcessEnv): string[] {
  const changed = variableFiles(env)
    .map(([name]) => name)
    .filter((name) => env[name] !== next[name]);
  for (const name of changed) defineVariable(env, name, next[name]);
  return changed;
}

/** Each variable that has a `NAME_FILE`, with the path. */
export function variableFiles(env: NodeJS.ProcessEnv): [name: string, file: string][] {
  return Object.entries(env).flatMap(([key, file]): [string, string][] =>
    key.endsWith(SUFFIX) && file ? [[key.slice(0, -SUFFIX.length), file]] : [],
  );
}

export function isServiceVariable(name: string): boolean {
  return /^SKILLHOST_/i.test(name);
}

function defineVariable(env: NodeJS.ProcessEnv, name: string, value: string | undefined): void {
  Object.defineProperty(env, name, { value, enumerable: false, configurable: true, writable: true });
}

function readSecretFile(file: string): string {
  // Reading a pipe or a device could block forever.
  const stats = statSync(file);
  if (!stats.isFile() || stats.size > SECRET_FILE_BYTES)
    throw new Error(`${file} must be a regular file of at most ${SECRET_FILE_BYTES / KB} KB`);
  // This also removes a byte order mark.
  const value = readFileSync(file, 'utf8').trim();
  // An empty file is usually half written, and an empty API key would turn authentication off.
  if (!value) throw new Error(`${file} is empty`);
  if (value.includes('\0')) throw new Error(`${file} is not UTF-8 text`);
  return value;
}
