import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, relative, sep } from 'node:path';
import { isWithin, packageRoot, realPath } from '../../core/files.ts';

export interface PathGuardOptions {
  dataDir: string;
  env: NodeJS.ProcessEnv;
  /** Paths that control skills' permissions, such as the policy file and the skills roots. */
  neverWritten?: readonly string[];
}

/**
 * Checks a grant of an absolute path. Returns a description of the protected location that it would expose,
 * or undefined if it is allowed.
 */
export type PathGuard = (path: string, access: 'read' | 'write') => string | undefined;

/** Folders that contain users' home folders. */
const HOME_PARENTS = ['/home', '/Users'];
const SHARED_MEMORY = '/dev/shm/';

export function createPathGuard({ dataDir, env, neverWritten = [] }: PathGuardOptions): PathGuard {
  const homes = withRealPaths([env.HOME || homedir(), homedir(), '/root']);
  const data = withRealPaths([dataDir]);
  const serviceFiles = ['dist', 'node_modules', 'package.json'].map((part) => join(packageRoot, part));
  // When skillhost is installed as a package, its dependencies are in the same node_modules folder.
  if (dirname(packageRoot).endsWith(`${sep}node_modules`)) serviceFiles.push(dirname(packageRoot));
  const readOnly = withRealPaths([...neverWritten, ...serviceFiles, process.execPath]);

  const check = (path: string, access: 'read' | 'write'): string | undefined => {
    if (overlaps(path, data)) return 'the data folder';
    if (overlaps(path, ['/proc'])) return '/proc';
    // A block device exposes every file on the disk, including the data folder.
    if (overlaps(path, ['/sys', '/dev']) && !path.startsWith(SHARED_MEMORY)) return "the machine's devices";
    if (access === 'write' && overlaps(path, readOnly)) return 'files of the service or of skills';
    return checkHomeFolders(path, [...homes, ...homesContaining(path)]);
  };
  return (path, access) => check(path, access) ?? check(realPath(path), access);
}

function checkHomeFolders(path: string, homes: readonly string[]): string | undefined {
  if ([...homes, ...HOME_PARENTS].some((home) => isWithin(home, path))) return 'a whole home folder';
  const inDotFolder = (home: string): boolean =>
    (isWithin(path, home) && relative(home, path).startsWith('.')) || overlaps(path, linkedDotFolders(home));
  return homes.some(inDotFolder) ? "a home folder's dot-folders" : undefined;
}

function homesContaining(path: string): string[] {
  return HOME_PARENTS.filter((parent) => isWithin(path, parent)).map((parent) =>
    join(parent, relative(parent, path).split(sep)[0] ?? ''),
  );
}

/** `~/.ssh` and similar folders are often symbolic links to another location. */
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

function withRealPaths(paths: readonly string[]): string[] {
  return [...new Set([...paths, ...paths.map(realPath)])];
}
