import { openDispatcher, type Dispatcher } from '../jobs/dispatcher.ts';
import { JOB_LIMITS } from '../jobs/limits.ts';
import { defaultMaxWorkers } from '../sandbox/limits.ts';
import { Toolbox } from '../tools/toolbox.ts';
import { Closers } from './closers.ts';
import { buildService, type Service, type ServiceOptions } from './service.ts';

/** A service that stays: it follows changes, runs jobs and offers tools. `serve` and `mcp` put edges on it. */
export interface Host extends Service {
  dispatcher: Dispatcher;
  toolbox: Toolbox;
  /** Starts no more jobs, and resolves when those that run have ended. `close` does it too. */
  stopJobs(this: void): Promise<void>;
}

export function buildHost(options: Omit<ServiceOptions, 'watch' | 'runsSkills'>): Promise<Host> {
  const {
    databaseUrl,
    role,
    jobBacklog: backlog,
    jobConcurrency,
    maxWorkers,
    drainSeconds,
  } = options.settings;
  return Closers.around(async (closers) => {
    const service = closers.add(await buildService({ ...options, watch: true }));
    // At least half of the workers stay for synchronous calls.
    const concurrency =
      jobConcurrency ?? Math.min(JOB_LIMITS.concurrency, Math.ceil((maxWorkers ?? defaultMaxWorkers()) / 2));
    const dispatcher = await openDispatcher({
      ...service,
      versions: service.rollout.keeper,
      databaseUrl,
      role,
      concurrency,
      backlog,
    });
    let stopping: Promise<void> | undefined;
    const stopJobs = (): Promise<void> => (stopping ??= dispatcher.close(drainSeconds * 1000));
    closers.add({ close: stopJobs });
    const toolbox = new Toolbox({ ...service, dispatcher });
    return { ...service, dispatcher, toolbox, stopJobs, close: () => closers.close() };
  });
}
