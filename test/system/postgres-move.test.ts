import { afterAll, expect, test } from 'vitest';
import { storeAt } from '../db/backend.ts';
import { copyOfFirstFormat, expectFirstFormat } from '../db/first-format.ts';
import { runCli } from '../support/cli.ts';
import { tempFolder } from '../support/files.ts';
import { startPostgres } from '../support/postgres.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

const move = (data: string, databaseUrl: string) =>
  runCli(['move', '--data', data, '--database-url', databaseUrl, '--json']);
const failureWith = (text: string) => ({ code: 1, stderr: expect.stringContaining(text) });

test('a moved data folder keeps all of its data, and cannot be moved twice', async () => {
  const [data, databaseUrl] = [copyOfFirstFormat(), await postgres.createDatabase()];
  const { code, stdout } = await move(data, databaseUrl);
  expect(code).toBe(0);
  expect(Object.values(JSON.parse(stdout).rows)).not.toContain(0);
  expect(await move(data, databaseUrl)).toMatchObject(failureWith('not empty'));
  await expectFirstFormat({ databaseUrl });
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
