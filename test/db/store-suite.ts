import { createHash, randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { sql } from 'kysely';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MIGRATIONS } from '../../src/app/migrations.ts';
import { ADMIN_CALLER, agentCaller } from '../../src/core/call.ts';
import { OutputFiles } from '../../src/invoke/output-file-store.ts';
import { type Backend, newPlace, storeAt } from './backend.ts';

/** Tests that run against both SQLite and PostgreSQL. */
export function storeSuite(backend: Backend): void {
  const newStore = async () => storeAt(await newPlace(backend));
  async function newTable() {
    const db = (await newStore()).tables<any>();
    await sql`create table t (a text unique, b bigint, c double precision, d bytea)`.execute(db);
    return db;
  }

  describe('the store', () => {
    test('migrates once when several connections open it at the same time', async () => {
      const place = await newPlace(backend);
      const [store] = await Promise.all([storeAt(place), storeAt(place), storeAt(place)]);
      const rows = await store
        .tables<any>()
        .selectFrom('migrations')
        .select('version')
        .orderBy('version')
        .execute();
      expect(rows).toEqual(MIGRATIONS.map((_, index) => ({ version: index + 1 })));
    });

    test('rejects a database from a newer release', async () => {
      const place = await newPlace(backend);
      await (
        await storeAt(place)
      )
        .tables<any>()
        .insertInto('migrations')
        .values({ version: 99, applied_at: 0 })
        .execute();
      await expect(storeAt(place)).rejects.toThrow(/newer release of skillhost \(format 99/);
    });

    test('returns each portable type as it was written', async () => {
      const db = await newTable();
      const row = { a: "订单 '; --", b: Number.MAX_SAFE_INTEGER, c: 0.1, d: Buffer.from([0, 255]) };
      await db.insertInto('t').values(row).execute();
      expect(await db.selectFrom('t').selectAll().execute()).toEqual([row]);
      const totals = await db
        .selectFrom('t')
        .select([db.fn.countAll().as('n'), db.fn.sum('b').as('sum')])
        .execute();
      expect(totals).toEqual([{ n: 1, sum: row.b }]);
    });

    test('replaces NUL in text without failing or truncating', async () => {
      const db = await newTable();
      const row = await db.insertInto('t').values({ a: 'x\0y' }).returning('a').executeTakeFirst();
      expect(row).toEqual({ a: 'x\uFFFDy' });
    });

    test('rolls back a failed transaction, but not concurrent statements outside it', async () => {
      const db = await newTable();
      let outside: Promise<unknown> | undefined;
      const failing = db.transaction().execute(async (trx) => {
        await trx.insertInto('t').values({ a: 'inside' }).execute();
        outside = db.insertInto('t').values({ a: 'outside' }).execute();
        await trx.insertInto('t').values({ a: 'inside' }).execute();
      });
      await expect(failing).rejects.toThrow(/unique/i);
      await outside;
      expect(await db.selectFrom('t').select('a').execute()).toEqual([{ a: 'outside' }]);
    });

    test('rejects with UNAVAILABLE after it is closed', async () => {
      const store = await newStore();
      await store.close();
      await expect(sql`select 1`.execute(store.tables())).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    });
  });

  describe('output files', () => {
    const [ann, bob] = [agentCaller('ann'), agentCaller('bob')];
    const callOf = (id: string, rootId = id) => ({ id, rootId, owner: ann.owner });
    const file = (path: string, content: string | Buffer) => ({ path, content: Buffer.from(content) });
    const notFound = { code: 'NOT_FOUND' };

    test('are read back intact, whether empty or several chunks long', async () => {
      const outputFiles = new OutputFiles(await newStore());
      const big = randomBytes(2_500_000);
      const metadata = await outputFiles.save(callOf('a'), [file('报表/big.bin', big), file('empty', '')]);
      const sha256 = createHash('sha256').update(big).digest('hex');
      expect(metadata[0]).toEqual({ path: '报表/big.bin', size: big.length, sha256 });
      expect(big.equals(await buffer((await outputFiles.open('a', '报表/big.bin', ann)).parts))).toBe(true);
      expect((await outputFiles.load('a', ann)).map(({ content }) => content.length)).toEqual([
        0,
        big.length,
      ]);
    });

    test('are visible only to their owner and the admin', async () => {
      const outputFiles = new OutputFiles(await newStore());
      await outputFiles.save(callOf('a'), [file('x', 'mine')]);
      await expect(outputFiles.load('a', bob)).rejects.toMatchObject(notFound);
      await expect(outputFiles.open('a', 'x', bob)).rejects.toMatchObject(notFound);
      expect(await outputFiles.load('a', ADMIN_CALLER)).toEqual([file('x', 'mine')]);
    });

    test("of child calls are found by the root call's id, and the root's own files take precedence", async () => {
      const outputFiles = new OutputFiles(await newStore());
      await outputFiles.save(callOf('root'), [file('x', 'root')]);
      await outputFiles.save(callOf('child', 'root'), [file('x', 'child'), file('y', 'child')]);
      expect(await outputFiles.load('root', ann)).toEqual([file('x', 'root'), file('y', 'child')]);
      expect(await outputFiles.load('child', ann)).toEqual([file('x', 'child'), file('y', 'child')]);
    });

    test('are not loaded into memory above the size limit', async () => {
      const store = await newStore();
      const outputFiles = new OutputFiles(store);
      await outputFiles.save(callOf('a'), [file('x', 'small')]);
      await store.tables<any>().updateTable('kept_files').set({ size: 300e6 }).execute();
      await expect(outputFiles.load('a', ann)).rejects.toMatchObject({ code: 'TOO_LARGE' });
    });

    test('are replaced when the same call saves again', async () => {
      const outputFiles = new OutputFiles(await newStore());
      await outputFiles.save(callOf('a'), [file('x', 'first'), file('y', 'first')]);
      await outputFiles.save(callOf('a'), [file('x', 'second')]);
      expect(await outputFiles.load('a', ann)).toEqual([file('x', 'second')]);
    });

    test('expire, and their bytes are deleted', async () => {
      const store = await newStore();
      const outputFiles = new OutputFiles(store, { retentionMs: 3600_000 });
      await outputFiles.save(callOf('a'), [file('x', 'old')]);
      vi.setSystemTime(Date.now() + 3600_001);
      onTestFinished(() => void vi.useRealTimers());
      await expect(outputFiles.load('a', ann)).rejects.toMatchObject(notFound);
      await outputFiles.sweep();
      expect(await store.tables<any>().selectFrom('file_parts').selectAll().execute()).toEqual([]);
    });

    test('are evicted from the caller that holds the most', async () => {
      const outputFiles = new OutputFiles(await newStore(), { maxBytes: 50_000 });
      await outputFiles.save(callOf('a'), [file('x', randomBytes(10_000))]);
      for (const id of 'bcdefg')
        await outputFiles.save({ id, rootId: id, owner: bob.owner }, [file('x', randomBytes(10_000))]);
      expect([...(await outputFiles.load('a', ann)), ...(await outputFiles.load('g', bob))]).toHaveLength(2);
      await expect(outputFiles.load('b', bob)).rejects.toMatchObject(notFound);
    });

    test('stay within the total size: the oldest are deleted, and an oversized save is rejected', async () => {
      const outputFiles = new OutputFiles(await newStore(), { maxBytes: 25_000 });
      onTestFinished(() => void vi.useRealTimers());
      for (const id of ['a', 'b', 'c']) {
        vi.setSystemTime(Date.now() + 1000);
        await outputFiles.save(callOf(id), [file('x', randomBytes(10_000))]);
      }
      await expect(outputFiles.save(callOf('d'), [file('x', randomBytes(30_000))])).rejects.toMatchObject({
        code: 'RESOURCE_EXCEEDED',
      });
      await expect(outputFiles.load('a', ann)).rejects.toMatchObject(notFound);
      expect([...(await outputFiles.load('b', ann)), ...(await outputFiles.load('c', ann))]).toHaveLength(2);
    });
  });
}
