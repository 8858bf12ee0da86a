import { pino, type DestinationStream, type Logger } from 'pino';
import { Registry } from 'prom-client';

/** Each part declares its own metrics on `metrics`, named `skillhost_…`. */
export interface Telemetry {
  log: Logger;
  metrics: Registry;
}

export function createTelemetry(level: string, logStream: DestinationStream): Telemetry {
  return { log: pino({ level, base: undefined }, logStream), metrics: new Registry() };
}
