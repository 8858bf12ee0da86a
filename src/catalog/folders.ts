import { join, relative, resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { isWithin, realPath } from '../core/files.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { createYielder } from '../core/time-slice.ts';
import { type Admit, Assembler, type FolderSkills, IdHistory } from './assemble.ts';
import { FOLDER_LIMITS } from './limits.ts';
import { type Look, Root } from './root.ts';
import { VersionStore } from './version-store.ts';
import { everything, FolderWatcher, type Followed } from './watcher.ts';

export interface SkillFoldersOptions {
  roots: readonly string[];
  dataDir: string;
  /** Follow changes until closed. */
  watch: boolean;
  admit: Admit;
  telemetry: Telemetry;
}

/** The skills in the roots. Each change replaces `current` as a whole. */
export interface SkillFolders {
  readonly current: FolderSkills;
  onChange(listener: (current: FolderSkills) => void): void;
  /** Loads what has changed, without waiting to be told of it. */
  reload(): Promise<void>;
  close(): Promise<void>;
}

export async function openSkillFolders(options: SkillFoldersOptions): Promise<SkillFolders> {
  const { dataDir, telemetry } = options;
  const roots = distinctRoots(options.roots);
  const snapshots = new VersionStore(dataDir);
  const ledger = new IdHistory();
  const ledgerFile = join(dataDir, 'skill-ids.json');
  const assembler = new Assembler(ledger, options.admit);
  const listeners: ((current: FolderSkills) => void)[] = [];
  const closing = new AbortController();
  const pace = createYielder(closing.signal);
  const warnOf = (message: string) => (err: unknown) => telemetry.log.warn({ err }, message);
  let current: FolderSkills = { skills: [], broken: [], problems: [] };
  let turn = Promise.resolve();

  const followed: Followed = {
    roots,
    async look(scopes, onFolder) {
      const looks = new Map<Root, Look>();
      for (const [root, wanted] of scopes) {
        const foreign = foreignFolders(root, roots, dataDir);
        const enter = (folder: string): boolean => !foreign.has(folder) && (onFolder?.(folder) ?? true);
        looks.set(root, await root.look(wanted, { pace, enter }));
      }
      return looks;
    },
    async load(looks) {
      for (const [root, look] of looks) await root.load(look, { pace }, snapshots.keep.bind(snapshots));
      const found = await assembler.assemble(roots, pace);
      await ledger.save(ledgerFile).catch(warnOf('The ids of the skills could not be saved.'));
      if (isSame(found, current)) return;
      // The listeners have work of their own, which gets a turn of the event loop to itself.
      await setImmediate();
      current = found;
      for (const listener of listeners) listener(found);
    },
    inTurn(work) {
      const done = turn.then(work);
      turn = done.catch(() => {});
      return done;
    },
  };
  const follower = options.watch ? new FolderWatcher(followed, telemetry, closing.signal) : undefined;
  const reload = (): Promise<void> =>
    followed.inTurn(async () => followed.load(await (follower ?? followed).look(everything(roots))));

  await ledger.restore(ledgerFile);
  await reload();
  void follower?.poll();
  const sweep = (): void =>
    void snapshots.sweep(closing.signal).catch(warnOf('Old snapshots could not be deleted.'));
  const sweeps = setInterval(sweep, FOLDER_LIMITS.snapshotSweepMs).unref();
  sweep();
  return {
    get current() {
      return current;
    },
    onChange: (listener) => void listeners.push(listener),
    reload,
    async close() {
      clearInterval(sweeps);
      closing.abort();
      await turn;
    },
  };
}

/** The skills in a folder that nothing changes, such as an unpacked archive. They run from where they are. */
export async function scanFolder(
  folder: string,
  admit: Admit = (skill) => ({ skill, problems: [] }),
): Promise<FolderSkills> {
  const roots = distinctRoots([folder]);
  const pace = createYielder();
  for (const root of roots)
    await root.load(await root.look(new Set([root.path]), { pace }), { pace }, undefined);
  return new Assembler(new IdHistory(), admit).assemble(roots, pace);
}

function isSame(a: FolderSkills, b: FolderSkills): boolean {
  const match = <T>(these: readonly T[], those: readonly T[]): boolean =>
    these.length === those.length &&
    these.every(
      (item, index) => item === those[index] || JSON.stringify(item) === JSON.stringify(those[index]),
    );
  const hasSameSkills =
    a.skills.length === b.skills.length && a.skills.every((skill, index) => skill === b.skills[index]);
  return hasSameSkills && match(a.broken, b.broken) && match(a.problems, b.problems);
}

/** One root for each folder, however often and by whatever links it is named. */
export function distinctRoots(paths: readonly string[]): Root[] {
  const byRealPath = new Map(paths.toReversed().map((path) => [realPath(resolve(path)), resolve(path)]));
  return [...byRealPath.values()].reverse().map((path) => new Root(path));
}

/** The folders in `root` that its scan leaves out: the data folder, and other roots, which scan themselves. */
export function foreignFolders(root: Root, roots: readonly Root[], dataDir: string): Set<string> {
  const top = realPath(root.path);
  const others = [resolve(dataDir), ...roots.filter((other) => other !== root).map(({ path }) => path)].map(
    realPath,
  );
  return new Set(
    others.filter((path) => isWithin(path, top)).map((path) => join(root.path, relative(top, path))),
  );
}
