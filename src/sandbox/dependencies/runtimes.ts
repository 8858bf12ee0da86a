import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { Failure, messageOf } from '../../core/errors.ts';
import { isWithin, realPath } from '../../core/files.ts';
import type { Language, Skill } from '../../skill/skill.ts';
import { isSystemPath } from '../confine/system-paths.ts';
import {
  requirementsDigest,
  readRequirements,
  type Requirements,
  InvalidRequirementsError,
} from './requirements.ts';

/** An interpreter plus the packages that one skill declares. */
export interface Runtime {
  /** Changes when the installed packages change, for example after `skillhost deps`. */
  key: string;
  command: string;
  read: string[];
  env: Record<string, string>;
  nodeModules?: string;
  /** The folder of the packages that the skill declares, if `skillhost deps` has yet to create it. */
  missingFolder?: string;
}

export interface RuntimesOptions {
  dataDir: string;
  env: NodeJS.ProcessEnv;
}

/** The folder for a skill's packages, which may not exist yet. Once created, it is never modified. */
export interface Environment {
  folder: string;
  requirements: Requirements;
}

export interface Python {
  executable: string;
  /** For example `3.11.7`. */
  version: string;
  /** The paths that it must read to run. Never a whole prefix, which could be `~/.local`. */
  read: string[];
}

export const PYTHON_PACKAGES = 'site-packages';

const SYSTEM_PATH = ['/usr/local/bin', '/usr/bin', '/bin'];

/** Finds the interpreter and the installed packages for a skill. */
export class Runtimes {
  readonly #options: RuntimesOptions;
  readonly #folders = new WeakMap<Skill, Partial<Record<Language, { folder?: string }>>>();
  #python: Promise<Python> | undefined;

  constructor(options: RuntimesOptions) {
    this.#options = options;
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

  /** Never installs. Before `skillhost deps` has run, a skill gets the base runtime, which may be enough. */
  async for(skill: Skill, language: Language): Promise<Runtime> {
    const base = await this.base(language);
    const cached = this.#folders.get(skill) ?? {};
    this.#folders.set(skill, cached);
    const { folder } = (cached[language] ??= { folder: await this.#folderOf(skill, language) });
    const stats = folder === undefined ? undefined : statSync(folder, { throwIfNoEntry: false });
    if (!folder || !stats) return { ...base, missingFolder: folder };
    // A worker cannot read a folder that was deleted and installed again.
    const runtime = { ...base, key: `${basename(folder)} ${stats.ctimeMs}`, read: [...base.read, folder] };
    if (language === 'node') return { ...runtime, nodeModules: join(folder, 'node_modules') };
    const packages = join(folder, PYTHON_PACKAGES);
    return {
      ...runtime,
      env: {
        ...base.env,
        PATH: [base.env.PATH, join(packages, 'bin')].join(delimiter),
        PYTHONPATH: packages,
      },
    };
  }

  /** The interpreter without any skill's packages. */
  async base(language: Language): Promise<Runtime> {
    const node = process.execPath;
    const python = language === 'python' ? await this.python() : undefined;
    const command = python?.executable ?? node;
    const read = [node, ...sharedLibrariesOfNode(), ...(python?.read ?? [])];
    const PATH = [...new Set([dirname(command), dirname(node), ...SYSTEM_PATH])].join(delimiter);
    return { key: language, command, read, env: { PATH } };
  }

  /** Returns undefined if the skill declares no packages for this language. */
  async environmentOf(skill: Skill, language: Language): Promise<Environment | undefined> {
    const requirements = await readRequirements(skill, language);
    if (!requirements) return undefined;
    // The digest includes the interpreter: compiled packages depend on its version, and packages that this
    // Python already has are not installed.
    const python = language === 'python' ? await this.python() : undefined;
    const abi = python
      ? `${python.executable} ${python.version.replace(/\.\d+$/, '')}`
      : process.versions.modules;
    const digest = requirementsDigest(requirements, `${process.platform} ${process.arch} ${abi}`);
    return { folder: join(this.#options.dataDir, 'envs', `${language}-${digest}`), requirements };
  }

  /** One script's invalid header must not break the other scripts. `skillhost deps` reports it. */
  async #folderOf(skill: Skill, language: Language): Promise<string | undefined> {
    try {
      return (await this.environmentOf(skill, language))?.folder;
    } catch (error) {
      if (error instanceof InvalidRequirementsError) return undefined;
      throw error;
    }
  }

  /**
   * Whether workers may be given read access to a path. An editable install adds its project folder to
   * `sys.path`, and that folder may contain the data folder. System folders are skipped because the launcher
   * already grants them, minus the hidden folders.
   */
  #isShareable(path: string): boolean {
    const real = realPath(path);
    return (
      !isSystemPath(real) &&
      ![this.#options.dataDir, homedir()].some((folder) => isWithin(realPath(folder), real))
    );
  }
}

/** Official Node builds are statically linked. conda and Homebrew builds load shared libraries. */
function sharedLibrariesOfNode(): string[] {
  // A shared OpenSSL terminates the process if it cannot read its configuration.
  const folders = ['lib', 'ssl'].map((name) => join(process.execPath, '../..', name));
  return process.config.variables.node_shared_openssl
    ? folders.filter((folder) => !isSystemPath(folder))
    : [];
}

const MIN_PYTHON_MINOR = 9;
const PROBE_TIMEOUT_MS = 30_000;
const PREFIX_PARTS = ['bin', 'lib', 'lib64', 'pyvenv.cfg', 'ssl', 'share/zoneinfo'];
const PYTHON_PROBE = `
import json, os, sys
print(json.dumps([sys.executable, os.path.realpath(sys.executable), sys.version_info[:3], [sys.prefix, sys.base_prefix], sys.path]))`;

type ProbeOutput = [
  executable: string,
  binary: string,
  version: [number, number, number],
  prefixes: string[],
  sysPath: string[],
];

/** Asks the interpreter for its real location, because `python3` is often a slow version manager shim. */
async function findPython(env: NodeJS.ProcessEnv): Promise<Python> {
  const command = env.SKILLHOST_PYTHON ?? 'python3';
  const [executable, binary, version, prefixes, sysPath] = await promisify(execFile)(
    command,
    ['-I', '-c', PYTHON_PROBE],
    { env, timeout: PROBE_TIMEOUT_MS },
  )
    .then(({ stdout }) => JSON.parse(stdout) as ProbeOutput)
    .catch((error) => Promise.reject(pythonUnavailable('none was found', messageOf(error))));
  if (version[1] < MIN_PYTHON_MINOR) throw pythonUnavailable(`the server has ${version.join('.')}`);
  const parts = prefixes.flatMap((prefix) => PREFIX_PARTS.map((part) => join(prefix, part)));
  return { executable, version: version.join('.'), read: [...new Set([binary, ...parts, ...sysPath])] };
}

function pythonUnavailable(cause: string, detail?: string): Failure {
  const message = `Python 3.${MIN_PYTHON_MINOR} or later is required, but ${cause}. Install it as python3, or set SKILLHOST_PYTHON.`;
  return new Failure('UNAVAILABLE', message, { detail });
}
