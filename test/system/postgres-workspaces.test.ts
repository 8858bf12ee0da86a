import { afterAll, describe } from 'vitest';
import { startPostgres } from '../support/postgres.ts';
import { storageSuite } from '../workspaces/storage-suite.ts';
import { cannotConfine } from '../workspaces/support.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());
const databaseUrl = await postgres.createDatabase();

describe.skipIf(cannotConfine)('PostgreSQL', () => storageSuite(databaseUrl));
