import { sqlite } from '../db/backend.ts';
import { rolloutStoreSuite } from './store-suite.ts';

rolloutStoreSuite(sqlite);
