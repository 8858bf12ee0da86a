import { hash } from 'node:crypto';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { access, copyFile, readdir } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import type { Import } from 'es-module-lexer';
import type { TransformOptions } from 'esbuild';
import { Failure } from '../../core/errors.ts';
import { builtFile, packageVersion } from '../../core/files.ts';
import { createYielder } from '../../core/time-slice.ts';
import { transformCode } from '../../skill/esbuild.ts';
import { resolveImport } from '../../skill/imports.ts';
import type { Skill } from '../../skill/skill.ts';
import type { RunFolder } from '../folders.ts';

/** Raise it when the compiled output changes, so that cached builds are not reused. */
const BUILD_FORMAT = 2;
const TYPESCRIPT = /(?<!\.d)\.([cm]?)ts$/;
const JAVASCRIPT = /\.[cm]?js$/;
const VENDORED = /(^|\/)node_modules\//;

/** A compiled copy of a skill's snapshot, which Node can run without a loader wherever the data folder is. */
export interface Modules {
  /** Contains everything that a worker needs to read. */
  folder: string;
  codeDir: string;
  /** Maps each of the skill's files to its compiled path, relative to `codeDir`. */
  outputs: ReadonlyMap<string, string>;
}

interface ModulesSource {
  skill: Skill;
  snapshot: string;
  nodeModules: string | undefined;
}

/**
 * Builds the copy on first use. It stays cached in `cacheDir` for as long as the snapshot exists. A call is waiting,
 * so small file operations are synchronous: each takes less time than its round trip to the thread pool.
 */
export async function buildModules(
  source: ModulesSource,
  cacheDir: string,
  run: RunFolder,
): Promise<Modules> {
  const variant = hash(
    'sha256',
    `${packageVersion} ${BUILD_FORMAT} ${source.snapshot} ${source.nodeModules}`,
  );
  const folder = join(cacheDir, `${source.skill.digest}-${variant.slice(0, 8)}`);
  const outputs = outputNames(source.skill.source.files);
  if (!existsSync(folder)) {
    const staging = run.newPath('modules');
    try {
      mkdirSync(cacheDir, { recursive: true });
      await writeSkill(source, outputs, join(staging, 'skill'));
      writePackageRoot(source, staging);
      renameSync(staging, folder);
    } catch (error) {
      void run.remove(staging);
      // Another pool or process may have built the same folder first.
      if (!existsSync(folder)) throw error;
    }
  }
  return { folder, codeDir: join(folder, 'skill'), outputs };
}

/** Removes cached builds whose snapshot no longer exists. */
export async function removeStaleModules(cacheDir: string, run: RunFolder): Promise<void> {
  for (const name of await readdir(cacheDir).catch(() => []))
    await access(join(cacheDir, name, 'snapshot')).catch(() => run.remove(join(cacheDir, name)));
}

function outputNames(files: readonly string[]): Map<string, string> {
  const taken = new Set(files);
  return new Map(
    files.map((file) => {
      if (!TYPESCRIPT.test(file) || VENDORED.test(file)) return [file, file];
      const plain = file.replace(TYPESCRIPT, '.$1js');
      return [file, taken.has(plain) ? file.replace(TYPESCRIPT, '$&.$1js') : plain];
    }),
  );
}

async function writeSkill(
  { skill, snapshot }: ModulesSource,
  outputs: ReadonlyMap<string, string>,
  codeDir: string,
): Promise<void> {
  const { entry } = skill.implementation;
  const needed = new Set(entry ? [entry.path, skill.validator?.path] : []);
  const broken = new Map<string, Failure>();
  /** Returns `undefined` for a file that runs as it is. */
  const compile = async (file: string, output: string): Promise<string | undefined> => {
    const read = (): string => readFileSync(join(snapshot, file), 'utf8');
    if (VENDORED.test(file)) return undefined;
    if (/(^|\/)package\.json$/.test(file)) return withoutType(read());
    if (!JAVASCRIPT.test(output)) return undefined;
    const source = read();
    const code = output === file ? source : await transformTypeScript(file, source);
    if (code instanceof Failure) {
      broken.set(file, code);
      return `throw new SyntaxError(${JSON.stringify(code.message)});`;
    }
    const resolved = await resolveImports(skill, file, code, outputs);
    if (entry) resolved.imported.forEach((path) => needed.add(path));
    return output !== file || resolved.code !== source ? resolved.code : undefined;
  };
  const yieldIfDue = createYielder();
  for (const [file, output] of outputs) {
    mkdirSync(dirname(join(codeDir, file)), { recursive: true });
    const compiled = await compile(file, output);
    if (compiled !== undefined) writeFileSync(join(codeDir, output), compiled);
    if (compiled === undefined || output !== file) await copyFile(join(snapshot, file), join(codeDir, file));
    await yieldIfDue();
  }
  // Report the syntax error here. Node would only say that the file is missing an export.
  for (const [file, failure] of broken) if (needed.has(file)) throw failure;
}

