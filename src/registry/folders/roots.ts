import { join, relative, resolve } from 'node:path';
import { isWithin, realPath } from '../../core/paths.ts';
import { Root } from './root.ts';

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
