import { describe } from 'vitest';
import { storageSuite } from './storage-suite.ts';
import { cannotConfine } from './support.ts';

describe.skipIf(cannotConfine)('SQLite', () => storageSuite());
