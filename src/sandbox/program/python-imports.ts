import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';

/** A module, followed by the names taken from it. */
export type PythonImport = string[];

const MAX_IMPORTS = 64;
const MAX_FILES = 32;

/** Strings and comments, and line continuations. */
const NOT_CODE = /("""|''')(?:\\.|[^\\])*?\1|(["'])(?:\\.|[^\\\n])*?\2|#[^\n]*|\\\r?\n/gs;
/** Statements that cannot change what a later import does: no call, and no assignment to another module's state. */
const INERT =
  /^(?:(?:async )?def |class |@|[rbu]?""$|(?:except|else|finally)\b|if (?:\w+\.)?TYPE_CHECKING:|\w+ *(?::[^=(]+)?=[^(]*$)/;

/**
 * The imports from outside the skill that a Python file runs before any other code, in order. Only these can be done
 * ahead: a statement such as `os.environ["X"] = "1"` may change what the imports after it do.
 *
 * `folders` are the folders of the skill that are on `sys.path`, and `files` are all its files.
 */
export async function leadingImports(
  root: string,
  files: readonly string[],
  entry: string,
  folders: readonly string[],
): Promise<PythonImport[]> {
  const found = new Map<string, PythonImport>();
  const visited = new Set<string>();

  /** Returns whether the file consists only of imports and inert statements. */
  const scan = async (file: string): Promise<boolean> => {
    if (visited.has(file)) return true;
    if (visited.add(file).size > MAX_FILES) return false;
    for (const statement of topLevelStatements(await readFile(posix.join(root, file), 'utf8'))) {
      const imports = parseImport(statement);
      if (!imports && !INERT.test(statement)) return false;
      for (const imported of imports ?? []) {
        const own = ownFiles(imported, posix.dirname(file), folders, files);
        if (!own) found.set(imported.join(' '), imported);
        for (const path of own ?? []) if (!(await scan(path))) return false;
      }
    }
    return true;
  };
  await scan(entry);
  return [...found.values()].slice(0, MAX_IMPORTS);
}

/** Includes the body of a top-level `try`, which is how optional packages are imported. Other blocks are skipped. */
function* topLevelStatements(source: string): Generator<string> {
  const code = source
    .replace(NOT_CODE, (text) => (/^["']/.test(text) ? '""' : ' '))
    .replace(/\([^()]*\)|\[[^[\]]*\]|\{[^{}]*\}/g, (group) => group.replace(/\s+/g, ' '));
  let isInTry = false;
  for (const line of code.replace(/^\uFEFF/, '').split('\n')) {
    const statement = line.trim();
    if (statement === '') continue;
    const isIndented = /^\s/.test(line);
    if (!isIndented) isInTry = statement === 'try:';
    if (isIndented === isInTry) yield statement;
  }
}

function parseImport(statement: string): PythonImport[] | undefined {
  const names = (list: string): string[] => list.split(',').flatMap((item) => /[\w.]+/.exec(item) ?? []);
  const [, modules] = /^import +([\w., ]+)$/.exec(statement) ?? [];
  if (modules) return names(modules).map((name) => [name]);
  const [, module, taken] = /^from +([\w.]+) +import\b([\w,*() ]+)$/.exec(statement) ?? [];
  return module ? [[module, ...names(taken!)]] : undefined;
}

/** The files of the skill that an import runs, or undefined if the module is not the skill's. */
function ownFiles(
  [module = '', ...names]: PythonImport,
  importingFolder: string,
  folders: readonly string[],
  files: readonly string[],
): string[] | undefined {
  const dots = /^\.*/.exec(module)![0].length;
  const parts = module.slice(dots).split('.').filter(Boolean);
  const hasModule = (folder: string): boolean => {
    const path = posix.join(folder, parts[0]!);
    return files.some(
      (file) => file === `${path}.py` || (file.startsWith(`${path}/`) && file.endsWith('.py')),
    );
  };
  const folder = dots > 0 ? posix.join(importingFolder, '../'.repeat(dots - 1)) : folders.find(hasModule);
  if (folder === undefined) return undefined;
  const packages = parts.map((_, index) => posix.join(folder, ...parts.slice(0, index + 1)));
  return [...packages, ...names.map((name) => posix.join(folder, ...parts, name))]
    .flatMap((path) => [`${path}/__init__.py`, `${path}.py`])
    .filter((path) => files.includes(path));
}
