import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sql } from 'kysely';
import { describe, expect, test } from 'vitest';
import { LOCAL_CALLER } from '../../src/core/call.ts';
import { groupCommit } from '../../src/db/group-commit.ts';
import { OutputFiles } from '../../src/invoke/output-file-store.ts';
import { jobRowsSuite } from '../jobs/job-rows-suite.ts';
import { newPlace, sqlite, storeAt } from './backend.ts';
import { copyOfFormat } from './formats.ts';
import { storeSuite } from './store-suite.ts';

storeSuite(sqlite);
jobRowsSuite(sqlite);

describe('a data folder', () => {
  const contentsOf = (folder: string) =>
    readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'base64')]);

  test('from a newer release is not modified', async () => {
    const place = await newPlace(sqlite);
    const store = await storeAt(place);
    await store.tables<any>().insertInto('migrations').values({ version: 99, applied_at: 0 }).execute();
    await store.close();
    const before = contentsOf(place.dataDir);
    await expect(storeAt(place)).rejects.toThrow(place.dataDir);
    expect(contentsOf(place.dataDir)).toEqual(before);
  });

  test('has a database that only its owner can read, and that is flushed on each commit', async () => {
    const place = await newPlace(sqlite);
    const db = (await storeAt(place)).tables();
    expect(statSync(join(place.dataDir, 'skillhost.db')).mode & 0o777).toBe(0o600);
    expect((await sql`pragma journal_mode`.execute(db)).rows).toEqual([{ journal_mode: 'wal' }]);
    expect((await sql`pragma synchronous`.execute(db)).rows).toEqual([{ synchronous: 2 }]);
  });

  test.skipIf(process.getuid?.() === 0)(
    'that is read-only gives an error with its path and the fix',
    async () => {
      const place = await newPlace(sqlite);
      chmodSync(place.dataDir, 0o500);
      await expect(storeAt(place)).rejects.toThrow(/data folder .* cannot be written .*--data/);
    },
  );

  test('that is a file, or has a damaged database, gives a clear error', async () => {
    const { dataDir } = await newPlace(sqlite);
    writeFileSync(join(dataDir, 'skillhost.db'), 'not a database '.repeat(100));
    await expect(storeAt({ dataDir })).rejects.toThrow(/data folder .* damaged/);
    await expect(storeAt({ dataDir: join(dataDir, 'skillhost.db') })).rejects.toThrow('cannot be written');
  });

  test('that is full gives UNAVAILABLE, and works again when space is freed', async () => {
    const store = await storeAt(await newPlace(sqlite));
    const outputFiles = new OutputFiles(store);
    const save = () =>
      outputFiles.save({ id: 'a', rootId: 'a', owner: 'local' }, [{ path: 'x', content: Buffer.alloc(2e6) }]);
    await sql`pragma max_page_count = 100`.execute(store.tables());
    await expect(save()).rejects.toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('full'),
    });
    await expect(outputFiles.load('a', LOCAL_CALLER)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await sql`pragma max_page_count = 100000`.execute(store.tables());
    expect(await save()).toMatchObject([{ size: 2e6 }]);
  });

  test("can be shared: a write waits for another connection's transaction without blocking the event loop", async () => {
    const place = await newPlace(sqlite);
    const [first, second] = [(await storeAt(place)).tables<any>(), (await storeAt(place)).tables<any>()];
    await sql`create table t (a integer)`.execute(first);
    let waiting: Promise<unknown> | undefined;
    await first.transaction().execute(async (trx) => {
      waiting = second.insertInto('t').values({ a: 2 }).execute();
      await trx.insertInto('t').values({ a: 1 }).execute();
    });
    await waiting;
    expect(await first.selectFrom('t').selectAll().execute()).toEqual([{ a: 1 }, { a: 2 }]);
  });

  test.each([
    ['that is new', () => newPlace(sqlite)],
    ['in format 1', async () => ({ dataDir: copyOfFormat(1) })],
  ])('%s shrinks when its files expire', async (_, placeOf) => {
    const place = await placeOf();
    const store = await storeAt(place);
    const size = () => statSync(join(place.dataDir, 'skillhost.db')).size;
    const outputFiles = new OutputFiles(store, { retentionMs: 0 });
    for (const id of ['first', 'second']) {
      await outputFiles.save({ id, rootId: id, owner: 'local' }, [
        { path: 'x', content: Buffer.alloc(10e6) },
      ]);
      expect(size()).toBeGreaterThan(10e6);
      await outputFiles.sweep();
      await store.reclaimSpace!();
      expect(size()).toBeLessThan(1e6);
    }
  });

  test('rejects a boolean parameter, which would abort the process', async () => {
    const db = (await storeAt(await newPlace(sqlite))).tables();
    await expect(sql`select ${true}`.execute(db)).rejects.toThrow('A boolean cannot be stored');
  });
});

test('concurrent writes are committed in bounded groups, and a failure affects only its group', async () => {
  const sizes: number[] = [];
  const write = groupCommit(async (items: number[]) => {
    if (sizes.push(items.length) === 2) throw new Error('second');
    return (item: number) => item * 2;
  });
  const results = await Promise.allSettled(Array.from({ length: 1200 }, (_, item) => write(item)));
  expect(sizes).toEqual([500, 500, 200]);
  expect([results[499], results[500]?.status, results[1000]]).toMatchObject([
    { value: 998 },
    'rejected',
    { value: 2000 },
  ]);
});
