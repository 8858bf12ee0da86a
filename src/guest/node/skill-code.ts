import { basename } from 'node:path';
import { pathToFileURL } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import type { Context } from '../../../types/index.d.ts';
import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import type { Role } from '../protocol.ts';
import { describeThrown } from './thrown.ts';

export interface SkillCode {
  run(input: Json, ctx: Context): unknown;
  summarize?: (output: unknown) => unknown;
}

type Callable = (...values: unknown[]) => unknown;

export async function loadCode(role: Role, file: string): Promise<SkillCode> {
  const module = (await import(pathToFileURL(file).href)) as Record<string, unknown>;
  const name = role === 'handler' ? 'run' : 'validate';
  const main = exported(module, name) ?? exported(module, 'default');
  if (!main) throw new Error(`${basename(file, '.js')} must export a function named ${name}.`);
  if (role === 'handler') return { run: main, summarize: exported(module, 'summarize') };
  return { run: (pair) => validate(main, pair as JsonObject) };
}

/** CommonJS exports arrive under `default`. */
function exported(module: Record<string, unknown>, name: string): Callable | undefined {
  const owner = [module, module.default as typeof module | undefined].find(
    (candidate) => typeof candidate?.[name] === 'function',
  );
  return owner && (owner[name] as Callable).bind(owner);
}

async function validate(check: Callable, { output, input }: JsonObject): Promise<unknown> {
  try {
    const found = await check(output, input);
    // One that throws on a fault often hands back the output, or a schema library's copy of it.
    return isJsonObject(output) && isDeepStrictEqual(found, output) ? [] : found;
  } catch (thrown) {
    return [describeThrown(thrown).message];
  }
}
