import { copyFileSync, cpSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'libsql';
import { expect, onTestFinished, test } from 'vitest';
import { tempFolder } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { Gates, jobOf, submit } from './gated.ts';
import { expectRestoreToPause } from './restore-suite.ts';

test.each([
  ['into another folder', false],
  ['over the original file', true],
])('a backup restored %s pauses its jobs with effects', async (_, inPlace) => {
  const [data, saved] = [tempFolder(), tempFolder()];
  await expectRestoreToPause({ data }, async () => {
    const database = new Sqlite(join(data, 'skillhost.db'));
    database.exec(`vacuum into '${saved}/skillhost.db'`);
    database.close();
    cpSync(join(data, 'generation'), join(saved, 'generation'), { recursive: true });
    return async () => {
      if (inPlace) copyFileSync(join(saved, 'skillhost.db'), join(data, 'skillhost.db'));
      return { data: inPlace ? data : saved };
    };
  });
});

test.for([
  { name: 'a copy', migratedBeforeFileMs: 60_000, paused: true },
  { name: 'the original', migratedBeforeFileMs: 0, paused: undefined },
])(
  'without a record of its location, as in format 1, $name is recognised',
  async ({ migratedBeforeFileMs, paused }, { skip }) => {
    const [data, gates] = [tempFolder(), new Gates()];
    const options = { skills: gates.skill('charge'), settings: { data, role: 'api' as const } };
    const first = await startService(options);
    const id = await submit(first, 'charge', gates.gate().input);
    await first.close();
    const file = join(data, 'skillhost.db');
    const { birthtimeMs, ctimeMs } = statSync(file);
    skip(birthtimeMs === 0 || birthtimeMs === ctimeMs, 'This file system keeps no creation times.');
    const database = new Sqlite(file);
    database.exec(
      `delete from database_identity; update migrations set applied_at = applied_at - ${migratedBeforeFileMs}`,
    );
    database.close();
    rmSync(join(data, 'generation'), { recursive: true });
    const second = await startService(options);
    onTestFinished(() => second.close());
    expect((await jobOf(second, id)).paused).toBe(paused);
  },
);
