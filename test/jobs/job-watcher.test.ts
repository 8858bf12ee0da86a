import { expect, onTestFinished, test } from 'vitest';
import { MIGRATIONS } from '../../src/app/migrations.ts';
import { createTelemetry } from '../../src/core/telemetry.ts';
import { openStore } from '../../src/db/store.ts';
import { JobWatcher } from '../../src/jobs/status.ts';
import { tempFolder } from '../support/files.ts';

test('closing during a read causes exactly one more read', async () => {
  const telemetry = createTelemetry('silent', process.stderr);
  const store = await openStore({ dataDir: tempFolder(), migrations: MIGRATIONS, telemetry });
  onTestFinished(() => store.close());
  const watcher = new JobWatcher(store.signals);
  const changes = watcher.changes('req_1', []);
  await changes.next();
  watcher.close();
  expect([(await changes.next()).done, (await changes.next()).done]).toEqual([false, true]);
});
