/** Finds code that could not be loaded. It is parsed, never run. */
import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { transformCode, type CodeError } from './esbuild.ts';
import { importedFiles } from './imports.ts';
import { SKILL_LIMITS } from './limits.ts';
import type { Skill } from './skill.ts';

export interface FileError extends CodeError {
  /** Relative to the skill. */
  path: string;
  /** The file is one of an Agent Skill's, which need not be code that ever runs: it may be a template. */
  isOptional: boolean;
}

interface Module {
  skill: Skill;
  path: string;
  isOptional: boolean;
  /** The absolute path in the snapshot. */
  file: string;
  /** The function that it must define. */
  defines?: string;
}

/** Checks handlers, validators, the modules that they import, and scripts. All skills share one Python process. */
export async function findCodeErrors(
  skills: readonly Skill[],
  env: NodeJS.ProcessEnv,
): Promise<Map<Skill, FileError[]>> {
  const errors = new Map<Skill, FileError[]>();
  const add = ({ skill, path, isOptional }: Module, error: CodeError | null | undefined): void => {
    if (error) errors.set(skill, [...(errors.get(skill) ?? []), { ...error, path, isOptional }]);
  };
  const pythonModules: Module[] = [];
  for (const skill of skills)
    for await (const { code, ...module } of modulesOf(skill)) {
      if (module.path.endsWith('.py')) pythonModules.push(module);
      else add(module, await checkNodeModule(module, code));
    }
  const pythonErrors = await checkPythonModules(pythonModules, env);
  for (const [index, module] of pythonModules.entries()) add(module, pythonErrors[index]);
  return errors;
}

const SOURCE_FILE = /\.(?:py|[cm]?[jt]s)$/;

async function* modulesOf(skill: Skill): AsyncGenerator<Module & { code: string }> {
  const { implementation, validator, kind, source } = skill;
  const queue = new Map<string, string | undefined>();
  if (implementation.entry) queue.set(implementation.entry.path, 'run');
  if (validator) queue.set(validator.path, 'validate');
  const read = async (path: string, isOptional: boolean): Promise<Module & { code: string }> => {
    const file = join(await source.snapshot(), path);
    return { skill, path, isOptional, file, defines: queue.get(path), code: await readFile(file, 'utf8') };
  };
  for (const path of queue.keys()) {
    const module = await read(path, false);
    yield module;
    for (const next of importedFiles(source, path, module.code))
      if (!queue.has(next) && (SOURCE_FILE.test(next) || next.endsWith('.json'))) queue.set(next, undefined);
  }
  if (kind.runsScripts)
    for (const path of source.files)
      if (SOURCE_FILE.test(path) && !queue.has(path)) yield await read(path, true);
}

async function checkNodeModule({ path, defines }: Module, source: string): Promise<CodeError | undefined> {
  const loader = path.endsWith('.json') ? 'json' : path.endsWith('ts') ? 'ts' : 'js';
  const parsed = await transformCode(source, { loader, sourcefile: path });
  if (typeof parsed !== 'string')
    return { ...parsed, message: `The file has a syntax error: ${parsed.message}` };
  if (!defines) return undefined;
  // esbuild moves a module's exports into one final list, and turns CommonJS exports into the default export.
  const code = await transformCode(parsed, { format: 'esm' });
  // Only valid as CommonJS, whose exports cannot be known without running it.
  if (typeof code !== 'string') return undefined;
  const exported = /^export \{[^}]*\}/m.exec(code)?.[0] ?? '';
  const mayExportName =
    /^export (?:\*|default)|\bdefault\b,?\n/m.test(code) || new RegExp(`\\b${defines}\\b`).test(exported);
  return mayExportName ? undefined : { message: `The file does not export a function named ${defines}.` };
}

const PYTHON_CHECK = `
import json, symtable, sys
from importlib.util import decode_source

def check(path, name):
    with open(path, "rb") as file:
        source = file.read()
    try:
        compile(source, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return {"line": getattr(error, "lineno", None) or 1, "message": f"The file has a syntax error: {getattr(error, 'msg', error)}"}
    if not name:
        return None
    text = decode_source(source)
    names = symtable.symtable(text, path, "exec").get_identifiers()
    found = name in names or name == "validate" and any(each.startswith("validate_") for each in names)
    if not found and "import *" not in text:
        return {"message": f"The file does not define a function named {name}."}

print(json.dumps([check(*module) for module in json.loads(sys.stdin.buffer.read())]))`;

async function checkPythonModules(
  modules: readonly Module[],
  env: NodeJS.ProcessEnv,
): Promise<(CodeError | null)[]> {
  if (modules.length === 0) return [];
  const run = promisify(execFile)(
    env.SKILLHOST_PYTHON ?? 'python3',
    ['-I', '-W', 'ignore', '-c', PYTHON_CHECK],
    {
      env,
      timeout: SKILL_LIMITS.parseTimeoutMs,
    },
  );
  run.child.stdin
    ?.on('error', () => {})
    .end(JSON.stringify(modules.map(({ file, defines }) => [file, defines])));
  try {
    return JSON.parse((await run).stdout) as (CodeError | null)[];
  } catch {
    // A missing Python is not a problem of the skill. `skillhost doctor` reports it.
    return [];
  }
}
