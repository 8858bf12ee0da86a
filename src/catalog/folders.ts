import { join, relative, resolve } from 'node:path';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import pLimit from 'p-limit';
import type { Problem } from '../core/errors.ts';
import { isWithin, realPath } from '../core/files.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { createYielder } from '../core/time-slice.ts';
import type { Store } from '../db/store.ts';
import { copiesFrom } from '../skill/include.ts';
import { folderAsSnapshot, type KindLoader, type LoadOptions } from '../skill/load.ts';
import type { Skill } from '../skill/skill.ts';
import { Assembler, IdHistory, type Admit, type FolderSkills } from './assemble.ts';
import { checkEdits, type CheckEdits } from './edits.ts';
import { FOLDER_LIMITS } from './limits.ts';
import { Root, type Scan } from './root.ts';
import { SharedIds } from './shared-ids.ts';
import { writeContents, type VersionStore } from './version-store.ts';
import { FolderWatcher, type WatchTarget } from './watcher.ts';
import { YamlCache } from './yaml-cache.ts';

export interface ScanOptions {
  kinds: readonly KindLoader[];
  admit: Admit;
}

export interface SkillFoldersOptions extends ScanOptions {
  roots: readonly string[];
  dataDir: string;
  /** Reload on changes until closed. */
  watch: boolean;
  versionStore: VersionStore;
  env: NodeJS.ProcessEnv;
  /** A database that processes with other data folders use too. */
  sharedStore?: Store;
  telemetry: Telemetry;
}

/** The skills in the roots. Each change replaces `current` atomically. */
export interface SkillFolders {
  readonly current: FolderSkills;
  onChange(listener: (current: FolderSkills) => void): void;
  /** Scans all roots now, without waiting for a change event. */
  reload(): Promise<void>;
  /** Applies the policy to every skill again. */
  readmit(): Promise<void>;
  /** Adds the errors in the code of the first load to the problems. In a large catalog it returns before the end. */
  checkStartupCode(): Promise<void>;
  close(): Promise<void>;
}

export async function openSkillFolders(options: SkillFoldersOptions): Promise<SkillFolders> {
  const { dataDir, kinds, versionStore, telemetry } = options;
  const roots = distinctRoots(options.roots);
  const idHistory = new IdHistory();
  const idHistoryFile = join(dataDir, 'skill-ids.json');
  const assembler = new Assembler(idHistory, options.admit);
  const sharedIds = options.sharedStore && new SharedIds(options.sharedStore, idHistory, roots);
  const loadOptions: LoadOptions = { kinds, saveSnapshot: versionStore.add.bind(versionStore) };
  const listeners: ((current: FolderSkills) => void)[] = [];
  const closing = new AbortController();
  const yieldIfDue = createYielder(closing.signal);
  const enqueue = pLimit(1);
  const logWarning = (message: string) => (err: unknown) => telemetry.log.warn({ err }, message);
  let current: FolderSkills = { skills: [], broken: [], problems: [] };
  // Unset during the first load, which has no version to protect and must be quick.
  let checkLiveEdits: CheckEdits | undefined = undefined;
  // By `source`, which the policy's copy of a skill shares.
  const startupErrors = new WeakMap<Skill['source'], Problem[]>();

  const assemble = async (): Promise<FolderSkills> => {
    const logUnshared = logWarning('The skill ids could not be compared with those of other replicas.');
    const adopted = await sharedIds?.adopt().catch(logUnshared);
    const assembled = await assembler.assemble(roots, yieldIfDue);
    // A local command may have other roots than the replicas, so it only reads.
    if (!adopted || !options.watch || !(await sharedIds?.share(adopted).catch(logUnshared))) return assembled;
    // Another replica may have recorded an id first.
    await sharedIds?.adopt().catch(logUnshared);
    return assembler.assemble(roots, yieldIfDue);
  };
  const target: WatchTarget = {
    roots,
    enqueue,
    async scan(subtrees, onFolder) {
      const scans = new Map<Root, Scan>();
      for (const root of subtrees?.keys() ?? roots) {
        const excluded = excludedFolders(root, roots, dataDir);
        const enter = (folder: string): boolean => !excluded.has(folder) && (onFolder?.(folder) ?? true);
        scans.set(root, await root.scan({ yieldIfDue, enter }, subtrees?.get(root)));
      }
      return scans;
    },
    async load(scans) {
      for (const [root, scan] of scans) await root.load(scan, loadOptions, checkLiveEdits);
      const assembled = await assemble();
      const codeErrors = assembled.skills.flatMap(({ source }) => startupErrors.get(source) ?? []);
      const next = { ...assembled, problems: [...assembled.problems, ...codeErrors] };
      await idHistory.save(idHistoryFile).catch(logWarning('The skill ids could not be saved.'));
      if (isUnchanged(next, current)) return;
      // The listeners do blocking work too, so they start in a new event loop iteration.
      await setImmediate();
      current = next;
      for (const listener of listeners) listener(next);
    },
  };
  const watcher = options.watch ? new FolderWatcher(target, telemetry, closing.signal) : undefined;
  const reload = (): Promise<void> => enqueue(async () => target.load(await (watcher ?? target).scan()));

  await idHistory.load(idHistoryFile);
  // Only the first load needs the cache. Later ones skip the folders that have not changed.
  const yamlCache = await YamlCache.open(dataDir);
  loadOptions.parseYaml = yamlCache.parse.bind(yamlCache);
  loadOptions.beforeLoad = yamlCache.whenParsed.bind(yamlCache);
  await enqueue(async () => {
    const scans = await (watcher ?? target).scan();
    yamlCache.parseAhead([...scans.values()].flatMap(({ listings }) => listings));
    await target.load(scans);
  });
  delete loadOptions.parseYaml;
  delete loadOptions.beforeLoad;
  checkLiveEdits = (edits) =>
    checkEdits(edits, options.env).catch((err: unknown) => {
      telemetry.log.warn({ err }, 'The code of the edited skills could not be checked.');
      return new Map();
    });
  await yamlCache.save().catch(logWarning('The YAML cache could not be saved.'));
  if (watcher && current.skills.length >= LARGE_CATALOG) await releaseMemory();
  // V8's cache would keep the compiled validators of every replaced schema. It stays on for the start, since Node's
  // own modules load more slowly once a flag has changed.
  listeners.push(() => setFlagsFromString('--no-compilation-cache'));
  void watcher?.poll();

  const unchecked = [...current.skills];
  let checking: Promise<void> | undefined;
  const checkUnchecked = async (): Promise<void> => {
    while (unchecked.length > 0 && !closing.signal.aborted) {
      const edits = unchecked.splice(0, FOLDER_LIMITS.skillsPerCodeCheck).map((skill) => ({ skill }));
      const errors = await checkLiveEdits(edits);
      for (const [{ source }, problems] of errors) startupErrors.set(source, problems);
      if (errors.size > 0) await enqueue(() => target.load(new Map()));
    }
  };
  const checkStartupCode = (): Promise<void> =>
    Promise.race([
      (checking ??= checkUnchecked().catch(logWarning('The code of the skills could not be checked.'))),
      sleep(FOLDER_LIMITS.codeCheckWaitMs, undefined, { ref: false }),
    ]);
  const checkTimer =
    watcher && setTimeout(() => void checkStartupCode(), FOLDER_LIMITS.codeCheckDelayMs).unref();

  return {
    get current() {
      return current;
    },
    onChange: (listener) => void listeners.push(listener),
    reload,
    checkStartupCode,
    readmit() {
      assembler.forgetAdmitted();
      return enqueue(() => target.load(new Map()));
    },
    close() {
      closing.abort();
      clearTimeout(checkTimer);
      return enqueue(() => {});
    },
  };
}

