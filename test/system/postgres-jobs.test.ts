import { afterAll, describe } from 'vitest';
import { filesSuite } from '../jobs/files-suite.ts';
import { jobsSuite } from '../jobs/jobs-suite.ts';
import { restartSuite } from '../jobs/restart-suite.ts';
import { sharedStoreSuite } from '../jobs/shared-store-suite.ts';
import { startPostgres } from '../support/postgres.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

describe('one replica', () => jobsSuite(postgres.createDatabase));
describe('two replicas', () => sharedStoreSuite(postgres.createDatabase));
describe('files', () => filesSuite(postgres.createDatabase));
restartSuite(postgres.createDatabase);
