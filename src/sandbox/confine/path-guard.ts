import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, relative, sep } from 'node:path';
import { isWithin, packageRoot, realPath } from '../../core/files.ts';

export interface PathGuardOptions {
  dataDir: string;
  env: NodeJS.ProcessEnv;
  /** What decides on skills' rights, such as the policy file and the skills roots. */
  neverWritten?: readonly string[];
}

/** Says what a grant of this absolute path would reach that no skill may; nothing if it is allowed. */
export type PathGuard = (path: string, access: 'read' | 'write') => string | undefined;

/** The folders whose children are home folders. */
const HOME_PARENTS = ['/home', '/Users'];
const SHARED_MEMORY = '/dev/shm/';

export function createPathGuard({ dataDir, env, neverWritten = [] }: PathGuardOptions): PathGuard {
  const homes = bothSpellings([env.HOME || homedir(), homedir(), '/root']);
  const data = bothSpellings([dataDir]);
  const program = ['dist', 'node_modules', 'package.json'].map((part) => join(packageRoot, part));
  // In an installed package, its dependencies lie beside it.
  if (dirname(packageRoot).endsWith(`${sep}node_modules`)) program.push(dirname(packageRoot));
  const guarded = bothSpellings([...neverWritten, ...program, process.execPath]);

  const reach = (path: string, access: 'read' | 'write'): string | undefined => {
    if (overlaps(path, data)) return 'the data folder';
    if (overlaps(path, ['/proc'])) return '/proc';
    // A disk's device holds every file, those of the data folder too.
    if (overlaps(path, ['/sys', '/dev']) && !path.startsWith(SHARED_MEMORY)) return "the machine's devices";
    if (access === 'write' && overlaps(path, guarded)) return 'files of the service or of skills';
    return reachOfHome(path, [...homes, ...homesOnTheWayTo(path)]);
  };
  return (path, access) => reach(path, access) ?? reach(realPath(path), access);
}

function reachOfHome(path: string, homes: readonly string[]): string | undefined {
  if ([...homes, ...HOME_PARENTS].some((home) => isWithin(home, path))) return 'a whole home folder';
  const inDotFolder = (home: string): boolean =>
    (isWithin(path, home) && relative(home, path).startsWith('.')) || overlaps(path, linkedDotFolders(home));
  return homes.some(inDotFolder) ? "a home folder's dot-folders" : undefined;
}

function homesOnTheWayTo(path: string): string[] {
  return HOME_PARENTS.filter((parent) => isWithin(path, parent)).map((parent) =>
    join(parent, relative(parent, path).split(sep)[0] ?? ''),
  );
}

/** `~/.ssh` and the like are often links to somewhere else. */
function linkedDotFolders(home: string): string[] {
  try {
    return readdirSync(home, { withFileTypes: true })
      .filter((entry) => entry.name.startsWith('.') && entry.isSymbolicLink())
      .map((entry) => realPath(join(home, entry.name)));
  } catch {
    return [];
  }
}

function overlaps(path: string, others: readonly string[]): boolean {
  return others.some((other) => isWithin(path, other) || isWithin(other, path));
}

function bothSpellings(paths: readonly string[]): string[] {
  return [...new Set([...paths, ...paths.map(realPath)])];
}
