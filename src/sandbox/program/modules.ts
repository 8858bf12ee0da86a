import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { access, copyFile, mkdir, readdir, readFile, rename, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { builtFile, packageVersion } from '../../core/package-files.ts';
import type { Skill } from '../../skill/definition.ts';
import type { RunFolder } from '../folders/run-folder.ts';

const TYPESCRIPT = /(?<!\.d)\.([cm]?)ts$/;
const JAVASCRIPT = /\.[cm]?js$/;
const VENDORED = /(^|\/)node_modules\//;

/** A copy of a snapshot that Node can run with no loader, wherever the data folder lies. */
export interface Modules {
  /** All that a worker needs to read. */
  folder: string;
  codeDir: string;
  /** Where each of the skill's files is, relative to `codeDir`. */
  outputs: ReadonlyMap<string, string>;
}

export interface ModulesSource {
  skill: Skill;
  snapshot: string;
  nodeModules: string | undefined;
}

/** Builds it on first use, and keeps it under `cacheDir` for as long as the snapshot lasts. */
export async function modulesFor(source: ModulesSource, cacheDir: string, run: RunFolder): Promise<Modules> {
  const variant = hash('sha256', `${packageVersion} ${source.snapshot} ${source.nodeModules}`);
  const folder = join(cacheDir, `${source.skill.digest}-${variant.slice(0, 8)}`);
  const outputs = outputNames(source.skill.source.files);
  if (!existsSync(folder)) {
    const draft = run.newPath('modules');
    try {
      await mkdir(cacheDir, { recursive: true });
      await writeSkill(source, outputs, join(draft, 'skill'));
      await writeSurroundings(source, draft);
      await rename(draft, folder);
    } catch (error) {
      void run.remove(draft);
      // Another pool or process may have built the same.
      if (!existsSync(folder)) throw error;
    }
  }
  return { folder, codeDir: join(folder, 'skill'), outputs };
}

export async function sweepModules(cacheDir: string, run: RunFolder): Promise<void> {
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
  const { resolveImports } = await import('./imports.ts');
  const { transformTypeScript } = await import('./typescript.ts');
  const { implementation, validator } = skill;
  const needed = new Set(implementation.kind === 'code' ? [implementation.entry.path, validator?.path] : []);
  const broken = new Map<string, Failure>();
  for (const [file, output] of outputs) {
    const [from, to] = [join(snapshot, file), join(codeDir, output)];
    await mkdir(dirname(to), { recursive: true });
    await copyFile(from, join(codeDir, file));
    if (VENDORED.test(file)) continue;
    if (/(^|\/)package\.json$/.test(file)) await rewrite(to, withoutType(await readFile(from, 'utf8')));
    if (!JAVASCRIPT.test(output)) continue;
    const source = await readFile(from, 'utf8');
    const code = output === file ? source : await transformTypeScript(file, source);
    if (code instanceof Failure) {
      broken.set(file, code);
      await rewrite(to, `throw new SyntaxError(${JSON.stringify(code.message)});`);
      continue;
    }
    const resolved = await resolveImports(file, code, outputs);
    if (implementation.kind === 'code') resolved.imported.forEach((path) => needed.add(path));
    if (output !== file || resolved.code !== source) await rewrite(to, resolved.code);
  }
  // Node would say only that the broken file lacks an export.
  for (const [file, failure] of broken) if (needed.has(file)) throw failure;
}

/** A copy from a snapshot is read-only, so it is replaced and not written to. */
async function rewrite(file: string, text: string): Promise<void> {
  await writeFile(`${file}.new`, text);
  await rename(`${file}.new`, file);
}

/** Without `type`, Node tells ESM from CommonJS by each file's own syntax. */
function withoutType(packageJson: string): string {
  try {
    return JSON.stringify({ ...JSON.parse(packageJson.trim()), type: undefined });
  } catch {
    return packageJson;
  }
}

/** What Node finds when it looks upwards from the skill: before any `package.json` above the data folder. */
async function writeSurroundings({ snapshot, nodeModules }: ModulesSource, folder: string): Promise<void> {
  const api = join(folder, 'node_modules/skillhost');
  await mkdir(api, { recursive: true });
  await copyFile(builtFile('guest/node/api.js'), join(api, 'index.js'));
  await writeFile(join(api, 'package.json'), '{"name":"skillhost","type":"module","exports":"./index.js"}');
  await writeFile(join(folder, 'package.json'), '{}');
  await symlink(snapshot, join(folder, 'snapshot'));
  const installed = join(folder, 'skill/node_modules');
  if (nodeModules && !existsSync(installed)) await symlink(nodeModules, installed);
}
