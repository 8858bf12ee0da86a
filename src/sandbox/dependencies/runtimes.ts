import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join } from 'node:path';
import type { Language, Skill } from '../../skill/definition.ts';
import { isWithin, realPath } from '../../core/paths.ts';
import { isSystemPath } from '../confine/system-paths.ts';
import { digestOf, needsOf, type Needs, UnreadableDeclaration } from './needs.ts';
import { findPython, type Python } from './python.ts';

/** An interpreter, with the packages that one skill declared. */
export interface Runtime {
  /** Changes when the packages do, as when `skillhost deps` has run. */
  key: string;
  command: string;
  read: string[];
  env: Record<string, string>;
  nodeModules?: string;
}

export interface RuntimesOptions {
  dataDir: string;
  env: NodeJS.ProcessEnv;
}

/** Where a skill's packages are, or will be. The folder appears whole, by a rename, and never changes. */
export interface Environment {
  folder: string;
  needs: Needs;
}

export const PYTHON_PACKAGES = 'site-packages';

const SYSTEM_PATH = ['/usr/local/bin', '/usr/bin', '/bin'];

export class Runtimes {
  readonly #options: RuntimesOptions;
  readonly #folders = new WeakMap<Skill, Partial<Record<Language, { folder?: string }>>>();
  #python: Promise<Python> | undefined;

  constructor(options: RuntimesOptions) {
    this.#options = options;
  }

  /** Looks for Python ahead of the first call that needs it. */
  warmUp(): void {
    this.python().catch(() => {});
  }

  python(): Promise<Python> {
    return (this.#python ??= findPython(this.#options.env).then(
      (python) => ({ ...python, read: python.read.filter((path) => this.#isShareable(path)) }),
      (error) => {
        this.#python = undefined;
        throw error;
      },
    ));
  }

  /** Never installs. Until `skillhost deps` has run, a skill gets the bare runtime, which may be enough. */
  async for(skill: Skill, language: Language): Promise<Runtime> {
    const bare = await this.bare(language);
    const known = this.#folders.get(skill) ?? {};
    this.#folders.set(skill, known);
    const { folder } = (known[language] ??= { folder: await this.#folderOf(skill, language) });
    if (!folder || !existsSync(folder)) return bare;
    const runtime = { ...bare, key: basename(folder), read: [...bare.read, folder] };
    return language === 'node'
      ? { ...runtime, nodeModules: join(folder, 'node_modules') }
      : { ...runtime, env: { ...bare.env, PYTHONPATH: join(folder, PYTHON_PACKAGES) } };
  }

  async bare(language: Language): Promise<Runtime> {
    const node = process.execPath;
    const python = language === 'python' ? await this.python() : undefined;
    const command = python?.executable ?? node;
    const read = [node, ...sharedLibrariesOfNode(), ...(python?.read ?? [])];
    const PATH = [...new Set([dirname(command), dirname(node), ...SYSTEM_PATH])].join(delimiter);
    return { key: language, command, read, env: { PATH } };
  }

  /** Nothing if the skill declares no packages for this language. */
  async environmentOf(skill: Skill, language: Language): Promise<Environment | undefined> {
    const needs = await needsOf(skill, language);
    if (!needs) return undefined;
    // Compiled packages fit one interpreter, and what Python already had was left out.
    const python = language === 'python' ? await this.python() : undefined;
    const abi = python
      ? `${python.executable} ${python.version.replace(/\.\d+$/, '')}`
      : process.versions.modules;
    const digest = digestOf(needs, `${process.platform} ${process.arch} ${abi}`);
    return { folder: join(this.#options.dataDir, 'envs', `${language}-${digest}`), needs };
  }

  /** One script's faulty header must not stop a skill's other scripts; `skillhost deps` reports it. */
  async #folderOf(skill: Skill, language: Language): Promise<string | undefined> {
    try {
      return (await this.environmentOf(skill, language))?.folder;
    } catch (error) {
      if (error instanceof UnreadableDeclaration) return undefined;
      throw error;
    }
  }

  /**
   * A package installed in editable mode puts its project on Python's path, and that may hold our data.
   * The system's folders are readable already, less the holes that the launcher makes in them.
   */
  #isShareable(path: string): boolean {
    const real = realPath(path);
    return (
      !isSystemPath(real) &&
      ![this.#options.dataDir, homedir()].some((folder) => isWithin(realPath(folder), real))
    );
  }
}

/** The official builds are one file; conda's and Homebrew's keep libraries beside it. */
function sharedLibrariesOfNode(): string[] {
  // A shared OpenSSL ends the process if it cannot read its configuration.
  const folders = ['lib', 'ssl'].map((name) => join(process.execPath, '../..', name));
  return process.config.variables.node_shared_openssl
    ? folders.filter((folder) => !isSystemPath(folder))
    : [];
}
