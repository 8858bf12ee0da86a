import { afterAll } from 'vitest';
import { reviewStoreSuite } from '../history/review-store-suite.ts';
import { startPostgres } from '../support/postgres.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

reviewStoreSuite(postgres.createDatabase);
