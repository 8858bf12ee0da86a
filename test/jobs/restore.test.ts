import { copyFileSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'libsql';
import { test } from 'vitest';
import { tempFolder } from '../support/files.ts';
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
