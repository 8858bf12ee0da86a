import { describe, expect, test } from 'vitest';
import { Call, LOCAL_CALLER } from '../../src/core/call.ts';
import { createTelemetry } from '../../src/core/telemetry.ts';
import { HEARTBEAT, Replica } from '../../src/db/replica.ts';
import { SkillLocks } from '../../src/invoke/skill-locks.ts';
import { JOB_LIMITS } from '../../src/jobs/limits.ts';
import { JobReads, JobWrites, retainedByJobs } from '../../src/jobs/queries.ts';
import { sweepJobs } from '../../src/jobs/retention.ts';
import { AuditLog } from '../../src/history/audit.ts';
import { Backlog } from '../../src/jobs/backlog.ts';
import { JobRecords, newRow } from '../../src/jobs/records.ts';
import type { JobRow } from '../../src/jobs/tables.ts';
import { type Backend, newPlace, storeAt } from '../db/backend.ts';

const HOUR_MS = 3600_000;
const newCall = (id?: string) => new Call({ id, caller: LOCAL_CALLER });
const row = (id: string, columns?: Partial<JobRow>) =>
  newRow(newCall(id), { skill: 's', version: '1.0.0', ...columns });

/** The conditional updates that jobs depend on, on both databases. */
export function jobRowsSuite(backend: Backend): void {
  async function open() {
    const store = await storeAt(await newPlace(backend));
    return { store, reads: new JobReads(store), a: new JobWrites(store, 'a'), b: new JobWrites(store, 'b') };
  }

  describe("a job's row", () => {
    test('is claimed by only one replica, which may retry if the response was lost', async () => {
      const { a, b } = await open();
      await a.insert(row('j'));
      const claims = await Promise.all([a.claim('j'), b.claim('j')]);
      expect(claims.filter(Boolean)).toMatchObject([{ status: 'running', runs: 1 }]);
      expect(await (claims[0] ? a : b).claim('j')).toMatchObject({ runs: 1 });
    });

    test('is not finished by a replica that lost it, and not claimed once finished', async () => {
      const { store, a, b, reads } = await open();
      await a.insert(row('j', { retained: 'version' }));
      const lost = (await a.claim('j'))!;
      await b.requeue(lost);
      const held = (await b.claim('j'))!;
      expect(await retainedByJobs(store)).toEqual(['version']);
      expect(await a.finish({ ...lost, status: 'failed', outcome: 'late' })).toBe(false);
      expect(await b.finish({ ...held, status: 'succeeded', outcome: 'done' })).toBe(true);
      await a.requeue(held);
      expect(await b.claim('j')).toBeUndefined();
      expect(await reads.byId('j')).toMatchObject({ status: 'succeeded', outcome: 'done', runs: 2 });
      expect(await retainedByJobs(store)).toEqual([]);
    });

    test('is deleted when it expires or space is needed, except for a recent idempotency key', async () => {
      const { store, a } = await open();
      const done = (id: string, hoursAgo: number, idempotency_key: string | null = null) =>
        row(id, {
          status: 'succeeded',
          outcome: 'x',
          size: 100,
          finished_at: Date.now() - hoursAgo * HOUR_MS,
          idempotency_key,
        });
      const file = [{ path: 'f', content: Buffer.from('x') }];
      for (const job of [
        done('expired', 200, 'k1'),
        done('old key', 30, 'k2'),
        done('key', 3, 'k3'),
        done('plain', 2),
        done('new', 1),
      ])
        await a.insert(job, file);
      await a.insert(row('queued', { created_at: 0, size: 1e6 }), file);
      await a.addEvent({ job_id: 'plain', seq: 1, type: 'log', event: '{}' });
      const db = store.tables<any>();
      const left = () => db.selectFrom('jobs').select(['id', 'outcome']).orderBy('id').execute();

      const retention = { resultsMs: 168 * HOUR_MS, keysMs: 24 * HOUR_MS };
      await sweepJobs(store, { ...retention, resultsBytes: 1000 });
      expect((await left()).map(({ id }) => id)).toEqual(['key', 'new', 'old key', 'plain', 'queued']);
      await sweepJobs(store, { ...retention, resultsBytes: 150 });
      expect(await left()).toEqual([
        { id: 'key', outcome: null },
        { id: 'new', outcome: 'x' },
        { id: 'queued', outcome: null },
      ]);
      expect(await db.selectFrom('job_events').selectAll().execute()).toEqual([]);
      expect(await db.selectFrom('file_parts').select('call_id').execute()).toEqual([{ call_id: 'queued' }]);
    });
  });

  test('finished jobs are evicted from the caller that holds the most, not from the one with the oldest', async () => {
    const { store, a } = await open();
    const done = (id: string, owner: string, age: number) =>
      a.insert(row(id, { owner, status: 'succeeded', size: 100, finished_at: Date.now() - age }));
    await done('ann', 'ann', 9000);
    for (const n of [1, 2, 3, 4]) await done(`bob ${n}`, 'bob', 5000 - n * 1000);
    await sweepJobs(store, { ...JOB_LIMITS, resultsBytes: 300 });
    const left = await store.tables<any>().selectFrom('jobs').select('id').orderBy('id').execute();
    expect(left.map(({ id }) => id)).toEqual(['ann', 'bob 3', 'bob 4']);
  });

  test('the backlog counts what others stored, in bytes too, and is exact for simultaneous jobs', async () => {
    const { store, a, b } = await open();
    const telemetry = createTelemetry('silent', process.stderr);
    const options = { store, telemetry, audit: new AuditLog(store, telemetry), replica: { id: 'a' } };
    const backlog = new Backlog(new JobRecords({ ...options, env: {}, dataDir: 'unused', baseUrl: '' }), 5);
    const admit = (id: string, size: number) =>
      backlog.admit(row(id, { size }), () => a.insert(row(id, { size })));
    await b.insert(row('large', { size: JOB_LIMITS.backlogBytes - 100 }));
    await backlog.count();
    await expect(admit('too large', 101)).rejects.toMatchObject({ code: 'OVERLOADED' });
    const results = await Promise.allSettled(Array.from({ length: 20 }, (_, at) => admit(`small ${at}`, 1)));
    expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(4);
  });

  test('a replica that misses its heartbeats is removed with its locks, and its jobs become orphans', async () => {
    const { store, a, reads } = await open();
    const db = store.tables<any>();
    await db.insertInto('replicas').values({ id: 'a', host: 'elsewhere', pid: 1, beat: 1 }).execute();
    await db.insertInto('skill_locks').values({ skill: 's', holder: 'a', wanted: 0 }).execute();
    await a.insert(row('j'));
    await a.claim('j');
    const replica = new Replica(store);

    for (let beat = 2; beat < 2 * HEARTBEAT.maxMissed; beat++) {
      await db.updateTable('replicas').set({ beat }).execute();
      await replica.removeDeadReplicas();
    }
    expect(await reads.orphans()).toEqual([]);

    await expect
      .poll(() => replica.removeDeadReplicas().then(() => reads.orphans()))
      .toMatchObject([{ id: 'j' }]);
    await new SkillLocks(store, replica).acquire('s', newCall());
    expect(await db.selectFrom('skill_locks').select('holder').execute()).toEqual([{ holder: replica.id }]);
    await replica.close();
    expect(await db.selectFrom('skill_locks').selectAll().execute()).toEqual([]);
  });
}
