import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The admin key that was generated into the data folder, if there is one. */
export function storedAdminKey(dataDir: string): string | undefined {
  const file = join(dataDir, 'admin.key');
  return (existsSync(file) && readFileSync(file, 'utf8').trim()) || undefined;
}

export function generateAdminKey(dataDir: string): string {
  const key = `sh_admin_${randomBytes(24).toString('base64url')}`;
  writeFileSync(join(dataDir, 'admin.key'), `${key}\n`, { mode: 0o600, flush: true });
  return key;
}
