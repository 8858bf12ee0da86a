import { describe } from 'vitest';
import { sqlite } from '../db/backend.ts';
import { filesSuite } from './files-suite.ts';
import { jobsSuite } from './jobs-suite.ts';
import { restartSuite } from './restart-suite.ts';
import { sharedStoreSuite } from './shared-store-suite.ts';

describe('one process', () => jobsSuite(sqlite));
describe('two on one data folder', () => sharedStoreSuite(sqlite));
describe('files', () => filesSuite(sqlite));
restartSuite(sqlite);
