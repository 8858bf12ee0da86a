import { EventEmitter } from 'node:events';
import type { Kysely } from 'kysely';

/** The interface that the SQLite and PostgreSQL backends implement. */
export interface Database {
  readonly kind: 'sqlite' | 'postgres';
  /** How error messages refer to this database. */
  readonly label: string;
  /** The path of SQLite's file. */
  readonly file?: string;
  readonly db: Kysely<unknown>;
  readonly signals: Signals;
  /** Gives the space of deleted rows back to the file system. PostgreSQL's autovacuum needs no such call. */
  readonly reclaimSpace?: () => Promise<void>;
  close(): Promise<void>;
}

/**
 * Change notifications, delivered within this process and, on PostgreSQL, to every replica. Delivery is not
 * guaranteed, so listeners must also poll the store.
 */
export interface Signals {
  /** `subject` must be short, such as an id. */
  send(topic: string, subject?: string): void;
  /** Returns an unsubscribe function. */
  on(topic: string, listener: (subject: string) => void): () => void;
}

/** Signals within one process. */
export class LocalSignals implements Signals {
  readonly #emitter = new EventEmitter().setMaxListeners(0);

  send(topic: string, subject = ''): void {
    this.#emitter.emit(topic, subject);
  }

  on(topic: string, listener: (subject: string) => void): () => void {
    this.#emitter.on(topic, listener);
    return () => void this.#emitter.off(topic, listener);
  }
}

/** PostgreSQL rejects NUL in text, and libsql truncates at it. JSON escapes NUL, so JSON text is unaffected. */
export function withoutNul(parameter: unknown): unknown {
  return typeof parameter === 'string' ? parameter.replaceAll('\0', '\uFFFD') : parameter;
}
