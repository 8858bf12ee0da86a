import type { Logger } from 'pino';
import type { Registry } from 'prom-client';

/** Each part declares its own metrics on `metrics`, named `skillhost_…`. */
export interface Telemetry {
  log: Logger;
  metrics: Registry;
}
