import { existsSync, readFileSync } from 'node:fs';
import { basename, delimiter, dirname, extname, join } from 'node:path';
import type { ScriptConfig } from '../../protocol.ts';
import { SkillError } from '../skill-error.ts';

const BY_EXTENSION: Record<string, string> = { '.sh': 'bash', '.bash': 'bash', '.rb': 'ruby', '.pl': 'perl' };
const NODE_FILE = /\.[cm]?[jt]s$/;
const NODE_PROGRAM = /^(?:node(?:js)?|npx|tsx|ts-node|bun|deno)$/;
const PYTHON_PROGRAM = /^(?:python[\d.]*|uv|pipx)$/;
const SHELL_PROGRAM = /^(?:ba|da|z)?sh$/;
/** As `python -m`, but with the script's folder on the path, where -m would put the caller's files. */
const RUN_AS_MODULE =
  'import sys; sys.path[0] = sys.argv.pop(1); import runpy; runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)';

/** The program and first arguments that run a script: by its extension, else by its `#!` line. No run bit is needed. */
export function commandFor(script: string, config: ScriptConfig): string[] {
  const file = join(config.root, script);
  if (NODE_FILE.test(script)) return [process.execPath, config.modules[script] ?? file];
  const saved = readFileSync(file, 'utf8');
  if (saved.startsWith('\x7fELF')) return [file];
  const source = saved.replace(/^\uFEFF/, '');
  const [program = BY_EXTENSION[extname(script)], ...options] = shebangOf(source);
  if (script.endsWith('.py') || PYTHON_PROGRAM.test(program ?? ''))
    return pythonCommand(script, source, config);
  if (!program)
    throw new SkillError(
      `${script} is not a script: it has no #! line, nor an extension such as .py, .js, .ts or .sh.`,
      'INVALID_PARAMS',
    );
  if (NODE_PROGRAM.test(program)) return [process.execPath, config.modules[script] ?? file];

  const executable = findProgram(program) ?? (program === 'bash' ? findProgram('sh') : undefined);
  if (!executable) throw new SkillError(`${script} needs ${program}, which is not installed.`, 'UNAVAILABLE');
  // A shell chokes on a file that Windows saved, so it gets the clean text. The arguments still follow as they are.
  const isFromWindows = SHELL_PROGRAM.test(program) && (source !== saved || /^[^\n]*\r\n/.test(source));
  return [executable, ...options, ...(isFromWindows ? ['-c', source.replaceAll('\r\n', '\n')] : []), file];
}

/** The program's name and its options. Where the author's machine kept the program is of no use here. */
function shebangOf(source: string): string[] {
  const words = /^#!\s*(\S.*)/.exec(source)?.[1]?.trim().split(/\s+/) ?? [];
  const start = words.findIndex((word) => basename(word) !== 'env' && !/^-|=/.test(word));
  return start === -1 ? [] : [basename(words[start] ?? ''), ...words.slice(start + 1)];
}

function pythonCommand(script: string, source: string, { root, python }: ScriptConfig): string[] {
  if (!python) throw new SkillError(`${script} needs Python 3, which is not installed.`, 'UNAVAILABLE');
  const file = join(root, script);
  const isModule = /^from \./m.test(source) && /^[^.]+\/[^.]+\.py$/.test(script);
  return isModule
    ? [python, '-c', RUN_AS_MODULE, dirname(file), script.slice(0, -3).replaceAll('/', '.')]
    : [python, file];
}

function findProgram(name: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);
}
