import { afterAll, describe } from 'vitest';
import { approvalsSuite } from '../jobs/approvals-suite.ts';
import { resumeSuite } from '../jobs/resume-suite.ts';
import { startPostgres } from '../support/postgres.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

describe('approvals', () => approvalsSuite(postgres.createDatabase));
describe('resuming', () => resumeSuite(postgres.createDatabase));
