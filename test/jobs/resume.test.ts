import { sqlite } from '../db/backend.ts';
import { resumeSuite } from './resume-suite.ts';

resumeSuite(sqlite);
