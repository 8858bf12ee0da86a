import { EventEmitter } from 'node:events';
import type { Signals } from './database.ts';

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
