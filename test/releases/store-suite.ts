import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LOCAL_CALLER } from '../../src/core/call.ts';
import { LogBuffer, LogTable } from '../../src/history/log.ts';
import { VERSION_LIMITS } from '../../src/catalog/limits.ts';
import { type Backend, newPlace, storeAt } from '../db/backend.ts';
import type { Files } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { API, API_ENV, operate, tarGz, versioned, workflow } from './support.ts';

/** Two services on one store. Only the first has `skills` in its folder. */
export async function startReplicas(backend: Backend, skills: Files = {}) {
  const { dataDir, databaseUrl } = await newPlace(backend);
  const start = async (files: Files) => {
    const service = await startService({
      skills: files,
      env: API_ENV,
      settings: databaseUrl ? { databaseUrl } : { data: dataDir },
    });
    onTestFinished(() => service.close());
    return { ...service, ...operate(service) };
  };
  return [await start(skills), await start({})] as const;
}

/** Tests that run on both SQLite and PostgreSQL. */
export function releaseStoreSuite(backend: Backend) {
  test('changes on one replica reach the other', async () => {
    const [one, two] = await startReplicas(backend, versioned('x', '1.0.0'));
    const agent = await one.agent('a', { x: '1' });
    await one.publish(versioned('x', '2.0.0'));
    await one.release('x', { stable: '2.0.0' });
    await expect.poll(() => two.served('x')).toBe('2.0.0');
    expect(await two.served('x', agent)).toBe('1.0.0');
    await two.rollback('x');
    expect(await two.served('x')).toBe('1.0.0');
    await expect.poll(() => one.served('x')).toBe('1.0.0');
    await one.post('/v1/agents/a/rotate');
    await expect.poll(() => two.served('x', agent)).toBe('UNAUTHORIZED');
    const { id } = await one.invoke('x', '[\u0000', API);
    await expect
      .poll(() => two.get(`/v1/invocations?id=${id}`))
      .toMatchObject({ invocations: [{ arguments: '[\u0000' }] });
  });

  test('concurrent writes on two replicas stay consistent, and none is lost', async () => {
    const [one, two] = await startReplicas(backend);
    const uploads = await Promise.all(
      [one, two].map((replica, n) => replica.upload(tarGz(versioned('x', '1.0.0', `return ${n};`)))),
    );
    expect(uploads.map(({ status }) => status).sort()).toEqual([201, 409]);

    await Promise.all(Array.from({ length: 12 }, (_, n) => (n % 2 ? one : two).agent(`a${n}`, { x: '1' })));
    expect((await one.get('/v1/agents')).agents).toHaveLength(12);
    expect((await two.get('/v1/audit?action=agent.put')).entries).toHaveLength(12);

    await one.publish(versioned('y', '1.0.0'));
    const conflict = await Promise.all([
      one.admin('DELETE', '/v1/skills/y/versions/1.0.0'),
      two.admin('PUT', '/v1/agents/b', { skills: { y: '1' } }),
    ]);
    expect([
      [200, 404],
      [409, 200],
    ]).toContainEqual(conflict.map(({ status }) => status));
  });

  test('a retained version is restored with its steps after an edit, on another replica, until it is revoked', async () => {
    const [one, two] = await startReplicas(backend, {
      ...versioned('step', '1.0.0'),
      ...workflow('flow', '1.0.0', 'step'),
    });
    const view = one.service.registry.viewFor(LOCAL_CALLER);
    const retained = await one.service.releases.versionRetainer.retain(view, view.resolve('flow'));
    await one.write(versioned('step', '1.0.0', 'return 2;'));
    const { skill, catalog } = await two.service.releases.versionRetainer.restore(retained);
    expect([skill.digest, catalog.resolveDependency('step').digest]).toEqual([
      view.resolve('flow').digest,
      view.resolve('step').digest,
    ]);
    await one.post('/v1/skills/flow/versions/1.0.0/revoke');
    await expect(one.service.releases.versionRetainer.restore(retained)).rejects.toThrow('revoked');
  });

  test('only unreferenced versions are garbage collected', async () => {
    const [one] = await startReplicas(backend, versioned('pinned', '1.0.0'));
    await one.agent('a', { pinned: '1' });
    for (const id of ['stays', 'goes']) await one.publish(versioned(id, '1.0.0'));
    await one.admin('DELETE', '/v1/skills/goes/versions/1.0.0');
    const stored = async () => {
      await one.service.releases.collectGarbage();
      const rows = await one.service.store
        .tables<any>()
        .selectFrom('version_archives')
        .select('name')
        .execute();
      return [
        rows.map(({ name }) => name.split('@')[0]).sort(),
        readdirSync(join(one.dataDir, 'versions')).length,
      ];
    };
    expect(await stored()).toEqual([['goes', 'pinned', 'stays'], 3]);
    vi.setSystemTime(Date.now() + 2 * VERSION_LIMITS.unreferencedArchiveMs);
    onTestFinished(() => void vi.useRealTimers());
    expect(await stored()).toEqual([['pinned', 'stays'], 2]);
  });

  test('a caller that floods a log loses only its own entries', async () => {
    const log = new LogTable<string>(await storeAt(await newPlace(backend)), 'journal');
    const retention = { ageMs: 3_600_000, rowsPerSkill: 10, bytesPerSkill: 50_000, bytes: 100_000 };
    const buffer = new LogBuffer(log, retention, () => {});
    const add = (owner: string, subject: string, count: number, padding = 0) => {
      for (let n = 0; n < count; n++) buffer.add({ subject, owner, kind: 'X' }, () => ''.padEnd(padding));
    };
    const kept = async (owner: string) => (await log.read({ where: { owner }, limit: 1000 })).entries.length;
    add('a', 'shared', 2);
    for (const subject of ['shared', 'x', 'y', 'z']) add('b', subject, 1200);
    add('a', 'shared', 1);
    await buffer.flush();
    expect([await kept('a'), await kept('b')]).toEqual([3, 7 + 10]);
    for (const subject of ['p', 'q', 'r', 's']) add('b', subject, 2, 20_000);
    await buffer.flush();
    expect([await kept('a'), await kept('b')]).toEqual([3, 4]);
  });

  test('a burst fills only the quota of its subject, and a log stays within its total size', async () => {
    const log = new LogTable<string>(await storeAt(await newPlace(backend)), 'journal');
    const retention = { ageMs: 3_600_000, rowsPerSkill: 10, bytesPerSkill: 50_000, bytes: 100_000 };
    let lost = 0;
    const buffer = new LogBuffer(log, retention, (rows) => (lost += rows));
    const write = (subject: string, count: number, padding = 0) => {
      for (let n = 0; n < count; n++) buffer.add({ subject, kind: 'X' }, () => `${n}`.padEnd(padding));
      return buffer.flush();
    };
    const kept = async (subject?: string) =>
      (await log.read({ where: { subject }, limit: 1000 })).entries.map(Number);
    await Promise.all([write('many', 2000), write('rare', 1)]);
    await write('large', 5, 20_000);
    expect([await kept('rare'), (await kept('many')).length, await kept('large'), lost]).toEqual([
      [0],
      10,
      [4, 3],
      1500,
    ]);
    for (const subject of ['a', 'b', 'c']) await write(subject, 2, 20_000);
    expect(await kept()).toHaveLength(4);
    await log.prune({ ...retention, ageMs: -1000 }, []);
    expect(await kept()).toEqual([]);
  });
}
