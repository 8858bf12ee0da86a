import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { Failure, messageOf } from '../../core/errors.ts';
import { isWithin, realPath } from '../../core/files.ts';
import type { Language, Skill } from '../../skill/skill.ts';
import { isSystemPath } from '../confine/system-paths.ts';
import { digestOf, readRequirements, type Requirements, UnreadableDeclaration } from './requirements.ts';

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
  needs: Requirements;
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
    const bare = await this.base(language);
    const known = this.#folders.get(skill) ?? {};
    this.#folders.set(skill, known);
    const { folder } = (known[language] ??= { folder: await this.#folderOf(skill, language) });
    if (!folder || !existsSync(folder)) return bare;
    const runtime = { ...bare, key: basename(folder), read: [...bare.read, folder] };
    return language === 'node'
      ? { ...runtime, nodeModules: join(folder, 'node_modules') }
      : { ...runtime, env: { ...bare.env, PYTHONPATH: join(folder, PYTHON_PACKAGES) } };
  }

  async base(language: Language): Promise<Runtime> {
    const node = process.execPath;
    const python = language === 'python' ? await this.python() : undefined;
    const command = python?.executable ?? node;
    const read = [node, ...sharedLibrariesOfNode(), ...(python?.read ?? [])];
    const PATH = [...new Set([dirname(command), dirname(node), ...SYSTEM_PATH])].join(delimiter);
    return { key: language, command, read, env: { PATH } };
  }

  /** Nothing if the skill declares no packages for this language. */
  async environmentOf(skill: Skill, language: Language): Promise<Environment | undefined> {
    const needs = await readRequirements(skill, language);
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

export interface Python {
  executable: string;
  /** Such as `3.11.7`. */
  version: string;
  /** What it needs to read in order to run: never a whole prefix, which may be `~/.local`. */
  read: string[];
}

const OLDEST_MINOR = 9;
const ANSWER_TIMEOUT_MS = 30_000;
const PREFIX_PARTS = ['bin', 'lib', 'lib64', 'pyvenv.cfg', 'ssl', 'share/zoneinfo'];
const QUESTION = `
import json, os, sys
print(json.dumps([sys.executable, os.path.realpath(sys.executable), sys.version_info[:3], [sys.prefix, sys.base_prefix], sys.path]))`;

type Answer = [string, string, [number, number, number], string[], string[]];

/** Asks the interpreter where it really is, because `python3` is often a version manager's slow shim. */
export async function findPython(env: NodeJS.ProcessEnv): Promise<Python> {
  const command = env.SKILLHOST_PYTHON ?? 'python3';
  const [executable, binary, version, prefixes, searched] = await promisify(execFile)(
    command,
    ['-I', '-c', QUESTION],
    { env, timeout: ANSWER_TIMEOUT_MS },
  )
    .then(({ stdout }) => JSON.parse(stdout) as Answer)
    .catch((error) => Promise.reject(unavailable('none was found', messageOf(error))));
  if (version[1] < OLDEST_MINOR) throw unavailable(`the server has ${version.join('.')}`);
  const parts = prefixes.flatMap((prefix) => PREFIX_PARTS.map((part) => join(prefix, part)));
  return { executable, version: version.join('.'), read: [...new Set([binary, ...parts, ...searched])] };
}

function unavailable(cause: string, detail?: string): Failure {
  const message = `This needs Python 3.${OLDEST_MINOR} or later, and ${cause}. Install it as python3, or set SKILLHOST_PYTHON.`;
  return new Failure('UNAVAILABLE', message, { detail });
}
