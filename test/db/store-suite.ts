import { createHash, randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { sql } from 'kysely';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MIGRATIONS } from '../../src/app/migrations.ts';
import { ADMIN_CALLER, agentCaller } from '../../src/core/call.ts';
import { OutputFiles } from '../../src/invoke/output-file-store.ts';
import { type Backend, newPlace, storeAt } from './backend.ts';

/** What must hold on both databases. */
export function storeSuite(backend: Backend): void {
  const newStore = async () => storeAt(await newPlace(backend));
  async function newTable() {
    const db = (await newStore()).tables<any>();
    await sql`create table t (a text unique, b bigint, c double precision, d bytea)`.execute(db);
    return db;
  }

  describe('the store', () => {
    test('migrates once when several open it at the same time', async () => {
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

    test('refuses the format of a newer release', async () => {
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

    test('gives back each portable type as it was written', async () => {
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

    test('neither fails on a NUL nor cuts the text there', async () => {
      const db = await newTable();
      const row = await db.insertInto('t').values({ a: 'x\0y' }).returning('a').executeTakeFirst();
      expect(row).toEqual({ a: 'x\uFFFDy' });
    });

    test('rolls back a failed transaction, and not the statements of others that came meanwhile', async () => {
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

    test('answers UNAVAILABLE once closed', async () => {
      const store = await newStore();
      await store.close();
      await expect(sql`select 1`.execute(store.tables())).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    });
  });

  describe('kept files', () => {
    const [ann, bob] = [agentCaller('ann'), agentCaller('bob')];
    const callOf = (id: string, rootId = id) => ({ id, rootId, owner: ann.owner });
    const file = (path: string, content: string | Buffer) => ({ path, content: Buffer.from(content) });
    const notFound = { code: 'NOT_FOUND' };

    test('come back whole, whether empty or of several parts', async () => {
      const kept = new OutputFiles(await newStore());
      const big = randomBytes(2_500_000);
      const facts = await kept.save(callOf('a'), [file('报表/big.bin', big), file('empty', '')]);
      const sha256 = createHash('sha256').update(big).digest('hex');
      expect(facts[0]).toEqual({ path: '报表/big.bin', size: big.length, sha256 });
      expect(big.equals(await buffer((await kept.open('a', '报表/big.bin', ann)).parts))).toBe(true);
      expect((await kept.load('a', ann)).map(({ content }) => content.length)).toEqual([0, big.length]);
    });

    test('exist only for their owner and the admin', async () => {
      const kept = new OutputFiles(await newStore());
      await kept.save(callOf('a'), [file('x', 'mine')]);
      await expect(kept.load('a', bob)).rejects.toMatchObject(notFound);
      await expect(kept.open('a', 'x', bob)).rejects.toMatchObject(notFound);
      expect(await kept.load('a', ADMIN_CALLER)).toEqual([file('x', 'mine')]);
    });

    test("of child calls are found by the root's id, whose own come first", async () => {
      const kept = new OutputFiles(await newStore());
      await kept.save(callOf('root'), [file('x', 'root')]);
      await kept.save(callOf('child', 'root'), [file('x', 'child'), file('y', 'child')]);
      expect(await kept.load('root', ann)).toEqual([file('x', 'root'), file('y', 'child')]);
      expect(await kept.load('child', ann)).toEqual([file('x', 'child'), file('y', 'child')]);
    });

    test('are not loaded all at once past a size', async () => {
      const store = await newStore();
      const kept = new OutputFiles(store);
      await kept.save(callOf('a'), [file('x', 'small')]);
      await store.tables<any>().updateTable('kept_files').set({ size: 300e6 }).execute();
      await expect(kept.load('a', ann)).rejects.toMatchObject({ code: 'TOO_LARGE' });
    });

    test('are replaced when the same call keeps again', async () => {
      const kept = new OutputFiles(await newStore());
      await kept.save(callOf('a'), [file('x', 'first'), file('y', 'first')]);
      await kept.save(callOf('a'), [file('x', 'second')]);
      expect(await kept.load('a', ann)).toEqual([file('x', 'second')]);
    });

    test('expire, and their bytes are deleted', async () => {
      const store = await newStore();
      const kept = new OutputFiles(store, { retentionMs: 3600_000 });
      await kept.save(callOf('a'), [file('x', 'old')]);
      vi.setSystemTime(Date.now() + 3600_001);
      onTestFinished(() => void vi.useRealTimers());
      await expect(kept.load('a', ann)).rejects.toMatchObject(notFound);
      await kept.sweep();
      expect(await store.tables<any>().selectFrom('file_parts').selectAll().execute()).toEqual([]);
    });

    test('stay within the total size: the oldest go, and what can never fit is refused', async () => {
      const kept = new OutputFiles(await newStore(), { maxBytes: 25_000 });
      onTestFinished(() => void vi.useRealTimers());
      for (const id of ['a', 'b', 'c']) {
        vi.setSystemTime(Date.now() + 1000);
        await kept.save(callOf(id), [file('x', randomBytes(10_000))]);
      }
      await expect(kept.save(callOf('d'), [file('x', randomBytes(30_000))])).rejects.toMatchObject({
        code: 'RESOURCE_EXCEEDED',
      });
      await expect(kept.load('a', ann)).rejects.toMatchObject(notFound);
      expect([...(await kept.load('b', ann)), ...(await kept.load('c', ann))]).toHaveLength(2);
    });
  });
}
