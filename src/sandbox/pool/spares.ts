import { linkSync, mkdirSync, readdirSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { RunFolder } from '../folders.ts';
import type { Launcher } from '../launch.ts';
import { SPARES } from '../limits.ts';
import type { Program } from '../program/program.ts';
import { launchAt, type WorkerProcess } from './link.ts';

/** Variables that Node or the C library reads at start-up, so that setting them later would have no effect. */
const STARTUP_VARIABLE = /^(NODE|UV|LD|OPENSSL|SSL|ICU|MALLOC|GLIBC|LC)_|^(LANG|LANGUAGE|TZ|TZDIR)$/;

type Spare = Omit<WorkerProcess, 'program'>;

/**
 * Node processes that are started before any skill needs them. A process cannot be given more access later, so a
 * spare is fully confined from the start, with read access to one empty folder of its own. Linking a skill's files
 * into that folder makes it a worker of that skill, with no more access than one that was started for it.
 */
export class Spares {
  readonly #launcher: Launcher;
  readonly #runFolder: RunFolder;
  readonly #room: () => number;
  readonly #ready: Spare[] = [];
  #launch: Program['launch'] | undefined;
  #wanted: number = SPARES.initial;
  #timer: NodeJS.Timeout | undefined;

  /** `room` returns how many more workers would fit. */
  constructor(launcher: Launcher, runFolder: RunFolder, room: () => number) {
    this.#launcher = launcher;
    this.#runFolder = runFolder;
    this.#room = room;
  }

  /** `launch`: how a worker with no code and no grants is started. */
  enable(launch: Program['launch']): void {
    this.#launch = launch;
    this.#refillSoon();
  }

  /** Returns a spare that now holds the program's code, if the program needs nothing that a spare lacks. */
  take(program: Program): WorkerProcess | undefined {
    const env = this.#launch && lateVariables(program, this.#launch);
    if (!env) return undefined;
    this.#wanted = SPARES.inUse;
    this.#refillSoon();
    const source = dirname(program.setup.codeDir);
    const tree = this.#ready.length > 0 ? listSmallTree(source) : undefined;
    if (!tree) return undefined;
    const spare = this.#ready.shift()!;
    const target = `${spare.folder}/code`;
    try {
      for (const path of tree.folders) mkdirSync(join(target, path), { recursive: true });
      for (const path of tree.files) linkSync(join(source, path), join(target, path));
    } catch {
      // For example, the file system has no hard links.
      void this.#discard(spare);
      return undefined;
    }
    const { codeDir, entries } = program.setup;
    const moved = (path: string | undefined): string | undefined =>
      path && target + path.slice(source.length);
    const setup = {
      ...program.setup,
      env,
      codeDir: moved(codeDir)!,
      entries: { handler: moved(entries.handler), validator: moved(entries.validator) },
    };
    return { ...spare, program: { ...program, setup } };
  }

  /** Spares only use room that no worker needs. */
  trim(): void {
    while (this.#ready.length > Math.max(0, this.#room())) void this.#discard(this.#ready.pop()!);
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    this.#launch = undefined;
    await Promise.all(this.#ready.splice(0).map((spare) => this.#discard(spare)));
  }

  /** Starting a process uses the CPU, so it waits until the call that took a spare has had time to finish. */
  #refillSoon(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      if (!this.#launch || this.#ready.length >= Math.min(this.#wanted, this.#room())) return;
      this.#ready.push(this.#start(this.#launch));
      this.#refillSoon();
    }, SPARES.delayMs).unref();
  }

  #start(launch: Program['launch']): Spare {
    const folder = this.#runFolder.newPath('s');
    const [code, root] = [`${folder}/code`, `${folder}/home`];
    const launched = mkdir(code, { recursive: true }).then(() =>
      launchAt(this.#launcher, { ...launch, read: [...launch.read, code] }, root),
    );
    const spare = { folder, root, launched };
    const onExit = (): void => {
      if (this.#ready.includes(spare))
        void this.#discard(this.#ready.splice(this.#ready.indexOf(spare), 1)[0]!);
    };
    launched.then(({ exited }) => exited).then(onExit, onExit);
    return spare;
  }

  async #discard({ launched, folder }: Spare): Promise<void> {
    const process = await launched.catch(() => undefined);
    if (process) {
      process.kill();
      for (const pipe of [process.channel, ...process.output]) pipe.destroy();
      await process.exited;
    }
    await this.#runFolder.remove(folder);
  }
}

/** The variables that a spare must still be given to run the program, or `undefined` if it cannot run it. */
function lateVariables(
  { launch, setup }: Program,
  spare: Program['launch'],
): Record<string, string> | undefined {
  const { env, read, ...rest } = launch;
  const { env: spareEnv, read: spareRead, ...spareRest } = spare;
  const isAlike = ([name, value]: [string, unknown]): boolean =>
    isDeepStrictEqual(value, spareRest[name as keyof typeof spareRest]);
  if (!Object.entries(rest).every(isAlike)) return undefined;
  // Besides its compiled code, only the snapshot that this was copied from. More means installed packages.
  const extra = read.filter((path) => !spareRead.includes(path) && path !== dirname(setup.codeDir));
  const late = Object.entries(env).filter(([name, value]) => spareEnv[name] !== value);
  if (extra.length > 1 || late.some(([name]) => STARTUP_VARIABLE.test(name))) return undefined;
  return Object.fromEntries(late);
}

/** Parents come before their children. Returns `undefined` if starting a process is quicker than linking it all. */
function listSmallTree(root: string): { folders: string[]; files: string[] } | undefined {
  const [folders, files] = [[''], [] as string[]];
  for (const folder of folders) {
    for (const entry of readdirSync(join(root, folder), { withFileTypes: true }))
      if (!entry.isSymbolicLink()) (entry.isDirectory() ? folders : files).push(join(folder, entry.name));
    if (folders.length + files.length > SPARES.files) return undefined;
  }
  return { folders, files };
}
