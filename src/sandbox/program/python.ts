import { readFile } from 'node:fs/promises';
import { delimiter, join, posix } from 'node:path';
import { builtFile } from '../../core/files.ts';
import { shebangOf } from '../../guest/shebang.ts';
import type { Skill } from '../../skill/skill.ts';
import type { Runtime } from '../dependencies/runtimes.ts';
import type { TemplateOptions } from '../launch.ts';
import { leadingImports, type PythonImport } from './python-imports.ts';

const PYTHON_PROGRAM = /^(?:python[\d.]*|uv|pipx)$/;
/** The interpreter or the C library reads these when it starts, which for a fork is too late. */
const STARTUP_VARIABLE = /^(?:PYTHON|LD_|LC_|LANG|TZ|MALLOC_|GLIBC_|OPENSSL_)/;
/** A fork can read its own folder in /proc only if its template can read all of /proc, and a skill's cannot. */
const READS_PROC = /\/proc\b|\/dev\/fd\b|psutil/;

/** `roots` are added to `sys.path`. */
export function pythonEnv(python: Runtime, roots: string[], confined: boolean): Record<string, string> {
  const own = startupEnv(confined);
  const path = [own.PYTHONPATH, ...roots, python.env.PYTHONPATH].filter(Boolean);
  return { ...python.env, ...own, PYTHONPATH: path.join(delimiter) };
}

/** The template that all skills share. Undefined if one of the `granted` variables rules it out. */
export function baseTemplate(confined: boolean, granted: object = {}): TemplateOptions | undefined {
  return Object.keys(granted).some((name) => STARTUP_VARIABLE.test(name))
    ? undefined
    : { env: startupEnv(confined) };
}

export async function isPythonScript(snapshot: string, script: string): Promise<boolean> {
  if (/\.(?:py|[cm]?[jt]s)$/.test(script)) return script.endsWith('.py');
  return PYTHON_PROGRAM.test(shebangOf(await readFile(join(snapshot, script), 'utf8'))[0] ?? '');
}

/** What a template of the skill's own may import for a handler or a validator. */
export async function handlerImports(
  { source }: Skill,
  snapshot: string,
  entry: string,
): Promise<PythonImport[]> {
  const imports = await leadingImports(snapshot, source.files, entry, ['.']);
  if (imports.length === 0) return imports;
  for (const file of source.files.filter((path) => path.endsWith('.py')))
    if (READS_PROC.test(await readFile(join(snapshot, file), 'latin1'))) return [];
  return imports;
}

export function scriptImports({ source }: Skill, snapshot: string, script: string): Promise<PythonImport[]> {
  return leadingImports(snapshot, source.files, script, [posix.dirname(script), '.']);
}

function startupEnv(confined: boolean): Record<string, string> {
  return {
    LANG: 'C.UTF-8',
    PYTHONPATH: builtFile('guest/python/shims'),
    ...(!confined && { SKILLHOST_UNCONFINED: '1' }),
    PYTHONUTF8: '1',
    PYTHONDONTWRITEBYTECODE: '1',
    // HOME is the worker's writable folder, where one call could leave code that a later process imports.
    PYTHONNOUSERSITE: '1',
  };
}
