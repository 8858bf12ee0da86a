import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import type { Language, Skill } from '../../skill/definition.ts';
import { isWithin, realPath } from '../confine/paths.ts';
import type { Launcher } from '../launch.ts';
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
  launcher: Launcher;
}

const SYSTEM_PATH = ['/usr/local/bin', '/usr/bin', '/bin'];

export class Runtimes {
  readonly #options: RuntimesOptions;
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

  async for(_skill: Skill, language: Language): Promise<Runtime> {
    return this.bare(language);
  }

  async bare(language: Language): Promise<Runtime> {
    const node = process.execPath;
    const python = language === 'python' ? await this.python() : undefined;
    const command = python?.executable ?? node;
    // Some builds of Node keep their shared libraries beside it.
    const read = [node, join(node, '../../lib'), ...(python?.read ?? [])];
    const PATH = [...new Set([dirname(command), dirname(node), ...SYSTEM_PATH])].join(delimiter);
    return { key: language, command, read, env: { PATH } };
  }

  /** A package installed in editable mode puts its project on Python's path, and that may hold our data. */
  #isShareable(path: string): boolean {
    const real = realPath(path);
    return ![this.#options.dataDir, homedir()].some((folder) => isWithin(realPath(folder), real));
  }
}
