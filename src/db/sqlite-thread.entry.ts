// SQLite calls block on disk I/O and on other processes' locks, so they run in a worker thread.
import { parentPort, workerData } from 'node:worker_threads';
import Sqlite from 'libsql';
import { LRUCache } from 'lru-cache';
import { STORE_LIMITS } from './limits.ts';

interface Statement {
  sql: string;
  parameters: unknown[];
}

export type ThreadMessage = Statement | 'close';

/** The thread sends one result for each statement, in order. `code` is SQLite's primary result code. */
export type StatementResult =
  { rows: Record<string, unknown>[]; changes?: number } | { code: number; message: string };

const port = parentPort!;
const database = new Sqlite(workerData as string, { timeout: STORE_LIMITS.sqliteBusyMs });
const prepared = new LRUCache<string, Sqlite.Statement<unknown[]>>({
  max: STORE_LIMITS.sqliteStatements,
  memoMethod: (sql) => database.prepare(sql),
});

port.on('message', (message: ThreadMessage) => {
  if (message !== 'close') return port.postMessage(execute(message));
  database.close();
  port.close();
});

function execute({ sql, parameters }: Statement): StatementResult {
  try {
    // SQLite rolls back automatically on a full disk. A second rollback would fail and hide that error.
    if (sql === 'rollback' && !database.inTransaction) return { rows: [] };
    const statement = prepared.memo(sql);
    // `run` takes a single step, and an incremental vacuum frees only one page in each.
    if (statement.reader || sql.startsWith('pragma incremental_vacuum'))
      return { rows: statement.all(parameters) as Record<string, unknown>[] };
    return { rows: [], changes: statement.run(parameters).changes };
  } catch (error) {
    const { rawCode = 0, message } = error as Error & { rawCode?: number };
    return { code: rawCode & 0xff, message };
  }
}
