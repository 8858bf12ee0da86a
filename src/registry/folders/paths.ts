import { dirname } from 'node:path';

/** For absolute, normalised paths. A folder is within itself. */
export function isWithin(path: string, folder: string): boolean {
  return (
    path.startsWith(folder) &&
    (path.length === folder.length || path[folder.length] === '/' || folder === '/')
  );
}

/** `path`, then each folder above it, up to `root`. */
export function upTo(path: string, root: string): string[] {
  return path.length > root.length ? [path, ...upTo(dirname(path), root)] : [path];
}
