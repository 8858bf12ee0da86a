import { expect, test } from 'vitest';
import { type Backend, newPlace, storeAt } from '../db/backend.ts';
import type { Files } from '../support/files.ts';
import { guide, open } from './open.ts';

export const idsOf = ({ folders, root }: Awaited<ReturnType<typeof open>>) =>
  Object.fromEntries(
    folders.current.skills.map(({ id, source }) => [source.folder.replace(`${root}/`, ''), id]),
  );
export const pair = { ...guide('pdf', 'x/pdf'), ...guide('pdf', 'y/pdf') };

export function sharedIdsSuite(backend: Backend): void {
  test('replicas agree on ids, whichever changes each of them saw', async () => {
    const sharedStore = await storeAt(await newPlace(backend));
    const replica = (files: Files) => open(files, { sharedStore, watch: true });
    const first = await replica(guide('pdf', 'y/pdf'));
    // It sees the new folder before it sees the old one.
    const second = await replica(guide('pdf', 'x/pdf'));
    await Promise.all([first.write(pair), second.write(pair)]);
    const ids = idsOf(first);
    expect(Object.values(ids).sort()).toEqual(['pdf', expect.stringMatching(/^pdf-\w{6}$/)]);
    expect([idsOf(second), idsOf(await replica(pair))]).toEqual([ids, ids]);

    await first.write(guide('zip', 'y/zip'));
    await first.write(guide('zip', 'x/zip'));
    const late = await replica({ ...pair, ...guide('zip', 'x/zip'), ...guide('zip', 'y/zip') });
    expect([idsOf(late), idsOf(late)['y/zip']]).toEqual([idsOf(first), 'zip']);
  });
}
