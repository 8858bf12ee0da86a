import { expect, onTestFinished, test } from 'vitest';
import { MIGRATIONS } from '../../src/app/migrations.ts';
import { createTelemetry } from '../../src/core/telemetry.ts';
import { openStore } from '../../src/db/store.ts';
import { JobReads } from '../../src/jobs/queries.ts';
import type { JobParts } from '../../src/jobs/records.ts';
import { Watch } from '../../src/jobs/status.ts';
import { tempFolder } from '../support/files.ts';

test('a stop in the middle of a look is followed by one more look, and only one', async () => {
  const telemetry = createTelemetry('silent', process.stderr);
  const store = await openStore({ dataDir: tempFolder(), migrations: MIGRATIONS, telemetry });
  onTestFinished(() => store.close());
  const watch = new Watch({ store, reads: new JobReads(store) } as JobParts);
  const looks = watch.looks('req_1', { topics: [] });
  await looks.next();
  watch.end();
  expect([(await looks.next()).done, (await looks.next()).done]).toEqual([false, true]);
});
