import { dirname } from 'node:path';

/** `path`, then each folder above it, up to `root`. */
export function upTo(path: string, root: string): string[] {
  return path.length > root.length ? [path, ...upTo(dirname(path), root)] : [path];
}
