import { sqlite } from '../db/backend.ts';
import { approvalsSuite } from './approvals-suite.ts';

approvalsSuite(sqlite);
