import { sqlite } from '../db/backend.ts';
import { releaseStoreSuite } from './store-suite.ts';

releaseStoreSuite(sqlite);
