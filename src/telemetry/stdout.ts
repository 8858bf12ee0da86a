import { destination, type DestinationStream } from 'pino';
import { KB, MB } from '../core/units.ts';

/** Lines wait here while the reader is slow; past it they are dropped, since calls matter more than their logs. */
const LOG_BUFFER_BYTES = 16 * MB;
const BATCH = { ms: 25, length: 256 * KB };

/** Standard output, written off the event loop. Pino's own batching measures the whole batch again for each line. */
export function batchedStdout(): DestinationStream {
  const stream = destination({ sync: false, maxLength: LOG_BUFFER_BYTES });
  // A full disk under the log must not stop the service.
  stream.on('error', () => undefined);
  let batch = '';
  const flush = (): void => {
    if (batch) stream.write(batch);
    batch = '';
  };
  // Before pino's own listener, which writes out what the stream holds.
  process.prependListener('exit', flush);
  return {
    write(line) {
      if (!batch) setTimeout(flush, BATCH.ms);
      batch += line;
      if (batch.length > BATCH.length) flush();
    },
  };
}
