import type { Logger } from 'pino';
import type { Call } from '../../core/call.ts';
import type { RunFolder } from '../folders.ts';
import type { Launcher } from '../launch.ts';
import type { SandboxMetrics } from '../metrics.ts';

/** What all workers share. */
export interface Surroundings {
  launcher: Launcher;
  run: RunFolder;
  log: Logger;
  metrics: SandboxMetrics;
  /** Calls whose code has called another skill. */
  invokers: WeakSet<Call>;
}
