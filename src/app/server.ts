import { collectDefaultMetrics } from 'prom-client';
import { generateAdminKey, storedAdminKey } from '../access/admin-key.ts';
import { isLoopback } from '../access/keyless.ts';
import { Keys } from '../access/keys.ts';
import { RateLimit } from '../access/rate-limit.ts';
import type { AccessRules } from '../http/access.ts';
import type { App } from '../http/app.ts';
import { createApp } from '../http/create-app.ts';
import { operationsRoutes } from '../http/routes/operations.ts';
import { Closers } from './closers.ts';
import { drain } from './drain.ts';
import { buildHost, type Host } from './host.ts';
import { addRoutes } from './routes.ts';
import type { ServiceOptions } from './service.ts';
import type { Settings } from './settings.ts';

export interface Server {
  url: string;
  service: Host;
  /** Drains, then stops everything. */
  close(): Promise<void>;
}

export function startServer(options: Omit<ServiceOptions, 'watch'>): Promise<Server> {
  const { settings, env } = options;
  return Closers.around(async (closers) => {
    if (!isLoopback(settings.host) && !env.SKILLHOST_API_KEY && !env.SKILLHOST_ADMIN_KEY)
      throw new Error(
        `Other machines can reach ${settings.host}. Set SKILLHOST_API_KEY, or listen on 127.0.0.1.`,
      );
    const service = closers.add(await buildHost(options));
    const { telemetry, pipeline, sandbox, stopJobs } = service;
    collectDefaultMetrics({ register: telemetry.metrics });
    // Gauges that are named like counters, which promtool refuses. Each has a twin without the suffix.
    for (const kind of ['handles', 'requests', 'resources'])
      telemetry.metrics.removeSingleMetric(`nodejs_active_${kind}_total`);

    const access = accessRules(service);
    const app = createApp({ access, trustProxy: settings.trustProxy, telemetry });
    let ready = true;
    closers.add({
      close() {
        ready = false;
        telemetry.log.info('draining');
        const patienceMs = settings.drainSeconds * 1000;
        return drain({ app, admission: pipeline.admission, stopJobs, patienceMs });
      },
    });
    if (settings.role !== 'worker') await addRoutes(app, service, access);
    operationsRoutes(app, { metrics: telemetry.metrics, isReady: () => ready });

    const url = await listen(app, settings);
    if (!sandbox.confined) telemetry.log.warn("The sandbox is off: skills have all of this user's rights.");
    telemetry.log.info({ url }, 'listening');
    return { url, service, close: () => closers.close() };
  });
}

function accessRules({ settings, env, rollout }: Host): AccessRules {
  const admin = env.SKILLHOST_ADMIN_KEY || (storedAdminKey(settings.data) ?? generateAdminKey(settings.data));
  return {
    keys: new Keys({ admin, api: env.SKILLHOST_API_KEY, metrics: env.SKILLHOST_METRICS_KEY }, rollout.agents),
    local: isLoopback(settings.host) && !settings.publicUrl && !settings.trustProxy,
    rateLimit: settings.rateLimit ? new RateLimit(settings.rateLimit) : undefined,
  };
}

async function listen(app: App, { host, port }: Settings): Promise<string> {
  try {
    return await app.listen({ host, port, backlog: 4096 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    throw new Error(`Port ${port} on ${host} is in use. Choose another with --port.`, { cause: error });
  }
}