/** Without `type`, Node detects ESM or CommonJS from each file's syntax. */
function withoutType(packageJson: string): string {
  try {
    return JSON.stringify({ ...JSON.parse(packageJson.trim()), type: undefined });
  } catch {
    return packageJson;
  }
}

/**
 * Writes the `skillhost` package and an empty package.json above the skill's code, so that Node's lookup does
 * not reach a package.json above the data folder.
 */
function writePackageRoot({ snapshot, nodeModules }: ModulesSource, folder: string): void {
  const api = join(folder, 'node_modules/skillhost');
  mkdirSync(api, { recursive: true });
  copyFileSync(builtFile('guest/node/api.js'), join(api, 'index.js'));
  writeFileSync(join(api, 'package.json'), '{"name":"skillhost","type":"module","exports":"./index.js"}');
  writeFileSync(join(folder, 'package.json'), '{}');
  symlinkSync(snapshot, join(folder, 'snapshot'));
  const installed = join(folder, 'skill/node_modules');
  if (nodeModules && !existsSync(installed)) symlinkSync(nodeModules, installed);
}

/** Replaces `import.meta.main`. Node 20 lacks it, so a script guarded by it would silently do nothing. */
const IS_MAIN = 'Object.is(import.meta.filename, process.argv[1])';

interface ModuleInfo {
  isEsm: boolean;
  imports: readonly Import[];
}

async function scanModule(code: string): Promise<ModuleInfo> {
  const { init, parse } = await import('es-module-lexer');
  await init();
  try {
    const [imports, , , isEsm] = parse(code);
    return { imports, isEsm };
  } catch {
    // Node reports the syntax error if the file is ever loaded.
    return { imports: [], isEsm: false };
  }
}

/** Points relative imports at the compiled files. `outputs` maps each of the skill's files to its compiled path. */
async function resolveImports(
  skill: Skill,
  file: string,
  code: string,
  outputs: ReadonlyMap<string, string>,
): Promise<{ code: string; imported: string[] }> {
  const imported: string[] = [];
  for (const found of (await scanModule(code)).imports.toReversed()) {
    if (found.type === 'import-meta' && /^\.main\b/.test(code.slice(found.end, found.end + 6)))
      code = code.slice(0, found.start) + IS_MAIN + code.slice(found.end + '.main'.length);
    if (!found.specifier || !/^\.\.?(\/|$)/.test(found.specifier)) continue;
    const target = resolveImport(skill.source, file, found.specifier);
    if (target === undefined) continue;
    imported.push(target);
    const path = posix.relative(posix.dirname(file), outputs.get(target)!);
    let replacement = JSON.stringify(`./${path.split('/').map(encodeURIComponent).join('/')}`);
    const isDynamic = found.type === 'dynamic';
    if (target.endsWith('.json') && found.attributesStart === -1)
      replacement += isDynamic ? ', { with: { type: "json" } }' : ' with { type: "json" }';
    // For a static import, the specifier's range excludes the quotes.
    const quote = isDynamic ? 0 : 1;
    code = code.slice(0, found.start - quote) + replacement + code.slice(found.end + quote);
  }
  return { code, imported };
}

/** TypeScript written for CommonJS often mixes `import` statements with these globals. */
const COMMONJS_GLOBALS: TransformOptions = {
  define: { __dirname: 'import.meta.dirname', __filename: 'import.meta.filename', require: '__skillRequire' },
  banner: 'const __skillRequire = process.getBuiltinModule("module").createRequire(import.meta.url);',
};

/** Returns the compiled JavaScript, or the syntax error. */
async function transformTypeScript(file: string, source: string): Promise<string | Failure> {
  const format = file.endsWith('.cts') ? 'cjs' : undefined;
  const options: TransformOptions = {
    loader: 'ts',
    target: 'node20',
    sourcefile: posix.basename(file),
    sourcemap: 'inline',
    format,
  };
  let code = await transformCode(source, options);
  if (
    typeof code === 'string' &&
    /\b(__dirname|__filename|require)\b/.test(code) &&
    (await scanModule(code)).isEsm
  )
    code = await transformCode(source, { ...options, ...COMMONJS_GLOBALS });
  return typeof code === 'string'
    ? code
    : new Failure('EXEC_FAILED', `${file}:${code.line ?? 1}: ${code.message}`);
}