/** Loads the skills of an unpacked archive. They run in place, so what they include is copied into their folders. */
export async function scanFolder(folder: string, { kinds, admit }: ScanOptions): Promise<FolderSkills> {
  const root = new Root(resolve(folder));
  const yieldIfDue = createYielder();
  const saveSnapshot: LoadOptions['saveSnapshot'] = async (_digest, contents, origin) => {
    await writeContents(origin.folder, copiesFrom(contents, origin.included));
    return folderAsSnapshot(origin.folder);
  };
  await root.load(await root.scan({ yieldIfDue }), { kinds, saveSnapshot });
  return new Assembler(new IdHistory(), admit).assemble([root], yieldIfDue);
}

const LARGE_CATALOG = 500;

/**
 * Loading a large catalog grows V8's heap by tens of megabytes that it no longer needs. The inspector's collection is the
 * only one on Node 20 that also shrinks the heap. The session is in-process, and opens no port.
 */
async function releaseMemory(): Promise<void> {
  if (!process.features.inspector) return;
  const session = new (await import('node:inspector/promises')).Session();
  session.connect();
  await session.post('HeapProfiler.collectGarbage');
  // Disconnecting from inside the reply's callback deadlocks.
  await setImmediate();
  session.disconnect();
}

/** One root for each folder, even if it is given several times or through different links. */
function distinctRoots(paths: readonly string[]): Root[] {
  const byRealPath = new Map(paths.toReversed().map((path) => [realPath(resolve(path)), resolve(path)]));
  return [...byRealPath.values()].reverse().map((path) => new Root(path));
}

/** The folders inside `root` that its scan skips: the data folder, and other roots, which have their own scans. */
function excludedFolders(root: Root, roots: readonly Root[], dataDir: string): Set<string> {
  const realRoot = realPath(root.path);
  const others = [resolve(dataDir), ...roots.filter((other) => other !== root).map(({ path }) => path)];
  const inside = others.map(realPath).filter((path) => isWithin(path, realRoot));
  return new Set(inside.map((path) => join(root.path, relative(realRoot, path))));
}

function isUnchanged(a: FolderSkills, b: FolderSkills): boolean {
  const haveEqualItems = <T>(first: readonly T[], second: readonly T[]): boolean =>
    first.length === second.length &&
    first.every(
      (item, index) => item === second[index] || JSON.stringify(item) === JSON.stringify(second[index]),
    );
  const hasSameSkills =
    a.skills.length === b.skills.length && a.skills.every((skill, index) => skill === b.skills[index]);
  return hasSameSkills && haveEqualItems(a.broken, b.broken) && haveEqualItems(a.problems, b.problems);
}
