import { createSessionTable } from '../auth/sessions.ts';
import { createSkillIdTable } from '../catalog/shared-ids.ts';
import { createArchiveTable } from '../catalog/stored-versions.ts';
import { createBlobTable } from '../db/blobs.ts';
import { createContentTable } from '../db/content-store.ts';
import { createIdentityTable } from '../db/copy-detector.ts';
import type { Migration } from '../db/migrate.ts';
import { createReplicaTables } from '../db/replica.ts';
import { createCallStatsTable } from '../history/call-stats.ts';
import { createHistoryTables } from '../history/log.ts';
import { addReviewOwner, createReviewTable } from '../history/reviews.ts';
import { createOutputFileTable, indexOutputFileOwners } from '../invoke/output-file-store.ts';
import { addJobPausing, createApprovalTables, createJobTables, createStepTable } from '../jobs/tables.ts';
import { createReleaseTables } from '../releases/tables.ts';
import { createWorkspaceTables } from '../workspaces/store.ts';

/** A migration's version is its position in this list, from 1. Never change a released one; append a new one. */
export const MIGRATIONS: readonly Migration[] = [
  // Output files, and the contents of both output files and jobs' input files.
  inOrder(createOutputFileTable, createBlobTable),
  // Replicas and their skill locks.
  createReplicaTables,
  // Jobs, their events and idempotency keys.
  createJobTables,
  // The review queue.
  createReviewTable,
  // Published versions, releases, agents, the journal and the audit log.
  inOrder(createReleaseTables, createArchiveTable, createHistoryTables),
  // Paused jobs, the detection of a restored database, and sizes by caller.
  inOrder(addJobPausing, createIdentityTable, indexOutputFileOwners),
  // The ids of SKILL.md folders, on which replicas must agree.
  createSkillIdTable,
  // Workspaces, and the contents of their files.
  inOrder(createWorkspaceTables, createContentTable),
  // Browser sessions and sign-in links.
  createSessionTable,
  // The steps of unfinished jobs, approvals, and their webhook.
  inOrder(createStepTable, createApprovalTables),
  // Counts of calls over time.
  createCallStatsTable,
  // The callers of reviews.
  addReviewOwner,
];

/** Combines the tables of several features into one migration. */
function inOrder(...steps: Migration[]): Migration {
  return async (db) => {
    for (const step of steps) await step(db);
  };
}
