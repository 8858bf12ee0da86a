import { sqlite } from '../store/backend.ts';
import { rolloutStoreSuite } from './store-suite.ts';

rolloutStoreSuite(sqlite);
