/** Collects a program's own files, and declares the packages that they import. */
import { existsSync, readFileSync, statSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { Failure } from '../core/errors.ts';
import { isWithin } from '../core/files.ts';
import { isJsonObject, type JsonObject, stringifyJson, tryParseJson } from '../core/json.ts';
import { objectOf } from '../schema/keywords.ts';
import { decodeText } from '../skill/document.ts';
import { transformCode } from '../skill/esbuild.ts';
import { importedFiles } from '../skill/imports.ts';

export type Files = Record<string, string | Buffer>;

export interface Sources {
  /** The path of the program's file in `code`. */
  entry: string;
  /** That file and all that it imports, relative to the innermost folder that contains them all. */
  code: Files;
  /** A `package.json` or a `requirements.txt`, if the code needs packages. */
  declarations: Files;
}

export const SOURCE_FILE = /\.(?:py|[cm]?[jt]s)$/;

/** Only imported files and `extraFiles` are copied, because the folder may hold credentials or unrelated data. */
export async function collectSources(file: string, extraFiles: readonly string[] = []): Promise<Sources> {
  const missing = [file, ...extraFiles].find((path) => !isFile(path));
  if (missing !== undefined) throw new Failure('INVALID_PARAMS', `There is no file ${missing}.`);
  const isPython = file.endsWith('.py');
  const entry = resolve(file);
  const folder = dirname(entry);
  // The modules of a Python package name each other from the folder above it.
  const packageFiles: string[] = [];
  let top = folder;
  for (; isPython && isFile(join(top, '__init__.py')) && top !== dirname(top); top = dirname(top))
    packageFiles.push(join(top, '__init__.py'));
  const contents = new Map(
    [entry, ...packageFiles, ...extraFiles].map((path) => [resolve(path), readFileSync(path)]),
  );
  for (const [path, content] of contents)
    for (const base of SOURCE_FILE.test(path) ? new Set([folder, top]) : []) {
      const layout = { files: { includes: (each: string) => isFile(join(base, each)) }, includes: [] };
      for (const imported of importedFiles(layout, relative(base, path), content.toString()))
        contents.set(join(base, imported), readFileSync(join(base, imported)));
    }
  const root = ancestorsOf(top).find((each) => [...contents.keys()].every((path) => isWithin(path, each)))!;
  return {
    entry: relative(root, entry),
    code: Object.fromEntries([...contents].map(([path, content]) => [relative(root, path), content])),
    declarations: isPython ? await pythonDeclarations(folder, top) : await nodeDeclarations(contents),
  };
}

export function packageJson(dependencies: JsonObject): string {
  return `${stringifyJson({ private: true, dependencies }, 2)}\n`;
}

export function readJsonObject(file: string): JsonObject {
  return objectOf(isFile(file) ? tryParseJson(readFileSync(file, 'utf8').trim()) : undefined);
}

export function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}

/** `folder` and each folder above it. */
function ancestorsOf(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...ancestorsOf(dirname(folder))];
}

/** A module's name does not say which distribution provides it, so the project's own list is used. */
async function pythonDeclarations(folder: string, top: string): Promise<Files> {
  const file = [folder, basename(top) === 'src' ? dirname(top) : top]
    .flatMap((each) => [join(each, 'requirements.txt'), join(each, 'pyproject.toml')])
    .find(isFile);
  if (!file) return {};
  if (file.endsWith('.txt')) return { 'requirements.txt': readFileSync(file) };
  const { parse } = await import('smol-toml');
  const { project } = parse(decodeText(readFileSync(file))) as { project?: { dependencies?: string[] } };
  return project?.dependencies?.length ? { 'requirements.txt': `${project.dependencies.join('\n')}\n` } : {};
}

const PACKAGE_NAME = /^(?:@[\w.-]+\/)?\w[\w.-]*(?=\/|$)/;

async function nodeDeclarations(contents: ReadonlyMap<string, Buffer>): Promise<Files> {
  const { init, parse } = await import('es-module-lexer');
  await init();
  const dependencies = new Map<string, string>();
  for (const [path, content] of contents) {
    if (!SOURCE_FILE.test(path)) continue;
    // Compiling removes the comments, and the imports that only name types.
    const code = await transformCode(content.toString(), { loader: path.endsWith('ts') ? 'ts' : 'js' });
    if (typeof code !== 'string')
      throw new Failure('INVALID_PARAMS', `${path}:${code.line ?? 1}: ${code.message}`);
    const required = [...code.matchAll(/\brequire\("([^"]+)"\)/g)].map(([, specifier]) => specifier);
    for (const specifier of [...parse(code)[0].map((each) => each.specifier), ...required]) {
      const name = PACKAGE_NAME.exec(specifier ?? '')?.[0];
      if (name && name !== 'skillhost' && !isBuiltin(specifier!))
        dependencies.set(name, versionOf(name, dirname(path)));
    }
  }
  return dependencies.size > 0
    ? { 'package.json': packageJson(Object.fromEntries([...dependencies].sort())) }
    : {};
}

/** The version that is installed for the code, or else the range that its project declares. */
function versionOf(name: string, folder: string): string {
  for (const parent of ancestorsOf(folder)) {
    const { dependencies, devDependencies } = readJsonObject(join(parent, 'package.json'));
    const declared = [dependencies, devDependencies].filter(isJsonObject).find((each) => name in each)?.[
      name
    ];
    if (typeof declared === 'string' && declared.startsWith('file:'))
      return `file:${resolve(parent, declared.slice(5))}`;
    const { version = declared } = readJsonObject(join(parent, 'node_modules', name, 'package.json'));
    if (typeof version === 'string') return version;
  }
  return '*';
}
