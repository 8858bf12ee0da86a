import { dirname, join, relative } from 'node:path';
import { Failure, formatProblem } from '../core/errors.ts';
import { isWithin, realPath } from '../core/files.ts';
import { createYielder } from '../core/time-slice.ts';
import { copiesFrom, listIncludable } from '../skill/include.ts';
import { folderAsSnapshot, loadListing, type KindLoader, type LoadOptions } from '../skill/load.ts';
import { packFolder } from './archive.ts';
import { Root } from './root.ts';

/**
 * Packs a folder of one or more skills for publishing. What they include from outside the folder is copied into them.
 * It must come from the root that contains the folder or, if none does, from the folder's parent.
 */
export async function packSkills(
  folder: string,
  roots: readonly string[],
  kinds: readonly KindLoader[],
): Promise<Buffer> {
  const root = roots.map(realPath).find((each) => isWithin(folder, each)) ?? dirname(folder);
  const walk = { yieldIfDue: createYielder() };
  const copies = new Map<string, Buffer>();
  const options: LoadOptions = {
    kinds,
    saveSnapshot(_digest, contents, origin) {
      const outside = origin.included.filter((path) => !isWithin(path, folder));
      for (const [path, content] of copiesFrom(contents, outside))
        copies.set(join(relative(folder, origin.folder), path), content);
      return Promise.resolve(folderAsSnapshot(origin.folder));
    },
  };
  for (const listing of (await new Root(folder).scan(walk)).listings) {
    let isIncluding = false;
    const listAndNote: LoadOptions['listIncludable'] = (path) => {
      isIncluding = true;
      return listIncludable(root, path, walk);
    };
    const { problems } = await loadListing(listing, walk.yieldIfDue, {
      ...options,
      listIncludable: listAndNote,
    });
    const errors = problems.filter(({ severity }) => severity === 'error').map(formatProblem);
    // The server reports load errors, but without the copies it would blame them on a missing folder.
    if (isIncluding && errors.length > 0)
      throw new Failure('INVALID_PARAMS', ['Nothing was published.', ...errors].join('\n'));
  }
  return packFolder(folder, copies);
}
