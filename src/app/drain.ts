import { setTimeout as delay } from 'node:timers/promises';
import { Failure } from '../core/errors.ts';
import type { App } from '../http/app.ts';
import type { Admission } from '../invoke/admission.ts';

/** For answers on their way out, once no call is left. Event streams and long polls are cut after it. */
const LAST_WRITES_MS = 2000;

interface DrainParts {
  app: App;
  admission: Admission;
  /** Stops taking jobs, and resolves when those that run have ended. */
  stopJobs: () => Promise<void>;
  patienceMs: number;
}

/** Takes no new connection, and answers every call that was accepted. */
export async function drain({ app, admission, stopJobs, patienceMs }: DrainParts): Promise<void> {
  const closed = app.close();
  // Node closes a kept-alive connection only if it is idle at the moment of asking.
  const sweeps = setInterval(() => app.server.closeIdleConnections(), 20);
  const reason = new Failure('UNAVAILABLE', 'The service is shutting down.', { action: 'retry_later' });
  const patience = setTimeout(() => admission.close(reason), patienceMs);
  await Promise.all([admission.idle(), stopJobs()]);
  await Promise.race([closed, delay(LAST_WRITES_MS, undefined, { ref: false })]);
  // A request whose body was still arriving may have become a call meanwhile.
  await admission.idle();
  await delay(0);
  app.server.closeAllConnections();
  await closed;
  clearInterval(sweeps);
  clearTimeout(patience);
}
