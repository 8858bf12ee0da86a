import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import Sqlite from 'libsql';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { storeAt } from '../db/backend.ts';
import { copyOfFormat, expectFormat, fixtureOf, FORMATS } from '../db/formats.ts';
import { Gates, jobOf, resultOf, submit } from '../jobs/gated.ts';
import { expectRestoreToPause } from '../jobs/restore-suite.ts';
import { runCli } from '../support/cli.ts';
import { tempFolder } from '../support/files.ts';
import { startPostgres } from '../support/postgres.ts';
import { startService } from '../support/service.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

const move = (data: string, databaseUrl: string) =>
  runCli(['move', '--data', data, '--database-url', databaseUrl, '--json']);
const failureWith = (text: string) => ({ code: 1, stderr: expect.stringContaining(text) });

test.each(FORMATS)(
  'a moved data folder in format %i keeps all of its data, and cannot be moved twice',
  async (format) => {
    const [data, databaseUrl] = [copyOfFormat(format), await postgres.createDatabase()];
    const { code, stdout } = await move(data, databaseUrl);
    expect(code).toBe(0);
    expect(await move(data, databaseUrl)).toMatchObject(failureWith('not empty'));
    const moved = (await storeAt({ dataDir: tempFolder(), databaseUrl })).tables<any>();
    const source = new Sqlite(join(data, 'skillhost.db'));
    for (const [table, count] of Object.entries<number>(JSON.parse(stdout).rows)) {
      const copies = [
        source.prepare(`select 1 from ${table}`).all(),
        await moved.selectFrom(table).selectAll().execute(),
      ];
      expect([table, copies.map(({ length }) => length)]).toEqual([table, [count, count]]);
    }
    source.close();
    await expectFormat(format, { databaseUrl });
  },
);

test('a PostgreSQL database that release 1.0.0 wrote is migrated, with its queued jobs', async () => {
  const databaseUrl = await postgres.createDatabase();
  execFileSync('psql', ['--set', 'ON_ERROR_STOP=1', '--file', `${fixtureOf(1)}.sql`, databaseUrl]);
  await expectFormat(1, { databaseUrl });
});

test('queued jobs with effects run after a move, and are paused in the folder that was moved', async () => {
  const [data, databaseUrl, gates] = [tempFolder(), await postgres.createDatabase(), new Gates()];
  const [skills, gate] = [gates.skill('charge'), gates.gate().open()];
  const api = await startService({ skills, settings: { data, role: 'api' } });
  const id = await submit(api, 'charge', gate.input);
  await api.close();
  expect((await move(data, databaseUrl)).code).toBe(0);
  const [moved, left] = [
    await startService({ settings: { databaseUrl } }),
    await startService({ settings: { data } }),
  ];
  onTestFinished(async () => void (await Promise.all([moved.close(), left.close()])));
  expect((await resultOf(moved, id)).status).toBe('succeeded');
  expect([(await jobOf(left, id)).paused, gate.starts()]).toEqual([true, 1]);
});

test.each([
  ['', []],
  [' that does not say where it is from', ['--exclude-table-data', 'database_identity']],
])('a restored dump%s pauses its jobs with effects', async (_, flags) => {
  const databaseUrl = await postgres.createDatabase();
  await expectRestoreToPause({ databaseUrl }, async () => {
    const input = execFileSync('pg_dump', ['--clean', '--if-exists', ...flags, databaseUrl]);
    return async () => {
      execFileSync('psql', ['--set', 'ON_ERROR_STOP=1', databaseUrl], { input });
      return { databaseUrl };
    };
  });
});

test('a folder that is in use or has no database is rejected, and a large table is copied completely', async () => {
  const [dataDir, databaseUrl] = [tempFolder(), await postgres.createDatabase()];
  expect(await move(dataDir, databaseUrl)).toMatchObject(failureWith('not a data folder'));

  const store = await storeAt({ dataDir });
  const events = Array.from({ length: 1200 }, (_, seq) => ({
    job_id: 'j',
    seq,
    type: 'log',
    event: 'x'.repeat(seq * 10),
  }));
  await store.tables<any>().insertInto('job_events').values(events).execute();
  expect(await move(dataDir, databaseUrl)).toMatchObject(failureWith('is in use'));
  await store.close();

  expect((await move(dataDir, databaseUrl)).code).toBe(0);
  const moved = (await storeAt({ dataDir, databaseUrl })).tables<any>();
  expect(await moved.selectFrom('job_events').selectAll().orderBy('seq').execute()).toEqual(events);
});
