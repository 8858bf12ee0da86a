import { EventEmitter } from 'node:events';
import type { Kysely } from 'kysely';

/** What differs between SQLite and PostgreSQL. */
export interface Database {
  readonly kind: 'sqlite' | 'postgres';
  /** Names it in a message to the operator. */
  readonly label: string;
  readonly db: Kysely<unknown>;
  readonly signals: Signals;
  close(): Promise<void>;
}

/**
 * Hints that something changed, heard in this process and, on PostgreSQL, by every replica. One may be lost,
 * so a listener also reads the store now and then.
 */
export interface Signals {
  /** `subject` is short: an id. */
  send(topic: string, subject?: string): void;
  /** Returns the way to stop listening. */
  on(topic: string, listener: (subject: string) => void): () => void;
}

/** PostgreSQL refuses a NUL in text and libsql ends the text there. In JSON text it is escaped, and survives. */
export function withoutNul(parameter: unknown): unknown {
  return typeof parameter === 'string' ? parameter.replaceAll('\0', '\uFFFD') : parameter;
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
