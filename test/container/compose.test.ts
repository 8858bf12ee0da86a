import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { tempFolder } from '../support/files.ts';

const services = Object.entries<any>(
  parse(readFileSync('docker-compose.yml', 'utf8'), { merge: true }).services,
);

test.each(services)(
  '%s has no privileges, public ports, hard-coded secrets or missing mounts',
  (_name, service) => {
    expect(service).toMatchObject({ cap_drop: ['ALL'], read_only: true });
    for (const port of service.ports ?? []) expect(port).toMatch(/^127\.0\.0\.1:/);
    const secrets = Object.entries(service.environment ?? {}).filter(([name]) =>
      /(KEY|PASSWORD)$/.test(name),
    );
    expect(secrets.filter(([, value]) => value !== null)).toEqual([]);
    const mounted = service.volumes.map((volume: string) => volume.split(':')[0]);
    expect(mounted.filter((source: string) => source.startsWith('.') && !existsSync(source))).toEqual([]);
  },
);

test.skipIf(process.platform !== 'linux')(
  'each key is generated once, is unique, and is readable only by its owner',
  () => {
    const [first, second] = [tempFolder(), tempFolder()];
    const key = (data: string, name: string) =>
      String(
        execFileSync('sh', ['ops/container/skillhost-key', name], {
          env: { PATH: process.env.PATH, SKILLHOST_DATA: data },
        }),
      );
    const keys = [key(first, 'api'), key(first, 'admin'), key(second, 'api')];
    for (const each of keys) expect(each).toMatch(/^[0-9a-f]{48}\n$/);
    expect(new Set(keys).size).toBe(3);
    expect(key(first, 'api')).toBe(keys[0]);
    expect(statSync(join(first, 'keys/api.key')).mode & 0o777).toBe(0o600);
  },
);
