import { sql } from 'kysely';
import { afterAll, expect, test } from 'vitest';
import { sharedIdsSuite } from '../catalog/shared-ids-suite.ts';
import { newPlace, storeAt } from '../db/backend.ts';
import { storeSuite } from '../db/store-suite.ts';
import { jobRowsSuite } from '../jobs/job-rows-suite.ts';
import { startPostgres } from '../support/postgres.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

storeSuite(postgres.createDatabase);
jobRowsSuite(postgres.createDatabase);
sharedIdsSuite(postgres.createDatabase);

test('an outage gives UNAVAILABLE, and statements and signals recover automatically', async () => {
  const place = await newPlace(postgres.createDatabase);
  const [one, other] = [await storeAt(place), await storeAt(place)];
  const received: string[] = [];
  other.signals.on('topic', (subject) => received.push(subject));
  const ping = () => sql`select 1 as up`.execute(one.tables());

  await postgres.stop('immediate');
  await expect(ping()).rejects.toMatchObject({ code: 'UNAVAILABLE' });
  await postgres.start();

  await expect.poll(ping).toMatchObject({ rows: [{ up: 1 }] });
  await expect.poll(() => (one.signals.send('topic', 'a b'), received)).toContain('a b');
});

test('a database that cannot be opened gives a clear error without the password', async () => {
  const place = await newPlace(postgres.createDatabase);
  const databaseUrl = `${place.databaseUrl!.replace('skillhost@', 'skillhost:hunter2@')}_missing`;
  const error = await storeAt({ ...place, databaseUrl }).catch((error) => error);
  expect(error.message).toMatch(/cannot be opened: database .* does not exist/);
  expect(error.message).not.toContain('hunter2');
});
