import { randomBytes } from 'node:crypto';
import { renameSync } from 'node:fs';
import { mkdir, readdir, realpath, stat, utimes } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { removeTree } from './remove.ts';

const HEARTBEAT_MS = 60_000;
/** An owner on another host, or in another container, is known to live only by its heartbeat. */
const SILENCE_MS = 10 * HEARTBEAT_MS;
const HOST = hostname().replace(/\W/g, '');
/** Tells this process from an earlier one with its pid, which in a container is the rule. */
const BIRTH = Math.floor(performance.timeOrigin).toString(36);

/** This process's own folder under `run/`. No worker has rights to it, only to one folder inside. */
export class RunFolder {
  readonly path: string;
  readonly #log: Logger;
  readonly #removals = new Set<Promise<void>>();
  readonly #heartbeat: NodeJS.Timeout;
  #count = 0;

  private constructor(path: string, log: Logger) {
    this.path = path;
    this.#log = log;
    const beat = (): void => void utimes(path, new Date(), new Date()).catch(() => {});
    this.#heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
  }

  /** Also sweeps away the folders of owners that have died. */
  static async open(dataDir: string, log: Logger): Promise<RunFolder> {
    const runs = join(dataDir, 'run');
    const path = join(runs, [HOST, process.pid, BIRTH, randomBytes(3).toString('hex')].join('-'));
    await mkdir(path, { recursive: true, mode: 0o700 });
    const folder = new RunFolder(await realpath(path), log);
    for (const owner of await readdir(runs))
      if (await hasDied(runs, owner)) await folder.remove(join(runs, owner));
    return folder;
  }

  newPath(kind: string): string {
    return `${this.path}/${kind}${++this.#count}`;
  }

  /** Moves a folder out of its worker's reach, at once. Gives where it is now, unless it was not there. */
  takeAway(path: string): string | undefined {
    const destination = this.newPath('used');
    try {
      renameSync(path, destination);
      return destination;
    } catch {
      return undefined;
    }
  }

  /** Never rejects, so it need not be waited for. */
  remove(path: string): Promise<void> {
    const removal = removeTree(path)
      .catch((error: unknown) =>
        this.#log.warn({ err: error, path }, 'A request folder could not be removed.'),
      )
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
    return removal;
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    await Promise.all(this.#removals);
    await this.remove(this.path);
  }
}

async function hasDied(runs: string, owner: string): Promise<boolean> {
  const [host, pid, birth] = owner.split('-');
  if (host !== HOST) {
    const found = await stat(join(runs, owner)).catch(() => undefined);
    return found !== undefined && Date.now() - found.mtimeMs > SILENCE_MS;
  }
  if (Number(pid) === process.pid) return birth !== BIRTH;
  try {
    process.kill(Number(pid), 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'EPERM';
  }
}
