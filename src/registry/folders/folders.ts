import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { createPace } from '../../core/pace.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { Assembler, type Admit, type Findings } from './findings.ts';
import { everything, Follower, type Followed } from './follower.ts';
import { Ledger } from './ledger.ts';
import { FOLDER_LIMITS } from './limits.ts';
import type { Look, Root } from './root.ts';
import { distinctRoots, foreignFolders } from './roots.ts';
import { Snapshots } from './snapshots.ts';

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
  readonly current: Findings;
  onChange(listener: (current: Findings) => void): void;
  /** Loads what has changed, without waiting to be told of it. */
  reload(): Promise<void>;
  close(): Promise<void>;
}

export async function openSkillFolders(options: SkillFoldersOptions): Promise<SkillFolders> {
  const { dataDir, telemetry } = options;
  const roots = distinctRoots(options.roots);
  const snapshots = new Snapshots(dataDir);
  const ledger = new Ledger();
  const ledgerFile = join(dataDir, 'skill-ids.json');
  const assembler = new Assembler(ledger, options.admit);
  const listeners: ((current: Findings) => void)[] = [];
  const closing = new AbortController();
  const pace = createPace(closing.signal);
  const warnOf = (message: string) => (err: unknown) => telemetry.log.warn({ err }, message);
  let current: Findings = { skills: [], broken: [], problems: [] };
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
  const follower = options.watch ? new Follower(followed, telemetry, closing.signal) : undefined;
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
): Promise<Findings> {
  const roots = distinctRoots([folder]);
  const pace = createPace();
  for (const root of roots)
    await root.load(await root.look(new Set([root.path]), { pace }), { pace }, undefined);
  return new Assembler(new Ledger(), admit).assemble(roots, pace);
}

function isSame(a: Findings, b: Findings): boolean {
  const match = <T>(these: readonly T[], those: readonly T[]): boolean =>
    these.length === those.length &&
    these.every(
      (item, index) => item === those[index] || JSON.stringify(item) === JSON.stringify(those[index]),
    );
  const hasSameSkills =
    a.skills.length === b.skills.length && a.skills.every((skill, index) => skill === b.skills[index]);
  return hasSameSkills && match(a.broken, b.broken) && match(a.problems, b.problems);
}
