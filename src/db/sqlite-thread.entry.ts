import { parentPort, workerData } from 'node:worker_threads';
import Sqlite from 'libsql';
import { LRUCache } from 'lru-cache';
import { STORE_LIMITS } from './limits.ts';
import type { Statement, StatementResult, ThreadMessage } from './sqlite.ts';

// SQLite's calls block, on the disk and on other processes' locks, so they have a thread of their own.

const port = parentPort!;
const database = new Sqlite(workerData as string, { timeout: STORE_LIMITS.sqliteBusyMs });
const prepared = new LRUCache<string, Sqlite.Statement<unknown[]>>({
  max: STORE_LIMITS.sqliteStatements,
  memoMethod: (sql) => database.prepare(sql),
});

port.on('message', (message: ThreadMessage) => {
  if (message !== 'close') return port.postMessage(answer(message));
  database.close();
  port.close();
});

function answer({ sql, parameters }: Statement): StatementResult {
  try {
    // After a full disk SQLite has rolled back by itself, and a second rollback would hide the cause.
    if (sql === 'rollback' && !database.inTransaction) return { rows: [] };
    const statement = prepared.memo(sql);
    if (statement.reader) return { rows: statement.all(parameters) as Record<string, unknown>[] };
    return { rows: [], changes: statement.run(parameters).changes };
  } catch (error) {
    const { rawCode = 0, message } = error as Error & { rawCode?: number };
    return { code: rawCode & 0xff, message };
  }
}
