import { expect, onTestFinished, test } from 'vitest';
import { Call, LOCAL_CALLER } from '../../src/core/call.ts';
import { Replica } from '../../src/db/replica.ts';
import { SkillLocks } from '../../src/invoke/skill-locks.ts';
import { newPlace, sqlite, storeAt } from '../db/backend.ts';

const newCall = (id?: string) => new Call({ id, caller: LOCAL_CALLER });

/** Two replicas on one database. */
async function open() {
  const store = await storeAt(await newPlace(sqlite));
  const [here, there] = [new Replica(store), new Replica(store)].map((replica) => {
    onTestFinished(() => replica.close());
    return new SkillLocks(store, replica);
  });
  const rows = () => store.tables<any>().selectFrom('skill_locks').select('wanted').execute();
  return { here, there, rows };
}

test('calls get the lock in arrival order, skipping a cancelled one, and the row is deleted afterwards', async () => {
  const { here, rows } = await open();
  const release = await here.acquire('s', newCall());
  const calls = ['a', 'b', 'c'].map(newCall);
  const order: string[] = [];
  const results = calls.map((call) => here.acquire('s', call).then((done) => (order.push(call.id), done())));
  calls[1].cancel();
  await expect(results[1]).rejects.toMatchObject({ code: 'CANCELLED' });
  expect(order).toEqual([]);
  release();
  await Promise.all([results[0], results[2]]);
  expect(order).toEqual(['a', 'c']);
  await expect.poll(rows).toEqual([]);
});

test('the holder can acquire the lock again without releasing it, but its child call cannot', async () => {
  const { here, there, rows } = await open();
  const holder = newCall('job');
  const release = await here.acquire('s', holder);
  (await here.acquire('s', newCall('job')))();
  await expect(here.acquire('s', holder.child())).rejects.toThrow('cannot wait for itself');
  const waiting = there.acquire('s', newCall());
  await expect.poll(rows).toEqual([{ wanted: 1 }]);
  release();
  (await waiting)();
  await expect.poll(rows).toEqual([]);
});

test('a replica with a long queue does not starve another', async () => {
  const { here, there, rows } = await open();
  const release = await here.acquire('s', newCall());
  let ranThere = false;
  const other = there.acquire('s', newCall()).then((done) => ((ranThere = true), done()));
  await expect.poll(rows).toEqual([{ wanted: 1 }]);
  const queued = Array.from({ length: 50 }, () =>
    here.acquire('s', newCall()).then((done) => (done(), ranThere)),
  );
  release();
  expect((await Promise.all(queued)).at(-1)).toBe(true);
  await other;
});
