import { destination, pino, stdTimeFunctions, type DestinationStream, type Logger } from 'pino';

/** Lines wait here while the reader is slow; past it they are dropped, since calls matter more than their logs. */
const LOG_BUFFER_BYTES = 16 * 1024 * 1024;

export function createLog(level: string, stream: DestinationStream): Logger {
  return pino({ level, base: undefined, timestamp: stdTimeFunctions.epochTime }, stream);
}

/** Standard output, written in batches off the event loop. */
export function batchedStdout(): DestinationStream {
  const stream = destination({
    sync: false,
    minLength: 8192,
    maxLength: LOG_BUFFER_BYTES,
    periodicFlush: 25,
  });
  // A full disk under the log must not stop the service.
  return stream.on('error', () => undefined);
}
