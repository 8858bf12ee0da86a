import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { Registry } from 'prom-client';
import { onTestFinished } from 'vitest';
import { MIGRATIONS } from '../../src/app/migrations.ts';
import { openStore, type Store } from '../../src/db/store.ts';

/** Returns the URL of a new, empty database, or `undefined` for SQLite. */
export type Backend = () => Promise<string | undefined>;

export const sqlite: Backend = async () => undefined;

export interface Place {
  dataDir: string;
  databaseUrl?: string;
}

export async function newPlace(backend: Backend): Promise<Place> {
  const dataDir = mkdtempSync(join(tmpdir(), 'skillhost store '));
  onTestFinished(() => rmSync(dataDir, { recursive: true, force: true }));
  return { dataDir, databaseUrl: await backend() };
}

/** A store that is closed when the test ends. */
export async function storeAt(place: Place): Promise<Store> {
  const telemetry = { log: pino({ level: 'silent' }), metrics: new Registry() };
  const store = await openStore({ ...place, migrations: MIGRATIONS, telemetry });
  onTestFinished(() => store.close());
  return store;
}
