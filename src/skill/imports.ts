/** Finds which of a skill's files a module imports, without running it. */
import { posix } from 'node:path';
import { toIncludedPath } from './include.ts';
import type { SkillSource } from './skill.ts';

type Layout = Pick<SkillSource, 'includes'> & { files: { includes(path: string): boolean } };

/** The files that `code`, the text of `file`, names in its imports. Computed imports are not found. */
export function importedFiles(layout: Layout, file: string, code: string): string[] {
  if (file.endsWith('.py')) return pythonImports(file, code).filter((path) => layout.files.includes(path));
  const specifiers = code.matchAll(
    /\b(?:from|import|require)[ \t]*(?:\(\s*)?["'`](\.\.?(?:\/[^"'`\n]*)?)["'`]/g,
  );
  return [...specifiers].flatMap(([, specifier = '']) => resolveImport(layout, file, specifier) ?? []);
}

const IMPORT_SUFFIXES = ['', '.ts', '.js', '.mts', '.mjs', '.json', '/index.ts', '/index.js', '/index.mjs'];

/** Resolves a relative import as a bundler would: `./util`, `./util.js` and `./util.ts` all find `util.ts`. */
export function resolveImport(layout: Layout, importer: string, specifier: string): string | undefined {
  const path = toIncludedPath(layout, posix.join(posix.dirname(importer), specifier));
  const candidates = [
    ...IMPORT_SUFFIXES.map((suffix) => path + suffix),
    path.replace(/\.([cm]?)js$/, '.$1ts'),
  ];
  return candidates.map((each) => posix.normalize(each)).find((each) => layout.files.includes(each));
}

const PYTHON_IMPORT = /^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^()]*\)|.*)/gm;

/** Every file that the statements could load. `from a import b` loads `a`, and `a/b.py` if there is one. */
function pythonImports(file: string, code: string): string[] {
  return [...code.matchAll(PYTHON_IMPORT)].flatMap(([, dots = '', parent = '', names = '']) => {
    const start = dots ? posix.join(file, '../'.repeat(dots.length)) : '.';
    return names
      .replace(/#.*/g, '')
      .split(',')
      .flatMap((name) => {
        const parts = `${parent}.${/[\w.]+/.exec(name)?.[0] ?? ''}`.split('.', 32).filter(Boolean);
        return parts.map((_part, index) => posix.join(start, ...parts.slice(0, index + 1)));
      })
      .flatMap((module) => [`${module}.py`, `${module}/__init__.py`]);
  });
}
