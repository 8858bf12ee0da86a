import type { DestinationStream } from 'pino';
import { KB, MB } from '../core/units.ts';

/** Lines wait here while the reader is slow; past it they are dropped, since calls matter more than their logs. */
const LOG_BUFFER_BYTES = 16 * MB;
const BATCH = { ms: 25, length: 256 * KB };

/** Standard output, in batches. Pino's own batching costs more for each line, and hangs at exit if nobody reads. */
export function batchedStdout(): DestinationStream {
  let batch = '';
  const flush = (): void => {
    if (batch && process.stdout.writableLength < LOG_BUFFER_BYTES) process.stdout.write(batch);
    batch = '';
  };
  process.on('exit', flush);
  return {
    write(line) {
      if (!batch) setTimeout(flush, BATCH.ms);
      batch += line;
      if (batch.length > BATCH.length) flush();
    },
  };
}
