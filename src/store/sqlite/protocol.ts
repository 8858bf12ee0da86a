export interface Statement {
  sql: string;
  parameters: unknown[];
}

/** The thread answers each statement in turn. `code` is SQLite's primary result code. */
export type Answer =
  { rows: Record<string, unknown>[]; changes?: number } | { code: number; message: string };

export type ThreadMessage = Statement | 'close';
